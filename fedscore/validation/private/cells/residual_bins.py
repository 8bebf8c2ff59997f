"""A histogram of a measured outcome's residuals in a noised table."""

from typing import Literal

from fedscore.arrays import Floats, Integers
from fedscore.data.cohort import Cohort
from fedscore.validation.private.cells.cells import Entries, Histogram, OutcomeCells
from fedscore.validation.private.splits import Edges, places


class ResidualBins(OutcomeCells):
    """A row counts in its group and the bin of its residual. With no edges, the outcome does not matter."""

    kind: Literal["residuals"] = "residuals"
    edges: Edges = ()
    """In standard units."""

    def histograms(self, groups: int) -> list[Histogram]:
        return [Histogram(groups * (len(self.edges) + 1), 1)]

    def entries(self, rows: Cohort, group: Integers, residual: Floats) -> Entries:
        return [(group * (len(self.edges) + 1) + places(self.edges, residual), 1.0)]
