"""Risks on a scale of whole numbers, such as 0 to 5."""

import re
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from fedscore.arrays import Floats, Integers
from fedscore.errors import InputError


@dataclass(frozen=True)
class Scale:
    """The whole number nearest to a straight line from `low` to `high`, which it reaches at the values `between`."""

    low: int
    high: int
    between: tuple[float, float] | None = None
    """By default the risks 0 and 1."""

    def __post_init__(self) -> None:
        if not self.low < self.high:
            raise InputError(f"a scale runs upward, as 0-5 does, but this is {self.low}-{self.high}")
        if self.between and not -np.inf < self.between[0] < self.between[1] < np.inf:
            raise InputError("`between` is two numbers, the lower first")

    @classmethod
    def parse(cls, text: str, between: tuple[float, float] | None = None) -> Self:
        """A scale written as `0-5`."""
        if not (ends := re.fullmatch(r"\s*(\d{1,9})\s*[-–]\s*(\d{1,9})\s*", text)):
            raise InputError(f"{text!r} is not a scale; write it as 0-5, 1-5 or 0-100")
        return cls(int(ends[1]), int(ends[2]), between)

    def of(self, values: Floats, quantity: str = "risk") -> Integers:
        """Each value's step on the scale."""
        if quantity != "risk" and not self.between:
            raise InputError(f"this score gives no risk, so say with `between` which {quantity} is at each end")
        if quantity == "risk" and self.between and not 0 <= self.between[0] < self.between[1] <= 1:
            raise InputError("`between` is two risks from 0 to 1, such as 0 and 0.3")
        return np.floor(np.interp(values, self.between or (0, 1), (self.low, self.high)) + 0.5).astype(int)


def on_scale(
    model: Any, patients: Any, scale: tuple[int, int] = (0, 100), between: tuple[float, float] | None = None
) -> Integers:
    """Put each patient's risk on a scale of whole numbers, such as 0 to 5.

    Parameters
    ----------
    model : Score or fitted scikit-learn classifier
        A classifier must have two classes and `predict_proba`.
    patients : data frame or array
        Whatever the model predicts from.
    scale : (int, int), default=(0, 100)
        The lowest and the highest step.
    between : (float, float), optional
        The risks at those two steps, by default 0 and 1. A score that gives no risk needs it.

    Returns
    -------
    ndarray of int, of shape (n_patients,)
        The step that is nearest to a straight line between the two ends.

    Examples
    --------
    >>> from sklearn.linear_model import LogisticRegression
    >>> import fedscore
    >>> model = LogisticRegression().fit([[1], [2], [4], [5]], [0, 0, 1, 1])
    >>> fedscore.on_scale(model, [[0], [3], [6]], scale=(1, 5))
    array([1, 3, 5])
    """
    steps = Scale(*scale, between)
    if hasattr(model, "link"):
        return steps.of(model.predict(patients), model.link.quantity)
    if not hasattr(model, "predict_proba"):
        raise InputError(f"{type(model).__name__} gives no risk: it has no `predict_proba`")
    probabilities = np.asarray(model.predict_proba(patients))
    if probabilities.shape[1:] != (2,):
        raise InputError("a scale is for the risk of one event, and this classifier does not have two classes")
    return steps.of(probabilities[:, 1])
