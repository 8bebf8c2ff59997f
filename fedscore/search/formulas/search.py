"""Finding formulas: the sites evolve terms, and the coordinator recombines and refits them."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import cache
from itertools import combinations, cycle, islice
from random import Random

import numpy as np

from fedscore.arrays import Flags
from fedscore.federation.context import StudyContext
from fedscore.federation.privacy.limits import most_candidates, within_binning
from fedscore.federation.rounds import Procedure, ask, both
from fedscore.federation.subsets import Subset
from fedscore.fitting.design import designs_of
from fedscore.fitting.fitted import Fitted, score_of
from fedscore.fitting.model import Model
from fedscore.scores.score import Score, Weighted
from fedscore.scores.shapes import nodes
from fedscore.search.budgets import Budget, Pool, budgets_of, complete, finalist_count
from fedscore.search.candidates import Candidates, Screened
from fedscore.search.canonical_form import canonical_form_of
from fedscore.search.constraints import COUNTABLE, YES_NO, constraints_of
from fedscore.search.finalists import Finalist, finalists
from fedscore.search.formulas.proposals import Evolve
from fedscore.search.formulas.starting import formula_start
from fedscore.search.formulas.variation import variation_of
from fedscore.search.formulas.vocabulary import vocabulary_of
from fedscore.search.penalties import (
    RIDGE,
    TERM_PENALTY,
)
from fedscore.search.score_test import Screening
from fedscore.search.screening import TermScreen
from fedscore.study.bins import SMALL_CELL
from fedscore.terms import Term, apply, parse

_CYCLES = (2, 5, 8, 11)
"""The steps at which the sites evolve terms. Between them, the proposals are screened and recombined."""

_FORMULA_STEPS = 15
"""Leaves three steps after the last cycle, in which its proposals are screened and recombined."""

_FORMULA_NEWCOMERS = 28
"""With the terms that are kept, a working set of about 60, whose Hessian is cheap to send."""

_FORMULA_SIZES = (*range(5, 26, 4), *range(30, 50, 5), *range(50, 150, 15))
"""The numbers of nodes on the front: a plain weighted term, which has four, apart at first, and then further."""

_NODES_A_VARIABLE = 6
"""What a budget for so many variables allows for each: a weighted term with one bend."""

_SCREENED_BENDS = 5
"""The cuts at which each predictor's curves first bend. Mutation moves a bend to the cuts between."""

_PLAIN_SHARE, _PROPOSED_SHARE = Fraction(1, 5), Fraction(2, 5)
_NEIGHBOUR_SHARE, _CURVE_SHARE = Fraction(1, 4), Fraction(1, 6)
"""The most of a round's candidates that each source may take, so that none crowds out the others."""

_EARLY_CURVE_SHARE = Fraction(2, 3)
"""In the first two rounds there are no proposals yet, and curves take their room."""


