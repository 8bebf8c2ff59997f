"""One site's monitor of a deployed score: its own intercept, its drift detectors, and its share of the pooled evidence.

The detector is run again from the patients whenever they change. So a corrected row corrects the evidence, and all
that must outlive the process is a few places in the order of patients.
"""

import math
from typing import Any

import numpy as np

from fedscore.data.cohort import Cohort
from fedscore.errors import RefusalError
from fedscore.monitoring.drift_detector import CalibrationMonitor
from fedscore.monitoring.input_drift import InputMonitor
from fedscore.monitoring.messages import DriftReport, DriftSums, MonitorRequest
from fedscore.monitoring.state import MonitorState, SiteIntercept
from fedscore.monitoring.updating.queries import Arrivals
from fedscore.outcomes import outcome_class
from fedscore.outcomes.likelihood_terms import SITE_PRECISION
from fedscore.outcomes.streams import Stream
from fedscore.scores.score import Score
from fedscore.study.bins import SMALL_CELL
from fedscore.study.study import Study

BATCH = 100
"""The fewest patients that a sum over outcomes may rest on, with `SMALL_CELL` events and as many without."""

_REFERENCE_PATIENTS = 5000
"""The most patients from before a deployment that a site's own intercept is taken from."""
_WIDEST_MARGIN = 0.15
"""However uncertain a score is, a larger error in its intercept or slope counts as drift."""
_SLOPE_VARIATION = 0.04
"""No short score is right over its whole range, so its slope differs by about this much from case mix to case mix."""
_SITE_SHARE_OF_EVENTS = 3
"""One site's intercept is a small update, and can be fitted on one in so many of the events that a full one needs."""
_PRIMING_PATIENTS = 5 * BATCH
"""Earlier patients, from whom the detector learns the centre and the spread before it weighs a batch."""


