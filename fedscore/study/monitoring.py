"""The study's rules for monitoring and updating a deployed score."""

from typing import Literal, TypeAlias

from pydantic import Field

from fedscore.records import Record

UpdateStep: TypeAlias = Literal["site intercept", "intercept", "slope", "weights", "search"]


class Monitoring(Record):
    """The `[monitoring]` table of a study file."""

    false_alarm_every: int = Field(100_000, ge=100)
    """Patients, over all sites, for each false alarm."""
    fresh_patients: int = Field(1500, ge=100)
    fresh_events: int = Field(150, ge=10)
    """An update waits for this many patients after the alarm, and for this many expected events among them."""
    patience_days: float = Field(30, ge=0)
    """How long an outcome that is overdue holds up the patients who came later."""
    pooling_hours: float = Field(24, ge=0)
    """How often the sites' masked evidence is added up."""
    highest: UpdateStep = "search"
    automatic: tuple[UpdateStep, ...] = ()
    """The update steps that are deployed without a person's approval."""

    @property
    def alarm_threshold(self) -> int:
        """For a Shiryaev–Roberts statistic. The sites' detectors and the pooled one each have half the false alarms."""
        return 2 * self.false_alarm_every
