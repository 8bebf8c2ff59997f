"""The candidate terms of a stepwise search for formulas: what the sites evolve, and what the coordinator adds."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import compress, cycle, islice, permutations
from random import Random

import numpy as np

from fedscore.arrays import Flags
from fedscore.federation.context import StudyContext
from fedscore.federation.privacy.limits import most_candidates, within_binning
from fedscore.federation.rounds import Procedure, ask, both
from fedscore.federation.subsets import Subset
from fedscore.fitting.design import designs_of
from fedscore.fitting.model import Model
from fedscore.scores.shapes import nodes
from fedscore.search.budgets import Budget, budgets_of
from fedscore.search.candidates import Candidates, Screened
from fedscore.search.canonical_form import canonical_form_of
from fedscore.search.constraints import YES_NO, constraints_of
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

_CYCLES = (2, 4)
"""The steps at which the sites evolve terms. Between them, the proposals are screened and recombined."""

_FORMULA_STEPS = 8
"""Leaves three steps after the last cycle, in which its proposals are screened and recombined."""

_MOST_SCREENED = 400
"""In one round. A search's time goes with this, and counts of tests, which are the most numerous, need no screening."""

_SAVED_BY_SHARING = 1
"""The nodes that a test is let off here. It saves two if it comes to share its weight, and about half do."""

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


class FormulaCandidates(Candidates):
    """The sites' proposals, the neighbours of the terms in use, and curves in each predictor."""

    steps = _FORMULA_STEPS
    newcomers = _FORMULA_NEWCOMERS
    ridge = RIDGE
    empty_size = 1  # The intercept is a node.
    finalist_rounds = 3  # These weights are published, so they must settle.

    def __init__(self, context: StudyContext, subset: Subset, seed: int) -> None:
        super().__init__(context, subset)
        self._random = Random(f"{seed} {subset.fold} {subset.sites}")
        self._most = min(_MOST_SCREENED, most_candidates(context.binning.patients))
        self.newcomers = min(self.newcomers, self._most // 2)
        vocabulary = vocabulary_of(context)
        shapes = variation_of(context).sensible(
            shape for leaf in vocabulary.numbers for shape in vocabulary.shapes(leaf, _SCREENED_BENDS)
        )
        self._plain = cycle(vocabulary.plain)
        self._shapes = cycle(self._random.sample(shapes, len(shapes)))
        self._proposed: list[Term] = []
        self._strength: dict[Term, float] = {}

    def plain_by_strength(self) -> list[Term]:
        """The plain terms that may be used, each test the shorter way round, by their first score statistics."""
        plain = (term for term in vocabulary_of(self.context).plain if term in self._strength)
        ranked = sorted(plain, key=self._strength.__getitem__, reverse=True)
        return [*map(self._shorter, ranked)]

    def _shorter(self, term: Term) -> Term:
        other = canonical_form_of(self.context).opposite(term)
        fits = other and other.size < term.size and within_binning(other, self.context.binning)
        return other if other and fits and constraints_of(self.context).admits(other) else term

    def budgets(self, cost_weight: float) -> list[Budget]:
        search = self.context.study.search
        sizes = [*(size for size in _FORMULA_SIZES if size < search.max_nodes), search.max_nodes]
        return budgets_of(search, "formula", sizes, _NODES_A_VARIABLE, cost_weight)

    def size(self, term: Term) -> int:
        return nodes(term) - _SAVED_BY_SHARING * constraints_of(self.context).can_be_counted(term)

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
        founded = self._well_founded(candidates, sums)
        strengths = (sums.gradient**2 / (sums.curvature + RIDGE)).round(4).tolist()
        self._strength = dict(compress(zip(candidates, strengths, strict=True), founded)) | self._strength
        return Screened(candidates, sums, founded)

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
        leaves = (part for term in active_terms for part in term.walk() if part.op == "variable")
        near += [apply(op, *pair) for pair in permutations(dict.fromkeys([*active_terms, *leaves]), 2) for op in "*/"]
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
