"""Fitting the best supports exactly. The quadratic model cannot tell close rivals apart."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedscore.fitting.fits import fit_weights
from fedscore.queries.parts import Model
from fedscore.queries.rounds import Procedure
from fedscore.search.budgets import Budget, finalist_count
from fedscore.search.quadratic import Quadratic
from fedscore.search.refining import refine
from fedscore.search.source import Source
from fedscore.terms import Term

_RECALLED = 5
"""How many of the last steps each send their best supports, since a search can swing between near equals."""


@dataclass(frozen=True, eq=False)
class Finalist:
    """A support at its best weights."""

    quadratic: Quadratic
    loss: float
    charge: float
    """What its terms are charged for their luck."""
    signs: tuple[int, ...]
    """Those that the search gave the weights, which keep the declared directions."""


def finalists(source: Source, budgets: Sequence[Budget], rounds: int) -> Procedure[dict[Budget, list[Finalist]]]:
    """Search, and then refit a few supports for each budget: more for the last, which has the study's own limits."""
    selections = yield from refine(source, budgets)
    last, count = selections[-1], finalist_count(source.setting.study.search)
    models: dict[tuple[Term, ...], Model] = {}
    entered: dict[Budget, dict[tuple[Term, ...], None]] = {budget: {} for budget in budgets}
    calls = [(last, budget, count) for budget in budgets] + [(selections[-2], budget, 1) for budget in budgets]
    calls += [
        (last, budgets[-1], 4 * count),
        *((each, budgets[-1], count) for each in selections[: -_RECALLED - 1 : -1]),
    ]
    for selection, budget, wanted in calls:
        for support in selection.supports(budget, wanted):
            terms = selection.terms(support)
            entered[budget][terms] = None
            if terms not in models:
                models[terms] = selection.quadratic.model_with(support)

    ridge = last.quadratic.ridge
    solutions = yield from fit_weights(source.setting, source.part, list(models.values()), ridge=ridge, rounds=rounds)
    fitted = {}
    for (terms, start), solution in zip(models.items(), solutions, strict=True):
        model = Model(terms=terms, parameters=tuple(solution.parameters.tolist()))
        # At the penalised optimum the loss pulls just as hard as the ridge.
        pull = np.concatenate([0 * model.nuisance, ridge * model.weights])
        quadratic = Quadratic(model, pull, solution.hessian, last.quadratic.dispersion, ridge)
        charge = quadratic.dispersion * sum(map(source.luck, terms))
        fitted[terms] = Finalist(quadratic, solution.loss, charge, tuple(np.where(start.weights < 0, -1, 1).tolist()))
    return {budget: [fitted[terms] for terms in own] for budget, own in entered.items()}
