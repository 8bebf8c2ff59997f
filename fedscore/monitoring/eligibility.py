"""Which of a record's patients count: for the batches that a site releases, and for its own figures."""

from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np

from fedscore.arrays import Flags, Integers
from fedscore.data.cohort import Cohort
from fedscore.monitoring.batches import EARLIER, NO_BATCH
from fedscore.monitoring.batching import Batching, first_admissions
from fedscore.monitoring.outcome_windows import days
from fedscore.monitoring.patient_record import PatientRecord

_OWN_PATIENCE = days(30)
"""The least that a site's own figures wait for a blank outcome. With none blank they do not wait at all."""
_LATELY = days(30)
"""Late outcomes are counted over so long, so that a patient who was lost to follow-up is not reported for ever."""


@dataclass(frozen=True, eq=False)
class Eligibility:
    """A record's standing rows under a deployment that began on the day `since`."""

    record: PatientRecord
    since: date
    window: np.timedelta64
    in_development: Flags
    least_patience: float = 0
    """In days: the site's own wait for outcomes, which counts where it is longer than the study's."""

    @property
    def patience_days(self) -> float:
        """How long after their window the site's patients wait for a batch."""
        return max(self.record.study.monitoring.patience_days, self.least_patience)

    @property
    def settled(self) -> np.datetime64:
        """The latest date whose outcomes should all have been exported. It rests on no patient.

        Bad news tends to come first, so a batch with later patients would hold too many events.
        """
        return self.record.last_written - self.window - days(self.patience_days)

    @property
    def releasable(self) -> Cohort:
        """The rows that may be in a batch. Each is so by its own patient's rows, and by when exports were written."""
        return self.record.patients.take(self._is_releasable)

    def for_own_use(self, batching: Batching) -> tuple[Cohort, Integers, Flags]:
        """The patients for the site's own monitor and table of risks, the batch of each, and who is unpooled.

        Those are the patients whom a private deployment's batch of earlier patients does not speak for.
        """
        rows = self._is_final & ~self._is_new | self.is_monitored
        unpooled = np.full(len(rows), self.record.study.is_private)
        unpooled[self._is_releasable] &= batching.numbers(self.releasable) != EARLIER
        return self.record.patients.take(rows), self._numbers(batching)[rows], unpooled[rows]

    def late(self, batching: Batching) -> tuple[int, int]:
        """Of the patients who have lately fallen due: how many had no outcome in time, and how many there are.

        Those are still blank, or were not in the batch that took a patient of their own date or a later one.
        """
        numbers = self._numbers(batching)
        turns = np.where(numbers > EARLIER, numbers, np.inf)
        soonest = np.minimum.accumulate(turns[::-1])[::-1][np.searchsorted(self._dates, self._dates)]
        due = self.is_admitted & (self._dates <= self.settled) & (self._dates > self.settled - _LATELY)
        return int(np.sum(due & (~self._is_final | (turns > soonest)))), int(due.sum())

    @cached_property
    def is_monitored(self) -> Flags:
        """New patients' first admissions with final outcomes, up to the first date of which an outcome is awaited."""
        patience = max(days(self.patience_days), _OWN_PATIENCE)
        awaited = self.is_admitted & ~self._is_final & (self._dates + self.window + patience > self.record.last_written)
        before = self._dates < self._dates[awaited].min() if awaited.any() else True
        return np.asarray(self.is_admitted & self._is_final & before)

    @cached_property
    def is_admitted(self) -> Flags:
        """Each new patient's first admission, with its outcome or without."""
        return first_admissions(self.record.patients, self._is_new)

    def _numbers(self, batching: Batching) -> Integers:
        numbers = np.where(self._is_new, NO_BATCH, EARLIER)
        numbers[self._is_releasable] = np.maximum(batching.numbers(self.releasable), numbers[self._is_releasable])
        return numbers

    @cached_property
    def _dates(self) -> np.ndarray:
        return self.record.standing["date"].to_numpy()

    @cached_property
    def _is_final(self) -> Flags:
        return self.record.is_final(self.window)

    @cached_property
    def _is_new(self) -> Flags:
        return np.asarray((self._dates >= np.datetime64(self.since)) & ~self.in_development)

    @cached_property
    def _is_releasable(self) -> Flags:
        earlier = self._dates < np.datetime64(self.since)
        if self.record.study.is_private:
            # Without ids, an earlier row may be a patient of development whose values have since been corrected.
            earlier &= ~self.in_development & bool(self.record.study.patient)
        return np.asarray(self._is_final & (self.is_admitted | earlier))
