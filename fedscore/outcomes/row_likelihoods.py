"""Each patient's residual and weight under a deployed score, from their own row and from released totals alone.

Beside the score, a continuous outcome's likelihood needs the size of the residuals, and a time to an event needs the
shape of the baseline hazard and of the censoring. Those are the nuisance, and come from a summary of earlier batches.
"""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from fedscore.arrays import Floats
from fedscore.data.cohort import Cohort
from fedscore.outcomes import outcome_class
from fedscore.outcomes.families import BERNOULLI, NORMAL, POISSON, Family
from fedscore.outcomes.follow_up import CENSORED, COMPETING, EVENT
from fedscore.outcomes.streams import Stream
from fedscore.scores.score import Score
from fedscore.study.outcome import Declaration

_SIZES = 2.0 ** np.arange(-20, 30, 0.5)
"""The middles of the cells in which residuals are counted, wide enough for any unit."""
_CLEAR_OF_NOISE = 4.0
"""A cell counts from this many standard deviations of noise, since one stray cell far out would set the unit."""
_FEWEST_RESIDUALS = 10
_LARGEST_RESIDUAL = 2.5
"""In standard deviations. A private study counts a larger one as about this."""

_ENDS = np.linspace(0, 1, 9) ** 2
"""Of the intervals of constant hazard, as shares of the horizon. The hazard changes fastest at the start."""
_INTERVALS = len(_ENDS) - 1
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
        cell = np.searchsorted(_SIZES[1:] * 2**-0.25, np.abs(rows.outcome - eta))
        return np.asarray((np.arange(len(_SIZES))[:, None] == cell) & np.isfinite(eta), float)

    def nuisance(self, summary: Floats, noise_sd: float) -> Floats | None:
        counts = np.where(summary > _CLEAR_OF_NOISE * noise_sd, summary, 0)
        if counts.sum() < max(_FEWEST_RESIDUALS, 3 * _CLEAR_OF_NOISE * noise_sd):
            return None
        # One wild value, such as a wrong unit, counts as no more than ten times the ninth decile.
        decile = _SIZES[np.searchsorted(counts.cumsum(), 0.9 * counts.sum())]
        return np.array([np.average(np.minimum(_SIZES, 10 * decile) ** 2, weights=counts) ** 0.5])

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
        ending = (np.arange(_INTERVALS)[:, None] == np.searchsorted(_ENDS[1:], time)) * 1.0
        censoring = nuisance[_INTERVALS:] if len(nuisance) else np.zeros(_INTERVALS)
        hazard = np.exp(POISSON.bounded(eta + score.link.offset))
        exposure = _TIME_SCALE * hazard * _at_risk(time, rows.outcome, censoring)
        lost = ending * (rows.outcome == CENSORED) * (time < 1)
        return np.vstack([ending * (rows.outcome == EVENT), exposure, lost, _TIME_SCALE * _passed(time)]) / 2

    def nuisance(self, summary: Floats, noise_sd: float) -> Floats | None:
        events, exposure, lost, followed = 2 * summary.reshape(4, _INTERVALS).clip(min=0)
        even = _EVEN_EVENTS + 2 * noise_sd
        pooled = (events.sum() + even) / (exposure @ np.diff(_ENDS) + even * _TIME_SCALE)
        rates = (events + even) / (exposure + even / (pooled * np.diff(_ENDS)))
        return np.concatenate([rates / rates.sum(), (lost / (followed / _TIME_SCALE + even)).clip(max=1)])

    def stream(self, score: Score, rows: Cohort, eta: Floats, nuisance: Floats) -> Stream:
        time, (shares, censoring) = self._time(score, rows), nuisance.reshape(2, _INTERVALS)
        at_risk = _at_risk(time, rows.outcome, censoring)
        exposure = sum((share * line for share, line in zip(shares, at_risk, strict=True)), np.zeros(len(rows)))
        events = 1.0 * (rows.outcome == EVENT) * (time <= 1)
        return Stream(POISSON, POISSON.bounded(eta + score.link.offset), events, exposure)

    def _time(self, score: Score, rows: Cohort) -> Floats:
        assert rows.time is not None
        return rows.time / min(score.link.declaring(self._declared).horizon)


def _passed(time: Floats) -> Floats:
    """The share of each interval that each row was followed through, a line an interval."""
    return np.asarray(((time - _ENDS[:-1, None]) / np.diff(_ENDS)[:, None]).clip(0, 1))


def _at_risk(time: Floats, status: Floats, censoring: Floats) -> Floats:
    """The same, where a row stays at risk after a competing event by its chance of not yet being censored."""
    passed, reached = _passed(time), np.append(0, censoring.cumsum())
    since = ((reached[:-1] + reached[1:])[:, None] / 2 - np.interp(time, _ENDS, reached)).clip(min=0)
    return np.asarray(passed + (status == COMPETING) * (1 - passed) * np.exp(-since))


_LIKELIHOODS: dict[Family, type[RowLikelihood]] = {BERNOULLI: RowLikelihood, NORMAL: _Measured, POISSON: _Counted}


def row_likelihood(declared: Declaration) -> RowLikelihood:
    """The likelihood of the family under which this outcome is monitored."""
    return (_Timed if declared.time else _LIKELIHOODS[outcome_class(declared).family])(declared)
