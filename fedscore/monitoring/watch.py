"""One site's watch on a deployed score.

The detector is run again from the patients whenever they change. So a corrected row corrects the evidence, and all
that must outlive the process is a few places in the order of patients.
"""

import math
from typing import Any

import numpy as np

from fedscore.errors import RefusalError
from fedscore.monitoring.bulletins import Bulletin, Report, Sums
from fedscore.monitoring.calibration import CalibrationMonitor
from fedscore.monitoring.inputs import InputMonitor
from fedscore.monitoring.standing import Footing, Standing
from fedscore.outcomes.point import SITE_PRECISION
from fedscore.outcomes.streams import Stream, stream_of
from fedscore.queries.updating import Arrivals
from fedscore.scores.score import Score
from fedscore.study.cohort import Cohort
from fedscore.study.grid import SMALL_CELL
from fedscore.study.study import Study

BATCH = 100
"""The fewest patients that a sum over outcomes may rest on, with `SMALL_CELL` events and as many without."""

_REFERENCE = 5000
"""The most patients from before a deployment that a site's own intercept is taken from."""
_WIDEST_MARGIN = 0.15
_BENT = 0.04
"""No short score is right over its whole range, so its slope differs by about this much from case mix to case mix."""


class Watch:
    """`cohort` holds the patients whose outcome windows have closed, in order. It only ever grows at its end."""

    def __init__(self, site: str, study: Study, cohort: Cohort, heard: Bulletin | Standing) -> None:
        self.site, self.study, self.cohort = site, study, cohort
        if isinstance(heard, Bulletin):
            self.standing = Standing(bulletin=heard, footings={}, start=len(cohort), released=len(cohort))
        else:
            self.standing = heard
        self._begin()
        self.hear(self.standing.bulletin)

    @property
    def footing(self) -> Footing:
        return self.standing.footings[self.standing.bulletin.version.number]

    @property
    def score(self) -> Score:
        """The score that the site uses: the published one, unless its own intercept has been approved."""
        version = self.standing.bulletin.version
        if self.site not in version.local_sites:
            return version.score
        decimals = 2 - math.floor(math.log10(self._spread))
        return version.score.model_copy(
            update={"intercept": round(version.score.intercept + self.footing.own, decimals)}
        )

    @property
    def stream(self) -> Stream:
        """Every patient, against the score with the site's own intercept."""
        return self._published.shifted(self.footing.own)

    def take(self, cohort: Cohort) -> None:
        """Go on with more patients, or corrected ones."""
        self.cohort = cohort
        self._published = stream_of(self.standing.bulletin.version.score, cohort)
        self._detect()

    def hear(self, bulletin: Bulletin) -> None:
        before = self.standing
        if bulletin.decision < before.bulletin.decision:
            raise RefusalError("the bulletin is older than one that it has already had")
        if bulletin.decision > before.bulletin.decision:
            self._adopt(bulletin)
        elif bulletin.version != before.bulletin.version:
            raise RefusalError("the version has changed without a new decision")
        elif before.frozen is not None and bulletin.run != before.bulletin.run:
            raise RefusalError("the patients since the alarm are already set aside for another run")
        self._set(bulletin=bulletin.model_copy(update={"tally": None}))
        if (reference := self.footing.reference) and bulletin.level is not None:
            self._stand(self._own(slice(*reference), Footing(), bulletin.level))
            self._detect()
        if (bulletin.alarm or bulletin.run) and self.standing.fresh is None:
            self._set(fresh=len(self.cohort))
        if bulletin.run and self.standing.frozen is None:
            self._set(frozen=len(self.cohort))

    def report(self) -> Report:
        standing = self.standing
        return Report(
            decision=standing.bulletin.decision,
            fault=standing.fault,
            ready=bool(standing.fault) and 3 * self._fresh()[1] >= self.study.monitoring.fresh_events,
            run=standing.bulletin.run,
            inputs=self._inputs.follow(self.cohort),
        )

    def remembers(self, bulletin: Bulletin) -> bool:
        """Whether the bulletin asks for the tally that was given last, whose sums are kept."""
        standing = self.standing
        return standing.tally is not None and (bulletin.decision, bulletin.tally) == (
            standing.bulletin.decision,
            standing.tally[0],
        )

    def sums(self, tally: int, reporting: bool = True) -> Sums:
        """Asked twice, it gives the same; else no patient's outcome is in two batches.

        A site that is not `reporting` its own alarms goes on adding to the pool after one.
        """
        standing = self.standing
        if standing.tally and standing.tally[0] == tally:
            return standing.tally[1]
        sums = Sums()
        if reference := self.footing.reference:
            if _releasable(known := self._published[slice(*reference)]):
                shift, precision = known.own_intercept(0, SITE_PRECISION)
                sums = Sums(shift * precision, precision)
        elif standing.bulletin.alarm or (standing.fault and reporting):
            patients, events = self._fresh()
            sums = Sums(fresh_patients=patients, fresh_events=round(events))
        else:
            sums = self._batch()
        self._set(tally=(tally, sums))
        return sums

    def arrivals(self, cohort: Cohort) -> Arrivals:
        """Those set aside for the ladder, from the cohort as it then stood. A site with only a few gives none."""
        taken = cohort.take(np.arange(len(cohort))[self._frozen(self.standing)])
        values = taken.columns, taken.outcome, taken.time, taken.patient, taken.date
        return Arrivals(*values, deployed=self.standing.bulletin.version.score, own=self.footing.own)

    def _set(self, **changes: Any) -> None:
        self.standing = self.standing.model_copy(update=changes)

    def _stand(self, footing: Footing) -> None:
        self._set(footings=self.standing.footings | {self.standing.bulletin.version.number: footing})

    def _adopt(self, bulletin: Bulletin) -> None:
        before, old, version = self.standing, self.footing, bulletin.version
        made_here = version.run and version.run == before.bulletin.run and version.number not in before.footings
        start = before.frozen if made_here and before.frozen is not None else len(self.cohort)
        self.standing = Standing(bulletin=bulletin, footings=before.footings, start=start, released=start)
        if made_here:
            self._published = stream_of(version.score, self.cohort)
            forgotten = self.site in version.refitted_sites
            self._stand(self._own(self._frozen(before), Footing(own=old.own) if forgotten else old))
        self._begin()

    def _begin(self) -> None:
        standing = self.standing
        self._published = stream_of(standing.bulletin.version.score, self.cohort)
        self._inputs = InputMonitor(self.study.predictors, standing.start)
        if standing.bulletin.version.number not in standing.footings:
            reference = max(0, standing.start - _REFERENCE), standing.start
            self._stand(self._own(slice(*reference), Footing()).model_copy(update={"reference": reference}))
        self._detect()

    def _own(self, rows: slice, prior: Footing, level: float = 0.0) -> Footing:
        """Measured from the consortium's level, so that a score that is wrong everywhere is not excused anywhere."""
        own, precision = self._published[rows].shifted(level).own_intercept(prior.own, prior.precision)
        shared = self.study.search.baseline == "common" and self.site not in self.standing.bulletin.version.local_sites
        return Footing(own=0 if shared else own, precision=precision)

    @property
    def _spread(self) -> float:
        """The linear predictor's unit: for a continuous outcome, the size of the errors before the watch began."""
        earlier = self._published[: max(self.standing.start, BATCH)]
        return (
            float(np.std(earlier.observed - earlier.eta)) or 1 if earlier.family == "continuous" and len(earlier) else 1
        )

    def _detect(self) -> None:
        standing = self.standing
        if standing.fault or standing.frozen is not None:
            return
        # The pooled evidence has the other half of the false alarms.
        monitor = self._monitor(
            2 * self.study.monitoring.false_alarm_every, self._spread * self.footing.precision**-0.5
        )
        if (place := monitor.follow(self.stream[standing.start :])) is not None:
            fresh = max(standing.start + place + 1, standing.released)
            self._set(fault=monitor.fault, fresh=fresh if standing.fresh is None else standing.fresh)

    def _monitor(self, false_alarm_every: float, own_error: float = 0.0) -> CalibrationMonitor:
        """A score and a site's own intercept are estimates, and an error within their standard error is no drift."""
        known = self.standing.bulletin.version.score.uncertainty
        level, slope = (known.at_centre, known.of_slope) if known else (0, 0)
        margin = min(max(level, own_error), _WIDEST_MARGIN * self._spread)
        return CalibrationMonitor(false_alarm_every, self._published.family, margin, min(_BENT + slope, _WIDEST_MARGIN))

    def _fresh(self) -> tuple[int, float]:
        """Patients and expected events since the alarm, in steps that no single patient moves."""
        start = len(self.cohort) if self.standing.fresh is None else self.standing.fresh
        fresh = self.stream[start : start + (len(self.cohort) - start) // SMALL_CELL * SMALL_CELL]
        return len(fresh), fresh.events(fresh.expected)

    def _batch(self) -> Sums:
        released, stream = self.standing.released, self.stream
        batch = stream[released:]
        # Were a batch to close on its tenth event, those rich in events would reach the pool first, and raise alarms.
        if not (_releasable(batch) and batch.events(batch.expected) >= 2 * SMALL_CELL):
            return Sums()
        monitor = self._monitor(math.inf)
        monitor.follow(stream[max(0, released - 5 * BATCH) : released])
        primed = monitor.evidence
        monitor.follow(batch)
        self._set(released=len(stream), fresh=None)
        return Sums(patients=len(batch), evidence=tuple((monitor.evidence - primed).tolist()))

    @staticmethod
    def _frozen(standing: Standing) -> slice:
        start, end = standing.fresh or 0, standing.frozen or 0
        return slice(start, end if end - start >= SMALL_CELL else start)


def _releasable(stream: Stream) -> bool:
    return len(stream) >= BATCH and stream.events(stream.observed) >= SMALL_CELL
