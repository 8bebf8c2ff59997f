"""Rounding weights to whole points, on the quadratic model of the loss."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from fedscore.arrays import Floats, Integers
from fedscore.compiled import compiled
from fedscore.federation.context import StudyContext
from fedscore.imputation.moments import Moments
from fedscore.search.cards.unmeasured_points import on_card_terms
from fedscore.search.finalists import Finalist
from fedscore.terms import Term

_GAIN_FOR_FEWER_POINTS = 5e-4
"""The share of the gain that is given up for each point by which a card's largest term is smaller."""

_MOST_PENALISED_POINTS = 20
"""Beyond so many points, a card is no harder to add up for having more."""

_MOST_GAP_STEPS = 4
"""How far "not measured" may lie from the typical value's points, in the largest steps: as far as any band can."""

_STEPS_A_DECADE = 60
"""The worths of a point that are tried in each factor of ten. They are 4% apart, finer than rounding can tell."""


@dataclass(frozen=True, order=True)
class Rounded:
    """Whole points on some terms. They sort by the quadratic model's loss plus the selection penalty."""

    loss: float
    points: tuple[tuple[Term, int], ...]
    selection_penalty: float = field(compare=False)
    step: float = field(compare=False)
    """What a point is worth, in standard units."""
    nuisance: tuple[float, ...] = field(compare=False)


class Rounding:
    """Rounds weights to points within a study's limits, with a worth of a point that its outcome allows."""

    def __init__(self, context: StudyContext, moments: Moments | None = None) -> None:
        """`moments` are those of `moments_for_points`."""
        self._context, self._moments = context, moments
        outcome = context.outcome
        link = context.outcome.link(context.outcome.start)
        self._search = context.study.search
        self._step = cache(lambda worth: link.step(outcome.unit * worth) / outcome.unit)

    def of(self, finalist: Finalist, keep_terms: bool = False) -> Rounded:
        """The best points for a support. They keep its signs, and a required predictor, or every term, keeps one."""
        quadratic, most = finalist.quadratic, self._search.max_points
        terms, everything = quadratic.model.terms, np.arange(len(quadratic.model.terms))
        problem = on_card_terms(self._context, quadratic, self._moments)
        least = np.full(len(terms), int(keep_terms))
        for name in self._search.required:
            if own := [
                index for index, term in enumerate(terms) if name in term.variables and not problem.is_gap[index]
            ]:
                least[max(own, key=lambda index: abs(problem.weights[index]))] = 1
        ends = np.sort(np.array(finalist.signs, int) * np.array([least, np.full(len(terms), most)]), axis=0)
        ends[:, problem.is_gap] = _MOST_GAP_STEPS * most * np.array([[-1], [1]])
        gain, step, points = nearest_points(problem.hessian, problem.target, problem.weights, ends, most, self._step)
        asked = {name for at in np.flatnonzero(points * ~problem.is_gap) for name in terms[at].variables}
        kept = np.where(problem.is_gap, [term.variables <= asked for term in terms], points != 0)
        return Rounded(
            round(finalist.loss + finalist.selection_penalty + problem.gain - gain, 4),
            tuple((terms[at], int(points[at])) for at in np.flatnonzero(kept)),
            finalist.selection_penalty,
            step,
            tuple(quadratic.model_with(everything, problem.to_fitted @ (step * points)).nuisance.tolist()),
        )


def nearest_points(
    hessian: Floats, target: Floats, weights: Floats, ends: Integers, most: int, allowed: Callable[[float], float]
) -> tuple[float, float, Integers]:
    """The gain, the worth of a point and the points for these weights. `allowed` rounds the worth of a point."""
    # From the largest weight being one point to its being well over the limit.
    top = round(_STEPS_A_DECADE * math.log10(np.abs(weights).max(initial=1e-9)))
    grid = range(top - round(_STEPS_A_DECADE * math.log10(2 * most)), top + 6)
    steps = np.unique([allowed(10 ** (index / _STEPS_A_DECADE)) for index in grid])
    return _whole_points(hessian, target, weights, steps, ends)


@compiled
def _whole_points(
    hessian: Floats, target: Floats, weights: Floats, steps: Floats, ends: Integers
) -> tuple[float, float, Integers]:
    """The gain, the worth of a point and the points that come nearest to these weights.

    At each step the weights are rounded, and then improved by moving one or two terms by a point. `ends` holds
    the least and the most points that each term may have.
    """
    count = len(weights)
    points, gradient = np.zeros(count, np.int64), np.empty(count)
    best, best_gain, best_step = np.zeros(count, np.int64), -1e300, 1.0
    for step in steps:
        for term in range(count):
            points[term] = max(ends[0, term], min(ends[1, term], round(weights[term] / step)))
        while True:
            gain, largest = 0.0, 0
            for term in range(count):
                gradient[term] = target[term]
                for other in range(count):
                    gradient[term] -= step * hessian[term, other] * points[other]
                gain += step * points[term] * (target[term] + gradient[term]) / 2
                largest = max(largest, abs(points[term]))
            rise, move = 1e-6, (0, 0, 0, 0)
            for first in range(2 * count):
                term, change = first // 2, 2 * (first % 2) - 1
                if not ends[0, term] <= points[term] + change <= ends[1, term]:
                    continue
                alone = step * change * gradient[term] - step**2 * hessian[term, term] / 2
                if alone > rise + 1e-7:
                    rise, move = alone, (term, change, term, 0)
                for second in range(2 * term):
                    other, also = second // 2, 2 * (second % 2) - 1
                    paired = alone + step * also * gradient[other] - step**2 * hessian[other, other] / 2
                    paired -= step**2 * change * also * hessian[term, other]
                    if paired > rise + 1e-7 and ends[0, other] <= points[other] + also <= ends[1, other]:
                        rise, move = paired, (term, change, other, also)
            if move[1] == 0:
                break
            points[move[0]] += move[1]
            points[move[2]] += move[3]
        gain *= 1 - _GAIN_FOR_FEWER_POINTS * min(largest, _MOST_PENALISED_POINTS)
        if gain > best_gain + 1e-6:
            best_gain, best_step = gain, step
            for term in range(count):
                best[term] = points[term]
    return best_gain, best_step, best
