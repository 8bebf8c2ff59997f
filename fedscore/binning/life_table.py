"""A private study's life table, from noised counts by interval of time.

Sites that follow their patients for longer may have higher or lower risks. A pooled table would then drift toward
theirs with time. So the sites of short follow-up are counted apart, and their hazard is projected in proportion.
"""

import math
from dataclasses import replace

import numpy as np

from fedscore.arrays import Floats
from fedscore.binning.census import EVENT_TIMES, FOLLOW_UP_TIMES
from fedscore.binning.counting import Counting
from fedscore.binning.histogram import Histogram
from fedscore.binning.noised_histogram import PLAIN_COUNT, nearest_counts
from fedscore.binning.timeline import candidate_horizons
from fedscore.data.cohort import Cohort
from fedscore.errors import TooNoisyError
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.privacy.bounded import KeptQuery, Known, SummedQuery
from fedscore.federation.privacy.contributions import Cells
from fedscore.federation.query import Demands
from fedscore.federation.rounds import Procedure
from fedscore.outcomes.follow_up import CENSORED, COMPETING, EVENT
from fedscore.outcomes.time_intervals import exit_intervals, follow_up_times
from fedscore.study.bins import SMALL_CELL, LifeCurves, Rising
from fedscore.study.outcome import Declaration
from fedscore.terms.grammar import digits

_MOST_INTERVALS, _NOISE_AN_INTERVAL = 24, 12
"""Each interval holds so many standard deviations of noise in patients, since only some of those have events."""
_OWN_SHARE = 0.15
"""Of the allowance, for each site to judge its own follow-up."""
_USUALLY_REACHING = 1 / 3
"""With no horizon declared, follow-up is judged at the time that this share of the patients reach."""
_STATUSES, _GROUPS = COMPETING + 1, 2
_FITTING_STEPS = 200
_UNLIKE_HAZARDS = 1.25
"""The ratio between the two groups' hazards from which a run notes it."""


class OwnFollowUp(KeptQuery):
    """Nothing is sent. The site notes, with noise, whether more patients are censored by a time than reach it."""

    name = "own follow-up"
    stage = "census"

    time: float

    def contributions(self, rows: Cohort, known: Known) -> Cells:
        cells = np.where(follow_up_times(rows) >= self.time, 0, np.where(rows.outcome == CENSORED, 1, -1))
        return Cells((2,), cells[None], np.ones(1))

    def keep(self, total: Floats, known: Known) -> dict[str, float]:
        return {"short follow-up": float(total[1] > total[0])}

    def demands(self) -> Demands:
        return Demands()


class NoisedLifeTable(SummedQuery):
    """In each interval: how many patients were censored or had each event, at sites of long or short follow-up."""

    name = "noised life table"
    stage = "census"

    ends: Rising

    def contributions(self, rows: Cohort, known: Known) -> Cells:
        status, intervals = rows.outcome.astype(int), len(self.ends) + 1
        interval = exit_intervals(follow_up_times(rows), rows.outcome, np.array(self.ends))
        line = _STATUSES * bool(known.kept.get("short follow-up")) + status
        return Cells((_GROUPS * _STATUSES * intervals,), (line * intervals + interval)[None], np.ones(1))

    def demands(self) -> Demands:
        return Demands()


def with_life_table(declared: Declaration, census: Counting, allowance: Allowance) -> Procedure[Counting]:
    """One round: the census with its life table, and with the histograms of times that this gives."""
    times, counting = census.histograms[declared.time or ""], allowance * (1 - _OWN_SHARE)
    ends = _ends(declared, times, counting.sd)
    judged_at = max(
        declared.horizon, default=np.interp(times.patients * (1 - _USUALLY_REACHING), times.below, times.edges)
    )
    _, sums = yield [
        OwnFollowUp(rho=allowance.rho * _OWN_SHARE, time=judged_at),
        NoisedLifeTable(rho=counting.rho, ends=tuple(ends.tolist())),
    ]
    groups = _cleaned(sums.total.reshape(_GROUPS, _STATUSES, -1), census.columns[declared.column].counts, counting.sd)
    table, edges = groups.sum(axis=0), np.array([0, *ends, max(times.edges[-1], 2 * ends[-1])])
    events, leaving = (np.diff(np.round(each.cumsum()), prepend=0) for each in (table[EVENT], table.sum(axis=0)))
    for horizon in declared.horizon:
        if leaving[int(np.searchsorted(edges, horizon)) :].sum() < PLAIN_COUNT * counting.sd:
            raise TooNoisyError(f"whether any patient's {declared.time!r} reaches the horizon {digits(horizon)}")
    histograms = {
        EVENT_TIMES: Histogram(edges, events, 0 * events, times.whole),
        FOLLOW_UP_TIMES: Histogram(edges, leaving, 0 * leaving, times.whole),
    }
    curves = life_curves(ends, groups, counting.sd * math.sqrt(len(groups)))
    return replace(census, histograms=census.histograms | histograms, follow_up=curves)


