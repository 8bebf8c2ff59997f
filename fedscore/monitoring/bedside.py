"""A site's own table of risks under a deployed version, as it follows the site's patients from batch to batch.

It is exact, and serves the bedside and the site's own alarm. No query that a private study may ask can reach it.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedscore.arrays import Flags, Floats, Integers
from fedscore.data.cohort import Cohort
from fedscore.monitoring.batches import EARLIER
from fedscore.monitoring.messages import MOST_LEVELS, MonitorRequest
from fedscore.monitoring.shadow.candidates import with_intercept, with_slope
from fedscore.monitoring.site_intercept import Followed, filtered_intercepts
from fedscore.outcomes import outcome_class
from fedscore.outcomes.streams import Stream
from fedscore.recalibration.own_score import own_score
from fedscore.scores.ownership import Own
from fedscore.scores.score import Score, Uncertainty
from fedscore.study.study import Study

_USUAL_SPREAD = 0.4
"""In standard units: the standard deviation of sites' intercepts, where the score does not record it."""
_SAME_POINTS = 0.9999
"""Two scores whose linear predictors correlate this well differ only in their intercept and slope."""


@dataclass(frozen=True, eq=False)
class FirstFit:
    """How the site stood to the score that a person deployed, on its patients from before then."""

    origin: Score
    patients: Cohort
    study: Study
    site: str

    @cached_property
    def score(self) -> Score:
        """The site's own score on the day of the deployment."""
        return own_score(self.origin, self.patients, self.study, self.site)

    def eta(self, score: Score) -> Floats:
        """Those patients' linear predictors."""
        return score.linear_predictor(score.totals(self.patients.columns, np.arange(len(self.patients))))

    def carried_to(self, shared: Score) -> Score:
        """An update of the origin, with the same departures. New points replace any that the site had moved."""
        own = self.score
        if shared == self.origin:
            return own
        if not own.own or own.own.changed == "nothing":
            return shared
        first, mine, now = (self.eta(each) for each in (self.origin, own, shared))
        weights = np.nan_to_num(outcome_class(self.study.outcome).stream(own, self.patients).likelihood().weight)
        usable = np.isfinite(first + mine + now) & (weights > 0)
        first, mine, now, weights = first[usable], mine[usable], now[usable], weights[usable]
        link = own.link if shared.link == self.origin.link else shared.link
        score = shared.model_copy(update={"own": own.own.model_copy(update={"changed": "intercept"})})
        if own.own.changed != "intercept" and first.std() * now.std() and np.corrcoef(first, now)[0, 1] > _SAME_POINTS:
            score = with_slope(own, float(now.std() / first.std()))
            score = score.model_copy(update={"uncertainty": shared.uncertainty})
        missed = np.average(now + mine - first - self.eta(score)[usable], weights=weights) if len(weights) else 0.0
        return score.model_copy(update={"intercept": score.intercept + float(missed), "link": link})


