"""A study's runs at a hospital. Each is bound to one proposal, one table, one binning and consecutive rounds."""

import hashlib
from functools import lru_cache
from pathlib import Path
from typing import Literal

from fedscore.binning.site_checks import check_binning, check_scales
from fedscore.data.cohort import Cohort
from fedscore.errors import RefusalError
from fedscore.federation.messages import Proposal
from fedscore.federation.privacy.policy import Policy
from fedscore.federation.privacy.release import OpenedQuestion, Session
from fedscore.federation.secure_aggregation import Masks
from fedscore.federation.site import Site
from fedscore.monitoring.updating.queries import Arrivals
from fedscore.records import Record, stored_as
from fedscore.storage import write_files
from fedscore_client import history


class Binding(Record):
    """What a run is bound to at this site, and the round that it has reached. Its digests never leave the site."""

    format: Literal[1] = 1
    proposal: str
    cohort: str
    binning: str | None = stored_as("grid", None)
    round: int = 0
    question: str = ""


class Runs:
    """The runs' bindings, in memory. A simulated hospital needs no more, since it is never asked twice."""

    def __init__(self) -> None:
        self._bindings: dict[str, Binding] = {}

    def recall(self, run: str) -> tuple[Binding, bytes] | None:
        """A run's binding, and the last reply that was sent in it."""
        return (self._bindings[run], b"") if run in self._bindings else None

    def remember(self, run: str, binding: Binding, reply: bytes) -> None:
        """Store a run's binding and its last reply."""
        self._bindings[run] = binding

    def begin(self, proposal: Proposal, cohort: Cohort, policy: Policy) -> None:
        """Refuse a new run whose difference from an earlier one would expose patients or sites."""


class StoredRuns(Runs):
    """The runs of a real hospital, in its folder."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def recall(self, run: str) -> tuple[Binding, bytes] | None:
        path = self._folder / "runs" / run
        if not path.exists():
            return None
        line, _, reply = path.read_bytes().partition(b"\n")
        return Binding.model_validate_json(line), reply

    def remember(self, run: str, binding: Binding, reply: bytes) -> None:
        write_files({self._folder / "runs" / run: binding.model_dump_json().encode() + b"\n" + reply}, private=True)

    def begin(self, proposal: Proposal, cohort: Cohort, policy: Policy) -> None:
        # No patient is among the arrivals of two alarms.
        if not isinstance(cohort, Arrivals):
            history.enter(self._folder / "history", proposal, cohort, policy)


class StudySession(Session):
    """One round of a run. Creating it refuses a question that does not follow on from the last."""

    def __init__(self, asked: OpenedQuestion, proposal: Proposal, site: Site, masks: Masks, runs: Runs) -> None:
        self.proposal, self.site, self.masks = proposal, site, masks
        self._asked, self._runs = asked, runs
        if isinstance(site.cohort, Arrivals):
            self.deployed_terms = {each.term for each in site.cohort.deployed.terms}
        question = asked.question
        fresh = Binding(proposal=proposal.digest, cohort=site.cohort.digest.hex())
        self._binding, last_reply = runs.recall(question.run) or (fresh, b"")
        if (self._binding.proposal, self._binding.cohort) != (fresh.proposal, fresh.cohort):
            raise RefusalError("the study or the table has changed since this run began")
        if last_reply and self._binding.question == asked.digest.hex():
            self.earlier_reply = last_reply
        elif question.round != (following := self._binding.round + 1):
            raise RefusalError(f"round {question.round} is a replay or out of turn: round {following} is next")
        elif self._binding.binning not in (None, _digest(question.binning_text)):
            raise RefusalError("the binning is not the one that was agreed for this run")

    def enter_in_history(self, policy: Policy) -> None:
        if self._asked.question.round == 1:
            self._runs.begin(self.proposal, self.site.cohort, policy)

    def check_patients(self, policy: Policy) -> None:
        question, cohort = self._asked.question, self.site.cohort
        if question.binning and self._binding.binning is None:
            check_binning(self.proposal.study, cohort, question.binning)
            check_scales(self.proposal.study, cohort, question.binning, policy.confirmed_units)

    def commit(self, sent: bytes) -> None:
        question, digest = self._asked.question, self._asked.digest.hex()
        reached = {"binning": _digest(question.binning_text), "round": question.round, "question": digest}
        self._runs.remember(question.run, self._binding.model_copy(update=reached), sent)


@lru_cache(maxsize=1)
def _digest(binning_text: str | None) -> str | None:
    return binning_text and hashlib.sha256(binning_text.encode()).hexdigest()
