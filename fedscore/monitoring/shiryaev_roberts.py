"""Shiryaev–Roberts detector of changes in a score's calibration intercept or slope.

Each alternative is some miscalibration. While the score is right, its likelihood ratio has mean 1 for any patient.
The statistic R = (R + 1) × ratio then grows by 1 a patient on average, and takes at least A patients on average to
reach A (Pollak, Ann Statist 1985). That holds for every case mix, so no threshold has to be simulated.
"""

import math

import numpy as np

from fedscore.arrays import Floats
from fedscore.compiled import compiled
from fedscore.monitoring.versions import Fault
from fedscore.outcomes.families import has_dispersion, log_likelihood_ratio, moments, shift_transformed, transformed_eta

LEVELS = np.array([0.25, 0.5, 1.0, -0.25, -0.5, -1.0, 0, 0, 0, 0])
TILTS = np.array([0, 0, 0, 0, 0, 0, -0.2, -0.45, 0.2, 0.5])
"""An alternative adds its level to the log odds or log hazard, and its tilt to the calibration slope."""
ALTERNATIVES = len(LEVELS)

_LEVEL_IN_SPREADS = 0.4
"""For a continuous outcome, a level is in this share of the residuals' standard deviation."""
_WARM_UP = 50
"""Patients whose residuals only estimate their own spread."""
_MOST_LOG_RATIO = 100.0
"""For one patient. It is beyond any threshold, and keeps the statistic finite."""

# The state's lines hold a value for each alternative; its last line holds the running sums.
STATISTIC, EVIDENCE, CUSUM, RUN, SUMS = range(5)
_COUNT, _WEIGHT, _CENTRE, _SQUARES, _LEVERS, _LEVERED = range(6)


def fresh_state() -> Floats:
    """The state before any patient."""
    return np.zeros((SUMS + 1, ALTERNATIVES))


def fault(statistics: Floats) -> Fault:
    """What the leading alternative says is wrong."""
    best = int(statistics.argmax())
    if LEVELS[best]:
        return "predictions too low" if LEVELS[best] > 0 else "predictions too high"
    return "predictions too extreme" if TILTS[best] < 0 else "predictions too moderate"


@compiled
def step(state: Floats, family: int, margins: Floats, eta: float, observed: float, exposure: float) -> float:
    """Take in a patient, and give the statistic. No alternative gains from errors of level or slope in `margins`."""
    sums = state[SUMS]
    lever = eta - sums[_CENTRE] if sums[_WEIGHT] else 0.0
    residual, transformed = observed - eta, transformed_eta(family, eta, exposure)
    weight = moments(family, transformed)[1]
    total, null, null_shift = 0.0, transformed, 0.0
    for alternative in range(ALTERNATIVES):
        excused = margins[0] * np.sign(LEVELS[alternative]) + margins[1] * np.sign(TILTS[alternative]) * lever
        if has_dispersion(family):
            ratio = _robust_ratio(sums, alternative, lever, residual - excused)
        else:
            # Neighbouring alternatives share their null hypothesis, and so its exponential.
            if excused != null_shift:
                null, null_shift = shift_transformed(family, transformed, excused, math.exp(excused)), excused
            ratio = log_likelihood_ratio(family, null, observed, LEVELS[alternative] + TILTS[alternative] * lever)
        state[STATISTIC, alternative] = (state[STATISTIC, alternative] + 1) * math.exp(min(ratio, _MOST_LOG_RATIO))
        state[EVIDENCE, alternative] += ratio
        state[CUSUM, alternative] = max(state[CUSUM, alternative] + ratio, 0.0)
        state[RUN, alternative] = state[RUN, alternative] + 1 if state[CUSUM, alternative] else 0.0
        total += state[STATISTIC, alternative]
    sums[_COUNT] += 1
    sums[_WEIGHT] += weight
    if weight:
        sums[_CENTRE] += (eta - sums[_CENTRE]) * weight / sums[_WEIGHT]
    sums[_SQUARES] += residual**2
    sums[_LEVERS] += lever**2
    sums[_LEVERED] += (lever * residual) ** 2
    return total / ALTERNATIVES


@compiled
def _robust_ratio(sums: Floats, alternative: int, lever: float, residual: float) -> float:
    """Catoni's bound (Ann Inst H Poincaré 2012) stands in for the normal ratio, so that long tails raise no alarm."""
    if sums[_COUNT] < _WARM_UP or not (sums[_LEVERED] if TILTS[alternative] else sums[_SQUARES]):
        return 0.0
    if TILTS[alternative]:
        spread = math.sqrt(sums[_LEVERED] / sums[_LEVERS])
        change = max(-1.0, min(1.0, TILTS[alternative] * lever / spread))
    else:
        spread, change = math.sqrt(sums[_SQUARES] / sums[_COUNT]), LEVELS[alternative] * _LEVEL_IN_SPREADS
    standard = change * residual / spread
    return math.copysign(math.log1p(abs(standard) + standard**2 / 2), standard) - change**2 / 2


@compiled
def until_alarm(
    state: Floats, family: int, margins: Floats, threshold: float, eta: Floats, observed: Floats, exposure: Floats
) -> int:
    """Take in patients up to the first alarm, and give the place of the one who raised it, or -1."""
    for row in range(len(eta)):
        if step(state, family, margins, eta[row], observed[row], exposure[row]) > threshold:
            return row
    return -1
