"""The search for cards, from sums by bin."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from fedscore.arrays import Flags
from fedscore.binning.bin_terms import bin_terms_of
from fedscore.federation.context import StudyContext
from fedscore.federation.privacy.limits import most_candidates
from fedscore.federation.rounds import Procedure, ask, together
from fedscore.federation.subsets import Subset
from fedscore.fitting.fitted import score_of
from fedscore.fitting.model import Model
from fedscore.fitting.slopes import fit_scales
from fedscore.imputation.models import with_indicators
from fedscore.scores.score import Score
from fedscore.scores.structure.card_rows import bands
from fedscore.search.budgets import Budget, Pool, budgets_of, complete, finalist_count
from fedscore.search.candidates import Candidates, Screened
from fedscore.search.cards.interactions import interactions
from fedscore.search.cards.level_sets import crossing, level_sets
from fedscore.search.cards.points import Rounded, Rounding
from fedscore.search.cards.starting import card_start
from fedscore.search.cards.unmeasured_points import moments_for_points
from fedscore.search.constraints import constraints_of
from fedscore.search.finalists import finalists
from fedscore.search.penalties import CARD_LEVEL_PENALTY, CARD_RIDGE, CUT_PENALTY, INTERACTION_PENALTY
from fedscore.search.screening import BinScreen, TermScreen
from fedscore.study.bins import SMALL_CELL
from fedscore.terms import Imputation, Term
from fedscore.terms.grammar import roundness

_CARD_SIZES = (*range(1, 13), *range(14, 40, 2))
"""The numbers of terms on the front: each up to the default limit, and then every second, since one adds little."""

_TERMS_A_VARIABLE = 2
"""What a budget for so many variables allows for each: three bands."""

_CARD_STEPS = 6
"""Every cut is screened in every round, so the working set soon settles."""

_CARD_NEWCOMERS = 24
"""Twice the terms of a card of the default size, so that one round can renew it whole."""


class _CardCandidates(Candidates):
    """Every cut and level, sets of levels, and pairs of tests where the study allows."""

    steps = _CARD_STEPS
    newcomers = _CARD_NEWCOMERS
    ridge = CARD_RIDGE
    empty_size = 0
    finalist_rounds = 1  # The weights are about to be rounded.

    def __init__(self, context: StudyContext, subset: Subset) -> None:
        super().__init__(context, subset)
        self._cut_penalties = {name: _cut_penalties(binned.cuts) for name, binned in context.binning.predictors.items()}
        self._sets: tuple[Term, ...] = ()

    def budgets(self, cost_weight: float) -> list[Budget]:
        search = self.context.study.search
        sizes = [*(size for size in _CARD_SIZES if size < search.max_terms), search.max_terms]
        return budgets_of(search, "card", sizes, _TERMS_A_VARIABLE, cost_weight)

    def clashes(self, terms: tuple[Term, ...]) -> Flags:
        return crossing(terms)

    def is_step(self, term: Term) -> bool:
        return term.op == ">="

    def size(self, term: Term) -> int:
        return 1

    def sign(self, term: Term) -> int:
        return 1 if term.op == "and" else super().sign(term)

    def selection_penalty(self, term: Term) -> float:
        if term.op == "level" and self.context.binning.predictors[term.name].ranked_bins:
            return constraints_of(self.context).ordered_levels_penalty(term)
        if term.op != ">=":
            return INTERACTION_PENALTY if term.op == "and" else CARD_LEVEL_PENALTY * len(term.levels[1:])
        return self._cut_penalties[term.args[0].name][term.args[1].value]

    def as_fitted(self, model: Model) -> Model:
        return with_indicators(self.context, model)

    def start(self) -> list[Term]:
        return card_start(self.context)

    def screen(
        self, step: int, model: Model, active_terms: tuple[Term, ...], working: Sequence[Term], price: float
    ) -> Procedure[Screened]:
        context, binning = self.context, self.context.binning
        compound = (self._sets + interactions(context, active_terms))[: most_candidates(binning.patients)]
        screens = [
            ask(
                BinScreen(
                    subset=self.subset, model=model, active_terms=active_terms, predictors=tuple(binning.predictors)
                )
            )
        ]
        if compound:
            screens.append(
                ask(TermScreen(subset=self.subset, model=model, active_terms=active_terms, candidates=compound))
            )
        sums, *of_compound = yield from together(screens)
        self._sets = level_sets(context, model, sums)
        usable = np.ones(len(sums.gradient), bool)
        for more in of_compound:
            sums = sums.followed_by(more)
            usable = np.append(usable, more.effective_patients(binning.patients) >= SMALL_CELL)
        return Screened(bin_terms_of(context).terms + compound, sums, usable)


def _cut_penalties(cuts: tuple[float, ...]) -> dict[float, float]:
    """A cut is charged for being the best of all that are as round, so 120 beats 121 unless the data insist."""
    units = np.array([roundness(cut) for cut in cuts])
    return {cut: CUT_PENALTY * math.log(np.sum(units >= own)) for cut, own in zip(cuts, units, strict=True)}


def search_cards(context: StudyContext, subset: Subset, cost_weight: float, seed: int) -> Procedure[Pool]:
    """The best cards for each budget: choose terms, fit them, round to points, and rank by the exact loss.

    Nothing here is random, so the seed is not used.
    """
    search = context.study.search
    entered = yield from finalists(_CardCandidates(context, subset), cost_weight)
    moments = yield from moments_for_points(context, subset, [each for own in entered.values() for each in own])
    rounded = cache(Rounding(context, moments).of)
    count = finalist_count(search)
    tried = {budget: sorted(dict.fromkeys(map(rounded, own)))[:count] for budget, own in entered.items()}
    cards = {each: card_of(context, each) for each in dict.fromkeys(each for own in tried.values() for each in own)}
    scaled = zip(cards, (yield from fit_scales(context, subset, list(cards.values()))), strict=True)
    fitted = {each: replace(card, points=each.points) for each, card in scaled}
    penalised = {each: round(card.loss + each.selection_penalty, 5) for each, card in fitted.items()}
    return {
        budget: complete(search, [fitted[each] for each in sorted(own, key=penalised.__getitem__)])
        for budget, own in tried.items()
    }


def card_of(context: StudyContext, rounded: Rounded) -> Score:
    """Whole points on terms, as a card of bands."""
    plain = score_of(context, Model(terms=(), parameters=rounded.nuisance), "card")
    rows, predictors, lowered = bands(dict(rounded.points), context.binning.variables)
    scale = plain.link.step(rounded.step * context.outcome.unit)
    update = {"terms": rows, "predictors": predictors, "scale": scale, "intercept": plain.intercept + scale * lowered}
    # Rows for "not measured" that the search did not choose do not count toward the card's size.
    imputed = any(row.term.op == "missing" and context.binning.predictors[row.term.name].gaps for row in rows)
    return plain.model_copy(update=update | {"imputation": Imputation() if imputed else None})
