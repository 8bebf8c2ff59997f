"""Stepwise selection of terms on a working set that screening renews: the loop behind both cards and formulas."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedscore.arrays import Floats
from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure, ask, both
from fedscore.fitting.derivatives import Derivatives
from fedscore.fitting.design import designs_of
from fedscore.fitting.model import Model, null_model
from fedscore.search.budgets import Budget
from fedscore.search.candidates import Candidates
from fedscore.search.penalties import RIDGE
from fedscore.search.quadratic import Quadratic
from fedscore.search.selection import Selection, select
from fedscore.search.working_set import Leader, best_candidates
from fedscore.terms import Term

_FIRST_TERMS = 6
"""The terms of the first model: enough that patients' weights differ, and few enough not to overshoot."""

_LARGEST_FIRST_WEIGHT, _FIRST_DIVISOR = 3.0, 3
"""The first weights are each estimated alone and overlap, so they are capped, in standard units, and divided."""

_MOST_STARTING_IN_SET = 40
"""The study's starting terms that join the first working set: those of the largest card."""

_LEADING_EIGHTHS = (4, 2, 7)
"""Beside the largest budget, those this far along the list rank the candidates too, so that small scores are served."""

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
    """The selections made at each step, the last of which is the result.

    Each round gives exact sums for a small working set, to choose from, and screens many more terms to renew it.
    """
    search = _Stepwise(source, budgets)
    yield from search.start()
    for step in range(1, source.steps):
        quadratic, newcomers = yield from search.expand_and_screen(step)
        selection = yield from search.select_supports(quadratic)
        search.take_newton_step(selection)
        search.update_leaders(selection)
        if step == 1:
            search.set_fees(selection)
        search.renew_working_set(selection, newcomers)
    (quadratic,) = yield from expand(source, [search.model], search.working)
    yield from search.select_supports(quadratic)
    return search.selections


