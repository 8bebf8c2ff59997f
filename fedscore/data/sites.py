"""Reading each site's cohort from its tables."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias, cast

import numpy as np

from fedscore.data.checking import check_cohort
from fedscore.data.cohort import Cohort
from fedscore.data.readers.selection import selected_rows
from fedscore.data.readers.tables import Source, Table, is_path, read_table
from fedscore.data.values.cells import Note, Reading, ignore_note
from fedscore.errors import InputError
from fedscore.study.limits import MOST_LEVELS
from fedscore.study.mapping import SiteMapping, load_mapping
from fedscore.study.spelling import listed, repeated
from fedscore.study.study import Study

Sources: TypeAlias = Source | Sequence[str | Path] | Mapping[str, Source]
_FEWEST_TO_JUDGE = 20
"""Patients who are all 0 at one site, and distinct values at another, that suggest 0 for no value."""


def read_sites(study: Study, tables: Sources, *, note: Note = ignore_note) -> dict[str, Cohort]:
    """Each site's cohort, in order of name: from a table a site, or from tables with the study's site column.

    A long table of repeated measurements follows the table of its patients.
    """
    faults: list[str] = []
    readings: dict[str, list[Reading]] = {}
    expected = study.columns + (study.measurements.columns if study.measurements else [])
    every_row = study.table.model_copy(update={"where": None})
    for name, source in _named(tables).items():
        with _gathered(faults):
            called = None if is_path(source) else name
            reading = Reading(read_table(source, every_row, name=called, expected=expected), note=note)
            if not _is_long(study, reading):
                readings[name] = [Reading(selected_rows(replace(reading.table, layout=study.table)), note=note)]
            elif readings and len(before := next(reversed(readings.values()))) == 1:
                before.append(reading)
            else:
                faults.append(f"{reading.table.name}: measurements must come straight after their patients' table")
    sites: list[tuple[str, Cohort]] = []
    for name, pair in readings.items():
        with _gathered(faults):
            found = _split(study, *pair) or {name: check_cohort(study, *pair)}
            sites += [(name, next(iter(found.values())))] if len(found) == 1 < len(readings) else found.items()
            if study.site and len(readings) == 1 and not pair[0].has(study.site):
                note(f"{pair[0].table.name}: no column {study.site!r}, so the table is one site")
    if twice := repeated(name for name, _ in sites):
        faults.append(f"site {listed(twice)} is in more than one table")
    if faults:
        raise InputError("\n".join(faults))
    sampled = _sampled(study, dict(sorted(sites)), note)
    _point_out_zeros(study, sampled, note)
    return sampled


def read_site(
    study: Study, path: Source, mapping: SiteMapping | str | Path | None = None, *, note: Note = ignore_note
) -> Cohort:
    """One hospital's cohort, from its own table and mapping."""
    mapping = load_mapping(mapping)
    expected = mapping.local_names(study.columns)
    table = read_table(path, study.table.under(mapping.table), expected=expected, database=mapping.database)
    return read_cohort(study, table, mapping, note=note)


def read_cohort(study: Study, table: Table, mapping: SiteMapping | None = None, *, note: Note = ignore_note) -> Cohort:
    """A whole table as one cohort. One error lists every fault."""
    mapping = mapping or SiteMapping()
    mapping.local_names(study.columns)
    reading = Reading(replace(table, layout=table.layout.under(mapping.table)), mapping, note)
    cohort = check_cohort(study, reading, read_measurements(study, reading.table, mapping, note))
    return _sampled(study, {table.name: cohort}, note)[table.name]


def read_measurements(
    study: Study, patients: Table, mapping: SiteMapping, note: Note = ignore_note, *, strict: bool = True
) -> Reading | None:
    """The long table of repeated measurements that a mapping names, if it names one."""
    if not (study.measurements and (local := mapping.measurements)):
        return None
    expected = local.local_names([*study.roles, *study.measurements.columns, *study.measures])
    layout = patients.layout.model_copy(update={"sheet": None, "names": None, "where": None}).under(local.table)
    table = read_table(local.file, layout, expected=expected, strict=strict, database=mapping.database)
    return Reading(table, local, note)


@contextmanager
def _gathered(faults: list[str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        faults.append(str(error))


def _sampled(study: Study, sites: dict[str, Cohort], note: Note) -> dict[str, Cohort]:
    """The sites without their rows of weight 0, which stand for nobody and so count toward no rule on small counts."""
    if not (zeros := sum(np.count_nonzero(each.weight == 0) for each in sites.values() if each.weight is not None)):
        return sites
    kept = {name: each.take(np.flatnonzero(each.weight)) for name, each in sites.items() if each.weight is not None}
    if not any(map(len, kept.values())):
        raise InputError(f"every weight in {study.weight!r} is zero, so there are no patients")
    empty = [name for name, each in kept.items() if not len(each)]
    which = f", which leaves none at {listed(empty)}" if empty else ""
    note(f"{study.weight!r} is 0 in {zeros:,} of the rows. They are left out{which}")
    return {name: each for name, each in kept.items() if len(each)}


def _point_out_zeros(study: Study, sites: Mapping[str, Cohort], note: Note) -> None:
    """Some sites export a 0 for what they never measure."""
    for name in (name for name, predictor in study.predictors.items() if not predictor.levels):
        columns = {site: cohort.columns[name] for site, cohort in sites.items()}
        blank = [site for site, values in columns.items() if len(values) >= _FEWEST_TO_JUDGE and not values.any()]
        if blank and any(len(np.unique(values)) > _FEWEST_TO_JUDGE and values.all() for values in columns.values()):
            advice = "if that marks a missing value, declare it in `missing`"
            note(f"{name!r} is 0 for every patient at {listed(blank)}; {advice}")


def _is_long(study: Study, reading: Reading) -> bool:
    long = study.measurements
    return long is not None and all(map(reading.has, long.columns)) and not reading.has(study.outcome.column)


def _named(tables: Sources) -> dict[str, Source]:
    if not isinstance(tables, Mapping | Sequence) and not is_path(tables):
        return {"table": tables}
    if not tables:
        raise InputError("no table was given")
    if isinstance(tables, Mapping):
        return {str(name): source for name, source in tables.items()}
    files = [tables] if is_path(tables) else list(cast(Sequence[str | Path], tables))
    if not all(map(is_path, files)):
        raise InputError('data frames need the names of their sites: give them as {"north": frame, "south": frame}')
    paths = list(map(Path, files))
    if twice := repeated(str(path.resolve()) for path in paths):
        raise InputError(f"{twice[0]}: this table is given twice")
    names = [Path(path.name.removesuffix(".gz")).stem for path in paths]
    if repeated(names):
        names = list(map(str, paths))
    return dict(zip(names, paths, strict=True))


def _split(study: Study, reading: Reading, measured: Reading | None = None) -> dict[str, Cohort]:
    """The sites that the table's site column names; none if it has no such column."""
    if not (study.site and reading.has(study.site)):
        return {}
    column = reading.column(study.site)
    # "NA" is a country and a region, so only an empty cell is missing.
    column.refuse(((column.texts == "").to_numpy(bool) | column.errors)[column.codes], "does not name a site")
    codes, sites = column.spellings()
    if len(sites) > MOST_LEVELS:
        raise InputError(f"{column.place}: {len(sites):,} sites, but the limit is {MOST_LEVELS:,}")
    cohort = check_cohort(study, reading, measured)
    return {site: cohort.take(np.flatnonzero(codes == code)) for code, site in enumerate(sites)}
