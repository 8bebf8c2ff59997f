"""Finding formulas: the sites evolve terms, and the coordinator recombines and refits them."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import combinations, cycle, islice
from random import Random

import numpy as np

from fedscore.arrays import Flags
from fedscore.evolution.screening import RIDGE, Screening
from fedscore.evolution.sense import LUCK, TALLIES
from fedscore.fitting.fits import Fitted, score_of
from fedscore.queries.bounds import most_candidates, on_grid
from fedscore.queries.parts import Model, Part
from fedscore.queries.proposals import Evolve
from fedscore.queries.rounds import Procedure, ask, both
from fedscore.queries.screens import TermScreen
from fedscore.queries.setting import Setting
from fedscore.scores.score import Score, Weighted
from fedscore.scores.shapes import nodes
from fedscore.search.budgets import Pool, budgets, complete, finalist_count
from fedscore.search.finalists import Finalist, finalists
from fedscore.search.source import Screened, Source
from fedscore.search.starting import formula_start
from fedscore.study.grid import SMALL_CELL
from fedscore.terms import Term, apply, parse

_CYCLES = (2, 5, 8, 11)
"""The steps at which the sites evolve terms."""


class _Terms(Source):
    """The sites' proposals, the neighbours of the terms in use, and curves in each predictor."""

    steps, newcomers, ridge = 15, 28, RIDGE

    def __init__(self, setting: Setting, part: Part, seed: int) -> None:
        super().__init__(setting, part)
        self._random = Random(f"{seed} {part.fold} {part.sites}")
        self._most = most_candidates(setting.grid.patients)
        self.newcomers = min(self.newcomers, self._most // 2)
        vocabulary = setting.vocabulary
        shapes = setting.variation.sensible(
            shape for leaf in vocabulary.numbers for shape in vocabulary.shapes(leaf, 5)
        )
        self._plain, self._shapes = cycle(vocabulary.plain), cycle(self._random.sample(shapes, len(shapes)))
        self._proposed: list[Term] = []

    def size(self, term: Term) -> int:
        return nodes(term)

    def luck(self, term: Term) -> float:
        return LUCK["term"] + self.setting.sense.luck(term)

    def start(self) -> list[Term]:
        return formula_start(self.setting)

    def screen(
        self, step: int, model: Model, anchors: tuple[Term, ...], working: Sequence[Term], price: float
    ) -> Procedure[Screened]:
        candidates = self._candidates(step, anchors, working)
        screening = ask(TermScreen(part=self.part, model=model, anchors=anchors, candidates=candidates))
        self._proposed = []
        if step in _CYCLES:
            evolving = ask(Evolve(part=self.part, model=model, anchors=anchors, cycle=step, price=price))
            sums, proposals = yield from both(screening, evolving)
            self._proposed = self.setting.variation.sensible(map(parse, proposals.terms))
            self._random.shuffle(self._proposed)
        else:
            sums = yield from screening
        return Screened(candidates, sums, self._well_founded(candidates, sums))

    def _candidates(self, step: int, anchors: tuple[Term, ...], working: Sequence[Term]) -> tuple[Term, ...]:
        variation, most, random = self.setting.variation, self._most, self._random
        plain = len(self.setting.vocabulary.plain)
        chosen = dict.fromkeys(islice(self._plain, min(plain, most // 5 if step else most)))

        def add(terms: Iterable[Term], room: int) -> None:
            fresh = (term for term in terms if term not in chosen and on_grid(term, self.setting.grid))
            chosen.update(dict.fromkeys(islice(fresh, min(room, most - len(chosen)))))

        add((term for term in self.setting.vocabulary.plain if term.name in self.setting.study.search.required), most)
        add(self._proposed, 2 * most // 5)
        near = [near for term in anchors for near in variation.retuned(term)]
        near += [apply(op, *pair) for pair in combinations(anchors, 2) for op in "+-*/"]
        add(variation.sensible(random.sample(near, min(len(near), most))), most // 4)
        add(islice(self._shapes, most // 6 if step > 1 else most * 2 // 3), most)
        add(variation.offspring(anchors, working, most - len(chosen), chosen, random), most)
        return tuple(chosen)

    def _well_founded(self, candidates: tuple[Term, ...], sums: Screening) -> Flags:
        """Which terms neither rest on a handful of patients nor run wild in a corner of their range."""
        design, patients = self.setting.designs.of(candidates), self.setting.grid.patients
        plain = np.array([not term.args for term in candidates], bool)
        founded = (plain | design.tame) & (sums.effective_patients(patients) >= SMALL_CELL)
        return np.asarray(founded | (plain & design.is_test))


def search_formulas(setting: Setting, part: Part, thrift: float, seed: int) -> Procedure[Pool]:
    """The best formulas for each budget, with their weights fitted exactly and not yet rounded."""
    search = setting.study.search
    entered = yield from finalists(_Terms(setting, part, seed), budgets(search, "formula", thrift), rounds=3)
    formula = cache(lambda finalist: Fitted(_formula(setting, finalist), finalist.loss))
    ranked = {
        budget: sorted(own, key=lambda each: each.loss + each.charge)[: finalist_count(search)]
        for budget, own in entered.items()
    }
    return {budget: complete(search, [*map(formula, own)]) for budget, own in ranked.items()}


def _formula(setting: Setting, finalist: Finalist) -> Score:
    """The formula as a reader would write it, with tests turned round so that they add."""
    model, sense = finalist.quadratic.model, setting.sense
    weights = zip(model.terms, model.weights, strict=True)
    # A weight near zero can cross over in the exact fit, against a declared direction.
    kept = {term: own for term, own in weights if own * (sense.sign(term) or 0) >= 0}
    score = score_of(setting, Model(terms=tuple(kept), parameters=(*model.nuisance, *kept.values())), "formula")
    terms, intercept = [], score.intercept
    for each in score.terms:
        turned = setting.spelling.turned(each.term) if each.weight < 0 and sense.kind(each.term) in TALLIES else None
        terms.append(Weighted(term=turned[0], weight=-each.weight) if turned else each)
        intercept += each.weight * turned[1] if turned else 0
    return score.model_copy(update={"terms": tuple(terms), "intercept": intercept})
