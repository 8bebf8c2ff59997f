"""One batch: the shadow forecasts it, the monitors weigh that forecast, and then the shadow learns from it."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from fedscore.arrays import Floats
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.privacy.contributions import products_of
from fedscore.federation.rounds import Procedure, ask, both, together
from fedscore.monitoring.batches import EARLIER, SEARCH_SHARE, Batch
from fedscore.monitoring.lead_monitor import LeadMonitor
from fedscore.monitoring.messages import MOST_LEVELS
from fedscore.monitoring.shadow.candidates import whole_gain
from fedscore.monitoring.shadow.kalman import FIRST, Derivatives, KalmanFilter, Learnt
from fedscore.monitoring.shadow.queries import BatchSummary, ShadowGradient, ShadowHessian
from fedscore.monitoring.shadow.shadow import Seen, Shadow
from fedscore.monitoring.shadow.updates import may_change_points, with_new_points
from fedscore.outcomes.row_likelihoods import RowLikelihood, row_likelihood
from fedscore.scores.score import Score
from fedscore.study.study import Study

_SHARES = {"summary": 0.04, "nuisance": 0.08, "calibration": 0.5, "weights": 0.34, "lead": 0.12}
"""How a batch's budget is divided among the parts that a study needs. Most is won by the calibration."""
_GRADIENT_SHARE = 0.75
"""Of a filter's budget. The Hessian needs less, since it changes slowly and is averaged over batches."""

_LONGEST_ROW = 1.0
"""In a private study, in multiples of a usual row's length: longer rows count for less."""
_EXACT_WIDTH = 6.0
"""Without noise a bound costs only precision, so it is this many times as wide, and next to no row reaches it."""
_LONGEST_CHANGE = 1.5
"""The same for the difference between two scores, in multiples of its root mean square."""
_COUNT_SCALE = 0.5
"""What the count of patients takes of a row's bound, where a nuisance needs the rest."""

_UNLIKE_INFORMATION = 0.1
"""By about this share the two filters differ in their information on one batch."""
_SUMMARY_WEEKS = 52
"""The summary forgets over about this long."""
_INFORMATION_A_WEEK = 500
"""A batch counts as at least a week for so much information, so that a backlog can show a change too."""

_MOVING_WEEKS = 26
"""For so long after an update, the world counts as moving."""
_STILL_MOVING = 0.05
"""Unless the filter gives that less than this chance."""
_HARMLESS_LEVEL = 0.17
"""In standard units. A calibration that is out by less, on average over patients, earns no lead in a calm world.
A change of case mix alone puts a card's coarse bands out by nearly as much."""
_CALM_SHARE, _CLEAR_SHARE, _FURTHER_SHARE = 0.1, 0.04, 0.015
"""New points earn a lead only for what they add beyond a share of the whole gain. The first holds until any update,
since development gives up nearly that much to keep a score short. The last holds once an update has set the points,
which it did on few patients."""


class _Gain(NamedTuple):
    """The log likelihood that new points gained on a batch, over the present ones at their best calibration."""

    total: float
    noise: float
    spread: float
    """The mean square of the difference between the two, in standard units."""


def learn(shadow: Shadow, batch: Batch, weeks: float, study: Study, allowance: Allowance) -> Procedure[Shadow]:
    """The shadow after a batch that spans so many weeks. `allowance` is the deployment's whole budget."""
    asking = _Asking.of(shadow, batch, study, allowance)
    shadow = shadow.model_copy(update={"week": shadow.week + weeks, "alarm": None})
    patients = None
    if asking.likelihood.summary_size:
        shadow, patients = yield from asking.summary(shadow, weeks)
    if (nuisance := asking.nuisance(shadow)) is None:
        return shadow
    unit, slope = asking.likelihood.unit(nuisance), study.monitoring.allows("slope")
    shadow = (
        shadow.model_copy(update={"unit": unit})
        if shadow.calibration
        else shadow.started(study.outcome, unit, FIRST, slope)
    )

    asked = both(asking.derivatives(shadow), asking.lead_of_new_points(shadow, study))
    if patients is None:
        (_, patients), (given, points_lead) = yield from both(asking.summary(shadow, weeks), asked)
    else:
        given, points_lead = yield from asked
    information, is_earlier = given[0].information, batch.number == EARLIER
    weeks = 0.0 if is_earlier else max(weeks, information / _INFORMATION_A_WEEK)

    calibration, weights = shadow.filters
    table = calibration.learn(given[0], weeks, unit, (), slope)
    points = weights.learn(given[1], weeks, unit, shadow.tracked.groups, True) if given[1:] else None
    if not is_earlier:
        shadow = _with_leads(shadow, study, table, points_lead, patients)
    shadow = shadow.model_copy(update={"calibration": table.filter, "weights": points.filter if points else weights})

    if is_earlier:
        return shadow.model_copy(
            update={"first_level": shadow.level + table.passing, "conceded": _conceded(shadow, study)}
        )
    seen = Seen(batch.number, shadow.level + table.passing, weeks, patients, information)
    return shadow.model_copy(update={"history": (*shadow.history[1 - MOST_LEVELS :], seen)})


