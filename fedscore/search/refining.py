"""Screen wide, solve narrow: the loop that finds the terms of both cards and formulas."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from fedscore.arrays import Flags, Floats
from fedscore.evolution.screening import Screening, offers
from fedscore.queries.derivatives import Derivatives
from fedscore.queries.parts import Model, Part
from fedscore.queries.rounds import Procedure, ask, both
from fedscore.queries.setting import Setting
from fedscore.search.budgets import Budget
from fedscore.search.selection import Quadratic, Selection, select
from fedscore.terms import Term

_ALIKE = 3
"""New terms on the same variables that one ranking may send to the working set before other variables have a turn."""

_FIRST_TERMS = 6


@dataclass(frozen=True)
class Leader:
    """The best support so far for one budget, which candidates are screened against."""

    terms: tuple[Term, ...] = ()
    price: float = 0.0


@dataclass(frozen=True)
class Screened:
    """Candidate terms with their sums, and which of them may be used."""

    candidates: Sequence[Term]
    sums: Screening
    usable: Flags | bool = True


class Source(ABC):
    """Where one form's candidate terms come from."""

    steps: int
    newcomers: int
    """How many terms join the working set at each step."""

    def __init__(self, setting: Setting, part: Part) -> None:
        self.setting, self.part = setting, part

    @abstractmethod
    def size(self, term: Term) -> int:
        """What the term adds to a score's size."""

    @abstractmethod
    def screen(self, step: int, model: Model, anchors: tuple[Term, ...], price: float) -> Procedure[Screened]:
        """One round in which candidates are set against the anchors."""


def refine(source: Source, budgets: Sequence[Budget]) -> Procedure[Selection]:
    """Each round gives exact sums for a small working set, to choose from, and screens many more terms to renew it."""
    setting, largest = source.setting, budgets[-1]
    leading = list(dict.fromkeys([largest, *(budgets[(len(budgets) - 1) * share // 8] for share in (4, 2, 7))]))
    model, leaders = Model(terms=(), parameters=tuple(setting.outcome.start)), [Leader()]
    working: list[Term] = []
    for step in range(source.steps):
        anchors = tuple(dict.fromkeys(term for leader in leaders for term in leader.terms))
        screening = source.screen(step, model, anchors, leaders[0].price)
        selection, screened = yield from both(_select(source, model, working, largest), screening)
        newcomers = _promising(source, screened, selection.quadratic, model.weights_on(anchors), anchors, leaders)
        kept = [term for rank in range(2) for budget in budgets[::-1] for term in _nth(selection, budget, rank)]
        working = list(
            dict.fromkeys([*list(dict.fromkeys(kept))[: 3 * source.newcomers // 2 + largest.size // 2], *newcomers])
        )
        if step:
            model = _stepped(setting, selection, largest)
            leaders = [Leader(_nth(selection, budget, 0), selection.price(budget)) for budget in leading]
        else:
            model = _first_model(source, model, newcomers, largest)
            leaders = [Leader(model.terms)]
    return (yield from _select(source, model, working, largest))


def _select(source: Source, model: Model, working: list[Term], largest: Budget) -> Procedure[Selection]:
    place = {name: index for index, name in enumerate(source.setting.grid.axes)}
    terms = tuple(
        sorted(working, key=lambda term: (sorted(map(place.__getitem__, term.variables)), term.op, _cut(term), term))
    )
    widened = Model(terms=terms, parameters=(*model.nuisance.tolist(), *model.weights_on(terms).tolist()))
    sums = yield from ask(Derivatives(part=source.part, models=(widened,)))
    quadratic = Quadratic(widened, sums, source.setting.outcome.dispersion(sums.loss[0], sums.patients[0]))
    return select(source.setting, quadratic, [source.size(term) for term in terms], largest)


def _cut(term: Term) -> float:
    return term.args[-1].value if term.args else 0.0


def _nth(selection: Selection, budget: Budget, rank: int) -> tuple[Term, ...]:
    return selection.terms(selection.supports(budget, rank + 1)[-1])


def _stepped(setting: Setting, selection: Selection, largest: Budget) -> Model:
    """A Newton step to the best support, in which no weight outgrows the largest so far by more than a safe length."""
    quadratic, (support,) = selection.quadratic, selection.supports(largest, 1)
    best, before = np.linalg.solve(*quadratic.on(support)), quadratic.model.weights[support]
    is_test = setting.designs.of(quadratic.model.terms).is_test[support]
    reach = np.where(is_test, np.abs(before) + setting.outcome.longest_step, np.inf)
    return quadratic.model_with(support, best.clip(-reach, reach))


def _first_model(source: Source, null: Model, newcomers: dict[Term, float], largest: Budget) -> Model:
    """A third of the best few terms' weights by themselves.

    It starts Newton's method nearer, and no cross-table is then taken where every patient has the same weight:
    those of two folds would differ by the plain counts of a fifth of the patients.
    """
    chosen: dict[Term, float] = {}
    for term, weight in newcomers.items():
        if len(chosen) < min(_FIRST_TERMS, largest.size) and not any(
            term.variables & other.variables for other in chosen
        ):
            chosen[term] = float(np.clip(weight, -3, 3)) / 3
    design = source.setting.designs.of(tuple(chosen))
    nuisance = null.nuisance
    nuisance[:1] -= np.where(design.is_test, design.expected, 0) @ np.array(list(chosen.values()))
    return Model(terms=tuple(chosen), parameters=(*nuisance.tolist(), *chosen.values()))


def _promising(
    source: Source,
    screened: Screened,
    quadratic: Quadratic,
    weights: Floats,
    anchors: tuple[Term, ...],
    leaders: list[Leader],
) -> dict[Term, float]:
    """The candidates that offer most to the leaders, with the weights that they would take."""
    candidates = screened.candidates
    sizes = np.array([source.size(term) for term in anchors]), np.array([source.size(term) for term in candidates])
    signs = np.array([source.setting.sense.sign(term) or 0 for term in candidates])
    known = set(quadratic.model.terms)
    rankings = []
    for leader in leaders:
        support = [anchors.index(term) for term in leader.terms]
        worth, weight = offers(screened.sums, weights, support, sizes, leader.price, quadratic.ridge)
        order = np.argsort(-worth.round(4), kind="stable")
        order = order[((weight * signs >= 0) & screened.usable)[order]]
        ranked = [(candidates[index], weight[index]) for index in order.tolist() if candidates[index] not in known]
        asked = {name for term in leader.terms for name in term.variables}
        rankings += [_varied(ranked), _varied([each for each in ranked if each[0].variables <= asked])]
    chosen: dict[Term, float] = {}
    for turn in zip_longest(rankings[0], *rankings):
        for term, own in filter(None, turn):
            chosen.setdefault(term, own)
        if len(chosen) >= source.newcomers:
            break
    return chosen


def _varied(ranked: list[tuple[Term, float]]) -> Iterator[tuple[Term, float]]:
    seen: Counter[frozenset[str]] = Counter()
    later = []
    for term, weight in ranked:
        seen[term.variables] += 1
        if seen[term.variables] <= _ALIKE:
            yield term, weight
        else:
            later.append((term, weight))
    yield from later
