"""A site's record of patients, from exports that grow, overlap, correct one another and get deleted."""

import hashlib
import io
import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fedscore.arrays import Flags, Integers
from fedscore.data.cohort import Cohort
from fedscore.errors import InputError
from fedscore.monitoring.corrections import standing_with_ids, standing_without_ids
from fedscore.monitoring.export_reader import Export, patient_keys, row_hashes
from fedscore.records import Record, explained
from fedscore.storage import write_files
from fedscore.study.study import Study

FORMAT = 2
UNDOABLE = 3
"""What the latest so many exports have replaced is kept, so that it comes back if one of them is forgotten."""
UPGRADED = "(exports read before the upgrade)"
"""The name of the rows that come from a record of format 1, which did not say where each was from."""


class Entry(Record):
    """One version of one file, as the record took it in."""

    number: int
    name: str
    digest: str = ""
    size: int = 0
    written: datetime
    """When this content was first written. A copy is no newer, or its open windows would seem to have closed."""
    precedence: datetime
    faulty: int = 0
    faults: tuple[str, ...] = ()
    unended: bool = False
    continued: bool = False
    """Whether it was cut short, and another export has turned out to be the whole of it."""
    stamp: str = ""
    """What tells its reader that the file has not changed since."""


@dataclass(frozen=True, eq=False)
class PatientRecord:
    """The rows of every export, by the `export` that each is from. A row that has gone from the files stays."""

    study: Study
    rows: pd.DataFrame
    entries: tuple[Entry, ...] = ()
    conventions: dict[str, str] = field(default_factory=dict)

    @classmethod
    def empty(cls, study: Study) -> Self:
        nothing = np.zeros(0)
        patients = Cohort(dict.fromkeys(study.predictors, nothing), nothing, date=nothing.astype("datetime64[s]"))
        return cls(study, _rows(patients, 0))

    @classmethod
    def load(cls, study: Study, path: Path) -> Self:
        with explained(path):
            rows = pd.read_parquet(path)
            stored, rows.attrs = rows.attrs, {}
            if stored.get("format") == 1:
                return cls._from_format_1(study, rows)
            if stored.get("format") != FORMAT:
                raise InputError(f"{path}: has format {stored.get('format')!r}, which needs a newer fedscore")
            rows = rows.astype({"date": "datetime64[s]"})
            return cls(study, rows, tuple(map(Entry.model_validate, stored["entries"])), stored["conventions"])

    @classmethod
    def _from_format_1(cls, study: Study, rows: pd.DataFrame) -> Self:
        times, numbers = np.unique(rows["written"].to_numpy("datetime64[s]"), return_inverse=True)
        entries = [
            Entry(number=at, name=UPGRADED, written=at_, precedence=at_) for at, at_ in enumerate(times.tolist())
        ]
        patients = _cohort(study, rows.assign(patient=rows["patient"].to_numpy().view(np.int64)))
        return cls(study, _rows(patients, numbers), tuple(entries))

    def save(self, path: Path) -> None:
        rows = self.rows.copy(deep=False)
        entries = [json.loads(entry.model_dump_json(exclude_defaults=True)) for entry in self.entries]
        rows.attrs = {"format": FORMAT, "entries": entries, "conventions": self.conventions}
        rows.to_parquet(content := io.BytesIO(), index=False)
        write_files({path: content.getvalue()}, private=True)

    @cached_property
    def latest(self) -> dict[str, Entry]:
        """Each file's latest version, by its name."""
        return {entry.name: entry for entry in self.entries}

    def with_export(self, export: Export, stamp: str = "") -> Self:
        """Take an export in. Putting an earlier version of a file back undoes the versions that overwrote it."""
        digest, record = export.digest, self
        versions = [entry for entry in self.entries if entry.name == export.name]
        known = next((entry for entry in reversed(versions) if entry.digest == digest), None)
        if known and (known is versions[-1] or len(export.patients)):
            record = record._less(entry for entry in versions if entry.number > known.number)
        else:
            known = self._new_entry(export, digest)
        found = {"faulty": export.faulty, "faults": export.faults, "unended": export.unended, "stamp": stamp}
        entries = {each.number: _after(each, export) for each in record.entries}
        entries[known.number] = known.model_copy(update=found)
        rows = pd.concat([record.rows[record.rows["export"] != known.number], _rows(export.patients, known.number)])
        rows = rows[~rows["export"].isin([number for number, each in entries.items() if each.continued])]
        conventions = export.conventions | self.conventions
        return replace(self, rows=rows, entries=tuple(entries.values()), conventions=conventions)._compacted()

    def without_files(self, names: Collection[str]) -> Self:
        """The record as if no version of these files had been read."""
        return self._less(entry for entry in self.entries if entry.name in names)

    def without_patients(self, keys: Integers) -> Self:
        """The record with no row of these patients."""
        gone = self.rows["patient"].isin(keys)
        return replace(self, rows=self.rows[~gone]) if gone.any() else self

    def emptied(self, present: Collection[str]) -> Self:
        """A record to read the present files into afresh. It knows only when each of them was first written."""
        known = (entry for name, entry in self.latest.items() if name in present)
        entries = tuple(sorted((each.model_copy(update={"stamp": ""}) for each in known), key=lambda each: each.number))
        return replace(self, rows=self.rows[:0], entries=entries, conventions={})

    @cached_property
    def standing(self) -> pd.DataFrame:
        """A row an admission, in order of date, with the time at which its export was `written`."""
        rows = self._standing(self.rows)
        written = pd.Series({entry.number: entry.written for entry in self.entries}, dtype="datetime64[s]")
        rows = rows.assign(written=written.reindex(rows["export"]).to_numpy())
        # The keys are hashes, so they shuffle the rows of one date, which an export may have sorted by outcome.
        return rows.iloc[np.lexsort([rows["patient"], rows["date"]])]

    @cached_property
    def patients(self) -> Cohort:
        """The standing rows as a cohort. An outcome that is still blank is NaN."""
        return _cohort(self.study, self.standing)

    @property
    def last_written(self) -> np.datetime64:
        """When the latest export was written."""
        return np.datetime64(max((entry.written for entry in self.entries), default=datetime.min), "s")

    def is_final(self, window: np.timedelta64) -> Flags:
        """Which standing rows have an outcome from an export that was written after their window had closed."""
        rows = self.standing
        return np.asarray(rows["outcome"].notna() & (rows["date"].to_numpy() + window <= rows["written"].to_numpy()))

    def _new_entry(self, export: Export, digest: str) -> Entry:
        modified = export.modified.astype("datetime64[s]").item()
        written = min([modified, *(entry.written for entry in self.entries if entry.digest == digest)])
        # A copy of a file that is still there says nothing new. Whatever overwrites a file corrects it, however old.
        precedence = min([modified, *(each.precedence for each in self.latest.values() if each.digest == digest)])
        if overwritten := self.latest.get(export.name):
            precedence = max(precedence, overwritten.precedence)
        number, size = max((entry.number for entry in self.entries), default=-1) + 1, len(export.content)
        return Entry(number=number, name=export.name, digest=digest, size=size, written=written, precedence=precedence)

    def _less(self, entries: Iterable[Entry]) -> Self:
        """Without these entries. The others' files must be read again, for the rows that these had replaced."""
        if not (numbers := {entry.number for entry in entries}):
            return self
        kept = tuple(each.model_copy(update={"stamp": ""}) for each in self.entries if each.number not in numbers)
        return replace(self, rows=self.rows[~self.rows["export"].isin(numbers)], entries=kept)

    def _compacted(self) -> Self:
        recent = self.rows["export"].isin([entry.number for entry in self.entries[-UNDOABLE:]])
        return replace(self, rows=pd.concat([self._standing(self.rows[~recent]), self.rows[recent]]))

    def _standing(self, rows: pd.DataFrame) -> pd.DataFrame:
        entries = sorted(self.entries, key=lambda entry: (entry.precedence, entry.number))
        ranks = pd.Index([entry.number for entry in entries]).get_indexer(pd.Index(rows["export"]))
        order = np.argsort(ranks, kind="stable")
        rows, ranks = rows.iloc[order].reset_index(drop=True), ranks[order]
        files = pd.factorize(np.array([entry.name for entry in entries], object))[0][ranks]
        inputs = row_hashes(*(rows[name].to_numpy() for name in _predictors(self.study.predictors)))
        standing = standing_with_ids if self.study.patient else standing_without_ids
        return rows[standing(rows.assign(rank=ranks, file=files, inputs=inputs))]


