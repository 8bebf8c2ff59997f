"""Finding cards from binning statistics."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from fedscore.binning.bin_terms import bin_terms_of
from fedscore.federation.context import StudyContext
from fedscore.federation.privacy.limits import most_candidates
from fedscore.federation.rounds import Procedure, ask, together
from fedscore.federation.subsets import Subset
from fedscore.fitting.fitted import score_of
from fedscore.fitting.model import Model
from fedscore.fitting.slopes import fit_scales
from fedscore.scores.score import Score
from fedscore.scores.structure.card_rows import bands
from fedscore.search.budgets import Pool, budgets, complete, finalist_count
from fedscore.search.candidates import Candidates, Screened
from fedscore.search.cards.interactions import interactions
from fedscore.search.cards.level_sets import level_sets
from fedscore.search.cards.points import Rounded, Rounding
from fedscore.search.finalists import finalists
from fedscore.search.score_test import Screening
from fedscore.search.screening import BinScreen, TermScreen
from fedscore.search.selection_penalty import SELECTION_PENALTY
from fedscore.search.starting import card_start
from fedscore.study.bins import SMALL_CELL
from fedscore.terms import Term
from fedscore.terms.grammar import roundness


class _Bins(Candidates):
    """Every term of the grid, sets of levels, and pairs of tests where the study allows."""

    steps, newcomers = 6, 24
    # One step of a card is seldom more than a unit of log odds. The scale is refitted afterwards without a penalty.
    ridge = 4.0

    def __init__(self, context: StudyContext, subset: Subset) -> None:
        super().__init__(context, subset)
        self._cut_penalties = {name: _cut_penalties(binned.cuts) for name, binned in context.binning.predictors.items()}
        self._sets: tuple[Term, ...] = ()

    def size(self, term: Term) -> int:
        return 1

    def sign(self, term: Term) -> int:
        return 1 if term.op == "and" else super().sign(term)

    def selection_penalty(self, term: Term) -> float:
        if term.op == "level" and self.context.binning.predictors[term.name].ranked_bins:
            return 0.0
        if term.op != ">=":
            return (
                SELECTION_PENALTY["join"] if term.op == "and" else SELECTION_PENALTY["count"] * len(term.levels[1:]) / 3
            )
        return self._cut_penalties[term.args[0].name][term.args[1].value]

    def start(self) -> list[Term]:
        return card_start(self.context)

    def screen(
        self, step: int, model: Model, active_terms: tuple[Term, ...], working: Sequence[Term], price: float
    ) -> Procedure[Screened]:
        context, compound = self.context, self._sets + interactions(self.context, active_terms)
        compound = compound[: most_candidates(context.binning.patients)]
        plain = ask(
            BinScreen(
                subset=self.subset, model=model, active_terms=active_terms, predictors=tuple(context.binning.predictors)
            )
        )
        extra = (
            [ask(TermScreen(subset=self.subset, model=model, active_terms=active_terms, candidates=compound))]
            if compound
            else []
        )
        sums, *more = yield from together([plain, *extra])
        self._sets = level_sets(context, model, sums)
        founded = [each.effective_patients(context.binning.patients) >= SMALL_CELL for each in more]
        joined = Screening(*sums[:2], *map(np.concatenate, zip(*(each[2:] for each in (sums, *more)), strict=True)))
        return Screened(
            bin_terms_of(context).terms + compound,
            joined,
            np.concatenate([np.ones(len(sums.gradient), bool), *founded]),
        )


def _cut_penalties(cuts: tuple[float, ...]) -> dict[float, float]:
    """A cut is charged for being the best of all that are as round, so 120 beats 121 unless the data insist."""
    units = np.array([roundness(cut) for cut in cuts])
    return {
        cut: SELECTION_PENALTY["cut"] * math.log(np.sum(units >= own)) for cut, own in zip(cuts, units, strict=True)
    }


def search_cards(context: StudyContext, subset: Subset, cost_weight: float) -> Procedure[Pool]:
    """The best cards for each budget: choose terms, fit them, round to points, and rank by the exact loss."""
    search = context.study.search
    entered = yield from finalists(_Bins(context, subset), budgets(search, "card", cost_weight), rounds=1)
    rounded, count = cache(Rounding(context).of), finalist_count(search)
    tried = {budget: sorted(dict.fromkeys(map(rounded, own)))[:count] for budget, own in entered.items()}
    cards = {each: card_of(context, each) for each in dict.fromkeys(each for own in tried.values() for each in own)}
    fitted = dict(zip(cards, (yield from fit_scales(context, subset, list(cards.values()))), strict=True))
    charged = {each: round(card.loss + each.charge, 5) for each, card in fitted.items()}
    return {
        budget: complete(search, [fitted[each] for each in sorted(own, key=charged.__getitem__)])
        for budget, own in tried.items()
    }


def card_of(context: StudyContext, rounded: Rounded) -> Score:
    """Whole points on terms, as a card of bands."""
    plain = score_of(context, Model(terms=(), parameters=rounded.nuisance), "card")
    rows, predictors, lowered = bands(dict(rounded.points), context.binning.variables)
    scale = plain.link.step(rounded.step * context.outcome.unit)
    update = {"terms": rows, "predictors": predictors, "scale": scale, "intercept": plain.intercept + scale * lowered}
    return plain.model_copy(update=update)
