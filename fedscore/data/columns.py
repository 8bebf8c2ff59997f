"""Reading the predictors' columns."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from fedscore.arrays import Floats
from fedscore.data.readers.table import Table
from fedscore.data.repeated_measurements import History
from fedscore.data.values.cells import Column, Note, Reading, ignore_note
from fedscore.data.values.levels import read_levels
from fedscore.data.values.numbers import read_numbers
from fedscore.study.mapping import LocalColumn
from fedscore.study.predictor import Predictor


def read_columns(table: Table, predictors: Mapping[str, Predictor], *, note: Note = ignore_note) -> dict[str, Floats]:
    """Each predictor's values: a number, or a level's position, with NaN where missing. One error lists all faults."""
    reading = Reading(table, note=note)
    columns = {name: read_predictor(reading, name, predictor) for name, predictor in predictors.items()}
    reading.finish()
    return columns


def read_predictor(reading: Reading, name: str, predictor: Predictor, history: History | None = None) -> Floats:
    """One predictor's values. Its faults go to the reading."""
    predictor = predictor.with_missing(reading.table.layout.missing)
    if history and predictor.measure:
        values = history.summarise(predictor)
    elif predictor.formula and not reading.has(name):
        values = _derive(reading, name, predictor, history)
    elif predictor.measure and not reading.has(name):
        reading.faults.append(f"{reading.table.name}: no column {name!r}, and no table of measurements to take it from")
        return np.full(len(reading.table), np.nan)
    else:
        return (read_numbers if predictor.levels is None else read_levels)(reading.column(name), predictor)
    if name in reading.mapping.columns:
        reading.faults.append(f"the mapping names {name!r}, which is computed here; map what it is computed from")
    return read_numbers(Column(reading, name, pd.Series(values), LocalColumn()), Predictor(range=predictor.range))


def _derive(reading: Reading, name: str, predictor: Predictor, history: History | None) -> Floats:
    sources = {key: read_predictor(reading, key, source, history) for key, source in predictor.sources.items()}
    values: Floats = predictor.program().run(sources, np.arange(len(reading.table)))[0]
    # A comparison would turn a missing value into "no".
    missing = np.zeros(len(values), bool)
    for part in predictor.formula.walk() if predictor.formula else ():
        if part.op in ("variable", "level"):
            missing |= np.isnan(sources[part.name])
    values[missing] = np.nan
    Column(reading, name, pd.Series(values), LocalColumn()).refuse(
        np.isnan(values) & ~missing, f"results, because {predictor.formula} is not defined there"
    )
    return values


def identifiers(table: Table, column: str) -> list[str]:
    """A column's cells as text, so that an id such as 00123 stays as it is."""
    reading = Reading(table)
    ids = reading.column(column)
    reading.finish()
    texts = ids.cells.fillna("") if ids.is_text else ids.texts.take(ids.codes)
    return list(texts.to_numpy(object))