class _FormulaCandidates(Candidates):
    """The sites' proposals, the neighbours of the terms in use, and curves in each predictor."""

    steps = _FORMULA_STEPS
    newcomers = _FORMULA_NEWCOMERS
    ridge = RIDGE
    empty_size = 1  # The intercept is a node.
    finalist_rounds = 3  # These weights are published, so they must settle.

    def __init__(self, context: StudyContext, subset: Subset, seed: int) -> None:
        super().__init__(context, subset)
        self._random = Random(f"{seed} {subset.fold} {subset.sites}")
        self._most = most_candidates(context.binning.patients)
        self.newcomers = min(self.newcomers, self._most // 2)
        vocabulary = vocabulary_of(context)
        shapes = variation_of(context).sensible(
            shape for leaf in vocabulary.numbers for shape in vocabulary.shapes(leaf, _SCREENED_BENDS)
        )
        self._plain = cycle(vocabulary.plain)
        self._shapes = cycle(self._random.sample(shapes, len(shapes)))
        self._proposed: list[Term] = []

    def budgets(self, cost_weight: float) -> list[Budget]:
        search = self.context.study.search
        sizes = [*(size for size in _FORMULA_SIZES if size < search.max_nodes), search.max_nodes]
        return budgets_of(search, "formula", sizes, _NODES_A_VARIABLE, cost_weight)

    def size(self, term: Term) -> int:
        return nodes(term)

    def selection_penalty(self, term: Term) -> float:
        return TERM_PENALTY + constraints_of(self.context).selection_penalty(term)

    def start(self) -> list[Term]:
        return formula_start(self.context)

    def screen(
        self, step: int, model: Model, active_terms: tuple[Term, ...], working: Sequence[Term], price: float
    ) -> Procedure[Screened]:
        candidates = self._candidates(step, active_terms, working)
        screening = ask(TermScreen(subset=self.subset, model=model, active_terms=active_terms, candidates=candidates))
        self._proposed = []
        if step in _CYCLES:
            evolving = ask(Evolve(subset=self.subset, model=model, active_terms=active_terms, cycle=step, price=price))
            sums, proposals = yield from both(screening, evolving)
            self._proposed = variation_of(self.context).sensible(map(parse, proposals.terms))
            self._random.shuffle(self._proposed)
        else:
            sums = yield from screening
        return Screened(candidates, sums, self._well_founded(candidates, sums))

    def _candidates(self, step: int, active_terms: tuple[Term, ...], working: Sequence[Term]) -> tuple[Term, ...]:
        variation, most, random = variation_of(self.context), self._most, self._random
        plain = len(vocabulary_of(self.context).plain)
        chosen = dict.fromkeys(islice(self._plain, min(plain, int(most * _PLAIN_SHARE) if step else most)))

        def add(terms: Iterable[Term], room: int) -> None:
            fresh = (term for term in terms if term not in chosen and within_binning(term, self.context.binning))
            chosen.update(dict.fromkeys(islice(fresh, min(room, most - len(chosen)))))

        add(
            (term for term in vocabulary_of(self.context).plain if term.name in self.context.study.search.required),
            most,
        )
        add(self._proposed, int(most * _PROPOSED_SHARE))
        near = [near for term in active_terms for near in variation.retuned(term)]
        near += [apply(op, *pair) for pair in combinations(active_terms, 2) for op in "+-*/"]
        add(variation.sensible(random.sample(near, min(len(near), most))), int(most * _NEIGHBOUR_SHARE))
        add(islice(self._shapes, int(most * (_CURVE_SHARE if step > 1 else _EARLY_CURVE_SHARE))), most)
        add(variation.offspring(active_terms, working, most - len(chosen), chosen, random), most)
        return tuple(chosen)

    def _well_founded(self, candidates: tuple[Term, ...], sums: Screening) -> Flags:
        """Which terms neither rest on a handful of patients nor take extreme values in a corner of their range."""
        design, patients = designs_of(self.context).of(candidates), self.context.binning.patients
        plain = np.array([not term.args for term in candidates], bool)
        founded = (plain | design.moderate) & (sums.effective_patients(patients) >= SMALL_CELL)
        flags = np.array([constraints_of(self.context).kind(term) == YES_NO for term in candidates], bool)
        return np.asarray(founded | (plain & flags))


def search_formulas(context: StudyContext, subset: Subset, cost_weight: float, seed: int) -> Procedure[Pool]:
    """The best formulas for each budget, with their weights fitted exactly and not yet rounded."""
    search = context.study.search
    entered = yield from finalists(_FormulaCandidates(context, subset, seed), cost_weight)
    formula = cache(lambda finalist: Fitted(_formula(context, finalist), finalist.loss))
    ranked = {
        budget: sorted(own, key=lambda each: each.loss + each.selection_penalty)[: finalist_count(search)]
        for budget, own in entered.items()
    }
    return {budget: complete(search, [*map(formula, own)]) for budget, own in ranked.items()}


def _formula(context: StudyContext, finalist: Finalist) -> Score:
    """The formula as a reader would write it, with tests turned round so that they add."""
    model, constraints = finalist.quadratic.model, constraints_of(context)
    weights = zip(model.terms, model.weights, strict=True)
    # A weight near zero can cross over in the exact fit, against a declared direction.
    kept = {term: own for term, own in weights if own * (constraints.sign(term) or 0) >= 0}
    score = score_of(context, Model(terms=tuple(kept), parameters=(*model.nuisance, *kept.values())), "formula")
    terms, intercept = [], score.intercept
    for each in score.terms:
        turned = (
            canonical_form_of(context).turned(each.term)
            if each.weight < 0 and constraints.kind(each.term) in COUNTABLE
            else None
        )
        terms.append(Weighted(term=turned[0], weight=-each.weight) if turned else each)
        intercept += each.weight * turned[1] if turned else 0
    return score.model_copy(update={"terms": tuple(terms), "intercept": intercept})
