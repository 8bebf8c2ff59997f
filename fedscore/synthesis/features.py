"""Features: linear combinations of functions of the predictors' bins, and of terms, as a question carries them."""

from functools import cached_property
from typing import Annotated, TypeAlias

import numpy as np
from pydantic import Field

from fedscore.arrays import Columns, Floats, Integers
from fedscore.binning.assignment import assign_bins, bin_count
from fedscore.compiled import compiled_as_written
from fedscore.data.cohort import TakenColumns
from fedscore.federation.privacy.contributions import row_product
from fedscore.fitting.row_predictions import program_of
from fedscore.records import Record
from fedscore.study.bins import Binning, PredictorBins
from fedscore.terms import Imputation, Term, TermField

_DECIMALS = 6
"""Enough for a standardised value. A term's weight is in the predictors' own units, and keeps every figure."""
_MOST_LINES, _MOST_TABLED = 2000, 1 << 24
"""Bound the memory that a question can ask of a site."""
_TILE = 32
"""Rows whose features are added up together, few enough for the fastest cache."""
Matrix: TypeAlias = Annotated[tuple[tuple[float, ...], ...], Field(max_length=_MOST_LINES)]


def as_matrix(values: Floats, rounded: int | None = None) -> tuple[tuple[float, ...], ...]:
    """An array as a record holds it. The first columns, or all, are `rounded`, which halves their text."""
    lines = np.array(np.atleast_2d(values), float)
    lines[:, :rounded] = lines[:, :rounded].round(_DECIMALS)
    return tuple(map(tuple, lines.tolist()))


def cells_of(binned: PredictorBins, values: Floats) -> Integers:
    """Each value's cell: its bin, or one more cell after the bins if it is missing."""
    return np.where(np.isnan(values), bin_count(binned), assign_bins(binned, values))


class Features(Record):
    """Each is a line of `mixing` times the shapes and then the terms, less its `centre`."""

    shapes: dict[str, Matrix] = {}  # noqa: RUF012
    """For some predictors, functions of them: a line each, with a value for each cell."""
    terms: tuple[TermField, ...] = Field((), max_length=_MOST_LINES)
    imputation: Imputation | None = None
    """Of the terms."""
    mixing: Matrix | None = None
    """None leaves each shape and term as it is."""
    centre: tuple[float, ...] = (0.0,)

    @property
    def all_terms(self) -> tuple[Term, ...]:
        """Its terms, and those of their imputation."""
        return (*self.terms, *(self.imputation.terms if self.imputation else ()))

    def values(self, binning: Binning, columns: Columns, rows: int) -> Floats:
        """A line for each feature, and a column for each row."""
        cells = np.empty((len(self.shapes), rows), np.uint32)
        for line, (name, shapes) in zip(cells, self.shapes.items(), strict=True):
            if len(shapes[0]) <= bin_count(binning.predictors[name]):
                raise ValueError("a shape lacks a value for some cell")
            line[:] = _known_cells(name, binning.predictors[name], columns)
        features, start = np.empty((len(self._mixing), rows)), -np.broadcast_to(self.centre, len(self._mixing))
        _add_tables(cells, *self._tables, start, features)
        if self.terms:
            terms = program_of(self.terms, binning.variables, self.imputation).run(columns, np.arange(rows))
            features += row_product(self._mixing[:, -len(terms) :], terms)
        return features

    @cached_property
    def _mixing(self) -> Floats:
        count = sum(map(len, self.shapes.values())) + len(self.terms)
        if self.mixing is None and count > _MOST_LINES:
            raise ValueError("there are too many features")
        return np.eye(count) if self.mixing is None else np.array(self.mixing, float).reshape(len(self.mixing), count)

    @cached_property
    def _tables(self) -> tuple[Floats, Integers]:
        """What each cell adds to the run of features that its predictor bears on, laid end to end.

        For each predictor there follow the place of its table, the first of those features, and their number.
        """
        tables, runs, start, place = [np.zeros(0)], [], 0, 0
        for shapes in self.shapes.values():
            mixing = self._mixing[:, start : (start := start + len(shapes))]
            used = np.flatnonzero(mixing.any(axis=1))
            first, end = (used[0], used[-1] + 1) if len(used) else (0, 0)
            runs.append((place, first, end - first))
            if (place := place + (end - first) * len(shapes[0])) > _MOST_TABLED:
                raise ValueError("the shapes have too many cells")
            tables.append((mixing[first:end] @ np.array(shapes, float)).T.ravel())
        return np.concatenate(tables), np.array(runs, np.intp).reshape(-1, 3)


def _known_cells(name: str, binned: PredictorBins, columns: Columns) -> Integers:
    """`cells_of` a column, which a site's blocks of rows keep from one question to the next."""
    cache = columns.cache if isinstance(columns, TakenColumns) else {}
    if cache.get(name, (None,))[0] is not binned:
        cache[name] = binned, cells_of(binned, columns[name]).astype(np.min_scalar_type(bin_count(binned)))
    cells: Integers = cache[name][1]
    return cells


@compiled_as_written
def _add_tables(cells: Integers, tables: Floats, runs: Integers, start: Floats, features: Floats) -> None:
    count, rows = features.shape
    sums = np.empty(_TILE * count)
    for top in range(0, rows, _TILE):
        tile = min(_TILE, rows - top)
        for row in range(tile):
            for line in range(count):
                sums[np.uintp(row * count + line)] = start[line]
        for predictor in range(len(cells)):
            place, first, length = runs[predictor, 0], runs[predictor, 1], runs[predictor, 2]
            for row in range(tile):
                source, target = place + cells[predictor, top + row] * length, row * count + first
                for line in range(length):
                    sums[np.uintp(target + line)] += tables[np.uintp(source + line)]
        for line in range(count):
            for row in range(tile):
                features[line, np.uintp(top + row)] = sums[np.uintp(row * count + line)]
