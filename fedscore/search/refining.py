"""Screen wide, solve narrow: the loop that finds the terms of both cards and formulas."""

from collections.abc import Sequence

import numpy as np

from fedscore.queries.derivatives import Derivatives
from fedscore.queries.parts import Model
from fedscore.queries.rounds import Procedure, ask, both
from fedscore.queries.setting import Setting
from fedscore.search.budgets import Budget
from fedscore.search.promising import Leader, promising
from fedscore.search.quadratic import Quadratic
from fedscore.search.selection import Selection, select
from fedscore.search.source import Source
from fedscore.terms import Term

_FIRST_TERMS = 6
_MOST_STARTING = 40


def refine(source: Source, budgets: Sequence[Budget]) -> Procedure[list[Selection]]:
    """Each round gives exact sums for a small working set, to choose from, and screens many more terms to renew it."""
    setting, largest = source.setting, budgets[-1]
    leading = list(dict.fromkeys([largest, *(budgets[(len(budgets) - 1) * share // 8] for share in (4, 2, 7))]))
    model, leaders = Model(terms=(), parameters=tuple(setting.outcome.start)), [Leader()]
    working: list[Term] = []
    fees: dict[str, float] = {}
    selections = []
    for step in range(source.steps):
        anchors = tuple(dict.fromkeys(term for leader in leaders for term in leader.terms))
        screening = source.screen(step, model, anchors, working, leaders[0].price)
        selection, screened = yield from both(_select(source, model, working, largest, fees), screening)
        newcomers = promising(source, screened, selection.quadratic, anchors, leaders, fees)
        if step:
            selections.append(selection)
            model = _stepped(setting, selection, largest)
            leaders = [Leader(_nth(selection, budget, 0), selection.price(budget)) for budget in leading]
            kept = _in_use(selection, budgets)[: (3 * source.newcomers + largest.size) // 2]
        else:
            model = _first_model(source, model, newcomers, largest)
            leaders, kept = [Leader(model.terms)], source.start()[:_MOST_STARTING]
        if step == 1 and largest.thrift:
            fees = _fees(setting.study.search.costs, largest.thrift * selection.gain(largest))
        working = list(dict.fromkeys([*kept, *newcomers]))
    return [*selections, (yield from _select(source, model, working, largest, fees))]


def _select(
    source: Source, model: Model, working: list[Term], largest: Budget, fees: dict[str, float]
) -> Procedure[Selection]:
    setting = source.setting
    place = {name: index for index, name in enumerate(setting.grid.axes)}
    terms = tuple(
        sorted(working, key=lambda term: (sorted(map(place.__getitem__, term.variables)), term.op, _cut(term), term))
    )
    widened = Model(terms=terms, parameters=(*model.nuisance.tolist(), *model.weights_on(terms).tolist()))
    sums = yield from ask(Derivatives(part=source.part, models=(widened,)))
    dispersion = setting.outcome.dispersion(sums.loss[0], sums.patients[0])
    quadratic = Quadratic(widened, sums.gradient[0], sums.hessian[0], dispersion, source.ridge * dispersion)
    return select(source, quadratic, largest, fees)


def _cut(term: Term) -> float:
    return term.args[-1].value if term.args else 0.0


def _in_use(selection: Selection, budgets: Sequence[Budget]) -> list[Term]:
    """The terms of each budget's best support, the largest first, and then those of the runners-up."""
    return list(
        dict.fromkeys(term for rank in (0, 1) for each in budgets[::-1] for term in _nth(selection, each, rank))
    )


def _fees(costs: dict[str, float], total: float) -> dict[str, float]:
    return {name: total * cost / sum(costs.values()) for name, cost in costs.items()}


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
        unrelated = not any(term.variables & other.variables for other in chosen)
        if unrelated and len(chosen) < min(_FIRST_TERMS, largest.size):
            chosen[term] = float(np.clip(weight, -3, 3)) / 3
    design = source.setting.designs.of(tuple(chosen))
    nuisance = null.nuisance
    nuisance[:1] -= np.where(design.is_test, design.expected, 0) @ np.array(list(chosen.values()))
    return Model(terms=tuple(chosen), parameters=(*nuisance.tolist(), *chosen.values()))
