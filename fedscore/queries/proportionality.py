"""Sums for testing whether a score's hazard ratios stay the same over time."""

from typing import NamedTuple

import numpy as np

from fedscore.arrays import Floats
from fedscore.queries.parts import EVERYONE
from fedscore.queries.query import Demands, Query
from fedscore.queries.site import Site
from fedscore.scores.score import Score
from fedscore.terms import Program, Term

_FURTHEST = 40.0


class Trends(NamedTuple):
    """In a multiple of each term's contribution, and then in that multiple's change with time."""

    gradient: Floats
    hessian: Floats


class Proportionality(Query[Trends]):
    """For one score: the gradient and Hessian of letting each term's effect change smoothly with time."""

    Answer = Trends

    score: Score

    @property
    def weights(self) -> dict[Term, float]:
        """The terms that count, with their log hazard ratios."""
        return {each.term: each.weight * self.score.scale for each in self.score.terms if each.weight}

    def answer(self, site: Site) -> Trends:
        rows = site.rows(EVERYONE)
        columns = Program.of(self.weights, self.score.predictors).run(site.cohort.columns, rows)
        columns *= np.array(list(self.weights.values()))[:, None]
        columns -= np.median(columns, axis=1, keepdims=True)
        return Trends(*site.setting.outcome.over_time(site.cohort, rows, columns.clip(-_FURTHEST, _FURTHEST)))

    def demands(self) -> Demands:
        return EVERYONE.demands(tuple(self.weights), 1)
