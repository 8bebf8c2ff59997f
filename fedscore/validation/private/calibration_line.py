"""The calibration line of grouped outcomes, by Newton's method on every replicate at once."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from fedscore.arrays import Floats
from fedscore.validation.private.bootstrap import ratio

_MOST_STEPS, _TOLERANCE = 15, 1e-4
_UNSETTLED = 0.05
"""A fit whose last step was longer has no solution."""
_LONGEST_STEP = 1.0
"""In the linear predictor, for a patient one standard deviation from the mean. A full step overshoots in few events."""
_NOISE_VARIANCE = 2.0
"""In a cell's events less those expected, over `sd` squared, where the risk is low or high and noise matters most."""
_FEWEST_EVENTS = 0.5
"""A threshold or an interval with fewer, as noise can leave it, says nothing of the slope."""


class Model(NamedTuple):
    """A generalised linear model: its link, the link's inverse, and the variance at a mean."""

    link: Callable[[Floats], Floats]
    mean: Callable[[Floats], Floats]
    variance: Callable[[Floats], Floats]
    most: float
    """The highest possible mean."""


LOGISTIC = Model(logit, expit, lambda mean: mean * (1 - mean), 1)
POISSON = Model(np.log, lambda eta: np.exp(eta.clip(-30, 30)), lambda mean: mean, 1e6)


class Line(NamedTuple):
    """Replicates of a fit with an intercept for each column of the events, such as each interval of time."""

    intercepts: Floats
    slope: Floats
    fitted: Floats
    """The mean at each point, by group and column."""
    gradient: Floats
    """In the slope, by column."""
    information: Floats


def fit_line(
    model: Model, events: Floats, patients: Floats, points: Floats, sd: float, *, free_slope: bool = True
) -> Line:
    """Fit events out of patients, by group and column. A group's mean is the average over its points.

    The points are by group, or by group and column. The equations are linear in the counts, so
    noise and negative counts of events do not bias them.
    """
    total, everyone = events.sum(axis=1), patients.sum(axis=1)
    usable = (total > _FEWEST_EVENTS) & (everyone > _FEWEST_EVENTS) & (model.most * everyone - total > _FEWEST_EVENTS)
    intercepts = model.link(np.where(usable, ratio(total, everyone), 0.5))
    centre, spread = points[0].mean(), points[0].std()
    centred = (points - centre).reshape(*points.shape[:2], -1, points.shape[-1])
    means = centred.mean(axis=3)
    # As in generalised least squares, a cell counts by the share of its variance that is not noise, at a slope of 1.
    sampling = patients[0].clip(0) * model.variance(model.mean(intercepts[0] + means[0])) + 1e-9
    weights = usable[:, None] * sampling / (sampling + _NOISE_VARIANCE * sd**2)
    # Noise can leave a replicate's cell with fewer than no patients, where the equations would have no solution.
    events, patients = events * weights, patients.clip(0) * weights
    slope = np.full(len(events), 0.0 if free_slope else 1.0)
    for _ in range(_MOST_STEPS):
        fitted = model.mean(intercepts[:, None, :, None] + slope[:, None, None, None] * centred)
        variance = model.variance(fitted)
        residual = events - patients * fitted.mean(axis=3)
        weight, moment = patients * variance.mean(axis=3), patients * (variance * centred).mean(axis=3)
        total_weight = weight.sum(axis=1) + 1e-12
        apart = means - ((weight * means).sum(axis=1) / total_weight)[:, None]
        gradient, information = (apart * residual).sum(axis=1), (apart * moment).sum(axis=1)
        step = free_slope * np.nan_to_num(ratio(gradient.sum(axis=1), information.sum(axis=1)))
        step /= np.maximum(np.abs(step) * spread / _LONGEST_STEP, 1)
        shift = (residual.sum(axis=1) - step[:, None] * moment.sum(axis=1)) / total_weight
        intercepts, slope = intercepts + shift.clip(-2 * _LONGEST_STEP, 2 * _LONGEST_STEP), slope + step
        if np.quantile(np.abs(step) * spread + np.abs(shift).max(axis=1), 0.98) < _TOLERANCE:
            break
    known = usable.any(axis=1) & (not free_slope or points.shape[1] > 1) & (np.abs(step) * spread < _UNSETTLED)
    slope = np.where(known, slope, np.nan)
    return Line(intercepts - slope[:, None] * centre, slope, fitted, gradient, information)
