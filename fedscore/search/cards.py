"""Finding cards from binning statistics."""

import math
from functools import cache

import numpy as np

from fedscore.arrays import Floats, Integers
from fedscore.fitting.fits import Fitted, fit_slopes, rescaled, score_of
from fedscore.queries.parts import Model, Part, Scored
from fedscore.queries.rounds import Procedure, ask
from fedscore.queries.screens import BinScreen
from fedscore.queries.setting import Setting
from fedscore.scores.bands import bands
from fedscore.scores.score import Score
from fedscore.search.budgets import Budget, budgets
from fedscore.search.points import whole_points
from fedscore.search.refining import Screened, Source, refine
from fedscore.search.selection import Quadratic
from fedscore.terms import Term

_ROUNDED = 8
"""Supports that are rounded for each budget."""

_TRIED = 2
"""Cards for each budget whose exact loss is asked; for the largest budget, twice as many."""

_STEPS_A_DECADE = 60


class _Bins(Source):
    steps, newcomers = 6, 24

    def size(self, term: Term) -> int:
        return 1

    def screen(self, step: int, model: Model, anchors: tuple[Term, ...], price: float) -> Procedure[Screened]:
        sums = yield from ask(BinScreen(part=self.part, model=model, anchors=anchors))
        return Screened(self.setting.bins.terms, sums)


def search_cards(setting: Setting, part: Part) -> Procedure[dict[Budget, Fitted]]:
    """The best card for each budget: choose terms, round to points, and keep the lowest exact loss."""
    places = budgets(setting.study.search, "card")
    selection = yield from refine(_Bins(setting, part), places)
    rounding = _Rounding(setting, selection.quadratic)
    tried = {
        budget: rounding.best(selection.supports(budget, _ROUNDED * more), _TRIED * more)
        for budget, more in zip(places, [1] * (len(places) - 1) + [2], strict=True)
    }
    cards = rounding.cards
    solutions = yield from fit_slopes(setting, (Scored(part=part, scores=tuple(cards)),), rounds=2)
    found = {}
    for budget, lines in tried.items():
        line = min(lines, key=lambda line: round(solutions[line].loss, 5))
        solution = solutions[line]
        card = rescaled(setting, cards[line], max(solution.parameters[-1], 0.1))
        found[budget] = Fitted(card, solution.loss)
    return found


class _Rounding:
    """Turns supports into cards, each only once."""

    def __init__(self, setting: Setting, quadratic: Quadratic) -> None:
        self._setting, self._quadratic = setting, quadratic
        self._link = setting.outcome.link(quadratic.model.nuisance)
        self._rounded, self._step, self._line = cache(self._round), cache(self._allowed_step), cache(self._add)
        self.cards: list[Score] = []

    def best(self, supports: list[Integers], count: int) -> list[int]:
        """The places in `cards` of the best few that these supports round to."""
        rounded = sorted((self._rounded(tuple(support.tolist())) for support in supports), key=lambda each: -each[0])
        distinct = {points: step for _, step, points in reversed(rounded)}
        return [
            self._line(points, distinct[points]) for points in list(dict.fromkeys(each[2] for each in rounded))[:count]
        ]

    def _round(self, support: tuple[int, ...]) -> tuple[float, float, tuple[tuple[int, int], ...]]:
        hessian, target = self._quadratic.on(np.array(support, int))
        weights, most = np.linalg.solve(hessian, target), self._setting.study.search.max_points
        gain, step, points = whole_points(hessian, target, weights, self._steps(weights, most), most)
        return (
            round(gain, 5),
            step,
            tuple((place, worth) for place, worth in zip(support, points.tolist(), strict=True) if worth),
        )

    def _steps(self, weights: Floats, most: int) -> Floats:
        """What a point may be worth, from the largest weight being one point to its being well over the limit."""
        top = round(_STEPS_A_DECADE * math.log10(np.abs(weights).max(initial=1e-9)))
        return np.unique(
            [self._step(rung) for rung in range(top - round(_STEPS_A_DECADE * math.log10(2 * most)), top + 6)]
        )

    def _allowed_step(self, rung: int) -> float:
        unit = self._setting.outcome.unit
        return self._link.step(unit * 10 ** (rung / _STEPS_A_DECADE)) / unit

    def _add(self, points: tuple[tuple[int, int], ...], step: float) -> int:
        support, worths = np.array(points, int).reshape(-1, 2).T
        model = self._quadratic.model_with(support, step * worths)
        plain = score_of(self._setting, Model(terms=(), parameters=tuple(model.nuisance)), "card")
        rows, predictors, lowered = bands(
            dict(zip(model.terms, worths.tolist(), strict=True)), self._setting.grid.variables
        )
        scale = self._link.step(step * self._setting.outcome.unit)
        update = {
            "terms": rows,
            "predictors": predictors,
            "scale": scale,
            "intercept": plain.intercept + scale * lowered,
        }
        self.cards.append(plain.model_copy(update=update))
        return len(self.cards) - 1
