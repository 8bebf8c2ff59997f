"""The update that the shadow has ready when a monitor fires: the smallest step that follows the change."""

import math
from typing import NamedTuple

import numpy as np

from fedscore.arrays import Floats
from fedscore.monitoring.lead_monitor import Lead
from fedscore.monitoring.shadow.candidates import Reweighting, uncertainty_of, with_intercept, with_slope
from fedscore.monitoring.shadow.shadow import Shadow
from fedscore.monitoring.shadow.tracked_terms import steps_of
from fedscore.monitoring.versions import Fault
from fedscore.scores.score import Score
from fedscore.study.monitoring import UpdateStep
from fedscore.study.study import Study

_MOST_POINTS_CHANGES, _WEEKS_A_YEAR = 2, 52
"""Clinicians learn a card by heart, so its points change no more than twice a year, in any year and on average."""
_SLOPE_MATTERS = 0.15
"""A slope is changed only if it holds this share of what an update would gain."""
_LEAST_CHANGE = 0.15
"""In standard units, on average over patients. A smaller change is not worth a version."""
_OUT_OF_DATE = 0.35
"""In standard units: how far out a waiting update may be. A smaller error is mended after its approval."""


class Update(NamedTuple):
    """A score to put forward."""

    step: UpdateStep
    score: Score
    fault: Fault
    """What is wrong with the deployed one."""
    lead: Lead


def ready_update(shadow: Shadow, study: Study, ahead: float) -> Update | None:
    """The update for the alarm that the last batch raised, if any, for patients who come `ahead` weeks after its."""
    rise = _rise(shadow, ahead) if shadow.alarm else 0.0
    if not (update := _for_alarm(shadow, study, rise)):
        return None
    shift = round(shadow.level + rise, 2 - math.floor(math.log10(shadow.unit)))
    link = update.score.link.updated(shift, shadow.unit / shadow.unit_in_use)
    return update._replace(score=update.score.model_copy(update={"link": link}))


def _for_alarm(shadow: Shadow, study: Study, rise: float) -> Update | None:
    if shadow.alarm == "points" and (score := with_new_points(shadow, study)[0]).terms != shadow.deployed.terms:
        old, new = steps_of(shadow.deployed), steps_of(score)
        adds = not set(score.variables) <= set(shadow.deployed.variables) or any(
            term.op != "level" for term in {*new} - {*old}
        )
        after = shadow.following(score, is_update=True)
        score = with_intercept(score, score.intercept + rise, shadow.unit)
        score = score.model_copy(update={"uncertainty": uncertainty_of(after.filters[0]) if after else None})
        return Update("search" if adds else "weights", score, "predictors' effects changed", shadow.points_lead)
    return _recalibrated(shadow, study, rise) if shadow.alarm == "table" else None


def is_out_of_date(shadow: Shadow, waiting: Score, ahead: float) -> bool:
    """Whether the world has moved on so far that an update which waits for approval should give way."""
    if not (after := shadow.following(waiting, is_update=True)):
        return False
    return abs(after.level + _rise(shadow, ahead)) > _OUT_OF_DATE * shadow.unit


def _rise(shadow: Shadow, ahead: float) -> float:
    calibration = shadow.filters[0]
    return float((calibration.forecast(ahead) - calibration.mean)[0])


def may_change_points(shadow: Shadow) -> bool:
    """Not too often; and never where a risk band starts at a total, which would then take in other patients."""
    recent = sum(shadow.week - each < _WEEKS_A_YEAR for each in shadow.new_points)
    earned = max(1, _MOST_POINTS_CHANGES * shadow.week // _WEEKS_A_YEAR)
    is_due = recent < _MOST_POINTS_CHANGES and len(shadow.new_points) < earned
    return is_due and shadow.deployed.thresholds[0] != "points"


def with_new_points(shadow: Shadow, study: Study) -> tuple[Score, Floats]:
    """The score of the deployed form that is nearest to the filter on the weights, and its coefficients."""
    weights, new_terms = shadow.filters[1], study.monitoring.allows("search")
    score = Reweighting(
        shadow.deployed, shadow.in_use, shadow.tracked, weights, study.search, shadow.unit, new_terms
    ).score()
    if (coefficients := shadow.tracked.coefficients(score)) is None:
        score, coefficients = shadow.deployed, shadow.in_use
    missed = weights.moments[0] @ (shadow.reweighted - coefficients)
    return with_intercept(score, score.intercept + missed, shadow.unit), coefficients + missed * shadow.basis[0]


def _recalibrated(shadow: Shadow, study: Study, rise: float) -> Update | None:
    calibration, score = shadow.filters[0], shadow.deployed
    deployed = shadow.on_calibration(shadow.in_use)
    level, tilt = np.linalg.solve(
        shadow.unit * calibration.loadings.T, calibration.mean + np.array([rise, 0]) - deployed
    )
    # Where points add up to the prediction, a new slope would move the totals that bands start at.
    is_fixed = not study.monitoring.allows("slope") or (score.link.additive and score.thresholds[0] == "points")
    is_tilted = not is_fixed and tilt**2 > _SLOPE_MATTERS * (level**2 + tilt**2)
    if np.hypot(level, tilt * is_tilted) < _LEAST_CHANGE:
        return None
    if is_tilted:
        score = with_slope(score, calibration.mean[1] / deployed[1])
    missed = shadow.model_copy(update={"in_use": shadow.coefficients(score)}).level
    score = with_intercept(score, score.intercept + missed + rise, shadow.unit)
    score = score.model_copy(update={"uncertainty": uncertainty_of(calibration)})
    fault: Fault = "predictions too low" if level > 0 else "predictions too high"
    if is_tilted and abs(tilt) > abs(level):
        fault = "predictions too moderate" if tilt > 0 else "predictions too extreme"
    return Update("slope" if is_tilted else "intercept", score, fault, shadow.table_lead)