@dataclass(frozen=True, eq=False)
class Bedside:
    """The site's score under one request, and its patients against the risks that it gave them."""

    first: FirstFit
    request: MonitorRequest
    cohort: Cohort
    """The patients since the origin was deployed, in order of batch."""
    batches: Integers
    unpooled: Flags
    """Which of the first fit's patients the first level does not speak for, such as a private study's own."""

    @cached_property
    def score(self) -> Score:
        """The shared points with the site's own table of risks."""
        start, shift = self._start, self.unit * self._followed.path[-1]
        if not self.request.levels and not self.request.origin:
            return start
        followed = len(self.first.patients) + int(np.sum(self._places < len(self.request.levels)))
        changed = start.own.changed if start.own and start.own.changed != "nothing" else "intercept"
        own = Own(site=self.first.site, patients=followed, changed=changed if followed else "nothing")
        moved = with_intercept(start, start.intercept + shift, self.unit)
        return moved.model_copy(update={"own": own, "spread": None, "uncertainty": self._uncertainty})

    @property
    def passed_over(self) -> Flags:
        """The patients that the table has not followed, since their batches' outcomes are implausible."""
        return np.append(self._followed.passed_over, False)[self._places]

    def stream(self, rows: Flags) -> Stream:
        """Some of the patients, each against the site's intercept as it was before their batch."""
        return self._stream.shifted(self.unit * self._followed.path[self._places])[np.flatnonzero(rows)]

    @cached_property
    def error(self) -> float:
        """The standard error of the site's intercept on the day of the deployment, in the score's units."""
        spread = self.first.origin.spread
        prior = max(spread.intercept / self.unit, 1e-3) if spread else _USUAL_SPREAD
        information = np.nansum(self._earlier.standardised(self.unit).likelihood().weight)
        return self.unit / math.sqrt(information + prior**-2)

    @property
    def _uncertainty(self) -> Uncertainty | None:
        """The error of following the site takes the place of its first fit's, and adds to an update's."""
        if not (known := self._start.uncertainty):
            return None
        error = math.hypot(self.unit * math.sqrt(self._followed.variance), known.at_centre * bool(self.request.origin))
        return known.model_copy(update={"at_centre": round(error, 6)})

    @cached_property
    def _start(self) -> Score:
        """An update has taken up whatever all sites had in common on the first day, so the site gives that back."""
        start = self.first.carried_to(self.request.version.score)
        return (
            start.model_copy(update={"intercept": start.intercept - self._absorbed}) if self.request.origin else start
        )

    @cached_property
    def _absorbed(self) -> float:
        """What the whole consortium needed added to the origin, when the patients of the site's first fit came."""
        request, own, dates = self.request, self.first.score.own, self.first.patients.date
        if not own or own.changed == "nothing":
            return 0.0
        needed = np.where(self.unpooled, 0.0, request.first_level)
        if dates is not None and request.since and request.closed and request.levels and request.earlier == EARLIER:
            # A site that joined late was fitted on patients from the time of the batches, which are of equal length.
            start, end = np.datetime64(request.since), np.datetime64(request.closed.until)
            if (later := dates >= start).any() and end > start:
                numbers, levels, _ = np.array(sorted(request.levels), float).T
                places = (dates[later] - start) / (end - start) * request.closed.number + 0.5
                updated = np.nanmean(self.first.eta(request.version.score) - self.first.eta(self.first.origin))
                needed[later] = updated + np.interp(places, numbers, levels)
        return float(needed.mean())

    @cached_property
    def _stream(self) -> Stream:
        return outcome_class(self.first.study.outcome).stream(self._start, self.cohort)

    @cached_property
    def _earlier(self) -> Stream:
        return outcome_class(self.first.study.outcome).stream(self.first.score, self.first.patients)

    @cached_property
    def unit(self) -> float:
        """The linear predictor's standard unit."""
        known = max(self._earlier, self._stream, key=len)
        usable = np.isfinite(known.eta)
        return known.family.residual_scale(known.eta[usable], known.observed[usable])

    @cached_property
    def _places(self) -> Integers:
        """Each patient's place among the levels. A batch that was not pooled goes with the next that was."""
        return np.searchsorted(np.sort([each.batch for each in self.request.levels]), self.batches)

    @cached_property
    def _followed(self) -> Followed:
        """Under the present version, the intercept moves only as far as two filters agree.

        One measures from the consortium's level, so a change at all sites waits for its approval. The other measures
        from the version, so a change or a faulty export at another site does not move this one the other way.
        """
        if not self.request.levels:
            return Followed(np.zeros(1), (self.error / self.unit) ** 2, np.zeros(0, bool))
        numbers, level, weeks = np.array(sorted(self.request.levels), float).T.copy()
        settled = 0 if self.request.origin else self._absorbed
        is_earlier = numbers <= self.request.deployed_after
        apart, alone = (self._filtered((level - settled) * counts, weeks) for counts in (True, is_earlier))
        at_first = np.full(len(apart.path), apart.path[is_earlier.sum()])
        path = np.median([apart.path, alone.path, at_first], axis=0)
        return Followed(path, apart.variance, apart.passed_over | alone.passed_over)

    def _filtered(self, level: Floats, weeks: Floats) -> Followed:
        """The site's distance from each batch's `level`."""
        # The coordinator forgets old levels, and the patients of those batches are then left out.
        is_old = self.batches < self.request.levels[0].batch if len(level) >= MOST_LEVELS else False
        rows = np.flatnonzero((self._places < len(level)) & np.isfinite(self._stream.eta) & ~np.asarray(is_old))
        places = self._places[rows]
        stream = self._stream[rows].shifted(level[places]).standardised(self.unit)
        starts = np.searchsorted(places, np.arange(len(level) + 1))
        eta, observed, exposure = (np.array(each, float) for each in (stream.eta, stream.observed, stream.exposure))
        variance = (self.error / self.unit) ** 2
        return Followed(*filtered_intercepts(stream.family.code, eta, observed, exposure, starts, weeks, variance))
