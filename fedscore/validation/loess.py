"""Cleveland's LOESS (JASA 1979), on means that each stand for many patients."""

import numpy as np

from fedscore.arrays import Floats
from fedscore.terms.grammar import significant
from fedscore.validation.findings import Curve

SPAN = 2 / 3
"""The share of the patients in each window, as in R's `lowess`."""
_FEWEST_MEANS = 4
"""A curve through fewer would only join them up."""
_FEWEST_IN_WINDOW = 5
"""The outermost means of a window have almost no weight, and a line needs three that do."""


def loess(x: Floats, y: Floats, weight: Floats, at: Floats, fewest: int = 1) -> Floats:
    """The local line's value at each of `at`, as R's `lowess(iter = 0)`. A window holds at least `fewest` means."""
    distance = np.abs(at[:, None] - x)
    order, lines = np.argsort(distance, axis=1, kind="stable"), np.arange(len(at))
    reached = np.argmax(weight[order].cumsum(axis=1) >= np.floor(SPAN * weight.sum()), axis=1)
    reach = distance[lines, order[lines, np.clip(reached, fewest - 1, len(x) - 1)]] * (1 + 1e-6) + 1e-12
    local = weight * np.clip(1 - (distance / reach[:, None]) ** 3, 0, None) ** 3
    local /= local.sum(axis=1, keepdims=True)
    offset = x - (local @ x)[:, None]
    variance = np.sum(local * offset**2, axis=1)
    slope = (local * offset) @ y / np.where(np.sqrt(variance) > 1e-3 * np.ptp(x), variance, np.inf)
    smooth: Floats = local @ y + slope * (at - local @ x)
    return smooth


def smooth_curve(x: Floats, y: Floats, weight: Floats) -> Curve:
    """The smoothed value at each mean; none if there are fewer than four."""
    at = np.unique(x)
    if len(at) < _FEWEST_MEANS:
        return ()
    smooth = loess(x, y, weight, at, fewest=_FEWEST_IN_WINDOW).clip(y.min(), y.max())
    return tuple((significant(place, 6), significant(value, 4)) for place, value in zip(at, smooth, strict=True))
