"""A site's patients, from exports that grow, overlap and correct one another, in the order they are counted."""

import io
from dataclasses import dataclass, replace
from decimal import Decimal
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fedscore.arrays import Flags
from fedscore.data.cohort import Cohort
from fedscore.data.readers.tables import Source, Table, read_table
from fedscore.data.sites import read_cohort
from fedscore.data.values.cells import Column, Reading
from fedscore.data.values.dates import read_dates
from fedscore.errors import InputError
from fedscore.monitoring.outcome_windows import days
from fedscore.records import explained
from fedscore.storage import write_files
from fedscore.study.mapping import SiteMapping
from fedscore.study.spelling import as_text, fold
from fedscore.study.study import Study

_WAITING = -1
"""The place of a patient who is not yet counted."""


def read_export(
    study: Study, source: Source, written: np.datetime64, mapping: SiteMapping | None = None
) -> pd.DataFrame:
    """An export's rows, by a key that is the same in every export. An outcome may be blank."""
    mapping = mapping or SiteMapping()
    table = read_table(source, study.table.under(mapping.table), expected=mapping.local_names(study.columns))
    if study.patient:
        table = table.where(~table.cells.duplicated().to_numpy())
    reading = Reading(table, mapping)
    dates = read_dates(reading.column(study.date or ""))
    ids = reading.column(study.patient) if study.patient else None
    blanks = [_blank(reading.column(name)) for name in (study.outcome.column, study.outcome.time) if name]
    reading.finish()
    names = _ids(table, ids.name) if ids else np.full(len(table), "", object)
    rows = _rows(study, names, dates, written)
    if (known := ~np.any(blanks, axis=0)).any():
        cohort = read_cohort(study, table.where(known), mapping)
        time = np.zeros(len(cohort)) if cohort.time is None else cohort.time
        rows.loc[known, _values(study)] = np.column_stack([cohort.outcome, time, *cohort.columns.values()])
    return rows


def _ids(table: Table, name: str) -> NDArray[np.object_]:
    """The ids as the keys of a stored ledger were made from them, which keeps a decimal's trailing zeros."""
    codes, ids = pd.factorize(table.cells.iloc[:, table.positions(name)[0]])
    texts = [str(each) if isinstance(each, Decimal) else as_text(each) for each in ids.to_numpy()]
    return np.array([*texts, ""], object)[codes]


def _blank(column: Column) -> Flags:
    declared = {fold(code) for code in (*column.reading.table.layout.missing, *column.local.missing)}
    blank = column.is_missing | np.array([fold(text) in declared for text in column.texts])
    return np.asarray(blank[column.codes])


def _values(study: Study) -> list[str]:
    return ["outcome", "time", *(f"predictor {place}" for place in range(len(study.predictors)))]


def _rows(
    study: Study, ids: NDArray[np.object_], dates: NDArray[np.datetime64], written: np.datetime64
) -> pd.DataFrame:
    """With no ids, a patient is known by their date and their place among that date's rows."""
    rows = pd.DataFrame({"patient": pd.util.hash_array(ids), "date": dates})
    nth = 0 if study.patient else rows.groupby("date").cumcount()
    rows.index = pd.Index(pd.util.hash_pandas_object(rows.assign(nth=nth), index=False).to_numpy())
    return rows.assign(written=written.astype("datetime64[s]"), place=_WAITING, **dict.fromkeys(_values(study), np.nan))


@dataclass(frozen=True, eq=False)
class ExportedPatients:
    """A patient keeps their place once they have one, so none is counted twice."""

    study: Study
    rows: pd.DataFrame
    exports: tuple[str, ...] = ()
    """The digests of those that it holds."""

    @classmethod
    def empty(cls, study: Study) -> Self:
        return cls(study, _rows(study, np.zeros(0, object), np.zeros(0, "datetime64[s]"), np.datetime64(0, "s")))

    @classmethod
    def load(cls, study: Study, path: Path) -> Self:
        with explained(path):
            rows = pd.read_parquet(path)
        stored, rows.attrs = rows.attrs, {}
        if stored.get("format") != 1:
            raise InputError(f"{path}: has format {stored.get('format')!r}, which needs a newer fedscore")
        return cls(study, rows, tuple(stored["exports"]))

    def save(self, path: Path) -> None:
        rows = self.rows.copy(deep=False)
        rows.attrs = {"format": 1, "exports": list(self.exports)}
        rows.to_parquet(content := io.BytesIO())
        write_files({path: content.getvalue()}, private=True)

    def with_export(self, export: pd.DataFrame, digest: str) -> Self:
        """A later export or row corrects an earlier one, but a blank never wipes out a known outcome."""
        rows = pd.concat(
            [self.rows, export.assign(place=self.rows["place"].reindex(export.index, fill_value=_WAITING))]
        )
        rows = rows.iloc[np.lexsort([rows["written"], rows["outcome"].notna()])]
        return replace(self, rows=rows[~rows.index.duplicated(keep="last")], exports=(*self.exports, digest))

    def admitted(self, window: np.timedelta64) -> Self:
        """Give places, in order of date, to the patients whose outcomes are final.

        An outcome is final only in an export written after its window closed. Bad news tends to come first, so a
        patient whose outcome is late holds up those who came later, until the study's patience runs out.
        """
        rows = self.rows
        if not len(rows):
            return self
        dates, written, waiting = rows["date"].to_numpy(), rows["written"].to_numpy(), rows["place"].to_numpy() < 0
        final = rows["outcome"].notna().to_numpy() & (dates + window <= written)
        awaited = waiting & ~final & (dates + window + days(self.study.monitoring.patience_days) > written.max())
        entering = np.flatnonzero(waiting & final & (dates < dates[awaited].min() if awaited.any() else True))
        # The keys are hashes, so they shuffle the rows of one date, which an export may have sorted by outcome.
        entering = entering[np.lexsort([rows.index.to_numpy()[entering], dates[entering]])]
        places = rows["place"].to_numpy().copy()
        places[entering] = np.count_nonzero(~waiting) + np.arange(len(entering))
        return replace(self, rows=rows.assign(place=places))

    @property
    def waiting(self) -> int:
        """How many patients have no place yet."""
        return int((self.rows["place"] < 0).sum())

    @property
    def cohort(self) -> Cohort:
        """The patients who have a place, in that order."""
        study, rows = self.study, self.rows[self.rows["place"] >= 0].sort_values("place")
        outcome, time, *columns = (rows[name].to_numpy(float, copy=True) for name in _values(study))
        patients = pd.factorize(rows["patient"])[0] if study.patient else None
        predictors = dict(zip(study.predictors, columns, strict=True))
        return Cohort(predictors, outcome, time if study.outcome.time else None, patients, rows["date"].to_numpy())