def _after(entry: Entry, export: Export) -> Entry:
    """An earlier entry, once this export has come."""
    changes: dict[str, Any] = {"faults": ()} if entry.name == export.name else {}
    if entry.unended and entry.size < len(export.content):
        changes["continued"] = (
            entry.continued or hashlib.sha256(export.content[: entry.size]).hexdigest() == entry.digest
        )
    return entry.model_copy(update=changes)


def _predictors(names: Collection[str]) -> list[str]:
    return [f"predictor {place}" for place in range(len(names))]


def _rows(patients: Cohort, export: int | NDArray[np.intp]) -> pd.DataFrame:
    time = np.zeros(len(patients)) if patients.time is None else patients.time
    values = {"patient": patient_keys(patients), "date": patients.date, "outcome": patients.outcome, "time": time}
    predictors = dict(zip(_predictors(patients.columns), patients.columns.values(), strict=True))
    return pd.DataFrame(values | predictors).assign(export=export)


def _cohort(study: Study, rows: pd.DataFrame) -> Cohort:
    outcome, time, *columns = (
        rows[name].to_numpy(float, copy=True) for name in ("outcome", "time", *_predictors(study.predictors))
    )
    return Cohort(
        dict(zip(study.predictors, columns, strict=True)),
        outcome,
        time if study.outcome.time else None,
        rows["patient"].to_numpy() if study.patient else None,
        rows["date"].to_numpy("datetime64[s]"),
    )