class _Stepwise:
    """The state of one stepwise search, with a method for each part of a step."""

    taken: _Step

    def __init__(self, source: Candidates, budgets: Sequence[Budget]) -> None:
        self.source = source
        self.budgets = budgets
        self.largest = budgets[-1]
        self.model = null_model(source.context)
        self.working: list[Term] = []
        self.leaders = [Leader()]
        self.fees: dict[str, float] = {}
        self.selections: list[Selection] = []

    def start(self) -> Procedure[None]:
        """Screen at the null model, and begin with the best candidates and the study's starting terms."""
        quadratic, newcomers = yield from self.expand_and_screen(0)
        self.model = _first_model(self.source, self.model, newcomers, self.largest)
        self.taken = _Step(quadratic, quadratic.objective)
        self.leaders = [Leader(self.model.terms)]
        self.working = list(dict.fromkeys([*self.source.start()[:_MOST_STARTING_IN_SET], *newcomers]))

    def expand_and_screen(self, step: int) -> Procedure[tuple[Quadratic, dict[Term, float]]]:
        """One round: the quadratic model on the working set, and the best new terms with their weights."""
        active_terms = tuple(dict.fromkeys(term for leader in self.leaders for term in leader.terms))
        expanding = expand(self.source, [self.model], self.working)
        screening = self.source.screen(step, self.model, active_terms, self.working, self.leaders[0].price)
        (quadratic,), screened = yield from both(expanding, screening)
        return quadratic, best_candidates(self.source, screened, quadratic, active_terms, self.leaders, self.fees)

    def select_supports(self, reached: Quadratic) -> Procedure[Selection]:
        """The best supports of every size, after a line search if the last step overshot."""
        if self.taken.overshot(reached):
            # What the last quadratic model chose is not to be trusted either.
            del self.selections[-1:]
            reached = yield from _line_search(self.source, self.taken.before, reached.model)
        self.selections.append(select(self.source, reached, self.largest, self.fees))
        return self.selections[-1]

    def take_newton_step(self, selection: Selection) -> None:
        """Move the model to the best support of the largest budget."""
        self.model = _stepped(self.source.context, selection, self.largest)
        self.taken = _Step(selection.quadratic, selection.quadratic.foreseen(self.model))

    def update_leaders(self, selection: Selection) -> None:
        """Take the best supports of a few budgets as those that the next candidates are to improve."""
        others = (self.budgets[(len(self.budgets) - 1) * eighths // 8] for eighths in _LEADING_EIGHTHS)
        leading = dict.fromkeys([self.largest, *others])
        self.leaders = [Leader(_nth(selection, budget, 0), selection.price(budget)) for budget in leading]

    def set_fees(self, selection: Selection) -> None:
        """Turn the predictors' costs into log likelihood, now that the size of the gain is known."""
        if self.largest.cost_weight:
            costs = self.source.context.study.search.costs
            total = self.largest.cost_weight * selection.gain(self.largest)
            self.fees = {name: total * cost / sum(costs.values()) for name, cost in costs.items()}

    def renew_working_set(self, selection: Selection, newcomers: dict[Term, float]) -> None:
        """Keep the terms that the best supports use, and add the newcomers."""
        room = (3 * self.source.newcomers + self.largest.size) // 2
        self.working = list(dict.fromkeys([*in_use(selection, self.budgets)[:room], *newcomers]))


def expand(source: Candidates, models: Sequence[Model], working: Sequence[Term]) -> Procedure[list[Quadratic]]:
    """The real loss at each model, and its quadratic model in the weights of the working set."""
    context = source.context
    place = {name: index for index, name in enumerate(context.binning.predictors)}
    terms = tuple(
        sorted(working, key=lambda term: (sorted(map(place.__getitem__, term.variables)), term.op, _cut(term), term))
    )
    widened = tuple(model.on(terms) for model in models)
    sums = yield from ask(Derivatives(subset=source.subset, models=widened, robust=context.outcome.is_weighted))
    dispersion = context.outcome.dispersion(sums.loss.min(), sums.patients[0])
    if context.outcome.is_weighted:
        dispersion = _design_effect(sums.hessian[sums.loss.argmin()], sums.products[sums.loss.argmin()], dispersion)
    return [
        Quadratic(model, loss, gradient, hessian, dispersion, source.ridge * dispersion)
        for model, loss, gradient, hessian in zip(widened, sums.loss, sums.gradient, sums.hessian, strict=True)
    ]


def _design_effect(hessian: Floats, products: Floats, expected: float) -> float:
    """Twice what a term gains by chance under sampling weights (Lumley and Scott, J Surv Stat Methodol 2015).

    In a case-control study it grows with the score, as more comes to rest on a few controls at high risk.
    """
    inverse = np.linalg.inv(hessian + RIDGE * np.eye(len(hessian)))
    return float((np.sum(inverse * products) + expected) / (np.sum(inverse * hessian) + 1))


def _line_search(source: Candidates, before: Quadratic, end: Model) -> Procedure[Quadratic]:
    """The loss at the best point along a step that has overshot.

    A term that singles out a few patients with unlikely events promises far more than it gives. Part of the way
    along the step their curvature shows, and the next choice allows for it.
    """
    terms = tuple(dict.fromkeys([*end.terms, *before.model.in_use.terms]))
    first, last = (np.array(model.on(terms).parameters) for model in (before.model, end))
    step = (last - first) / max(1, np.abs(last - first).max() / _LONGEST_RETRY)
    models = [Model(terms=terms, parameters=tuple((first + share * step).tolist())) for share in _RETRIES]
    return min((yield from expand(source, models, terms)), key=lambda quadratic: quadratic.objective)


def _cut(term: Term) -> float:
    return term.args[-1].value if term.args else 0.0


def in_use(selection: Selection, budgets: Sequence[Budget]) -> list[Term]:
    """The terms of each budget's best support, the largest first, and then those of the runners-up."""
    return list(
        dict.fromkeys(term for rank in (0, 1) for each in budgets[::-1] for term in _nth(selection, each, rank))
    )


def _nth(selection: Selection, budget: Budget, rank: int) -> tuple[Term, ...]:
    return selection.terms(selection.supports(budget, rank + 1)[-1])


def _stepped(context: StudyContext, selection: Selection, largest: Budget) -> Model:
    """A Newton step to the best support, in which no weight outgrows the largest so far by more than a safe length."""
    quadratic = selection.quadratic
    (support,) = selection.supports(largest, 1)
    best = np.linalg.solve(*quadratic.on(support))
    before = quadratic.model.weights[support]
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
            chosen[term] = float(np.clip(weight, -_LARGEST_FIRST_WEIGHT, _LARGEST_FIRST_WEIGHT)) / _FIRST_DIVISOR
    design = designs_of(source.context).of(tuple(chosen))
    nuisance = null.nuisance
    nuisance[:1] -= np.where(design.is_test, design.expected, 0) @ np.array(list(chosen.values()))
    return Model(terms=tuple(chosen), parameters=(*nuisance.tolist(), *chosen.values()))
