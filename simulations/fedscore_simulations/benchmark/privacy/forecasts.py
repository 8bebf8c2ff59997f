"""Fitting the constants of `fedscore plan` to the generated studies, and its forecast for a measured study."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import xlogy

from fedscore.arrays import Floats
from fedscore.planning import forecast
from fedscore.planning.forecast import Constants
from fedscore.planning.headlines import HEADLINES
from fedscore.planning.planned import Planned
from fedscore.study.privacy import DEFAULT_DELTA, Privacy

_BY_FIGURE = {each.name: each for each in HEADLINES.values()}
_FIRST_LOSS, _REWEIGHTINGS = 0.01, 6
"""The mean loss that the first weights assume; and the turns, which are enough for the constants to settle."""
_LEAST_LEAD = 0.02
"""An exact score with less of a lead over chance has no share of it to lose."""


class Observed(NamedTuple):
    """A study as it would have been planned, and one thing that came of it."""

    planned: Planned
    value: float


def figure_of(measures: pd.Series) -> str:
    """The name of the figure that `fedscore plan` would forecast."""
    return next(name for name in _BY_FIGURE if pd.notna(measures.get(name)))


def planned_of(measures: pd.Series, expected: float, epsilon: float, delta: float, validated: bool = True) -> Planned:
    """A private study that was measured, as it would have been planned."""
    headline, privacy = _BY_FIGURE[figure_of(measures)], Privacy(epsilon=epsilon, delta=delta)
    expected = float(np.clip(expected, headline.chance + _LEAST_LEAD, 0.99))
    patients, events, predictors, sites = measures[["patients", "events", "predictors", "sites"]]
    return Planned(headline, expected, patients, events, round(predictors), round(sites), privacy, validated)


def fitted_constants(private: pd.DataFrame, exact: pd.DataFrame) -> dict[str, Constants]:
    """From the generated studies' measures, a row a study in the same order."""
    losses, failures, sampling, widths = (list[Observed]() for _ in range(4))
    for (_, own), (_, other) in zip(private.iterrows(), exact.iterrows(), strict=True):
        name = figure_of(own)
        planned = planned_of(own, other[name] if other["useful"] else own["attainable"], own["epsilon"], DEFAULT_DELTA)
        failures += [Observed(planned, 1 - own["useful"]), Observed(planned.exact(), 1 - other["useful"])]
        if other["useful"] and other[name] - planned.headline.chance > _LEAST_LEAD:
            sampling.append(Observed(planned, other["width"]))
            if own["useful"]:
                losses.append(Observed(planned, other[name] - own[name]))
                widths.append(Observed(planned, own["width"]))
    exact_width = _fit(forecast.sampling_width, forecast.SAMPLING, sampling, _log_misfit)
    loss = _fit_loss(losses, exact_width)
    widths = [Observed(planned, width / forecast.sampling_width(planned, exact_width)) for planned, width in widths]
    return {
        "LOSS": loss,
        "NO_SCORE": _fit(forecast.chance_of_no_score, forecast.NO_SCORE, failures, _log_loss),
        "SAMPLING": exact_width,
        "WIDENING": _fit(forecast.widening, forecast.WIDENING, widths, _log_misfit),
    }


def _fit_loss(losses: Sequence[Observed], exact_width: Constants) -> Constants:
    """Least squares, reweighted in turns, since the scatter grows with the mean."""
    widths = [forecast.sampling_width(each.planned, exact_width) for each in losses]
    fitted, means = forecast.LOSS, np.full(len(losses), _FIRST_LOSS)
    for _ in range(_REWEIGHTINGS):
        scatters = np.array(list(map(forecast.scatter, means, widths)))
        fitted = _fit(forecast.mean_loss, fitted, losses, partial(_squared_misfit, scatters))
        means = np.array([forecast.mean_loss(each.planned, fitted) for each in losses])
    beyond = (np.array([each.value for each in losses]) - means) / list(map(forecast.scatter, means, widths))
    return {**fitted, "unlucky": float(np.quantile(beyond, 0.9))}


def _fit(
    formula: Callable[[Planned, Constants], float],
    start: Constants,
    studies: Sequence[Observed],
    misfit: Callable[[Floats, Floats], Floats],
) -> Constants:
    known = [each for each in studies if np.isfinite(each.value)]
    values = np.array([each.value for each in known])

    def mean_misfit(constants: Floats) -> float:
        named = dict(zip(start, constants, strict=True))
        return float(misfit(values, np.array([formula(each.planned, named) for each in known])).mean())

    best = minimize(mean_misfit, list(start.values()), method="BFGS")
    return dict(zip(start, best.x.tolist(), strict=True))


def _squared_misfit(scatters: Floats, seen: Floats, expected: Floats) -> Floats:
    return ((seen - expected) / scatters) ** 2


def _log_misfit(seen: Floats, expected: Floats) -> Floats:
    return np.log(seen / expected) ** 2


def _log_loss(seen: Floats, expected: Floats) -> Floats:
    expected = expected.clip(1e-12, 1 - 1e-12)
    return -xlogy(seen, expected) - xlogy(1 - seen, 1 - expected)
