"""A study's `max_weight`: the most that a sampling weight counts for."""

from typing import Annotated, Any

import numpy as np
from pydantic import Discriminator, PositiveFloat, Tag

from fedscore.arrays import Floats
from fedscore.records import Record


class ClassBounds(Record):
    """A bound for the cases of a case-control study, and another for its controls."""

    event: PositiveFloat
    non_event: PositiveFloat


def _form(given: Any) -> str:
    return "by class" if isinstance(given, dict | ClassBounds) else "number"


MaxWeight = Annotated[
    Annotated[PositiveFloat, Tag("number")] | Annotated[ClassBounds, Tag("by class")], Discriminator(_form)
]


def row_bounds(most: float | ClassBounds, outcome: Floats) -> Floats:
    """The bound for each of some rows, given their outcomes."""
    if isinstance(most, ClassBounds):
        return np.where(outcome == 1, most.event, most.non_event)
    return np.full(len(outcome), most)


def control_weight(most: float | ClassBounds | None) -> float | None:
    """How many times more patients a control stands for than a case, each at their bound. None if they have one."""
    return most.non_event / most.event if isinstance(most, ClassBounds) else None


def bounds_text(most: float | ClassBounds) -> str:
    """The bound in words."""
    if isinstance(most, ClassBounds):
        return f"{most.event:g} with the event and {most.non_event:g} without"
    return f"{most:g}"