class SiteMonitor:
    """A site's monitor. `cohort` holds the patients whose outcome windows have closed, and grows only at its end."""

    def __init__(self, site: str, study: Study, cohort: Cohort, start: MonitorRequest | MonitorState) -> None:
        self.site, self.study, self.cohort = site, study, cohort
        self._outcome = outcome_class(study.outcome)
        if isinstance(start, MonitorRequest):
            self.state = MonitorState(request=start, site_intercepts={}, start=len(cohort), released=len(cohort))
        else:
            self.state = start
        self._begin()
        self.receive(self.state.request)

    @property
    def site_intercept(self) -> SiteIntercept:
        """Its own intercept under the deployed version."""
        return self.state.site_intercepts[self.state.request.version.number]

    @property
    def score(self) -> Score:
        """The score that the site uses: the published one, unless its own intercept has been approved."""
        version = self.state.request.version
        if self.site not in version.local_sites:
            return version.score
        decimals = 2 - math.floor(math.log10(self._spread))
        return version.score.model_copy(
            update={"intercept": round(version.score.intercept + self.site_intercept.own, decimals)}
        )

    @property
    def stream(self) -> Stream:
        """Every patient, against the score with the site's own intercept."""
        return self._published.shifted(self.site_intercept.own)

    def take(self, cohort: Cohort) -> None:
        """Go on with more patients, or corrected ones."""
        self.cohort = cohort
        self._published = self._outcome.stream(self.state.request.version.score, cohort)
        self._detect()

    def receive(self, request: MonitorRequest) -> None:
        """Act on the coordinator's request: adopt a new version, or set patients aside after an alarm."""
        before = self.state
        if request.decision < before.request.decision:
            raise RefusalError("the request is older than one that it has already had")
        if request.decision > before.request.decision:
            self._adopt(request)
        elif request.version != before.request.version:
            raise RefusalError("the version has changed without a new decision")
        elif before.frozen is not None and request.run != before.request.run:
            raise RefusalError("the patients since the alarm are already set aside for another run")
        self._set(request=request.model_copy(update={"batch": None}))
        if (reference := self.site_intercept.reference) and request.level is not None:
            self._keep_intercept(self._fit_site_intercept(slice(*reference), SiteIntercept(), request.level))
            self._detect()
        if (request.alarm or request.run) and self.state.fresh is None:
            self._set(fresh=len(self.cohort))
        if request.run and self.state.frozen is None:
            self._set(frozen=len(self.cohort))

    def report(self) -> DriftReport:
        """What the site's own detectors have found."""
        state = self.state
        return DriftReport(
            fault=state.fault,
            ready=bool(state.fault) and _SITE_SHARE_OF_EVENTS * self._fresh()[1] >= self.study.monitoring.fresh_events,
            inputs=self._inputs.follow(self.cohort),
        )

    def remembers(self, request: MonitorRequest) -> bool:
        """Whether the request asks for the batch that was given last, whose sums are kept."""
        last, decision = self.state.last_sums, self.state.request.decision
        return last is not None and (request.decision, request.batch) == (decision, last[0])

    def sums(self, batch: int, reporting: bool = True) -> DriftSums:
        """Its share of the pooled evidence. A retry gets the same; otherwise no patient's outcome is in two batches.

        A site that is not `reporting` its own alarms goes on adding to the pool after one.
        """
        state = self.state
        if state.last_sums and state.last_sums[0] == batch:
            return state.last_sums[1]
        sums = DriftSums()
        if reference := self.site_intercept.reference:
            if _releasable(known := self._published[slice(*reference)]):
                shift, precision = known.own_intercept(0, SITE_PRECISION)
                sums = DriftSums(shift * precision, precision)
        elif state.request.alarm or (state.fault and reporting):
            patients, events = self._fresh()
            sums = DriftSums(fresh_patients=patients, fresh_events=round(events))
        else:
            sums = self._batch()
        self._set(last_sums=(batch, sums))
        return sums

    def arrivals(self, cohort: Cohort) -> Arrivals:
        """Those set aside for an update, from the cohort as it then stood. A site with only a few gives none."""
        taken = cohort.take(np.arange(len(cohort))[self._frozen(self.state)])
        values = taken.columns, taken.outcome, taken.time, taken.patient, taken.date
        return Arrivals(*values, deployed=self.state.request.version.score, own=self.site_intercept.own)

    def _set(self, **changes: Any) -> None:
        self.state = self.state.model_copy(update=changes)

    def _keep_intercept(self, site_intercept: SiteIntercept) -> None:
        self._set(site_intercepts=self.state.site_intercepts | {self.state.request.version.number: site_intercept})

    def _adopt(self, request: MonitorRequest) -> None:
        before, old, version = self.state, self.site_intercept, request.version
        made_here = version.run and version.run == before.request.run and version.number not in before.site_intercepts
        start = before.frozen if made_here and before.frozen is not None else len(self.cohort)
        self.state = MonitorState(request=request, site_intercepts=before.site_intercepts, start=start, released=start)
        if made_here:
            self._published = self._outcome.stream(version.score, self.cohort)
            forgotten = self.site in version.refitted_sites
            self._keep_intercept(
                self._fit_site_intercept(self._frozen(before), SiteIntercept(own=old.own) if forgotten else old)
            )
        self._begin()

    def _begin(self) -> None:
        state = self.state
        self._published = self._outcome.stream(state.request.version.score, self.cohort)
        self._inputs = InputMonitor(self.study.predictors, state.start)
        if state.request.version.number not in state.site_intercepts:
            reference = max(0, state.start - _REFERENCE_PATIENTS), state.start
            self._keep_intercept(
                self._fit_site_intercept(slice(*reference), SiteIntercept()).model_copy(update={"reference": reference})
            )
        self._detect()

    def _fit_site_intercept(self, rows: slice, prior: SiteIntercept, level: float = 0.0) -> SiteIntercept:
        """The site's intercept less the consortium's `level`, so that an error that all sites share stays visible."""
        own, precision = self._published[rows].shifted(level).own_intercept(prior.own, prior.precision)
        shared = self.study.search.baseline == "common" and self.site not in self.state.request.version.local_sites
        return SiteIntercept(own=0 if shared else own, precision=precision)

    @property
    def _spread(self) -> float:
        """The linear predictor's unit: for a continuous outcome, the size of the errors before monitoring began."""
        earlier = self._published[: max(self.state.start, BATCH)]
        return earlier.family.residual_scale(earlier.eta, earlier.observed)

    def _detect(self) -> None:
        state = self.state
        if state.fault or state.frozen is not None:
            return
        monitor = self._monitor(
            self.study.monitoring.alarm_threshold, self._spread * self.site_intercept.precision**-0.5
        )
        if (place := monitor.follow(self.stream[state.start :])) is not None:
            fresh = max(state.start + place + 1, state.released)
            self._set(fault=monitor.fault, fresh=fresh if state.fresh is None else state.fresh)

    def _monitor(self, false_alarm_every: float, own_error: float = 0.0) -> CalibrationMonitor:
        """A score and a site's own intercept are estimates, and an error within their standard error is no drift."""
        known = self.state.request.version.score.uncertainty
        level, slope = (known.at_centre, known.of_slope) if known else (0, 0)
        margin = min(max(level, own_error), _WIDEST_MARGIN * self._spread)
        return CalibrationMonitor(
            false_alarm_every, self._outcome.family.name, margin, min(_SLOPE_VARIATION + slope, _WIDEST_MARGIN)
        )

    def _fresh(self) -> tuple[int, float]:
        """Patients and expected events since the alarm, in steps that no single patient moves."""
        start = len(self.cohort) if self.state.fresh is None else self.state.fresh
        fresh = self.stream[start : start + (len(self.cohort) - start) // SMALL_CELL * SMALL_CELL]
        return len(fresh), fresh.family.events(fresh.expected)

    def _batch(self) -> DriftSums:
        released, stream = self.state.released, self.stream
        batch = stream[released:]
        # Were a batch to close on its tenth event, those rich in events would reach the pool first, and raise alarms.
        if not (_releasable(batch) and batch.family.events(batch.expected) >= 2 * SMALL_CELL):
            return DriftSums()
        monitor = self._monitor(math.inf)
        monitor.follow(stream[max(0, released - _PRIMING_PATIENTS) : released])
        primed = monitor.evidence
        monitor.follow(batch)
        self._set(released=len(stream), fresh=None)
        return DriftSums(patients=len(batch), evidence=tuple((monitor.evidence - primed).tolist()))

    @staticmethod
    def _frozen(state: MonitorState) -> slice:
        start, end = state.fresh or 0, state.frozen or 0
        return slice(start, end if end - start >= SMALL_CELL else start)


def _releasable(stream: Stream) -> bool:
    return len(stream) >= BATCH and stream.family.events(stream.observed) >= SMALL_CELL
