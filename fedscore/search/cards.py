"""Finding cards from binning statistics."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from fedscore.evolution.screening import Screening
from fedscore.evolution.sense import LUCK
from fedscore.fitting.fits import fit_scales, score_of
from fedscore.queries.bounds import most_candidates
from fedscore.queries.parts import Model, Part
from fedscore.queries.rounds import Procedure, ask, together
from fedscore.queries.screens import BinScreen, TermScreen
from fedscore.queries.setting import Setting
from fedscore.scores.card_rows import bands
from fedscore.scores.score import Score
from fedscore.search.budgets import Pool, budgets, complete, finalist_count
from fedscore.search.finalists import finalists
from fedscore.search.interactions import interactions
from fedscore.search.level_sets import level_sets
from fedscore.search.points import Rounded, Rounding
from fedscore.search.source import Screened, Source
from fedscore.search.starting import card_start
from fedscore.study.grid import SMALL_CELL
from fedscore.terms import Term
from fedscore.terms.grammar import roundness


class _Bins(Source):
    """Every term of the grid, sets of levels, and pairs of tests where the study allows."""

    steps, newcomers = 6, 24
    # One step of a card is seldom more than a unit of log odds. The scale is refitted afterwards without a penalty.
    ridge = 4.0

    def __init__(self, setting: Setting, part: Part) -> None:
        super().__init__(setting, part)
        self._cut_lucks = {name: _cut_lucks(axis.cuts) for name, axis in setting.grid.axes.items()}
        self._sets: tuple[Term, ...] = ()

    def size(self, term: Term) -> int:
        return 1

    def sign(self, term: Term) -> int:
        return 1 if term.op == "and" else super().sign(term)

    def luck(self, term: Term) -> float:
        if term.op == "level" and self.setting.grid.axes[term.name].ranked_bins:
            return 0.0
        if term.op != ">=":
            return LUCK["join"] if term.op == "and" else LUCK["count"] * len(term.levels[1:]) / 3
        return self._cut_lucks[term.args[0].name][term.args[1].value]

    def start(self) -> list[Term]:
        return card_start(self.setting)

    def screen(
        self, step: int, model: Model, anchors: tuple[Term, ...], working: Sequence[Term], price: float
    ) -> Procedure[Screened]:
        setting, compound = self.setting, self._sets + interactions(self.setting, anchors)
        compound = compound[: most_candidates(setting.grid.patients)]
        plain = ask(BinScreen(part=self.part, model=model, anchors=anchors, predictors=tuple(setting.grid.axes)))
        extra = [ask(TermScreen(part=self.part, model=model, anchors=anchors, candidates=compound))] if compound else []
        sums, *more = yield from together([plain, *extra])
        self._sets = level_sets(setting, model, sums)
        founded = [each.effective_patients(setting.grid.patients) >= SMALL_CELL for each in more]
        joined = Screening(*sums[:2], *map(np.concatenate, zip(*(each[2:] for each in (sums, *more)), strict=True)))
        return Screened(
            setting.bins.terms + compound, joined, np.concatenate([np.ones(len(sums.gradient), bool), *founded])
        )


def _cut_lucks(cuts: tuple[float, ...]) -> dict[float, float]:
    """A cut is charged for being the best of all that are as round, so 120 beats 121 unless the data insist."""
    units = np.array([roundness(cut) for cut in cuts])
    return {cut: LUCK["cut"] * math.log(np.sum(units >= own)) for cut, own in zip(cuts, units, strict=True)}


def search_cards(setting: Setting, part: Part, thrift: float) -> Procedure[Pool]:
    """The best cards for each budget: choose terms, fit them, round to points, and rank by the exact loss."""
    search = setting.study.search
    entered = yield from finalists(_Bins(setting, part), budgets(search, "card", thrift), rounds=1)
    rounded, count = cache(Rounding(setting).of), finalist_count(search)
    tried = {budget: sorted(dict.fromkeys(map(rounded, own)))[:count] for budget, own in entered.items()}
    cards = {each: card_of(setting, each) for each in dict.fromkeys(each for own in tried.values() for each in own)}
    fitted = dict(zip(cards, (yield from fit_scales(setting, part, list(cards.values()))), strict=True))
    charged = {each: round(card.loss + each.charge, 5) for each, card in fitted.items()}
    return {
        budget: complete(search, [fitted[each] for each in sorted(own, key=charged.__getitem__)])
        for budget, own in tried.items()
    }


def card_of(setting: Setting, rounded: Rounded) -> Score:
    """Whole points on terms, as a card of bands."""
    plain = score_of(setting, Model(terms=(), parameters=rounded.nuisance), "card")
    rows, predictors, lowered = bands(dict(rounded.points), setting.grid.variables)
    scale = plain.link.step(rounded.step * setting.outcome.unit)
    update = {"terms": rows, "predictors": predictors, "scale": scale, "intercept": plain.intercept + scale * lowered}
    return plain.model_copy(update=update)
