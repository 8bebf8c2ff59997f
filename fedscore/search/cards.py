"""Finding cards from binning statistics."""

import math
from functools import cache

import numpy as np

from fedscore.arrays import Floats, Integers
from fedscore.evolution.screening import Screening
from fedscore.fitting.fits import Fitted, fit_slopes, rescaled, score_of
from fedscore.queries.parts import Model, Part, Scored
from fedscore.queries.rounds import Procedure, ask, both
from fedscore.queries.screens import BinScreen, TermScreen
from fedscore.queries.setting import Setting
from fedscore.scores.bands import bands
from fedscore.scores.score import Score
from fedscore.search.budgets import Pool, budgets, finalists, ranked
from fedscore.search.interactions import interactions
from fedscore.search.points import whole_points
from fedscore.search.refining import refine
from fedscore.search.selection import Quadratic
from fedscore.search.source import Screened, Source
from fedscore.search.starting import card_start
from fedscore.study.grid import SMALL_CELL
from fedscore.terms import Term

_ROUNDED = 4
"""Supports that are rounded for each card whose exact loss is asked."""

_STEPS_A_DECADE = 60


class _Bins(Source):
    """Every term of the grid, and pairs of them where the study allows."""

    steps, newcomers = 6, 24

    def size(self, term: Term) -> int:
        return 1

    def sign(self, term: Term) -> int:
        return 1 if term.op == "and" else super().sign(term)

    def start(self) -> list[Term]:
        return card_start(self.setting)

    def screen(self, step: int, model: Model, anchors: tuple[Term, ...], price: float) -> Procedure[Screened]:
        setting, pairs = self.setting, interactions(self.setting, anchors)
        plain = ask(BinScreen(part=self.part, model=model, anchors=anchors, predictors=tuple(setting.grid.axes)))
        if not pairs:
            return Screened(setting.bins.terms, (yield from plain))
        sums, paired = yield from both(
            plain, ask(TermScreen(part=self.part, model=model, anchors=anchors, candidates=pairs))
        )
        usable = np.append(
            [True] * len(setting.bins.terms), paired.effective_patients(setting.grid.patients) >= SMALL_CELL
        )
        joined = Screening(*sums[:2], *map(np.concatenate, zip(sums[2:], paired[2:], strict=True)))
        return Screened(setting.bins.terms + pairs, joined, usable)


def search_cards(setting: Setting, part: Part, thrift: float) -> Procedure[Pool]:
    """The best cards for each budget: choose terms, round to points, and rank by the exact loss."""
    search = setting.study.search
    places = budgets(search, "card", thrift)
    selection = yield from refine(_Bins(setting, part), places)
    rounding = _Rounding(setting, selection.quadratic)
    counts = dict.fromkeys(places, finalists(search)) | {places[-1]: 2 * finalists(search)}
    tried = {
        budget: rounding.best(selection.supports(budget, _ROUNDED * count), count) for budget, count in counts.items()
    }
    solutions = yield from fit_slopes(setting, (Scored(part=part, scores=tuple(rounding.cards)),), rounds=2)
    fitted = [
        Fitted(rescaled(setting, card, max(solution.parameters[-1], 0.1)), solution.loss)
        for card, solution in zip(rounding.cards, solutions, strict=True)
    ]
    return {budget: ranked(search, [fitted[line] for line in lines]) for budget, lines in tried.items()}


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
        least, terms = np.zeros(len(support), int), [self._quadratic.model.terms[place] for place in support]
        for name in self._setting.study.search.required:
            if own := [index for index, term in enumerate(terms) if name in term.variables]:
                least[max(own, key=lambda index: abs(weights[index]))] = 1
        ends = np.sort(np.where(weights < 0, -1, 1) * np.array([least, np.full(len(least), most)]), axis=0)
        gain, step, points = whole_points(hessian, target, weights, self._steps(weights, most), ends)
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
