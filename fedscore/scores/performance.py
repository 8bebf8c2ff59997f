"""Figures that say how well a score does."""

import math
from typing import Self

from fedscore.records import Record
from fedscore.scores.score import Z95


class Estimate(Record):
    """A figure with its 95% interval. With no value, the figure is not estimable."""

    value: float | None = None
    low: float | None = None
    high: float | None = None

    @classmethod
    def around(cls, value: float, variance: float) -> Self:
        """An estimate with a normal interval."""
        reach = Z95 * math.sqrt(max(variance, 0))
        return cls(value=value, low=value - reach, high=value + reach)

    def text(self, interval: bool = True) -> str:
        """The figure as it is printed."""
        if self.value is None:
            return "not estimable"
        style = ".3f" if self.value == 0 or 0.1 <= abs(self.value) < 10 else ".4g"
        ends = f" ({self.low:{style}} to {self.high:{style}})" if interval and self.low is not None else ""
        return f"{self.value:{style}}{ends}"


class Performance(Record):
    """Figures by name. Those within sites compare a patient only with others at the same site; they come first."""

    within_site: dict[str, Estimate]
    pooled: dict[str, Estimate]

    @property
    def headline(self) -> tuple[str, Estimate]:
        """The figure to lead with, and its name."""
        return next(iter(self.within_site.items()))


def metric_title(name: str) -> str:
    """A figure's name as it is printed."""
    return {"auc": "AUC", "rmse": "RMSE", "mae": "MAE", "r2": "R2", "c_index": "C"}.get(name, name.replace("_", " "))
