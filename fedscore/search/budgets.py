"""Budgets: the limits on form, size and variables within which each member of the front is the best score found."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from fedscore.fitting.fitted import Fitted
from fedscore.search.penalties import COST_WEIGHTS
from fedscore.study.search import Form, Search

FEW_VARIABLES = 6
"""Up to this many, the front also holds the best score for each number of variables."""

_FINALISTS, _FINALISTS_FOR_OBJECTIVES = 2, 6
"""A runner-up covers a near tie in the quadratic model. Further objectives need more to choose from."""


@dataclass(frozen=True)
class Budget:
    """A place on the front. Every fold fills the same places, and so each can be validated."""

    form: Form
    size: int
    variables: int | None = None
    cost_weight: float = 0.0
    """The share of the gain that the search would give up to save every predictor's cost."""
    objective: str | None = None
    """What the score was picked by, if not by its loss."""

    @property
    def is_searched(self) -> bool:
        """Whether it is a place for a card or a formula, not for a regression or the score with no predictor."""
        return self not in (COMPARATOR, SPLINES, NULL)


Pool: TypeAlias = dict[Budget, list[Fitted]]
"""Each budget's few best scores, the best first."""


COMPARATOR = Budget("linear", 0)
"""The place of the ordinary regression."""

SPLINES = Budget("linear", 1)
"""The place of the regression with restricted cubic splines."""

NULL = Budget("card", 0)
"""The place of the score that uses no predictor."""


def cost_weights(search: Search) -> tuple[float, ...]:
    """One search for the loss alone, and three more that weigh the predictors' costs if the study asks."""
    return (0.0, *COST_WEIGHTS) if "cost" in search.objectives else (0.0,)


def finalist_count(search: Search) -> int:
    """How many scores of each budget are fitted exactly."""
    return _FINALISTS_FOR_OBJECTIVES if search.objectives else _FINALISTS


def budgets_of(search: Search, form: Form, sizes: Sequence[int], per_variable: int, cost_weight: float) -> list[Budget]:
    """One form's budgets: for each size, and for each small number of variables. The last has the study's limits."""
    *smaller, most = sizes
    if cost_weight:
        return [
            Budget(form, size, search.max_variables, cost_weight) for size in (*smaller[len(smaller) // 2 :][:1], most)
        ]
    few = range(2, min(FEW_VARIABLES + 1, search.max_variables or most, most))
    return [
        *(Budget(form, size, search.max_variables) for size in smaller),
        *(Budget(form, min(most, per_variable * count + 1), count) for count in few),
        Budget(form, most, search.max_variables),
    ]


def complete(search: Search, fitted: list[Fitted]) -> list[Fitted]:
    """One budget's scores, less those that lack a required predictor if any has them all."""
    return [each for each in fitted if set(search.required) <= set(each.score.variables)] or fitted
