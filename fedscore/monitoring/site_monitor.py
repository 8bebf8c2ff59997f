"""One site's monitor of a deployed score: its own table of risks, its own alarm, and its changed inputs.

All are worked out afresh from the patients whenever those change, so a corrected row corrects them.
"""

from functools import cached_property

import numpy as np

from fedscore.arrays import Flags, Integers
from fedscore.data.cohort import Cohort
from fedscore.errors import RefusalError
from fedscore.fitting.design import imputable_parts
from fedscore.monitoring.batches import EARLIER, NO_BATCH
from fedscore.monitoring.bedside import Bedside, FirstFit
from fedscore.monitoring.drift_detector import CalibrationMonitor
from fedscore.monitoring.input_drift import InputMonitor
from fedscore.monitoring.messages import DriftReport, MonitorRequest
from fedscore.monitoring.shadow.candidates import with_intercept
from fedscore.monitoring.state import MonitorState
from fedscore.monitoring.versions import Fault, InputDrift
from fedscore.outcomes.streams import Stream
from fedscore.scores.score import Score
from fedscore.study.study import Study
from fedscore.terms import Term

_MOST_EARLIER = 5000
"""The latest patients from before a deployment, who give the site its first table of risks."""
_WIDEST_MARGIN = 0.15
"""However uncertain a score is, a larger error in its intercept or slope counts as drift."""
_SLOPE_VARIATION = 0.04
"""No short score is right over its whole range, so its slope differs by about this much from case mix to case mix."""
_ALARM_PATIENTS = 2000
"""An alarm is shown until so many more patients have come without another."""
_LAST = np.iinfo(np.int64).max
"""Stands for the batch of a patient who is in none yet."""


class SiteMonitor:
    """A site's monitor. `cohort` holds the patients whose outcomes are final, and `batches` the batch of each."""

    def __init__(
        self,
        site: str,
        study: Study,
        cohort: Cohort,
        start: MonitorRequest | MonitorState,
        batches: Integers | None = None,
    ) -> None:
        self.site, self.study = site, study
        self.state = MonitorState(request=start) if isinstance(start, MonitorRequest) else start
        self._first: FirstFit | None = None
        self._inputs: tuple[Cohort, int, InputMonitor] | None = None
        self.take(cohort, np.full(len(cohort), EARLIER) if batches is None else batches)

    def take(self, cohort: Cohort, batches: Integers, unpooled: Flags | None = None) -> None:
        """Go on with these patients, in any order. The first level does not speak for the `unpooled` ones."""
        self.cohort, self.batches = cohort, batches
        self._unpooled = np.zeros(len(cohort), bool) if unpooled is None else unpooled
        self._forget()

    def receive(self, request: MonitorRequest) -> None:
        """Take the coordinator's request. It does no work on patients, so that none can make it fail."""
        before = self.state.request
        if request.decision < before.decision:
            raise RefusalError("the request is older than one that it has already had")
        if request.decision == before.decision and request.version != before.version:
            raise RefusalError("the version has changed without a new decision")
        if request.version.number == before.version.number and request.version != before.version:
            raise RefusalError(f"it holds another score as version {before.version.number}")
        if request != before:
            self.state = MonitorState(request=request)
            self._forget()

    @property
    def terms(self) -> set[Term]:
        """Those of the deployed score and of its shadow."""
        request = self.state.request
        return {*request.version.score.all_terms, *request.tracked, *imputable_parts(request.tracked)}

    @property
    def score(self) -> Score:
        """The score for the bedside: the deployed version, with the site's own table of risks."""
        version, approved = self.state.request.version, self.state.approved_intercept
        if approved is None:
            return self._bedside.score
        if self.site not in version.local_sites:
            return version.score
        return with_intercept(version.score, version.score.intercept + approved, self._bedside.unit)

    @property
    def first_score(self) -> Score:
        """The site's own score on the day that a person deployed it."""
        return self._bedside.first.score

    @cached_property
    def stream(self) -> Stream:
        """The patients since the latest decision, against the site's own risks."""
        stream = self._bedside.stream(self._bedside.batches > self.state.request.decided_after)
        return stream[np.flatnonzero(np.isfinite(stream.eta))]

    @property
    def passed_over(self) -> Cohort:
        """The patients that the site's own table has not followed, since their outcomes are implausible."""
        return self._bedside.cohort.take(np.flatnonzero(self._bedside.passed_over))

    def report(self) -> DriftReport:
        """What the site's own detectors have found."""
        return self._report

    def _forget(self) -> None:
        for name in ("stream", "_report", "_bedside", "_ordered"):
            self.__dict__.pop(name, None)

    @property
    def _turns(self) -> Integers:
        return np.where(self.batches == NO_BATCH, _LAST, self.batches)

    @cached_property
    def _ordered(self) -> tuple[Cohort, Integers, int]:
        """The patients in order of batch and date, their rows, and how many came before a person's deployment."""
        batches = self._turns
        order = np.lexsort([batches] if self.cohort.date is None else [self.cohort.date, batches])
        earlier = int(np.sum(batches <= self.state.request.earlier))
        # With no dates nobody is the latest, and the end of a table that is sorted by outcome would be no fair sample.
        kept = min(earlier, _MOST_EARLIER) if self.study.date else earlier
        order = order[earlier - kept :]
        return self.cohort.take(order), order, kept

    @cached_property
    def _bedside(self) -> Bedside:
        request, (cohort, rows, count) = self.state.request, self._ordered
        origin, earlier = request.origin or request.version.score, cohort.take(np.arange(count))
        if not self._first or (self._first.origin, self._first.patients.digest) != (origin, earlier.digest):
            self._first = FirstFit(origin, earlier, self.study, self.site)
        later = cohort.take(np.arange(count, len(cohort)))
        return Bedside(self._first, request, later, self._turns[rows[count:]], self._unpooled[rows[:count]])

    @cached_property
    def _report(self) -> DriftReport:
        return DriftReport(fault=self._fault(), inputs=self._changed_inputs())

    def _fault(self) -> Fault | None:
        """A score and a site's own intercept are estimates, and an error within their standard error is no drift."""
        stream, bedside, known = self.stream, self._bedside, self.state.request.version.score.uncertainty
        level, slope = (known.at_centre, known.of_slope) if known else (0, 0)
        margins = (
            min(max(level, bedside.error), _WIDEST_MARGIN * bedside.unit),
            min(_SLOPE_VARIATION + slope, _WIDEST_MARGIN),
        )
        monitor, fault = CalibrationMonitor(self.study.monitoring.alarm_threshold, stream.family.name, *margins), None
        while (place := monitor.follow(stream)) is not None:
            fault, stream = monitor.fault, stream[place + 1 :]
        return fault if len(stream) < _ALARM_PATIENTS else None

    def _changed_inputs(self) -> tuple[InputDrift, ...]:
        """The detectors go on from where they were if patients have only been added, and else start again."""
        cohort, _, earlier = self._ordered
        seen, start, monitor = self._inputs or (cohort, -1, None)
        if not monitor or start != earlier or cohort.take(np.arange(min(len(seen), len(cohort)))).digest != seen.digest:
            monitor = InputMonitor(self.study.predictors, earlier)
        self._inputs = cohort, earlier, monitor
        return monitor.follow(cohort)
