"""The study's rules for monitoring and updating a deployed score."""

from typing import Literal, Self, TypeAlias, get_args

from pydantic import Field

from fedscore.records import Record

UpdateStep: TypeAlias = Literal["site intercept", "intercept", "slope", "weights", "search"]

PATIENCE_DAYS = 7.0
"""For a study with ids. It leaves room for weekly exports; after a month, updates miss an epidemic's waves."""


class Monitoring(Record):
    """The `[monitoring]` table of a study file."""

    false_alarm_every: int = Field(100_000, ge=100)
    """Patients, over all sites, for each false alarm."""
    fresh_patients: int = Field(1500, ge=100)
    fresh_events: int = Field(150, ge=10)
    """A new search waits for this many patients since the change, and for this many expected events among them."""
    patience_days: float = Field(30, ge=0)
    """How long after its window an outcome may take to reach an export. A batch closes that much later.

    A new proposal that leaves it out gets `PATIENCE_DAYS` instead, if its patients have ids.
    """
    pooling_hours: float = Field(24, ge=0)
    """The length of a batch, in whole days and a day at least; in a private study, a week at least."""
    highest: UpdateStep = "search"
    automatic: tuple[UpdateStep, ...] = ()
    """The update steps that are deployed without a person's approval."""

    @property
    def gives_patience(self) -> bool:
        """Whether the study states its `patience_days`."""
        return "patience_days" in self.model_fields_set

    def as_proposed(self, has_ids: bool) -> Self:
        """The rules that hospitals would be asked to approve.

        Without ids, a late survivor cannot join a later batch. A short wait would then leave too many deaths in each.
        """
        wait = PATIENCE_DAYS if has_ids and not self.gives_patience else self.patience_days
        return self.model_copy(update={"patience_days": wait})

    def allows(self, step: UpdateStep) -> bool:
        """Whether an update may go as far as this step."""
        return get_args(UpdateStep).index(step) <= get_args(UpdateStep).index(self.highest)

    @property
    def alarm_threshold(self) -> int:
        """For a Shiryaev–Roberts statistic. The table's monitor and the points' each have half the false alarms."""
        return 2 * self.false_alarm_every
