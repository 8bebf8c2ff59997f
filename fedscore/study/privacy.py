"""The `[privacy]` table: a study's guarantee of differential privacy, or its declaration that it is exact."""

from typing import Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from fedscore.records import Record

DEFAULT_EPSILON, DEFAULT_DELTA = 4.0, 1e-6
"""The guarantee of a study across hospitals that does not say otherwise."""


class Privacy(Record):
    """Either `epsilon`, with its `delta`, or `exact = true`."""

    epsilon: float | None = Field(None, ge=0.01, le=1000)
    delta: float = Field(DEFAULT_DELTA, ge=1e-15, le=0.01)
    edits: float = Field(0.1, ge=0, le=0.9)
    """The share of the budget that development leaves for clinicians' edits."""
    exact: bool = False

    @field_validator("epsilon", mode="before")
    @classmethod
    def _is_no_switch(cls, epsilon: object) -> object:
        if isinstance(epsilon, bool | np.bool_):
            raise ValueError(f"give a number, such as {DEFAULT_EPSILON:g}, and not true or false")
        return epsilon

    @model_validator(mode="after")
    def _is_one_or_the_other(self) -> Self:
        if self.exact == (self.epsilon is not None):
            raise ValueError("give either `epsilon`, or `exact = true` for a study without noise")
        if self.exact and (self.delta, self.edits) != (DEFAULT_DELTA, Privacy.model_fields["edits"].default):
            raise ValueError("`delta` and `edits` have no effect on an exact study")
        return self
