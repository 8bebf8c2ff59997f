"""Random-effects meta-analysis of a figure over sites, as Debray et al. (BMJ 2017) advise."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.special import expit, logit, stdtrit

from fedscore.arrays import Floats
from fedscore.scores.performance import Estimate
from fedscore.scores.score import Z95
from fedscore.validation.findings import Pooling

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
    """The variance between sites, by the fixed-point iteration for restricted maximum likelihood."""
    between = float(values.var())
    for _ in range(500):
        weights = 1 / (variances + between)
        excess = (values - weights @ values / weights.sum()) ** 2 - variances
        between = max(0.0, weights**2 @ excess / (weights @ weights) + 1 / weights.sum())
    return between
