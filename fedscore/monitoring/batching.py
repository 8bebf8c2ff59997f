"""Which of a site's patients are in which batch of a deployment.

A patient is in one batch at most, so each batch may spend the deployment's whole privacy budget. Which one rests on
their own rows and on the calendar, never on another patient.
"""

from dataclasses import dataclass, field
from datetime import date

import numpy as np
from numpy.typing import NDArray

from fedscore.arrays import Flags, Integers
from fedscore.data.cohort import Cohort
from fedscore.monitoring.batches import EARLIER, NO_BATCH, Batch


@dataclass(eq=False)
class Batching:
    """The batches that a site has closed since a deployment's first day.

    Its methods take the patients whose outcomes are final, with dates, and with ids that are the same at every call.
    """

    since: date
    closed: list[Batch] = field(default_factory=list)
    entered: dict[int, int] = field(default_factory=dict)
    """The number of each id's batch. An entry is never changed or removed."""
    settled: dict[int, np.datetime64] = field(default_factory=dict)
    """By batch: the latest date that it took, where the site's exports had not reached its end."""

    def close(self, batch: Batch, final: Cohort, settled: np.datetime64 | None = None) -> None:
        """Fix who is in a batch, unless it or a later one is closed. New patients after `settled` wait for another."""
        if self.closed and batch.number <= self.closed[-1].number:
            return
        self.closed.append(batch)
        if settled is not None and settled < np.datetime64(batch.until):
            self.settled[batch.number] = max(settled, np.datetime64(self.since) - np.timedelta64(1, "s"))
        if final.patient is not None:
            for key in final.patient[self._may_enter(batch, _dates(final))].tolist():
                self.entered.setdefault(key, batch.number)

    def numbers(self, final: Cohort) -> Integers:
        """Each row's batch, or `NO_BATCH`. Without ids it is the first batch that took in the row's date.

        Only a patient's first admission in their batch counts. Whoever comes back has survived, so their last
        admission, or a mean over them all, would overstate the deaths.
        """
        dates, numbers = _dates(final), np.full(len(final), NO_BATCH)
        if final.patient is None:
            for batch in reversed(self.closed):
                numbers[self._may_enter(batch, dates)] = batch.number
            return numbers
        entered = np.array([self.entered.get(key, NO_BATCH) for key in final.patient.tolist()], int)
        first = first_admissions(final, (entered == EARLIER) == (dates < np.datetime64(self.since)))
        numbers[first] = entered[first]
        return numbers

    def patients(self, final: Cohort, first: int, last: int | None = None) -> Cohort:
        """The patients of one batch, or of those from `first` to `last`, a row each."""
        numbers = self.numbers(final)
        return final.take((numbers >= first) & (numbers <= (first if last is None else last)))

    def _may_enter(self, batch: Batch, dates: NDArray[np.datetime64]) -> Flags:
        earlier = dates < np.datetime64(self.since)
        until = np.datetime64(batch.until)
        reached = (dates < until) & (dates <= self.settled.get(batch.number, until))
        return earlier if batch.number == EARLIER else ~earlier & reached


def first_admissions(patients: Cohort, among: Flags) -> Flags:
    """Which rows are their patient's earliest, of those `among`."""
    rows = np.flatnonzero(among)
    rows = rows[np.argsort(_dates(patients)[rows], kind="stable")]
    first = np.zeros(len(patients), bool)
    first[rows[np.unique(patients.patient_numbers[rows], return_index=True)[1]]] = True
    return first


def _dates(patients: Cohort) -> NDArray[np.datetime64]:
    assert patients.date is not None
    return patients.date
