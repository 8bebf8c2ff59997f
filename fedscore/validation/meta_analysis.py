"""Random-effects meta-analysis of a figure over sites, as Debray et al. (BMJ 2017) advise."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import scipy
from scipy.special import expit, logit, stdtrit

from fedscore.arrays import Floats
from fedscore.scores.performance import Estimate
from fedscore.scores.score import Z95
from fedscore.validation.findings import Pooling

_GRID_POINTS = 400
"""Maxima of the restricted likelihood lie a factor of several apart; this gives many points to each doubling."""

_LOG = np.log, lambda value: np.exp(min(value, 100))
_SCALES: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "auc": (logit, expit),
    "c_index": (logit, expit),
    "observed_to_expected": _LOG,
    "rmse": _LOG,
}


def pool(name: str, estimates: Sequence[Estimate]) -> Pooling | None:
    """REML, with the Hartung–Knapp interval, never narrower than the plain one. None for fewer than two sites."""
    there, back = _SCALES.get(name, (np.positive, np.positive))
    with np.errstate(divide="ignore", invalid="ignore"):
        values, highs = there(np.array([[each.value, each.high] for each in estimates], float).reshape(-1, 2).T)
        variances = ((highs - values) / Z95) ** 2
    usable = np.isfinite(variances) & (variances > 1e-14)
    values, variances, sites = values[usable], variances[usable], int(usable.sum())
    if sites < 2:
        return None
    between = _between(values, variances)
    weights, within = 1 / (variances + between), 1 / variances
    mean = weights @ values / weights.sum()
    variance = max(1, weights @ (values - mean) ** 2 / (sites - 1)) / weights.sum()
    typical = (sites - 1) * within.sum() / (within.sum() ** 2 - within @ within)

    def interval(freedom: int, spread: float) -> tuple[float, float]:
        reach = stdtrit(freedom, 0.975) * np.sqrt(spread)
        return float(back(mean - reach)), float(back(mean + reach))

    low, high = interval(sites - 1, variance)
    return Pooling(
        mean=Estimate(value=back(mean), low=low, high=high),
        # Higgins, Thompson and Spiegelhalter (JRSS A 2009).
        new_site=interval(sites - 2, variance + between) if sites > 2 else None,
        tau=np.sqrt(between),
        i_squared=between / (between + typical),
    )


def _between(values: Floats, variances: Floats) -> float:
    """The variance between sites, at the global maximum of the restricted likelihood.

    With sites of unlike precision there can be several maxima, so each one that a grid shows is refined.
    """

    def deviance(between: Floats | float) -> Any:
        weights = 1 / np.add.outer(between, variances)
        total = weights.sum(axis=-1)
        misses = np.subtract.outer(weights @ values / total, values)
        return np.log(total) + np.sum(weights * misses**2 - np.log(weights), axis=-1)

    # The likelihood is nearly straight below the first of these, and only falls beyond the second.
    least, most = variances.min() / 100, 2 * (np.ptp(values) ** 2 + variances.max())
    trials = np.append(0, np.geomspace(least, most, _GRID_POINTS))
    heights, ends = np.pad(deviance(trials), 1, constant_values=np.inf), np.pad(trials, 1, mode="edge")
    dips = np.flatnonzero((heights[1:-1] < heights[:-2]) & (heights[1:-1] <= heights[2:]))
    refined = (
        scipy.optimize.minimize_scalar(deviance, bounds=(ends[dip], ends[dip + 2]), options={"xatol": 1e-8 * least}).x
        for dip in dips
    )
    return float(min(0.0, *refined, key=deviance))
