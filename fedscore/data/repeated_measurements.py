"""Summaries of repeated measurements over a window before each patient's index time."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from fedscore.arrays import Floats
from fedscore.data.values.cells import Column, Reading
from fedscore.data.values.dates import have_offset, read_dates, span_days
from fedscore.data.values.numbers import read_numbers
from fedscore.study.layout import Measurements
from fedscore.study.predictor import Predictor
from fedscore.study.spelling import fold
from fedscore.study.study import Study
from fedscore.study.time_units import SECONDS


@dataclass(frozen=True, eq=False)
class History:
    """The measurements up to each patient's index time. Later ones are left out, so that no summary can use one."""

    patients: int
    variable: Column
    value: Column
    earlier: pd.DataFrame
    """A line for each patient's `row` and `measurement`, with its `time`, which is 0 or less."""

    def summarise(self, predictor: Predictor) -> Floats:
        """A value for each row of the patients' table."""
        lines = self.earlier.assign(value=self._values(predictor)[self.earlier["measurement"]]).dropna()
        # Sorted, so that sums do not depend on the order of the file's rows.
        lines = lines[lines["time"] >= -(predictor.window or np.inf)].sort_values(["row", "time", "value"])
        row, time, value = lines["row"], lines["time"], lines["value"]
        match predictor.summary:
            case "count":
                return np.bincount(row, minlength=self.patients).astype(float)
            case "last":
                summary = value.where(time == time.groupby(row).transform("max")).groupby(row).mean()
            case "slope":
                centred = time - time.groupby(row).transform("mean")
                rise = centred * (value - value.groupby(row).transform("mean"))
                summary = (rise.groupby(row).sum() / (centred**2).groupby(row).sum())[time.groupby(row).nunique() > 1]
            case name:
                summary = value.groupby(row).agg({"lowest": "min", "highest": "max", "mean": "mean"}[str(name)])
        return np.array(summary.reindex(range(self.patients)), float)

    def _values(self, predictor: Predictor) -> Floats:
        """The long table's values for one variable, and NaN in its other rows."""
        reading = self.value.reading
        local = reading.mapping.column(str(predictor.measure))
        name = local.name or str(predictor.measure)
        rows = np.array([fold(text) == fold(name) for text in self.variable.names])[self.variable.codes]
        if not rows.any():
            reading.note(f"{self.variable.place}: no measurement is called {name!r}")
        if predictor.summary in ("count", "slope"):
            predictor = predictor.model_copy(update={"range": None})
        column = Column(
            replace(reading, table=reading.table.where(rows)), self.value.name, self.value.cells[rows], local
        )
        values = np.full(len(rows), np.nan)
        values[rows] = read_numbers(column, predictor)
        values[rows] = np.where(column.reading.is_sound, values[rows], np.nan)
        return values


def read_history(study: Study, reading: Reading, measured: Reading) -> History:
    """Match a long table to the patients' rows. Its faults go to the patients' reading."""
    declared, patient = study.measurements, study.patient
    assert declared is not None
    measured = replace(measured, faults=reading.faults)
    keys = [patient or "patient"]
    if study.site and reading.has(study.site):
        if measured.has(study.site):
            keys.append(study.site)
        else:
            _refuse_shared_ids(reading.column(keys[0]), reading.column(study.site))
    for each in map(measured.column, (*keys, declared.variable)):
        each.refuse(each.errors[each.codes], "names nothing")
    index, time = _times(reading.column(declared.index), measured.column(declared.time), declared)
    ours = _identities(reading, keys).assign(row=np.arange(len(index)))
    theirs = _identities(measured, keys).assign(measurement=np.arange(len(time)))
    pairs = ours.merge(theirs)[["row", "measurement"]]
    if pairs.empty:
        reading.faults.append(f"{measured.table.name}: none of its patients is in {reading.table.name}")
    elif strays := len(time) - pairs["measurement"].nunique():
        reading.note(f"{measured.table.name}: {strays:,} rows are of patients who are not in {reading.table.name}")
    since = time[pairs["measurement"]] - index[pairs["row"]]
    since /= SECONDS[declared.unit] if declared.times == "dates" else 1
    earlier = pairs.assign(time=since.round(9))[since <= 0]
    return History(len(index), measured.column(declared.variable), measured.column(declared.value), earlier)


def _identities(reading: Reading, keys: list[str]) -> pd.DataFrame:
    columns = [reading.column(key) for key in keys]
    return pd.DataFrame({f"key {at}": each.texts.array.take(each.codes) for at, each in enumerate(columns)})


def _refuse_shared_ids(patient: Column, site: Column) -> None:
    sites = pd.Series(site.spellings()[0]).groupby(patient.codes).transform("nunique")
    patient.refuse(np.array(sites > 1), f"is at several sites, so the measurements need a column {site.name!r} too")


def _times(index: Column, time: Column, declared: Measurements) -> tuple[Floats, Floats]:
    """The index times and the measurements' times, on one clock."""
    if declared.times == "numbers":
        return read_numbers(index, Predictor(), required=True), read_numbers(time, Predictor(), required=True)
    if have_offset(index) != have_offset(time):
        time.reading.faults.append(f"{time.place} and {index.place}: give a time zone in both, or in neither")
    for each in (index, time):
        each.refuse(span_days(each), "does not give the day, so nothing tells what was measured before the index time")
    start, taken = ((read_dates(each) - np.datetime64(0, "s")) / np.timedelta64(1, "s") for each in (index, time))
    day = SECONDS["days"]
    if (start % day).any():
        # A measurement that has only a date may be from any hour of it, so it counts from that day's end.
        untimed = ~time.texts.str.contains(":").to_numpy(bool)[time.codes] | (not (taken % day).any())
        taken = np.where(untimed & (taken % day == 0), taken + day - 1, taken)
    return start, taken
