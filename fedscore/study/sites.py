"""From tables to each site's cohort."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from fedscore.arrays import Floats, Integers
from fedscore.errors import InputError
from fedscore.study.cells import Column, Note, Reading, unheard
from fedscore.study.cohort import Cohort
from fedscore.study.columns import read_predictor
from fedscore.study.dates import read_dates
from fedscore.study.levels import read_codes
from fedscore.study.mapping import SiteMapping, load_mapping
from fedscore.study.numbers import read_numbers
from fedscore.study.predictor import Predictor
from fedscore.study.spelling import GAPS, fold, listed, repeated
from fedscore.study.study import Study
from fedscore.study.tables import Source, Table, read_table

Sources: TypeAlias = Source | Sequence[str | Path] | Mapping[str, Source]


def read_sites(study: Study, tables: Sources, *, note: Note = unheard) -> dict[str, Cohort]:
    """Each site's cohort, in order of name: from a table a site, or from tables with the study's site column."""
    sources = _named(tables)
    sites: list[tuple[str, Cohort]] = []
    faults = []
    for name, source in sources.items():
        try:
            called = name if isinstance(source, pd.DataFrame) else None
            table = read_table(source, study.table, name=called, expected=study.columns)
            reading = Reading(table, note=note)
            split = study.site is not None and (len(sources) == 1 or reading.has(study.site))
            sites += (
                _split(study, reading, name, keep_name=len(sources) > 1) if split else [(name, _cohort(study, reading))]
            )
        except InputError as error:
            faults.append(str(error))
    if twice := repeated(name for name, _ in sites):
        faults.append(f"site {listed(twice)} is in more than one table")
    if faults:
        raise InputError("\n".join(faults))
    return dict(sorted(sites))


def read_site(
    study: Study, path: Source, mapping: SiteMapping | str | Path | None = None, *, note: Note = unheard
) -> Cohort:
    """One hospital's cohort, from its own table and mapping."""
    mapping = load_mapping(mapping)
    expected = [*study.columns, *(local.name for local in mapping.columns.values() if local.name)]
    return read_cohort(study, read_table(path, study.table.under(mapping.table), expected=expected), mapping, note=note)


def read_cohort(study: Study, table: Table, mapping: SiteMapping | None = None, *, note: Note = unheard) -> Cohort:
    """A whole table as one cohort. One error lists every fault."""
    mapping = mapping or SiteMapping()
    mapping.check(study.columns)
    return _cohort(study, Reading(table, mapping, note))


def _named(tables: Sources) -> dict[str, Source]:
    if isinstance(tables, pd.DataFrame):
        return {"table": tables}
    if not tables:
        raise InputError("no table was given")
    if isinstance(tables, Mapping):
        return {str(name): source for name, source in tables.items()}
    paths = [Path(path) for path in ([tables] if isinstance(tables, str | Path) else tables)]
    if twice := repeated(str(path.resolve()) for path in paths):
        raise InputError(f"{twice[0]}: this table is given twice")
    names = [Path(path.name.removesuffix(".gz")).stem for path in paths]
    if repeated(names):
        names = list(map(str, paths))
    return dict(zip(names, paths, strict=True))


def _split(study: Study, reading: Reading, name: str, *, keep_name: bool) -> list[tuple[str, Cohort]]:
    codes, sites = np.zeros(0, int), [name]
    if study.site and reading.has(study.site):
        codes, sites = _site_codes(reading.column(study.site))
    else:
        reading.note(f"{reading.table.name}: no column {study.site!r}, so the table is one site")
    cohort = _cohort(study, reading)
    if len(sites) == 1:
        return [(name if keep_name else sites[0], cohort)]
    return [(site, cohort.take(np.flatnonzero(codes == code))) for code, site in enumerate(sites)]


def _site_codes(column: Column) -> tuple[Integers, list[str]]:
    """Each row's site, and the sites' names, each in its commonest spelling."""
    labels = column.labels
    texts = [labels.get(text, text) for text in column.texts]
    # "NA" is a country and a region, so only an empty cell is a gap.
    column.refuse(np.array([not text for text in texts])[column.codes], "does not name a site")
    counts = np.bincount(column.codes, minlength=len(texts))
    names = {fold(texts[at]): texts[at] for at in np.argsort(counts, kind="stable") if counts[at]}
    places = {key: place for place, key in enumerate(names)}
    return np.array([places.get(fold(text), -1) for text in texts])[column.codes], list(names.values())


def _cohort(study: Study, reading: Reading) -> Cohort:
    if not len(reading.table):
        raise InputError(f"{reading.table.name}: there are no rows")
    columns = {
        name: read_predictor(reading, name, predictor.with_missing(reading.mapping.table.missing))
        for name, predictor in study.predictors.items()
    }
    declared = study.outcome
    column = reading.column(declared.column)
    outcome = read_codes(column, declared) if declared.codes else _read_required(column)
    time = None
    if declared.time:
        column = reading.column(declared.time)
        time = _read_required(column)
        column.refuse(time < 0, "is a negative time")
    date = read_dates(reading.column(study.date)) if study.date else None
    patient = _read_patients(reading.column(study.patient)) if study.patient else None
    reading.finish()
    return Cohort(columns, outcome, time, patient, date)


def _read_required(column: Column) -> Floats:
    return read_numbers(column, Predictor(missing=column.reading.table.layout.missing), required=True)


def _read_patients(column: Column) -> Integers:
    """A number for each patient. A patient may have several rows, but not the same row twice."""
    table = column.reading.table
    gaps = column.texts.str.lower().isin(GAPS).to_numpy(bool)[column.codes]
    column.refuse(gaps, "does not name a patient")
    patients = pd.factorize(column.texts.take(column.codes))[0]
    again = (np.bincount(patients)[patients] > 1) & ~gaps
    if again.any():
        twice = again.copy()
        twice[again] = table.cells[again].duplicated(keep=False)
        column.refuse(twice, "is a duplicate patient: these rows are the same in every column")
        count = len(np.unique(patients[again]))
        column.reading.note(f"{column.place}: {count:,} patients have several rows, which stay in one fold")
    return patients
