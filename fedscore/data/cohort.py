"""One site's patients, checked and turned into numbers."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fedscore.arrays import Columns, Flags, Floats, Integers


@dataclass(frozen=True, eq=False)
class Cohort:
    """A site's data as arrays: a row a patient, or a row an admission where `patient` says which belong together."""

    columns: Columns
    outcome: Floats
    """1 for an event, 0 for none and 2 for a competing one; a continuous value; or a grade's position from 0."""
    time: Floats | None = None
    patient: Integers | None = None
    """A hash of each row's id, which is the same in every table. The ids themselves are not kept."""
    date: NDArray[np.datetime64] | None = None
    weight: Floats | None = None
    """Each row's sampling weight, as the table gives it. A query takes `Site.weights`, which are scaled."""
    entry: Floats | None = None
    """With delayed entry, the time after which each row is at risk."""

    def __len__(self) -> int:
        return len(self.outcome)

    def lacks_any(self, names: Iterable[str]) -> Flags:
        """Whether each row lacks one or more of these predictors."""
        return np.asarray(np.any([np.isnan(self.columns[name]) for name in names], axis=0))

    def take(self, rows: Integers | Flags) -> "Cohort":
        """Some of the rows."""
        rows = np.flatnonzero(rows) if np.asarray(rows).dtype == bool else rows
        return Cohort(
            {name: values.take(rows) for name, values in self.columns.items()},
            self.outcome[rows],
            None if self.time is None else self.time[rows],
            None if self.patient is None else self.patient[rows],
            None if self.date is None else self.date[rows],
            None if self.weight is None else self.weight[rows],
            None if self.entry is None else self.entry[rows],
        )

    def is_other_than(self, patients: Integers) -> Flags:
        """Which rows are of none of these hashed ids."""
        return np.ones(len(self), bool) if self.patient is None else ~np.isin(self.patient, patients)

    @cached_property
    def patient_numbers(self) -> Integers:
        """Each row's patient, numbered from 0 in the order in which they first appear."""
        return np.arange(len(self)) if self.patient is None else pd.factorize(self.patient)[0]

    @cached_property
    def digest(self) -> bytes:
        """A hash of the parsed values, so the same however the file was saved. It never leaves the site."""
        digest = hashlib.sha256()
        for values in (*self.columns.values(), self.outcome, self.time, self.entry):
            if values is not None:
                digest.update(np.where(np.isnan(values), np.inf, values + 0.0).tobytes())
        return digest.digest()

    @cached_property
    def whole_digest(self) -> bytes:
        """The same, with any sampling weights. Folds rest on `digest`, so that the weights' unit cannot change them."""
        return self.digest if self.weight is None else hashlib.sha256(self.digest + self.weight.tobytes()).digest()
