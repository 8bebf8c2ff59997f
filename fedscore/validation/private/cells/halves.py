"""The outcome as yes or no in a noised table, for Table 1."""

from typing import Literal

from fedscore.arrays import Floats, Integers
from fedscore.data.cohort import Cohort
from fedscore.validation.outcome_split import OutcomeSplit
from fedscore.validation.private.cells.cells import Entries, Histogram, OutcomeCells


class Halves(OutcomeCells):
    """A row counts in its group, on its side of the split."""

    kind: Literal["halves"] = "halves"
    split: OutcomeSplit

    def histograms(self, groups: int) -> list[Histogram]:
        return [Histogram(2 * groups, 1)]

    def entries(self, rows: Cohort, group: Integers, residual: Floats) -> Entries:
        return [(2 * group + self.split.holds(rows), 1.0)]
