"""The limits within which each member of the front is the best score found."""

from dataclasses import dataclass

from fedscore.study.search import Form, Search

FEW_VARIABLES = 6
"""Up to this many, the front also holds the best score for each number of variables."""


@dataclass(frozen=True)
class Budget:
    """A place on the front. Every fold fills the same places, and so each can be validated."""

    form: Form
    size: int
    variables: int | None = None


COMPARATOR = Budget("linear", 0)
NULL = Budget("card", 0)


def budgets(search: Search, form: Form) -> list[Budget]:
    """The places for cards or for formulas. The last has the study's own limits."""
    if form == "card":
        most, each_variable = search.max_terms, 2
        sizes = [*range(1, min(most, 13)), *range(14, most, 2)]
    else:
        most, each_variable = search.max_nodes, 6
        sizes = [*range(5, min(most, 26), 4), *range(30, min(most, 50), 5), *range(50, most, 15)]
    few = range(2, min(FEW_VARIABLES + 1, search.max_variables or most, most))
    return [
        *(Budget(form, size, search.max_variables) for size in sizes),
        *(Budget(form, min(most, each_variable * count + 1), count) for count in few),
        Budget(form, most, search.max_variables),
    ]
