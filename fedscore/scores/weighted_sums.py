"""Evaluating weighted sums of terms on a cohort's columns."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from fedscore.arrays import Columns, Floats, Integers
from fedscore.study.bins import Variable
from fedscore.terms import Program, Term


class WeightedSum(NamedTuple):
    """Terms with their weights, and the predictors whose imputed values and ranges they are evaluated with."""

    terms: Iterable[tuple[Term, float]]
    predictors: dict[str, Variable]


class WeightedSums:
    """Several sums computed in one pass, so that a term that they share is computed once."""

    def __init__(self, sums: Sequence[WeightedSum]) -> None:
        places: dict[object, int] = {}
        terms: list[tuple[Term, dict[str, Variable]]] = []
        entries = []
        for line, (weighted, predictors) in enumerate(sums):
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
        return totals
