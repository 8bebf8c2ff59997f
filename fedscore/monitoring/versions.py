"""Versions of a deployed score, and the alarms and evidence that lead from one to the next."""

from typing import Literal, TypeAlias

from pydantic import Field, PositiveInt

from fedscore.records import Record, stored_as
from fedscore.scores.performance import Estimate
from fedscore.scores.printing.text import aligned, counted
from fedscore.scores.score import Score
from fedscore.study.monitoring import UpdateStep

Fault: TypeAlias = Literal[
    "predictions too low", "predictions too high", "predictions too extreme", "predictions too moderate"
]
Change: TypeAlias = Literal["higher", "lower", "a different mix of levels", "missing more often", "missing less often"]

STEP_TITLES: dict[UpdateStep, str] = {
    "site intercept": "a new intercept at the alarming site",
    "intercept": "a new intercept",
    "slope": "a new intercept and slope",
    "weights": "new weights",
    "search": "a new search",
}


class Trial(Record):
    """How one step's candidate update did on patients whom it was not fitted on."""

    step: UpdateStep = stored_as("rung")
    gain: Estimate
    """The log likelihood ratio over the deployed score."""


class Evidence(Record):
    """The comparison of the candidate updates."""

    patients: int
    trials: tuple[Trial, ...]
    chosen: UpdateStep | None = None

    def __str__(self) -> str:
        rows = [
            (STEP_TITLES[each.step], each.gain.text(), "<- chosen" if each.step == self.chosen else "")
            for each in self.trials
        ]
        table = aligned([("", "log likelihood gained (95% interval)", ""), *rows], "<<<")
        return f"Out of fold, on {counted(self.patients, 'patient')} who came after the alarm:\n{table}"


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
    """The sites that use the score with an intercept of their own, which only they know."""
    refitted_sites: tuple[str, ...] = ()
    """Those of them that fit it afresh for this version."""
    front_terms: tuple[str, ...] = ()
    """Where a new search would start."""
    run: str | None = Field(None, pattern="^[0-9a-f]{32}$")
    """The run of the updating that made it."""


class Signal(Record):
    """One detector's alarm."""

    site: str | None = None
    """None for the pooled evidence."""
    fault: Fault

    def __str__(self) -> str:
        return f"{self.fault} at {self.site or 'all sites together'}"


class Alarm(Record):
    """One shift. Whatever fires while it is open belongs to it."""

    format: Literal[1] = 1
    number: PositiveInt
    version: PositiveInt
    time: str
    signals: tuple[Signal, ...]
    state: Literal["collecting", "testing", "waiting", "closed"] = "collecting"
    """Collecting fresh patients, testing updates on them, or waiting for a person."""
    patients: int = 0
    """How many have come since, in round figures."""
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
