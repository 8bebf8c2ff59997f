"""Which patients a deployment has released, and which it must not. It is kept in the privacy ledger.

So it stands and falls with the charges, and no correction, rebuild, opt-out or deleted folder can change it.
"""

import hashlib
from collections.abc import Iterable
from datetime import date, datetime
from typing import Literal

import numpy as np
import pandas as pd

from fedscore.arrays import Flags, Integers
from fedscore.data.cohort import Cohort
from fedscore.federation.privacy.ledger import Ledger
from fedscore.monitoring.batches import Batch
from fedscore.monitoring.batching import Batching
from fedscore.monitoring.export_reader import patient_keys, row_hashes
from fedscore.records import Record


class Patients(Record):
    """The hashed ids of a closed batch, or the keys of the patients that a study was approved with."""

    format: Literal[1] = 1
    keys: tuple[int, ...]
    batch: Batch | None = None
    count: int = 0
    """The patients in the batch when it closed, which is all that is kept of them where there are no ids."""
    settled: datetime | None = None
    """The latest date that the batch took, where that is before its end."""


class ReleasedPatients:
    """One deployment's entries in the ledger."""

    def __init__(self, ledger: Ledger, deployment: str) -> None:
        self._ledger, self._name = ledger, deployment

    def since(self) -> date | None:
        """The first day that is monitored here, once a score has come."""
        return next(map(date.fromisoformat, self._ledger.pinned(f"since {self._name}")), None)

    def begin(self, since: date) -> date:
        """Fix the first day, unless it is fixed already."""
        return date.fromisoformat(self._ledger.pin(f"since {self._name}", since.isoformat))

    def reserve_for_development(self, approved: Cohort) -> None:
        """Keep an approved table's patients out of every batch."""
        text = Patients(keys=tuple(np.unique(_identities(approved)).tolist())).model_dump_json()
        self._ledger.pin(f"development {self._name} {hashlib.sha256(text.encode()).hexdigest()}", lambda: text)

    def in_development(self, patients: Cohort) -> Flags:
        """Which rows are of patients that the study was approved with."""
        keys = [key for each in self._stored("development") for key in each.keys]
        return np.isin(_identities(patients), np.array(keys, np.int64))

    def batching(self, since: date) -> Batching:
        """The batches that have been closed."""
        batching = Batching(since)
        for each in self._stored("batch"):
            if each.batch:
                batching.closed.append(each.batch)
                batching.entered |= dict.fromkeys(each.keys, each.batch.number)
                if each.settled:
                    batching.settled[each.batch.number] = np.datetime64(each.settled, "s")
        return batching

    def counts(self) -> dict[int, int]:
        """How many patients each batch held when it closed."""
        return {each.batch.number: each.count for each in self._stored("batch") if each.batch}

    def close(self, since: date, batch: Batch, final: Cohort, settled: np.datetime64) -> Batching:
        """Close a batch, unless it or a later one is closed. Only one process may do so at a time."""
        batching = self.batching(since)
        before = len(batching.closed)
        batching.close(batch, final, settled)
        if len(batching.closed) > before:
            keys = tuple(key for key, number in batching.entered.items() if number == batch.number)
            count, reached = len(batching.patients(final, batch.number)), batching.settled.get(batch.number)
            closed = Patients(keys=keys, batch=batch, count=count, settled=None if reached is None else reached.item())
            self._ledger.pin(f"batch {self._name} {batch.number}", closed.model_dump_json)
        return batching

    def may_search(self, snapshot: str, batches: Iterable[int]) -> bool:
        """Tie each batch to one search's snapshot for good, since another would hold other patients out."""
        return all(self._ledger.pin(f"search {self._name} {each}", lambda: snapshot) == snapshot for each in batches)

    def _stored(self, kind: str) -> list[Patients]:
        return [Patients.model_validate_json(text) for text in self._ledger.pinned(f"{kind} {self._name} ")]


def _identities(patients: Cohort) -> Integers:
    """Without ids, a row is known by all its values and its turn among equal rows, so it stands for no other row."""
    if patients.patient is not None:
        return patients.patient
    values = row_hashes(
        patient_keys(patients), *(each for each in (patients.outcome, patients.time) if each is not None)
    )
    return row_hashes(values, pd.Series(values).groupby(values).cumcount().to_numpy())
