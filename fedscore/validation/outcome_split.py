"""Dividing patients in two by their outcome, as the columns of Table 1 do."""

import math
from typing import Self

import numpy as np

from fedscore.arrays import Flags, Floats
from fedscore.data.cohort import Cohort
from fedscore.outcomes import Outcome
from fedscore.outcomes.follow_up import EVENT
from fedscore.records import Record
from fedscore.terms.grammar import digits


def counts_as_event(outcome: Outcome) -> Floats:
    """For each class or grade, 1 if it is the event that a score's risk is about, and else 0."""
    codes = np.arange(len(outcome.binning.outcome.counts))
    observed = outcome.observed(Cohort({}, codes.astype(float)), codes)
    assert observed
    return observed.events


class OutcomeSplit(Record):
    """The patients whose outcome lies in a range, by some time if there is one, against the others."""

    lowest: float
    highest: float | None = None
    by: float | None = None

    @classmethod
    def of(cls, outcome: Outcome) -> Self:
        """By the event that a score's risk is about; for a measurement, at the agreed cut nearest to its median."""
        if outcome.horizon:
            return cls(lowest=EVENT, highest=EVENT, by=outcome.horizon)
        if outcome.declared.codes:
            return cls(lowest=int(counts_as_event(outcome).argmax()))
        spread = outcome.binning.outcome
        below = np.cumsum([0, *spread.counts])
        return cls(lowest=spread.edges[np.abs(below - below[-1] / 2).argmin()])

    def holds(self, rows: Cohort) -> Flags:
        """Whether each row is in the range, which rests on that row alone."""
        inside = (rows.outcome >= self.lowest) & (rows.outcome <= (math.inf if self.highest is None else self.highest))
        return inside if self.by is None or rows.time is None else inside & (rows.time <= self.by)

    def labels(self, outcome: Outcome) -> tuple[str, str]:
        """Of the others, and of those in the range."""
        if not outcome.declared.codes:
            return f"<{digits(self.lowest)}", f"≥{digits(self.lowest)}"
        return "no event seen" if self.by else "no event", "event"
