"""Wald tests of each predictor's declared `direction`, which the search obeys without testing."""

from collections.abc import Iterator, Mapping
from itertools import combinations

import numpy as np
from scipy.special import ndtri

from fedscore.arrays import Floats
from fedscore.binning.bin_terms import bin_terms_of
from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure
from fedscore.federation.subsets import EVERYONE
from fedscore.fitting.model import Model
from fedscore.fitting.newton import Solution
from fedscore.fitting.weights import fit_weights
from fedscore.scores.score import Score
from fedscore.search.constraints import constraints_of
from fedscore.search.penalties import RIDGE
from fedscore.terms import Term
from fedscore.terms.grammar import digits

_MOST_TESTED_CUTS = 5
"""Enough bands to show a U shape, and few enough for each to hold many patients."""

_FALSE_ALARM = 0.01
"""The chance of naming a predictor that has no effect at all: once for its trend, and once for all pairs of bands."""

_TEST_ROUNDS, _TEST_TOLERANCE = 3, 0.05
"""A test needs its estimates only to a fraction of their standard errors."""


def contradicted_directions(context: StudyContext, score: Score) -> Procedure[list[str]]:
    """A note for each direction that the data contradict, overall or between two bands of the predictor.

    Each predictor is fitted freely in a few bands, beside the score's terms in the other predictors.
    """
    directed = (name for name, each in context.binning.variables.items() if each.direction)
    steps = {name: own for name in directed if (own := _steps(context, name))}
    models = [_model(context, score, name, own) for name, own in steps.items()]
    solutions = yield from fit_weights(
        context, EVERYONE, models, ridge=RIDGE, rounds=_TEST_ROUNDS, tolerance=_TEST_TOLERANCE, with_errors=True
    )
    notes = (_note(context, name, steps[name], solution) for name, solution in zip(steps, solutions, strict=True))
    return [note for note in notes if note]


def contradicted_trends(context: StudyContext, trends: Mapping[str, float]) -> Iterator[str]:
    """A note for each direction that a private study's trend, given as a z-score, goes against."""
    for name, variable in context.binning.variables.items():
        against = trends.get(name, 0) * (-1 if variable.direction == "increasing" else 1)
        if variable.direction and against > -ndtri(_FALSE_ALARM):
            yield _contradiction(context, name, "along its levels" if variable.levels else "with higher values")


def _contradiction(context: StudyContext, name: str, where: str) -> str:
    direction = context.binning.variables[name].direction
    moves = "falls" if direction == "increasing" else "rises"
    return f"The data contradict the direction {direction!r} of {name!r}: the outcome {moves} {where}."


def _steps(context: StudyContext, name: str) -> list[Term]:
    """Evenly spaced tests that a predictor has reached a cut or a level, the lowest first."""
    own = [
        term for term in bin_terms_of(context).terms if term.variables == {name} and constraints_of(context).sign(term)
    ]
    places = np.linspace(0, len(own) - 1, min(len(own), _MOST_TESTED_CUTS)).round().astype(int)
    return [own[place] for place in places]


def _model(context: StudyContext, score: Score, name: str, steps: list[Term]) -> Model:
    others = [each.term for each in score.terms if each.weight and name not in each.term.variables]
    unranked = [
        term
        for term in bin_terms_of(context).terms
        if term.variables == {name} and not constraints_of(context).sign(term)
    ]
    terms = (*others, *unranked, *steps)
    return Model(terms=terms, parameters=(*context.outcome.start, *[0.0] * len(terms)))


def _note(context: StudyContext, name: str, steps: list[Term], solution: Solution) -> str | None:
    outcome = context.outcome
    direction = context.binning.variables[name].direction
    count = len(steps)
    fitted = len(solution.parameters)
    dispersion = outcome.dispersion(solution.loss, max(solution.patients - fitted, 1))
    covariance = solution.covariance(dispersion, RIDGE * (np.arange(fitted) >= len(outcome.start)))[-count:, -count:]
    against = solution.parameters[-count:] * (-1 if direction == "increasing" else 1)

    def z(contrast: Floats) -> float:
        return float(contrast @ against / np.sqrt(max(float(contrast @ covariance @ contrast), 1e-300)))

    places = np.arange(count)
    pairs = {(low, high): z((low <= places) * (places < high) * 1.0) for low, high in combinations(range(count + 1), 2)}
    low, high = max(pairs, key=pairs.__getitem__)
    # Weighted so, the contrast estimates the one rise a band that fits best.
    if z(np.linalg.pinv(covariance).sum(axis=0)) > -ndtri(_FALSE_ALARM):
        where = "along its levels" if steps[0].op == "level" else "with higher values"
    elif pairs[low, high] > -ndtri(_FALSE_ALARM / len(pairs)):
        where = f"from {_band(steps, low)} to {_band(steps, high)}"
    else:
        return None
    return _contradiction(context, name, where)


def _band(steps: list[Term], place: int) -> str:
    """The patients who pass just `place` of the steps, in words."""
    if steps[0].op == "level":
        if not place:
            return f"the levels before {steps[0].levels[0]!r}"
        return repr(steps[place - 1].levels[0])
    cuts = [digits(step.args[1].value) for step in steps]
    if not place:
        return f"values under {cuts[0]}"
    return (
        f"values of {cuts[-1]} or more" if place == len(cuts) else f"values between {cuts[place - 1]} and {cuts[place]}"
    )
