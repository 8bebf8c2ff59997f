"""Versions of a deployed score, and the alarms and evidence that lead from one to the next."""

from typing import Literal, TypeAlias

from pydantic import Field, PositiveInt

from fedscore.federation.messages import text_digest
from fedscore.records import Record, stored_as
from fedscore.scores.performance import Estimate
from fedscore.scores.printing.text import aligned, counted
from fedscore.scores.score import Score
from fedscore.study.monitoring import UpdateStep

Fault: TypeAlias = Literal[
    "predictions too low",
    "predictions too high",
    "predictions too extreme",
    "predictions too moderate",
    "predictors' effects changed",
]
Change: TypeAlias = Literal["higher", "lower", "a different mix of levels", "missing more often", "missing less often"]

STEP_TITLES: dict[UpdateStep, str] = {
    "site intercept": "a new intercept at the alarming site",
    "intercept": "a new intercept",
    "slope": "a new intercept and slope",
    "weights": "new weights",
    "search": "new terms",
}


class Trial(Record):
    """How one step's update did on patients whom it was not fitted on."""

    step: UpdateStep = stored_as("rung")
    gain: Estimate
    """The log likelihood ratio over the deployed score."""


class Evidence(Record):
    """Why an update is put forward."""

    patients: int
    batches: int | None = None
    """Over which the shadow led. None in the first release, which compared updates out of fold after the alarm."""
    trials: tuple[Trial, ...]
    chosen: UpdateStep | None = None

    @property
    def basis(self) -> str:
        """The patients that it rests on, in words."""
        if self.batches is None:
            return f"out of fold, on {counted(self.patients, 'patient')} who came after the alarm"
        batches = f"{self.batches:,} batch{'es' * (self.batches != 1)}"
        return f"on {counted(self.patients, 'patient')} in {batches}, each forecast before it was learnt from"

    def __str__(self) -> str:
        rows = [
            (STEP_TITLES[each.step], each.gain.text(), "<- chosen" * (each.step == self.chosen)) for each in self.trials
        ]
        return f"Log likelihood gained, {self.basis}:\n{aligned(rows, '<<<')}"


class Version(Record):
    """A score as it was put forward. It never changes."""

    format: Literal[1] = 1
    number: PositiveInt
    parent: PositiveInt | None = None
    score: Score
    reason: str
    step: UpdateStep | None = stored_as("rung", None)
    """None for a score that a person deployed."""
    evidence: Evidence | None = None
    local_sites: tuple[str, ...] = ()
    """In the first release, the sites that were allowed an intercept of their own. Now every site has one."""
    refitted_sites: tuple[str, ...] = ()
    """Those of them that fit it afresh for this version."""
    front_terms: tuple[str, ...] = ()
    """Where a new search would start."""
    run: str | None = Field(None, pattern="^[0-9a-f]{32}$")
    """In the first release, the run of the job that made it."""

    @property
    def digest(self) -> str:
        """A hash of its score, by which two parties can tell whether a number means the same to both."""
        return text_digest(self.score.model_dump_json(exclude_defaults=True).encode())


class Signal(Record):
    """One detector's alarm."""

    site: str | None = None
    """None for the pooled evidence."""
    fault: Fault

    def __str__(self) -> str:
        return f"{self.fault} at {self.site or 'all sites together'}"


class Alarm(Record):
    """One firing of a monitor, and what came of it."""

    format: Literal[1] = 1
    number: PositiveInt
    version: PositiveInt
    time: str
    signals: tuple[Signal, ...]
    state: Literal["collecting", "testing", "waiting", "closed"] = "collecting"
    """Waiting for a person, or closed. The other two are the first release's, and close on the first poll."""
    patients: int = 0
    """Those that its evidence rests on."""
    run: str | None = None
    evidence: Evidence | None = None
    candidate: PositiveInt | None = stored_as("challenger", None)
    """The version that is put forward."""
    outcome: str = ""

    @property
    def sites(self) -> tuple[str, ...]:
        """The sites whose own detectors fired."""
        return tuple(each.site for each in self.signals if each.site)

    def __str__(self) -> str:
        state = {
            "collecting": f"collecting fresh patients ({self.patients:,} so far)",
            "testing": "testing updates",
            "waiting": f"version {self.candidate} waits for approval",
            "closed": self.outcome,
        }[self.state]
        places: dict[Fault, list[str]] = {}
        for signal in self.signals:
            places.setdefault(signal.fault, []).append(signal.site or "all sites together")
        faults = (f"{fault} at {', '.join(sites)}" for fault, sites in places.items())
        return f"alarm {self.number} on version {self.version}: {'; '.join(faults)}; {state}"


class InputDrift(Record):
    """A warning that a predictor is no longer distributed as it was. It starts no update."""

    predictor: str
    change: Change

    def __str__(self) -> str:
        return f"{self.predictor}: {self.change}"
