"""What a term needs to know of the variables in it."""

from collections.abc import Mapping
from typing import Protocol, TypeAlias


class Domain(Protocol):
    """The values that a variable can take."""

    @property
    def all_levels(self) -> tuple[str, ...]:
        """A category's levels in the order of their codes; none for a number."""

    @property
    def ranked_levels(self) -> tuple[str, ...]:
        """The levels that have a place in a category's order; none if it has no order."""

    @property
    def typical(self) -> float | str | None:
        """The imputed value. With none, a missing value stays missing and passes no test."""

    @property
    def fitted(self) -> tuple[float, float] | None:
        """The range that values are held to, if any."""


Domains: TypeAlias = Mapping[str, Domain]
