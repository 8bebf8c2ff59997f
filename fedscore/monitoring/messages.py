"""What the coordinator and a site tell each other about a deployed score."""

from typing import Literal, NamedTuple

from pydantic import Field

from fedscore.federation.messages import RunId
from fedscore.monitoring.shiryaev_roberts import ALTERNATIVES
from fedscore.monitoring.versions import Fault, InputDrift, Version
from fedscore.records import Record


class MonitorRequest(Record):
    """The same for every site."""

    format: Literal[1] = 1
    decision: int
    """The registry's latest decision. A site starts its detectors afresh at each, and never goes back to an earlier."""
    version: Version
    level: float | None = None
    """How far out the score was over the whole consortium when a person deployed it, once that is known."""
    alarm: bool = False
    run: RunId | None = None
    """Set aside the patients since the alarm, for this run of the ladder."""
    tally: int | None = None
    """Send the `DriftSums` of this number."""


class DriftReport(Record):
    """What a site's own detectors have found. It holds no count, date or value."""

    fault: Fault | None = None
    ready: bool = False
    """Whether enough of its own patients have come since the alarm to fit its own intercept."""
    inputs: tuple[InputDrift, ...] = Field((), max_length=1000)


class DriftSums(NamedTuple):
    """What a site adds, under masks, to a tally. It adds zeros for whatever would rest on too few patients."""

    shift: float = 0.0
    """Its own intercept on the patients from before the deployment, times `precision`."""
    precision: float = 0.0
    fresh_patients: float = 0.0
    fresh_events: float = 0.0
    """Expected, not observed."""
    patients: float = 0.0
    """In its next batch."""
    evidence: tuple[float, ...] = (0.0,) * ALTERNATIVES
    """Each bet's log likelihood ratio over that batch."""
