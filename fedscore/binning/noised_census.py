"""The census of a private study: noised histograms of single columns."""

from typing import Annotated

import numpy as np
from pydantic import Field

from fedscore.arrays import Floats, Integers
from fedscore.binning.assignment import edges_reached
from fedscore.data.cohort import Cohort
from fedscore.federation.privacy.bounded import Known, SummedQuery
from fedscore.federation.privacy.contributions import Cells
from fedscore.federation.query import Demands
from fedscore.records import Record

_POSITIVE = [float(f"{digit}e{power}") for power in range(-9, 15) for digit in (1, 2, 5)]
MAGNITUDES = (*(-step for step in reversed(_POSITIVE)), 0.0, *_POSITIVE)
"""The edges on which a number is first counted. They need no knowledge of its range."""
Edges = Annotated[tuple[float, ...], Field(max_length=10_000)]


class CountedColumn(Record):
    """How one column is counted: under the first edge, from each edge to the next, from the last, and missing."""

    edges: Edges | None = None
    """None counts on `MAGNITUDES`, and whole numbers apart from others."""
    weight: float
    """What a patient adds to their cell. The squares of a query's weights should add up to 1."""

    @property
    def size(self) -> int:
        """How many cells it has."""
        return 2 * (len(MAGNITUDES) + 1) + 1 if self.edges is None else len(self.edges) + 2

    def cells(self, values: Floats) -> Integers:
        """Each value's cell."""
        cells = edges_reached(MAGNITUDES if self.edges is None else self.edges, values)
        if self.edges is None:
            cells += (len(MAGNITUDES) + 1) * (values != np.round(values))
        return np.where(np.isnan(values), self.size - 1, cells)


class NoisedCensus(SummedQuery):
    """How many values of each column fall between round numbers. No column is set against another."""

    name = "noised census"
    stage = "census"

    columns: dict[str, CountedColumn] = Field(min_length=1)

    def contributions(self, rows: Cohort, known: Known) -> Cells:
        declared = known.study.outcome
        values = {**rows.columns, declared.column: rows.outcome}
        if declared.time and rows.time is not None:
            values[declared.time] = rows.time
        if declared.entry and rows.entry is not None:
            values[declared.entry] = rows.entry
        counted = self.columns.values()
        cells = np.array([each.cells(values[name]) for name, each in self.columns.items()])
        return Cells(tuple(each.size for each in counted), cells, np.array([[each.weight] for each in counted]))

    def demands(self) -> Demands:
        return Demands()

    def counts(self, total: Floats) -> dict[str, Floats]:
        """Each column's noised counts."""
        pieces = np.split(total, np.cumsum([each.size for each in self.columns.values()])[:-1])
        return {name: piece / each.weight for (name, each), piece in zip(self.columns.items(), pieces, strict=True)}
