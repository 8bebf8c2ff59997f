"""One site's patients, checked and turned into numbers."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fedscore.arrays import Columns, Flags, Floats, Integers


class TakenColumns(Mapping[str, Floats]):
    """Some rows of some columns. Each column is copied when it is first read."""

    def __init__(self, columns: Columns, rows: Integers, cache: dict[object, Any]) -> None:
        self._columns, self._rows, self._taken = columns, rows, dict[str, Floats]()
        self.cache = cache
        """What has been derived from just these rows, such as their bins. It may outlive this object."""

    def __getitem__(self, name: str) -> Floats:
        if name not in self._taken:
            self._taken[name] = self._columns[name].take(self._rows)
        return self._taken[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._columns)

    def __len__(self) -> int:
        return len(self._columns)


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

    def take(self, rows: Integers | Flags, cache: dict[object, Any] | None = None) -> "Cohort":
        """Some of the rows. With a `cache` for them, their columns are `TakenColumns`."""
        rows = np.flatnonzero(rows) if np.asarray(rows).dtype == bool else np.asarray(rows, np.intp)
        columns = TakenColumns(self.columns, rows, {} if cache is None else cache)
        return Cohort(
            dict(columns) if cache is None else columns,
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