def _with_leads(shadow: Shadow, study: Study, table: Learnt, points: _Gain | None, patients: float) -> Shadow:
    """Give each monitor the batch's log likelihood ratio for what the shadow forecast before it."""
    every, alarm = study.monitoring.alarm_threshold, None
    is_moving = shadow.updated is not None and shadow.week - shadow.updated <= _MOVING_WEEKS
    is_moving &= table.filter.moving >= _STILL_MOVING
    monitors = LeadMonitor(every, is_moving, shadow.table_lead), LeadMonitor(every, False, shadow.points_lead)

    seen, deployed = table.observation, shadow.on_calibration(shadow.in_use)
    lead = table.lead + seen.lead(seen.at, deployed) - seen.information * _HARMLESS_LEVEL**2 / 2 * (not is_moving)
    monitors[0].update(lead, patients)
    if monitors[0].drift_detected and study.monitoring.allows("intercept"):
        alarm = "table"

    if points:
        information = seen.hessian[0, 0]
        margin = _needed_share(shadow) * whole_gain(shadow.filters[1], shadow.unit) * information
        # A normal total's log likelihood ratio shrinks by the share of its variance that is noise.
        variance = points.spread * information
        monitors[1].update((points.total - margin) * variance / (variance + points.noise + 1e-12), patients)
        if monitors[1].drift_detected and may_change_points(shadow):
            alarm = "points"
    return shadow.model_copy(update={"table_lead": monitors[0].lead, "points_lead": monitors[1].lead, "alarm": alarm})


def _needed_share(shadow: Shadow) -> float:
    if shadow.new_points:
        return _FURTHER_SHARE
    return shadow.conceded + (_CALM_SHARE if shadow.updated is None else _CLEAR_SHARE)


def _conceded(shadow: Shadow, study: Study) -> float:
    if not study.monitoring.allows("weights"):
        return 0.0
    weights = shadow.filters[1]
    rivals = with_new_points(shadow, study)[1], shadow.on_calibration(weights.mean) @ shadow.basis
    first, second = ((each - weights.mean) / shadow.unit for each in rivals)
    gain = (second @ weights.moments @ second - first @ weights.moments @ first) / 2
    return max(float(gain), 0.0) / max(whole_gain(weights, shadow.unit), 1e-9)


