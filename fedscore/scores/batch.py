"""The totals of several scores on the same patients."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from fedscore.arrays import Columns, Floats, Integers
from fedscore.study.bins import Variable
from fedscore.terms import Program, Term

if TYPE_CHECKING:
    from fedscore.scores.score import Score


class Scores:
    """Several scores computed in one pass, so that a term that they share is computed once."""

    def __init__(self, scores: Sequence["Score"]) -> None:
        self._scores = scores

    @cached_property
    def _plan(self) -> tuple[Program, Floats]:
        places: dict[object, int] = {}
        terms: list[tuple[Term, dict[str, Variable]]] = []
        entries = []
        for line, score in enumerate(self._scores):
            held = {name: (each.typical, each.fitted) for name, each in score.predictors.items()}
            for each in score.terms:
                if each.weight:
                    key = (each.term, *(held[name] for name in sorted(each.term.variables)))
                    if key not in places:
                        places[key] = len(terms)
                        terms.append((each.term, score.predictors))
                    entries.append((line, places[key], each.weight))
        weights = np.zeros((len(self._scores), len(terms)))
        for line, place, weight in entries:
            weights[line, place] += weight
        return Program(terms), weights

    def totals(self, columns: Columns, rows: Integers) -> Floats:
        """Σ weight × term, a line a score."""
        program, weights = self._plan
        totals = np.empty((len(weights), len(rows)))
        with np.errstate(invalid="ignore", over="ignore"):
            for span, block in program.blocks(columns, rows):
                totals[:, span] = weights @ block
        return totals

    def linear_predictors(self, columns: Columns, rows: Integers) -> Floats:
        """What each score's link is applied to, a line a score."""
        values = self.totals(columns, rows)
        for line, score in enumerate(self._scores):
            values[line] = score.linear_predictor(values[line])
        return values
