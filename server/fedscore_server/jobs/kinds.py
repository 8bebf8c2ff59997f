"""The kinds of work that a coordinator can be given."""

import math
from abc import abstractmethod
from pathlib import Path

from pydantic import Field

from fedscore.development.procedure import develop
from fedscore.development.result import Result
from fedscore.errors import FedscoreError
from fedscore.federation.directory import write_record
from fedscore.federation.privacy.accounts import AFRESH
from fedscore.monitoring.shadow.search import Verdict, search_again
from fedscore.monitoring.versions import Version
from fedscore.records import Record
from fedscore.scores.score import Score
from fedscore.validation.external.validate import Validated, validate_across
from fedscore_server.consortium import MaskedConsortium


class Job(Record):
    """Work on an approved proposal. Given the same totals it must ask the same queries, so that it can be resumed."""

    @abstractmethod
    def perform(self, consortium: MaskedConsortium, out: Path) -> object:
        """Do the work, and write any files into `out`. The operator is shown `str` of what it returns."""

    def check_budget(self, consortium: MaskedConsortium) -> None:
        """Before the first round: refuse to start if the study has too little left for the job to finish."""

    def participants(self) -> tuple[str, ...] | None:
        """The sites that it asks, if it does not wait for the whole roster."""
        return None


class Development(Job):
    """Develop a score."""

    def check_budget(self, consortium: MaskedConsortium) -> None:
        study = consortium.proposal.study
        if study.is_private and study.privacy:
            _check_share(consortium, 1 - study.privacy.edits)

    def perform(self, consortium: MaskedConsortium, out: Path) -> Result:
        proposal = consortium.proposal
        choices = {"leave_sites_out": proposal.leave_sites_out, "site_level": proposal.site_level}
        result = develop(consortium, proposal.study, proposal.seed, against=proposal.against, **choices)
        result.save(out)
        return result


VERDICT_FILE = "verdict.json"


class Updating(Job):
    """Search for new terms for the deployed score, on the batches that the monitor request names for this run."""

    deployed: Version
    among: tuple[str, ...] = ()
    alarming: tuple[str, ...] = ()
    """In the first release, the sites whose alarms had fired."""

    def participants(self) -> tuple[str, ...]:
        if not self.among:
            raise FedscoreError("an earlier release queued it, and the shadow now updates the score with no such job")
        return self.among

    def perform(self, consortium: MaskedConsortium, out: Path) -> Verdict:
        proposal = consortium.proposal
        verdict = search_again(consortium, proposal.study, self.deployed, proposal.seed)
        write_record(verdict, out / VERDICT_FILE)
        return verdict


_VALIDATION_SHARE = 0.5
"""Of what is left, so that a validation never uses up a study that may still want edits, or another comparison."""
_LEAST_FOR_VALIDATION = 0.02
"""Of the whole budget. With less, the noise would swamp any but the largest consortium."""


class ExternalValidation(Job):
    """Validate a score, or compare two."""

    scores: tuple[Score, ...] = Field(min_length=1, max_length=2)
    share: float | None = Field(None, gt=0, le=1)
    """How much to spend of what a private study has left."""

    def check_budget(self, consortium: MaskedConsortium) -> None:
        if consortium.proposal.study.is_private:
            _check_share(consortium, _LEAST_FOR_VALIDATION)
        elif self.share:
            raise FedscoreError(f"{consortium.proposal.label} is exact, so it has no budget to spend a share of")

    def perform(self, consortium: MaskedConsortium, out: Path) -> Validated:
        proposal, study = consortium.proposal, consortium.proposal.study
        allowance = consortium.remaining_at_start() * (self.share or _VALIDATION_SHARE) if study.is_private else None
        validated = validate_across(consortium, study, self.scores, site_level=proposal.site_level, allowance=allowance)
        validated.save(out)
        return validated


def _check_share(consortium: MaskedConsortium, needed: float) -> None:
    proposal = consortium.proposal
    left = consortium.remaining().rho / consortium.allowance(proposal.study).rho
    if left < needed and not math.isclose(left, needed):
        raise FedscoreError(
            f"{proposal.label} has {left:.0%} of its privacy budget left, and this job needs {needed:.0%}. {AFRESH}"
        )


JOBS: dict[str, type[Job]] = {"update": Updating, "development": Development, "validation": ExternalValidation}
