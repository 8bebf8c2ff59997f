"""A private study's hazards under delayed entry, or by cause: noised events over noised time at risk, by interval."""

import math
from dataclasses import replace

import numpy as np
from scipy.special import exprel

from fedscore.arrays import Floats
from fedscore.binning.census import EVENT_TIMES
from fedscore.binning.counting import Counting
from fedscore.binning.histogram import Histogram
from fedscore.binning.noised_histogram import PLAIN_COUNT
from fedscore.binning.timeline import agree_start, candidate_horizons, check_after_start
from fedscore.data.cohort import Cohort
from fedscore.errors import TooNoisyError
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.privacy.bounded import Known, SummedQuery
from fedscore.federation.privacy.contributions import Vectors
from fedscore.federation.query import Demands
from fedscore.federation.rounds import Procedure, ask
from fedscore.outcomes.follow_up import COMPETING, EVENT
from fedscore.outcomes.hazard_smoothing import Smoothed, smoothed_ratios
from fedscore.outcomes.time_intervals import ending_in, shares_at_risk
from fedscore.study.bins import SMALL_CELL, Edges, RiskCurve
from fedscore.study.outcome import Declaration
from fedscore.terms.grammar import digits, significant

_MOST_INTERVALS, _NOISE_AN_INTERVAL = 12, 10
"""Each interval holds so many standard deviations of noise in patients who leave."""
_EXPOSURE_SHARE = 0.35
"""Of the charge. Time at risk far outnumbers events, but one row may add to it in every interval."""
_LEAST_AT_RISK = 0.5
"""In standard deviations of the noise. With less, an interval's events would say nothing of its hazard."""
_LEAST_FOLLOWED = 0.05
"""Of the best-followed interval: the least chance of being under observation that a weight is made from."""


class NoisedExposure(SummedQuery):
    """In each interval of time: the events of each kind, and the time at risk."""

    name = "noised exposure"
    stage = "census"

    edges: Edges

    @property
    def scales(self) -> Floats:
        """What events, competing events and shares of an interval are multiplied by."""
        return np.sqrt([1 - _EXPOSURE_SHARE, 1 - _EXPOSURE_SHARE, _EXPOSURE_SHARE / (len(self.edges) - 1)])

    def contributions(self, rows: Cohort, known: Known) -> Vectors:
        edges = np.array(self.edges)
        parts = ending_in(rows, edges, EVENT), ending_in(rows, edges, COMPETING), shares_at_risk(rows, edges)
        return Vectors(np.vstack([scale * part for scale, part in zip(self.scales, parts, strict=True)]))

    def demands(self) -> Demands:
        return Demands()


def with_hazards(declared: Declaration, census: Counting, allowance: Allowance) -> Procedure[Counting]:
    """One round: the census with its curves of risk, and with the histogram of event times that these give."""
    times = census.histograms[declared.time or ""]
    edges = _edges(declared, times, census.histograms.get(declared.entry or ""), allowance.sd)
    query = NoisedExposure(rho=allowance.rho, edges=tuple(edges.tolist()))
    events, competing, at_risk = (yield from ask(query)).total.reshape(3, -1) / query.scales[:, None]
    noise, _, at_risk_noise = allowance.sd / query.scales
    at_risk = at_risk.clip(_LEAST_AT_RISK * at_risk_noise + 1e-3)

    def hazards(counts: Floats) -> tuple[Floats, Smoothed]:
        lengths = np.diff(edges)
        even = lengths * max(counts.sum(), 1) / max(at_risk @ lengths, 1e-9)
        smoothed = smoothed_ratios(edges, counts, even * at_risk, noise, even * at_risk_noise)
        return even * smoothed.ratios, smoothed

    def curve(status: int, own: Floats, smoothed: Smoothed, incidence: Floats, followed: Floats) -> RiskCurve:
        until_horizon = 1 + np.searchsorted(edges[1:], (declared.horizon or edges[-1:])[0])
        counts = np.maximum(own * at_risk, (events if status == EVENT else competing) - noise)
        return RiskCurve.of(edges, status, incidence, counts, smoothed.error(own[:until_horizon]), followed)

    causes = {EVENT: hazards(events)} | ({COMPETING: hazards(competing)} if declared.competing else {})
    if declared.is_fine_gray:
        curves = [curve(EVENT, *causes[EVENT], *_aalen_johansen(causes[EVENT][0], causes[COMPETING][0], at_risk))]
    else:
        curves = [curve(status, *own, -np.expm1(-own[0].cumsum()), np.zeros(0)) for status, own in causes.items()]
    counts = np.diff(np.ceil(np.cumsum(curves[0].events)), prepend=0)
    histograms = census.histograms | {EVENT_TIMES: Histogram(edges, counts, 0 * counts, times.whole)}
    return replace(census, histograms=histograms, curves=tuple(curves))


def _aalen_johansen(own: Floats, competing: Floats, at_risk: Floats) -> tuple[Floats, Floats]:
    """The cumulative incidence, and each interval's chance of being under observation for whoever has had no event."""
    ending = own + competing
    event_free = np.exp(ending - ending.cumsum()) * exprel(-ending)
    followed = at_risk / event_free
    return (event_free * own).cumsum(), (followed / followed[: at_risk.argmax() + 1].max()).clip(_LEAST_FOLLOWED, 1)


def _edges(declared: Declaration, times: Histogram, entries: Histogram | None, sd: float) -> Floats:
    """The start, and the intervals' ends. Few leave early, so the first interval is halved."""
    for horizon in declared.horizon:
        if times.patients - times.under(horizon) < PLAIN_COUNT * sd:
            raise TooNoisyError(f"whether any patient's {declared.time!r} reaches the horizon {digits(horizon)}")
    cuts = times.cuts(math.ceil(max(SMALL_CELL, _NOISE_AN_INTERVAL * sd, times.patients / _MOST_INTERVALS)))
    # In a long last interval the few at risk would be lost in the noise, so later follow-up does not count.
    ends = [*cuts, min(times.edges[-1], 2 * cuts[-1] - cuts[-2] if cuts[1:] else math.inf)]
    start = agree_start(declared, entries, next((end for end in ends if end > (declared.start or 0)), math.inf))
    check_after_start(declared, start, times)
    horizons = (each for each in candidate_horizons(declared) if declared.horizon or each < times.edges[-1])
    ends = sorted(each for each in {*ends, *horizons} if each > start) or [times.edges[-1]]
    return np.unique([start, start + significant((ends[0] - start) / 2, 2), *ends])
