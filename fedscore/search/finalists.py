"""Refitting the best supports exactly, since the quadratic approximation cannot rank close ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from fedscore.federation.rounds import Procedure
from fedscore.fitting.model import Model, null_model
from fedscore.fitting.newton import ENOUGH_ROUNDS
from fedscore.fitting.weights import fit_weights
from fedscore.search.budgets import Budget, finalist_count
from fedscore.search.candidates import Candidates
from fedscore.search.quadratic import Quadratic
from fedscore.search.selection import Selection
from fedscore.search.stepwise import stepwise_search
from fedscore.terms import Term

_RECALLED = 5
"""How many of the last steps each send their best supports, since a search can swing between near equals."""

_FINALIST_SPARE_ROUNDS = 3
"""A finalist starts near its optimum. One that needs more steps than this was foreseen wrongly, and is dropped."""

_MORE_AT_THE_LIMIT = 4
"""Times as many finalists for the study's own limits, where supports are largest and near ties most common."""


@dataclass(frozen=True, eq=False)
class Finalist:
    """A support at its best weights."""

    quadratic: Quadratic
    selection_penalty: float
    """What it is taken to gain by chance."""
    signs: tuple[int, ...]
    """Those that the search gave the weights, which keep the declared directions."""

    @property
    def loss(self) -> float:
        """The loss at the best weights, without their penalty."""
        return self.quadratic.loss


def finalists(source: Candidates, cost_weight: float) -> Procedure[dict[Budget, list[Finalist]]]:
    """Search stepwise, and then refit the best supports."""
    budgets = source.budgets(cost_weight)
    return (yield from refitted(source, budgets, (yield from stepwise_search(source, budgets))))


def refitted(
    source: Candidates, budgets: Sequence[Budget], selections: Sequence[Selection]
) -> Procedure[dict[Budget, list[Finalist]]]:
    """Refit a few supports for each budget: more for the last, which has the study's own limits."""
    last = selections[-1]
    count = finalist_count(source.context.study.search)
    models: dict[tuple[Term, ...], Model] = {}
    penalties: dict[tuple[Term, ...], float] = {}
    entered: dict[Budget, dict[tuple[Term, ...], None]] = {budget: {} for budget in budgets}
    requests = [
        *((last, budget, count) for budget in budgets),
        *((each, budget, 1) for each in selections[-2:-1] for budget in budgets),
        (last, budgets[-1], _MORE_AT_THE_LIMIT * count),
        *((each, budgets[-1], count) for each in selections[: -_RECALLED - 1 : -1]),
    ]
    for selection, budget, wanted in requests:
        for support in selection.supports(budget, wanted):
            terms = selection.terms(support)
            entered[budget][terms] = None
            if terms not in models:
                models[terms] = source.as_fitted(selection.quadratic.model_with(support))
                penalties[terms] = selection.selection_penalty(support)

    dispersion = last.quadratic.dispersion
    ridge = source.ridge * dispersion
    fit = partial(fit_weights, source.context, source.subset, ridge=ridge, rounds=source.finalist_rounds)
    solutions = dict(
        zip(models, (yield from fit(list(models.values()), spare_rounds=_FINALIST_SPARE_ROUNDS)), strict=True)
    )
    # A start that is this far off was foreseen wrongly. Such a support is fitted to the end only if it has no rival.
    alone = {next(iter(own)): None for own in entered.values() if not any(solutions[terms].converged for terms in own)}
    afresh = [null_model(source.context).on(models[terms].terms) for terms in alone]
    solutions.update(zip(alone, (yield from fit(afresh, spare_rounds=ENOUGH_ROUNDS)), strict=True))
    fitted = {
        terms: Finalist(
            Quadratic.at_optimum(models[terms].terms, solution, dispersion, ridge),
            selection_penalty=penalties[terms],
            signs=tuple(np.where(models[terms].weights < 0, -1, 1).tolist()),
        )
        for terms, solution in solutions.items()
        if solution.converged
    }
    return {budget: [fitted[terms] for terms in own if terms in fitted] for budget, own in entered.items()}