@dataclass(frozen=True)
class _Asking:
    """Puts one batch's questions, each within its share of the budget, and scales the totals back."""

    batch: Batch
    likelihood: RowLikelihood
    allowances: dict[str, Allowance]
    width: float

    @classmethod
    def of(cls, shadow: Shadow, batch: Batch, study: Study, allowance: Allowance) -> Self:
        likelihood = row_likelihood(study.outcome)
        needless = {
            "nuisance": not likelihood.summary_size,
            "weights": not study.monitoring.allows("weights"),
            "lead": not study.monitoring.allows("weights"),
        }
        shares = {name: share for name, share in _SHARES.items() if not needless.get(name)}
        shares["summary"] += shares.pop("nuisance", 0)
        allowances = {
            name: allowance * ((1 - SEARCH_SHARE) * share / sum(shares.values())) for name, share in shares.items()
        }
        return cls(batch, likelihood, allowances, _LONGEST_ROW if allowance.rho else _EXACT_WIDTH)

    def nuisance(self, shadow: Shadow) -> Floats | None:
        if len(shadow.summary) < self.likelihood.summary_size:
            return None
        return self.likelihood.nuisance(shadow.summary, math.sqrt(shadow.summary_noise))

    def summary(self, shadow: Shadow, weeks: float) -> Procedure[tuple[Shadow, float]]:
        """The shadow with this batch in its summary, and the batch's patients."""
        allowance, scale = self.allowances["summary"], _COUNT_SCALE if self.likelihood.summary_size else 1.0
        query = BatchSummary(**self._about(shadow), rho=allowance.rho, count_scale=scale)
        count, *rest = (yield from ask(query)).total
        others, kept = math.sqrt(1 - scale**2) or 1, math.exp(-weeks / _SUMMARY_WEEKS)
        summary = np.array(rest) / others + (kept * shadow.summary if len(shadow.summary) else 0)
        noise = kept**2 * shadow.summary_noise + allowance.variance / others**2
        return shadow.model_copy(update={"summary": summary, "summary_noise": noise}), max(float(count) / scale, 0.0)

    def derivatives(self, shadow: Shadow) -> Procedure[list[Derivatives]]:
        """For the calibration and, if the study lets them change, for the weights."""
        calibration, weights = shadow.filters
        asked = [self._derivatives(shadow, calibration, shadow.basis, self.allowances["calibration"])]
        if "weights" in self.allowances:
            asked.append(self._derivatives(shadow, weights, np.eye(len(weights.mean)), self.allowances["weights"]))
        first, *others = yield from together(asked)
        return [first, *(each._replace(information=_blended(each, first)) for each in others)]

    def lead_of_new_points(self, shadow: Shadow, study: Study) -> Procedure[_Gain | None]:
        """The gradient halfway between two scores, along the line that joins them, is their difference in loss."""
        if "lead" not in self.allowances or self.batch.number == EARLIER:
            return None
        calibration, weights = shadow.filters
        new, old = with_new_points(shadow, study)[1], calibration.mean @ shadow.basis
        change, allowance = (new - old) / shadow.unit, self.allowances["lead"]
        # Which of the two has the better level at the moment says nothing about their points.
        change[0] -= weights.moments[0] @ change
        spread = float(change @ weights.moments @ change)
        longest = self.width * _LONGEST_CHANGE * math.sqrt(spread) * self.likelihood.usual_reach + 1e-9
        about = self._about(shadow, (new + old) / 2) | {"loadings": [change.tolist()], "longest": longest}
        (total,) = (yield from ask(ShadowGradient(**about, rho=allowance.rho))).total
        return _Gain(longest * float(total), allowance.variance * longest**2, spread)

    def _derivatives(
        self, shadow: Shadow, own: KalmanFilter, basis: Floats, allowance: Allowance
    ) -> Procedure[Derivatives]:
        size, about = len(own.mean), self._about(shadow, own.mean @ basis)
        longest = self.width * math.sqrt(size) * self.likelihood.usual_reach
        bound = self.width**2 * size * self.likelihood.largest_weight
        about |= {"loadings": (own.loadings @ basis).tolist(), "longest": longest}
        first, second = allowance * _GRADIENT_SHARE, allowance * (1 - _GRADIENT_SHARE)
        gradient, products = yield [
            ShadowGradient(**about, rho=first.rho),
            ShadowHessian(**about, rho=second.rho, bound=bound),
        ]
        hessian = bound * products_of(products.total)
        noises = first.variance * longest**2, second.variance * bound**2
        return Derivatives(longest * gradient.total, noises[0], hessian, noises[1], max(float(hessian[0, 0]), 0.0))

    def _about(self, shadow: Shadow, coefficients: Floats | None = None) -> dict[str, Any]:
        if coefficients is None:
            calibration = shadow.calibration
            coefficients = calibration.mean @ shadow.basis if calibration else shadow.in_use
        nuisance = self.nuisance(shadow)
        score: Score = shadow.tracked.regression(shadow.deployed, coefficients)
        return {"batch": self.batch, "score": score, "nuisance": () if nuisance is None else tuple(nuisance.tolist())}


def _blended(own: Derivatives, calibration: Derivatives) -> float:
    """The weights' information: their own if it is exact, and nearer the calibration's the more noise it has."""
    unlike = (_UNLIKE_INFORMATION * calibration.information) ** 2 + calibration.hessian_noise + 1e-12
    return calibration.information + unlike / (unlike + own.hessian_noise) * (own.information - calibration.information)
