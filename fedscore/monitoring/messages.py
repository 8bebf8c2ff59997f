"""What the coordinator and a site tell each other about a deployed score."""

from typing import Literal, NamedTuple

from pydantic import Field

from fedscore.federation.messages import RunId
from fedscore.monitoring.batches import Batch, SearchRun
from fedscore.monitoring.shiryaev_roberts import ALTERNATIVES
from fedscore.monitoring.versions import Fault, InputDrift, Version
from fedscore.records import Record, stored_as


class MonitorRequest(Record):
    """The deployed version, and what the coordinator asks of a site about it. It is the same for every site."""

    format: Literal[1] = 1
    decision: int
    """The registry's latest decision. A site starts its detectors afresh at each, and never goes back to an earlier."""
    version: Version
    level: float | None = None
    """How far out the score was over the whole consortium when a person deployed it, once that is known."""
    alarm: bool = False
    run: RunId | None = None
    """Set aside the patients since the alarm, for this run of the updating."""
    batch: int | None = stored_as("tally", None)
    """Send the `DriftSums` for the pooled evidence, whose batches are numbered."""
    closed: Batch | None = None
    """The latest batch that the coordinator has closed. It comes before any question about that batch."""
    search: SearchRun | None = None
    """The search that is under way, if there is one."""


class DriftReport(Record):
    """What a site's own detectors have found. It holds no count, date or value."""

    fault: Fault | None = None
    ready: bool = False
    """Whether enough of its own patients have come since the alarm to fit its own intercept."""
    inputs: tuple[InputDrift, ...] = Field((), max_length=1000)


class DriftSums(NamedTuple):
    """What a site adds, under masks, to the pooled evidence. It adds zeros for whatever rests on too few patients."""

    shift: float = 0.0
    """Its own intercept on the patients from before the deployment, times `precision`."""
    precision: float = 0.0
    fresh_patients: float = 0.0
    fresh_events: float = 0.0
    """Expected, not observed."""
    patients: float = 0.0
    """In its next batch."""
    evidence: tuple[float, ...] = (0.0,) * ALTERNATIVES
    """Each alternative's log likelihood ratio over that batch."""
