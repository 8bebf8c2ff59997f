"""Features: linear combinations of functions of the predictors' bins, and of terms, as a question carries them."""

from functools import cached_property
from typing import Annotated, TypeAlias

import numpy as np
from pydantic import Field

from fedscore.arrays import Columns, Floats, Integers
from fedscore.binning.assignment import assign_bins, bin_count
from fedscore.federation.privacy.contributions import row_product
from fedscore.fitting.row_predictions import program_of
from fedscore.records import Record
from fedscore.study.bins import Binning, PredictorBins
from fedscore.terms import Imputation, Term, TermField

_DECIMALS = 6
"""Enough for a standardised value. A term's weight is in the predictors' own units, and keeps every figure."""
_MOST_LINES = 2000
"""Bounds the memory that a question can ask of a site."""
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
        raw, start = np.empty((sum(map(len, self.shapes.values())) + len(self.terms), rows)), 0
        for name, shapes in self._shapes.items():
            binned, lines = binning.predictors[name], raw[start : (start := start + len(shapes))]
            if shapes.shape[1] <= bin_count(binned):
                raise ValueError("a shape lacks a value for some cell")
            shapes.take(cells_of(binned, columns[name]), axis=1, out=lines, mode="clip")
        if self.terms:
            raw[start:] = program_of(self.terms, binning.variables, self.imputation).run(columns, np.arange(rows))
        features = raw if self.mixing is None else row_product(self._mixing, raw)
        return np.asarray(features - np.array(self.centre)[:, None])

    @cached_property
    def _shapes(self) -> dict[str, Floats]:
        return {name: np.array(shapes) for name, shapes in self.shapes.items()}

    @cached_property
    def _mixing(self) -> Floats:
        return np.array(self.mixing, float)
