"""Performance metrics with their intervals, and how they are printed."""

import math
from typing import Self

from pydantic import field_validator, model_serializer

from fedscore.records import Record
from fedscore.scores.score import Z95

_WIDE = 0.1 - 1e-9
"""An interval this wide leaves an estimate's third decimal without meaning."""


TRANSFORMED = "transformed_"
"""Starts the name of a figure that is on an outcome's log or square-root scale, and not in its own units."""


class Estimate(Record):
    """A metric with its 95% interval.

    Attributes
    ----------
    value : float or None
        None if the metric is not estimable.
    low, high : float or None
        The ends of the interval, if there is one.

    Examples
    --------
    With `result` from the example of `fedscore.develop`:

    >>> auc = result.validation.cross_validation.within_site["auc"]
    >>> auc.low < auc.value < auc.high
    True
    """

    value: float | None = None
    low: float | None = None
    high: float | None = None

    @classmethod
    def around(cls, value: float, variance: float) -> Self:
        """An estimate with a normal interval."""
        half_width = Z95 * math.sqrt(max(variance, 0))
        return cls(value=value, low=value - half_width, high=value + half_width)

    def coarsened(self) -> "Estimate":
        """The estimate without the decimals that its interval is a hundred times wider than. Ends are rounded out."""
        if self.value is None or self.low is None or self.high is None or self.high - self.low < _WIDE:
            return self
        scale = 10**self._sure_decimals
        low, high = math.floor(round(self.low * scale, 6)), math.ceil(round(self.high * scale, 6))
        return Estimate(value=round(self.value * scale) / scale, low=low / scale, high=high / scale)

    @property
    def _sure_decimals(self) -> int:
        return max(1 - math.floor(math.log10((self.high or 0) - (self.low or 0)) + 1e-9), 0)

    def text(self, interval: bool = True) -> str:
        """The estimate as it is printed."""
        if self.value is None:
            return "not estimable"
        return self._shown(self.value) + (f" ({self.ends()})" if interval and self.low is not None else "")

    def ends(self) -> str:
        """The interval as it is printed."""
        if self.low is None or self.high is None:
            return "not estimable"
        return f"{self._shown(self.low)} to {self._shown(self.high)}"

    def _shown(self, number: float) -> str:
        """To three decimals; or more, or fewer, to keep three or four figures of a small or large estimate.

        One that has been `coarsened` is not padded with zeros.
        """
        size = max(abs(self.value or 0), min(abs(self.low or 0), 1), min(abs(self.high or 0), 1)) or 1
        decimals = min(3, 3 - math.floor(math.log10(size))) if size >= 0.01 else 2 - math.floor(math.log10(size))
        if (self.high or 0) - (self.low or 0) >= _WIDE and self.coarsened() == self:
            decimals = min(decimals, self._sure_decimals)
        return f"{number:z.{max(decimals, 0)}f}" if decimals < 9 and abs(number) < 1e9 else f"{number:.3g}"

    @model_serializer
    def _with_nulls(self) -> dict[str, float | None]:
        # A reader of the file finds all three keys, also where the figure is not estimable.
        return dict(self)


class Performance(Record):
    """A score's metrics of discrimination and calibration, by name, such as "auc" and "calibration_slope".

    Attributes
    ----------
    within_site : dict of str to Estimate
        Metrics that compare a patient only with others at the same site.
    pooled : dict of str to Estimate
        Metrics over all patients together.
    headline : (str, Estimate)
        The metric to lead with, and its name.

    Examples
    --------
    With `result` from the example of `fedscore.develop`:

    >>> name, estimate = result.validation.cross_validation.headline
    >>> name, round(estimate.value, 2)
    ('auc', 0.96)
    """

    within_site: dict[str, Estimate]
    pooled: dict[str, Estimate]

    @field_validator("pooled")
    @classmethod
    def _name_lone_intercept(cls, figures: dict[str, Estimate]) -> dict[str, Estimate]:
        """The two intercepts are stored together. Format 1 has one, which was fitted beside a free slope."""
        if "intercept_with_slope" in figures:
            return figures
        return {{"calibration_intercept": "intercept_with_slope"}.get(name, name): figures[name] for name in figures}

    @property
    def headline(self) -> tuple[str, Estimate]:
        """The figure to lead with, and its name."""
        return next(iter((self.within_site or self.pooled).items()))


_TITLES = {
    "above_prediction": "share above their prediction",
    "auc": "AUC",
    "brier": "Brier score",
    "c_index": "C",
    "calibration_intercept": "calibration intercept (slope fixed at 1)",
    "dxy": "Dxy",
    "e_avg": "Eavg",
    "e_max": "Emax",
    "intercept_with_slope": "intercept fitted beside the slope",
    "mae": "MAE",
    "nagelkerke_r2": "Nagelkerke's R²",
    "observed_to_expected": "observed/expected",
    "r2": "R²",
    "rmse": "RMSE",
    "scaled_brier": "scaled Brier score",
    "spiegelhalter_z": "Spiegelhalter's z",
    "uno_c": "Uno's C",
}


def metric_title(name: str) -> str:
    """A metric's name as it is printed."""
    if name.startswith(TRANSFORMED):
        return f"{metric_title(name.removeprefix(TRANSFORMED))} on the fitted scale"
    return _TITLES.get(name, name.replace("_", " "))
