"""Finding cards from binning statistics."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from fedscore.evolution.screening import Screening
from fedscore.fitting.fits import Fitted, fit_slopes, rescaled, score_of
from fedscore.queries.parts import Model, Part, Scored
from fedscore.queries.rounds import Procedure, ask, both
from fedscore.queries.screens import BinScreen, TermScreen
from fedscore.queries.setting import Setting
from fedscore.scores.bands import bands
from fedscore.scores.score import Score
from fedscore.search.budgets import Pool, budgets, complete, finalist_count
from fedscore.search.finalists import finalists
from fedscore.search.interactions import interactions
from fedscore.search.points import Rounded, Rounding
from fedscore.search.source import Screened, Source
from fedscore.search.starting import card_start
from fedscore.study.grid import SMALL_CELL
from fedscore.terms import Term


class _Bins(Source):
    """Every term of the grid, and pairs of them where the study allows."""

    steps, newcomers = 6, 24

    def size(self, term: Term) -> int:
        return 1

    def sign(self, term: Term) -> int:
        return 1 if term.op == "and" else super().sign(term)

    def start(self) -> list[Term]:
        return card_start(self.setting)

    def screen(
        self, step: int, model: Model, anchors: tuple[Term, ...], working: Sequence[Term], price: float
    ) -> Procedure[Screened]:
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
    """The best cards for each budget: choose terms, fit them, round to points, and rank by the exact loss."""
    search = setting.study.search
    entered = yield from finalists(_Bins(setting, part), budgets(search, "card", thrift), rounds=1)
    rounded, count = cache(Rounding(setting).of), finalist_count(search)
    tried = {budget: sorted(dict.fromkeys(map(rounded, own)))[:count] for budget, own in entered.items()}
    cards = {each: _card(setting, each) for each in dict.fromkeys(each for own in tried.values() for each in own)}
    solutions = yield from fit_slopes(setting, (Scored(part=part, scores=tuple(cards.values())),), rounds=1)
    fitted = {
        each: Fitted(rescaled(setting, card, max(solution.parameters[-1], 0.1)), solution.loss)
        for (each, card), solution in zip(cards.items(), solutions, strict=True)
    }
    ranked = {
        budget: sorted(map(fitted.__getitem__, own), key=lambda each: round(each.loss, 5))
        for budget, own in tried.items()
    }
    return {budget: complete(search, own) for budget, own in ranked.items()}


def _card(setting: Setting, rounded: Rounded) -> Score:
    plain = score_of(setting, Model(terms=(), parameters=rounded.nuisance), "card")
    rows, predictors, lowered = bands(dict(rounded.points), setting.grid.variables)
    scale = plain.link.step(rounded.step * setting.outcome.unit)
    update = {"terms": rows, "predictors": predictors, "scale": scale, "intercept": plain.intercept + scale * lowered}
    return plain.model_copy(update=update)
