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
from fedscore.monitoring.updating.procedure import Verdict, update_score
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


class Development(Job):
    """Develop a score."""

    def check_budget(self, consortium: MaskedConsortium) -> None:
        study = consortium.proposal.study
        if study.is_private and study.privacy:
            _check_share(consortium, 1 - study.privacy.edits)

    def perform(self, consortium: MaskedConsortium, out: Path) -> Result:
        proposal = consortium.proposal
        choices = {"leave_sites_out": proposal.leave_sites_out, "site_level": proposal.site_level}
        result = develop(consortium, proposal.study, proposal.seed, **choices)
        result.save(out)
        return result


VERDICT_FILE = "verdict.json"


class Updating(Job):
    """Test updates of the deployed score, on the patients that the hospitals have set aside for this run."""

    deployed: Version
    alarming: tuple[str, ...]

    def perform(self, consortium: MaskedConsortium, out: Path) -> Verdict:
        proposal = consortium.proposal
        verdict = update_score(consortium, proposal.study, self.deployed, self.alarming, proposal.seed)
        write_record(verdict, out / VERDICT_FILE)
        return verdict


class ExternalValidation(Job):
    """Validate a score, or compare two."""

    scores: tuple[Score, ...] = Field(min_length=1, max_length=2)

    def perform(self, consortium: MaskedConsortium, out: Path) -> Validated:
        proposal = consortium.proposal
        validated = validate_across(consortium, proposal.study, self.scores, site_level=proposal.site_level)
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
