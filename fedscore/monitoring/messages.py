"""What the coordinator and a site tell each other about a deployed score."""

from datetime import date
from typing import Literal, NamedTuple

from pydantic import Field, NonNegativeFloat

from fedscore.federation.messages import Held
from fedscore.monitoring.batches import EARLIER, Batch, SearchRun
from fedscore.monitoring.versions import Fault, InputDrift, Version
from fedscore.records import Record
from fedscore.scores.score import Score
from fedscore.terms import TermField

MOST_LEVELS = 400
"""The batches that the coordinator remembers. Older ones have no bearing on a site's present intercept."""


class Level(NamedTuple):
    """What the consortium's patients of one batch needed added to the deployed score's linear predictor."""

    batch: int
    level: float
    weeks: NonNegativeFloat
    """Since the batch before."""


class MonitorRequest(Record):
    """The deployed version, and what a site needs to follow it. It is the same for every site, and is complete."""

    format: Literal[1] = 1
    decision: int
    """The registry's latest decision. A site never goes back to an earlier one."""
    decided_after: int = EARLIER
    """The last batch before that decision. A site's own detector weighs the patients since."""
    deployed_after: int = EARLIER
    """The last batch before the version came into use."""
    version: Version
    latest: int = 0
    """The highest number that any version has had, deployed or not."""
    since: date | None = None
    """The deployment's first day."""
    closed: Batch | None = None
    """The latest batch that the coordinator has closed. It comes before any question about that batch."""
    search: SearchRun | None = None
    """The search that is under way, if there is one."""
    paused: str = Field("", max_length=2000)
    """Why no batch is being pooled, if none is."""
    tracked: tuple[TermField, ...] = Field((), max_length=200)
    """The terms whose weights the shadow follows."""

    origin: Score | None = None
    """The score that a person deployed, if the version is an update of it."""
    earlier: int = EARLIER
    """The last batch from before they did."""
    first_level: float = 0.0
    """What the consortium's earlier patients needed added to that score."""
    levels: tuple[Level, ...] = Field((), max_length=MOST_LEVELS)
    """A site's own intercept is its distance from these."""

    def held(self) -> Held:
        """What a site that holds this request says in a roll call."""
        version, closed = self.version, self.closed
        return Held(
            decision=self.decision,
            version=version.number,
            digest=version.digest,
            latest=max(self.latest, version.number),
            batch=closed and closed.number,
            until=closed and closed.until,
        )


class DriftReport(Record):
    """What a site's own detectors have found. It holds no count, date or value."""

    fault: Fault | None = None
    inputs: tuple[InputDrift, ...] = Field((), max_length=1000)
