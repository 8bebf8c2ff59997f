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


@dataclass(frozen=True, eq=False)
class Eligibility:
    """A record's standing rows under a deployment that began on the day `since`."""

    record: PatientRecord
    since: date
    window: np.timedelta64
    in_development: Flags

    @property
    def releasable(self) -> Cohort:
        """The rows that may be in a batch. Each is so by its own patient's rows, and by when exports were written."""
        return self.record.patients.take(self._is_releasable)

    @property
    def ripe(self) -> Cohort:
        """The releasable rows that may enter a batch now.

        Bad news tends to come first. So a patient who can join a later batch waits until their date's outcomes are in.
        """
        can_wait = self._is_recent & self._is_new & bool(self.record.study.patient)
        return self.record.patients.take(self._is_releasable & ~can_wait)

    def for_own_use(self, batching: Batching) -> tuple[Cohort, Integers]:
        """The patients for the site's own monitor and table of risks, with the batch of each."""
        numbers = np.where(self._is_new, NO_BATCH, EARLIER)
        numbers[self._is_releasable] = np.maximum(batching.numbers(self.releasable), numbers[self._is_releasable])
        rows = self._is_final & ~self._is_new | self.is_monitored | (numbers > EARLIER)
        return self.record.patients.take(rows), numbers[rows]

    @cached_property
    def is_monitored(self) -> Flags:
        """New patients' first admissions with final outcomes, up to the first date of which an outcome is awaited."""
        awaited = self.is_admitted & ~self._is_final & self._is_recent
        before = self._dates < self._dates[awaited].min() if awaited.any() else True
        return np.asarray(self.is_admitted & self._is_final & before)

    @cached_property
    def is_admitted(self) -> Flags:
        """Each new patient's first admission, with its outcome or without."""
        return first_admissions(self.record.patients, self._is_new)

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
    def _is_recent(self) -> Flags:
        patience = days(self.record.study.monitoring.patience_days)
        return np.asarray(self._dates + self.window + patience > self.record.last_written)

    @cached_property
    def _is_releasable(self) -> Flags:
        earlier = self._dates < np.datetime64(self.since)
        if self.record.study.is_private:
            # Without ids, an earlier row may be a patient of development whose values have since been corrected.
            earlier &= ~self.in_development & bool(self.record.study.patient)
        return np.asarray(self._is_final & (self.is_admitted | earlier))