def life_curves(ends: Floats, groups: Floats, noise: float) -> LifeCurves:
    """The mean of the groups' cumulative incidences, from counts by group, status and interval.

    Each group's hazard of each event is its own multiple of a shared one. The estimates are actuarial.
    """
    entering = groups.sum(axis=1)[:, ::-1].cumsum(axis=1)[:, ::-1][:, :-1]
    censored, events, competing = groups[:, :, :-1].transpose(1, 0, 2)
    exposure = np.maximum(entering - (censored + events + competing) / 2, 0)
    of_events, of_competing = (_proportional(each, exposure, noise) for each in (events, competing))
    ending = of_events + of_competing
    chances = np.minimum(ending / (1 + ending / 2), 1 - 0.5 / (entering.sum(axis=0) + 1))
    reaching = np.cumprod(np.pad(1 - chances[:, :-1], ((0, 0), (1, 0)), constant_values=1), axis=1)
    ended = entering[:, :1] / entering[:, 0].sum() * reaching * chances / np.maximum(ending, 1e-300)
    lost = censored.sum(axis=0) / np.maximum(
        (entering - (events + competing) / 2).sum(axis=0), censored.sum(axis=0) + 0.5
    )
    ratio = of_events[-1].sum() / of_events[0].sum()
    return LifeCurves(
        ends=tuple(ends.tolist()),
        incidence=tuple(np.sum(ended * of_events, axis=0).cumsum().tolist()),
        competing=tuple(np.sum(ended * of_competing, axis=0).cumsum().tolist()),
        uncensored=tuple(np.cumprod(1 - lost).tolist()),
        noise=noise,
        short_hazard=round(ratio, 2) if max(ratio, 1 / ratio) > _UNLIKE_HAZARDS else None,
    )


def _proportional(events: Floats, exposure: Floats, noise: float) -> Floats:
    """Each group's hazard in each interval, by Poisson regression. Few events leave a group's multiple near 1."""
    multiples, prior = np.ones(len(events)), 1 + noise / 2
    for _ in range(_FITTING_STEPS):
        shared = events.sum(axis=0) / np.maximum(multiples @ exposure, 0.5)
        multiples = (events.sum(axis=1) + prior) / (exposure @ shared + prior)
    return np.outer(multiples, shared)


def _ends(declared: Declaration, times: Histogram, sd: float) -> Floats:
    fewest = max(SMALL_CELL, _NOISE_AN_INTERVAL * sd, times.patients / _MOST_INTERVALS)
    horizons = (each for each in candidate_horizons(declared) if declared.horizon or each < times.edges[-1])
    return np.array(
        sorted(each for each in {*times.cuts(math.ceil(fewest)), *horizons} if each > 0) or [times.edges[-1]]
    )


def _cleaned(noised: Floats, by_status: Floats, sd: float) -> Floats:
    """Counts that are not negative and agree with the census, for the groups that plainly hold patients."""
    sizes = noised[:, : len(by_status)].sum(axis=(1, 2))
    plain = sizes > PLAIN_COUNT * sd * math.sqrt(len(by_status) * noised.shape[2])
    # A group that may be only noise is left out, and the census's totals make up for any patients in it.
    noised = noised[plain] if plain.any() else noised.sum(axis=0, keepdims=True)
    groups = np.zeros(noised.shape)
    for status, patients in enumerate(by_status):
        groups[:, status] = nearest_counts(noised[:, status].ravel(), patients).reshape(len(noised), -1)
    groups[0, EVENT, 0] = max(groups[0, EVENT, 0], 1)
    return groups
