"""The limits within which each member of the front is the best score found."""

from dataclasses import dataclass
from typing import TypeAlias

from fedscore.fitting.fitted import Fitted
from fedscore.study.search import Form, Search

FEW_VARIABLES = 6
"""Up to this many, the front also holds the best score for each number of variables."""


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


Pool: TypeAlias = dict[Budget, list[Fitted]]
"""Each budget's few best scores, the best first."""


COMPARATOR = Budget("linear", 0)
NULL = Budget("card", 0)


def cost_weights(search: Search) -> tuple[float, ...]:
    """One search for the loss alone, and three more that weigh the predictors' costs if the study asks."""
    return (0.0, 0.3, 1.5, 10.0) if "cost" in search.objectives else (0.0,)


def finalist_count(search: Search) -> int:
    """How many scores of each budget are fitted exactly. Further objectives need more to choose from."""
    return 6 if search.objectives else 2


def budgets(search: Search, form: Form, cost_weight: float) -> list[Budget]:
    """The places for cards or for formulas. The last has the study's own limits."""
    if form == "card":
        most, each_variable = search.max_terms, 2
        sizes = [*range(1, min(most, 13)), *range(14, most, 2)]
    else:
        most, each_variable = search.max_nodes, 6
        sizes = [*range(5, min(most, 26), 4), *range(30, min(most, 50), 5), *range(50, most, 15)]
    if cost_weight:
        return [Budget(form, size, search.max_variables, cost_weight) for size in (*sizes[len(sizes) // 2 :][:1], most)]
    few = range(2, min(FEW_VARIABLES + 1, search.max_variables or most, most))
    return [
        *(Budget(form, size, search.max_variables) for size in sizes),
        *(Budget(form, min(most, each_variable * count + 1), count) for count in few),
        Budget(form, most, search.max_variables),
    ]


def complete(search: Search, fitted: list[Fitted]) -> list[Fitted]:
    """One budget's scores, less those that lack a required predictor if any has them all."""
    return [each for each in fitted if set(search.required) <= set(each.score.variables)] or fitted
