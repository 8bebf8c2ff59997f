"""Evaluating weighted sums of terms on a cohort's columns."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fedscore.arrays import Columns, Floats, Integers
from fedscore.study.bins import Variable
from fedscore.terms import Imputation, Program, Term


class WeightedSum(NamedTuple):
    """Terms with their weights, and the predictors whose imputed values and ranges they are evaluated with."""

    terms: Sequence[tuple[Term, float]]
    predictors: dict[str, Variable]
    imputation: Imputation | None = None


class WeightedSums:
    """Several sums computed in one pass, so that a term that they share is computed once."""

    def __init__(self, sums: Sequence[WeightedSum]) -> None:
        places: dict[object, int] = {}
        terms: list[tuple[Term, dict[str, Variable]]] = []
        entries = []
        self._imputing = {line: _Imputing(each) for line, each in enumerate(sums) if each.imputation}
        for line, (weighted, predictors, _) in enumerate(sums):
            preparation = {name: (each.typical, each.fitted) for name, each in predictors.items()}
            for term, weight in weighted:
                if weight:
                    key = (term, *(preparation[name] for name in sorted(term.variables)))
                    if key not in places:
                        places[key] = len(terms)
                        terms.append((term, predictors))
                    entries.append((line, places[key], weight))
        self._program = Program(terms)
        self._weights = np.zeros((len(sums), len(terms)))
        for line, place, weight in entries:
            self._weights[line, place] += weight

    def totals(self, columns: Columns, rows: Integers) -> Floats:
        """Σ weight × term, a line a sum."""
        totals = np.empty((len(self._weights), len(rows)))
        with np.errstate(invalid="ignore", over="ignore"):
            for span, block in self._program.blocks(columns, rows):
                totals[:, span] = self._weights @ block
            names = {name for each in self._imputing.values() for name in each.names}
            gaps = {name: is_missing for name in names if (is_missing := np.isnan(columns[name][rows])).any()}
            for line, each in self._imputing.items():
                if own := [gaps[name] for name in each.names if name in gaps]:
                    places = np.flatnonzero(np.any(own, axis=0))
                    totals[line, places] = each.totals(columns, rows[places])
        return totals


class _Imputing:
    """One sum with its imputation, which only the rows that have a gap need."""

    def __init__(self, weighted: WeightedSum) -> None:
        self._sum, self._terms = weighted, [(term, weight) for term, weight in weighted.terms if weight]
        imputed = weighted.imputation.terms if weighted.imputation else {}
        self.names = {name for term in imputed for name in term.variables}

    def totals(self, columns: Columns, rows: Integers) -> Floats:
        weights = np.array([weight for _, weight in self._terms])
        return np.concatenate([weights @ block for _, block in self._program.blocks(columns, rows)])

    @cached_property
    def _program(self) -> Program:
        return Program.of((term for term, _ in self._terms), self._sum.predictors, self._sum.imputation)
