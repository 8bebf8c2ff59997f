"""Screen wide, solve narrow: the loop that finds the terms of both cards and formulas."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure, ask, both
from fedscore.fitting.derivatives import Derivatives
from fedscore.fitting.design import designs_of
from fedscore.fitting.model import Model
from fedscore.search.budgets import Budget
from fedscore.search.candidates import Candidates
from fedscore.search.quadratic import Quadratic
from fedscore.search.selection import Selection, select
from fedscore.search.working_set import Leader, best_candidates
from fedscore.terms import Term

_FIRST_TERMS = 6
_MOST_STARTING = 40

_SHORTFALL = 0.75
"""A step has overshot once the real loss falls short of the foreseen one by this share of the foreseen change."""

_SLACK = 2.0
"""Log likelihood by which a step may fall short in any case. The next round makes that much good."""

_LONGEST_RETRY = 6.0
_RETRIES = (0.6, 0.3, 0.15, 0.07, 0.03, 0.01, 0.003, 0.0)
"""A step that has overshot is cut to the first length, in standard units, and these shares of it are tried at once."""


@dataclass(frozen=True)
class _Step:
    """Where a step began, and the penalised loss that was foreseen at its end."""

    before: Quadratic
    foreseen: float

    def overshot(self, reached: Quadratic) -> bool:
        """Whether the real loss at its end falls far short of the foreseen one."""
        allowed = _SHORTFALL * abs(self.before.objective - self.foreseen) + _SLACK * self.before.dispersion
        return not reached.objective <= self.foreseen + allowed


def stepwise_search(source: Candidates, budgets: Sequence[Budget]) -> Procedure[list[Selection]]:
    """Each round gives exact sums for a small working set, to choose from, and screens many more terms to renew it."""
    context, largest = source.context, budgets[-1]
    leading = list(dict.fromkeys([largest, *(budgets[(len(budgets) - 1) * share // 8] for share in (4, 2, 7))]))
    null = Model(terms=(), parameters=tuple(context.outcome.start))
    fees: dict[str, float] = {}
    selections: list[Selection] = []

    def choose(reached: Quadratic) -> Procedure[Selection]:
        if taken.overshot(reached):
            # What the last quadratic model chose is not to be trusted either.
            selections[-1:], reached = [], (yield from _line_search(source, taken.before, reached.model))
        selections.append(select(source, reached, largest, fees))
        return selections[-1]

    (quadratic,), screened = yield from both(_expand(source, [null], []), source.screen(0, null, (), [], 0.0))
    newcomers = best_candidates(source, screened, quadratic, (), [Leader()], fees)
    model, taken = _first_model(source, null, newcomers, largest), _Step(quadratic, quadratic.objective)
    leaders, working = [Leader(model.terms)], list(dict.fromkeys([*source.start()[:_MOST_STARTING], *newcomers]))
    for step in range(1, source.steps):
        active_terms = tuple(dict.fromkeys(term for leader in leaders for term in leader.terms))
        screening = source.screen(step, model, active_terms, working, leaders[0].price)
        (quadratic,), screened = yield from both(_expand(source, [model], working), screening)
        newcomers = best_candidates(source, screened, quadratic, active_terms, leaders, fees)
        selection = yield from choose(quadratic)
        model = _stepped(context, selection, largest)
        taken = _Step(selection.quadratic, selection.quadratic.foreseen(model))
        leaders = [Leader(_nth(selection, budget, 0), selection.price(budget)) for budget in leading]
        if step == 1 and largest.cost_weight:
            fees = _fees(context.study.search.costs, largest.cost_weight * selection.gain(largest))
        kept = _in_use(selection, budgets)[: (3 * source.newcomers + largest.size) // 2]
        working = list(dict.fromkeys([*kept, *newcomers]))
    (quadratic,) = yield from _expand(source, [model], working)
    yield from choose(quadratic)
    return selections


def _expand(source: Candidates, models: Sequence[Model], working: Sequence[Term]) -> Procedure[list[Quadratic]]:
    """The real loss at each model, and its quadratic model in the weights of the working set."""
    context = source.context
    place = {name: index for index, name in enumerate(context.binning.predictors)}
    terms = tuple(
        sorted(working, key=lambda term: (sorted(map(place.__getitem__, term.variables)), term.op, _cut(term), term))
    )
    widened = tuple(model.on(terms) for model in models)
    sums = yield from ask(Derivatives(subset=source.subset, models=widened))
    dispersion = context.outcome.dispersion(sums.loss.min(), sums.patients[0])
    return [
        Quadratic(model, loss, gradient, hessian, dispersion, source.ridge * dispersion)
        for model, loss, gradient, hessian in zip(widened, sums.loss, sums.gradient, sums.hessian, strict=True)
    ]


def _line_search(source: Candidates, before: Quadratic, end: Model) -> Procedure[Quadratic]:
    """The loss at the best point along a step that has overshot.

    A term that singles out a few patients with unlikely events promises far more than it gives. Part of the way
    along the step their curvature shows, and the next choice allows for it.
    """
    terms = tuple(dict.fromkeys([*end.terms, *before.model.in_use.terms]))
    first, last = (np.array(model.on(terms).parameters) for model in (before.model, end))
    step = (last - first) / max(1, np.abs(last - first).max() / _LONGEST_RETRY)
    models = [Model(terms=terms, parameters=tuple((first + share * step).tolist())) for share in _RETRIES]
    return min((yield from _expand(source, models, terms)), key=lambda quadratic: quadratic.objective)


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


def _stepped(context: StudyContext, selection: Selection, largest: Budget) -> Model:
    """A Newton step to the best support, in which no weight outgrows the largest so far by more than a safe length."""
    quadratic, (support,) = selection.quadratic, selection.supports(largest, 1)
    best, before = np.linalg.solve(*quadratic.on(support)), quadratic.model.weights[support]
    is_test = designs_of(context).of(quadratic.model.terms).is_test[support]
    reach = np.where(is_test, np.abs(before) + context.outcome.longest_step, np.inf)
    return quadratic.model_with(support, best.clip(-reach, reach))


def _first_model(source: Candidates, null: Model, newcomers: dict[Term, float], largest: Budget) -> Model:
    """A third of the best few terms' weights by themselves.

    It starts Newton's method nearer, and no cross-table is then taken where every patient has the same weight:
    those of two folds would differ by the plain counts of a fifth of the patients.
    """
    chosen: dict[Term, float] = {}
    for term, weight in newcomers.items():
        unrelated = not any(term.variables & other.variables for other in chosen)
        if unrelated and len(chosen) < min(_FIRST_TERMS, largest.size):
            chosen[term] = float(np.clip(weight, -3, 3)) / 3
    design = designs_of(source.context).of(tuple(chosen))
    nuisance = null.nuisance
    nuisance[:1] -= np.where(design.is_test, design.expected, 0) @ np.array(list(chosen.values()))
    return Model(terms=tuple(chosen), parameters=(*nuisance.tolist(), *chosen.values()))
