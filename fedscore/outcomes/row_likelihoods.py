"""Each patient's residual and weight under a deployed score, from their own row and from released totals alone.

Beside the score, a continuous outcome's likelihood needs the size of the residuals, and a time to an event needs the
shape of the baseline hazard and of the censoring. Those are the nuisance, and come from a summary of earlier batches.
Development's `row_models` fit the whole outcome, with every grade and all follow-up; these fit what is monitored.
"""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from fedscore.arrays import Floats
from fedscore.data.cohort import Cohort
from fedscore.outcomes import outcome_class
from fedscore.outcomes.families import BERNOULLI, NORMAL, POISSON, Family
from fedscore.outcomes.follow_up import CENSORED, EVENT
from fedscore.outcomes.residual_sizes import ResidualSizes
from fedscore.outcomes.streams import Stream
from fedscore.outcomes.time_intervals import exit_intervals, exposure, follow_up_times
from fedscore.scores.score import Score
from fedscore.study.outcome import Declaration

_SIZES = ResidualSizes(-19.75, 29.25)
"""Wide enough for any unit."""
_WILD_QUANTILE, _WILD_MULTIPLE = 0.9, 10
"""One wild value, such as a wrong unit, counts as no more than ten times the ninth decile."""
_CLEAR_OF_NOISE = 4.0
"""A cell counts from this many standard deviations of noise, since one stray cell far out would set the unit."""
_FEWEST_RESIDUALS = 10
_LARGEST_RESIDUAL = 2.5
"""In standard deviations. A private study counts a larger one as about this."""

_ENDS = np.linspace(0, 1, 9) ** 2
"""Of the intervals of constant hazard, as shares of the horizon. The hazard changes fastest at the start."""
_INTERVALS = len(_ENDS) - 1
_ONE_INTERVAL = np.triu(np.ones((_INTERVALS, _INTERVALS + 1)), 1)
"""For each interval: a cumulative hazard that rises by 1 there, and nowhere else."""
_EVEN_EVENTS = 1.0
"""Added to each interval, with as many again as the noise could hide, so that few patients give a flat hazard."""
_TIME_SCALE = 0.25
"""The share of a row's bound that a whole interval at risk takes."""


class RowLikelihood:
    """For a yes or no, which has no nuisance."""

    largest_weight: ClassVar[float] = 0.25
    """About the largest curvature that a patient has, in standard units."""
    usual_reach: ClassVar[float] = 1.0
    """About the largest residual that a patient can have."""
    summary_size: ClassVar[int] = 0

    def __init__(self, declared: Declaration) -> None:
        self._declared = declared

    def summary(self, score: Score, rows: Cohort, eta: Floats, nuisance: Floats) -> Floats:
        """What each row adds to the summary, a column of length 1 or less. `eta` is the score's linear predictor."""
        return np.zeros((0, len(rows)))

    def nuisance(self, summary: Floats, noise_sd: float) -> Floats | None:
        """The nuisance, from the total of the summary; None while that says too little."""
        return np.zeros(0)

    def unit(self, nuisance: Floats) -> float:
        """The linear predictor's standard unit."""
        return 1.0

    def stream(self, score: Score, rows: Cohort, eta: Floats, nuisance: Floats) -> Stream:
        """The rows against the score, in standard units."""
        constant = score.model_copy(update={"terms": (), "intercept": 0.0})
        return outcome_class(self._declared).stream(constant, rows).shifted(eta).standardised(self.unit(nuisance))

    def weights(self, stream: Stream) -> Floats:
        """Each row's curvature."""
        return stream.expected * (1 - stream.expected)

    def reach(self, stream: Stream) -> Floats:
        """The largest residual that each row could have, whatever its outcome."""
        return np.maximum(stream.expected, 1 - stream.expected)


class _Measured(RowLikelihood):
    """The summary is a histogram of the residuals' sizes, and the nuisance is their root mean square."""

    largest_weight = 1.0
    usual_reach = _LARGEST_RESIDUAL
    summary_size = len(_SIZES)

    def summary(self, score: Score, rows: Cohort, eta: Floats, nuisance: Floats) -> Floats:
        cell = _SIZES.cells(score.link.on_scale(rows.outcome) - eta)
        return np.asarray((np.arange(len(_SIZES))[:, None] == cell) & np.isfinite(eta), float)

    def nuisance(self, summary: Floats, noise_sd: float) -> Floats | None:
        counts = np.where(summary > _CLEAR_OF_NOISE * noise_sd, summary, 0)
        if counts.sum() < max(_FEWEST_RESIDUALS, 3 * _CLEAR_OF_NOISE * noise_sd):
            return None
        return np.array([_SIZES.mean_square(counts / counts.sum(), _WILD_QUANTILE, _WILD_MULTIPLE) ** 0.5])

    def unit(self, nuisance: Floats) -> float:
        return float(nuisance[0])

    def weights(self, stream: Stream) -> Floats:
        return 1 + 0 * stream.eta

    def reach(self, stream: Stream) -> Floats:
        return np.full(len(stream), _LARGEST_RESIDUAL)


class _Counted(RowLikelihood):
    """For an event whose linear predictor is the logarithm of its expected count."""

    largest_weight = 1.0

    def weights(self, stream: Stream) -> Floats:
        return stream.expected

    def reach(self, stream: Stream) -> Floats:
        return np.maximum(replace(stream, exposure=np.ones(len(stream))).expected, 1)


class _Timed(_Counted):
    """A piecewise-exponential likelihood up to the shortest horizon, with Fine and Gray's weights.

    The summary is a life table. The nuisance is each interval's share of the baseline hazard, and then the cumulative
    hazard of censoring within each.
    """

    summary_size = 4 * _INTERVALS

    def summary(self, score: Score, rows: Cohort, eta: Floats, nuisance: Floats) -> Floats:
        time = self._time(score, rows)
        ending = np.arange(_INTERVALS)[:, None] == exit_intervals(time, rows.outcome, _ENDS[1:])
        uncensored = _uncensored(nuisance[_INTERVALS:] if len(nuisance) else np.zeros(_INTERVALS))
        at_risk = np.array([exposure(time, rows.outcome, _ENDS, each, uncensored) for each in _ONE_INTERVAL])
        followed = np.array([np.interp(time, _ENDS, each) for each in _ONE_INTERVAL])
        expected = _TIME_SCALE * np.exp(POISSON.bounded(eta + score.link.offset)) * at_risk
        events, lost = (ending & (rows.outcome == status) for status in (EVENT, CENSORED))
        return np.asarray(np.vstack([events, expected, lost, _TIME_SCALE * followed]) / 2)

    def nuisance(self, summary: Floats, noise_sd: float) -> Floats | None:
        events, expected, lost, followed = 2 * summary.reshape(4, _INTERVALS).clip(min=0)
        even = _EVEN_EVENTS + 2 * noise_sd
        pooled = (events.sum() + even) / (expected @ np.diff(_ENDS) + even * _TIME_SCALE)
        rates = (events + even) / (expected + even / (pooled * np.diff(_ENDS)))
        return np.concatenate([rates / rates.sum(), (lost / (followed / _TIME_SCALE + even)).clip(max=1)])

    def stream(self, score: Score, rows: Cohort, eta: Floats, nuisance: Floats) -> Stream:
        time, (shares, censoring) = self._time(score, rows), nuisance.reshape(2, _INTERVALS)
        at_risk = exposure(time, rows.outcome, _ENDS, np.append(0, shares.cumsum()), _uncensored(censoring))
        events = 1.0 * (rows.outcome == EVENT) * (time <= 1)
        return Stream(POISSON, POISSON.bounded(eta + score.link.offset), events, at_risk)

    def _time(self, score: Score, rows: Cohort) -> Floats:
        return np.asarray(follow_up_times(rows) / min(score.link.declaring(self._declared).horizon))


def _uncensored(censoring: Floats) -> Floats:
    return np.asarray(np.exp(-np.append(0, censoring.cumsum())))


_LIKELIHOODS: dict[Family, type[RowLikelihood]] = {BERNOULLI: RowLikelihood, NORMAL: _Measured, POISSON: _Counted}


def row_likelihood(declared: Declaration) -> RowLikelihood:
    """The likelihood of the family under which this outcome is monitored."""
    return (_Timed if declared.time else _LIKELIHOODS[outcome_class(declared).family])(declared)
