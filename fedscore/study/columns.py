"""Reading the predictors' columns."""

from collections.abc import Mapping

from fedscore.arrays import Floats
from fedscore.study.cells import Note, Reading, unheard
from fedscore.study.levels import read_levels
from fedscore.study.numbers import read_numbers
from fedscore.study.predictor import Predictor
from fedscore.study.table import Table


def read_columns(table: Table, predictors: Mapping[str, Predictor], *, note: Note = unheard) -> dict[str, Floats]:
    """Each predictor's values: a number, or a level's position, with NaN for a gap. One error lists every fault."""
    reading = Reading(table, note=note)
    columns = {name: read_predictor(reading, name, predictor) for name, predictor in predictors.items()}
    reading.finish()
    return columns


def read_predictor(reading: Reading, name: str, predictor: Predictor) -> Floats:
    """One predictor's values. Its faults go to the reading."""
    read = read_numbers if predictor.levels is None else read_levels
    return read(reading.column(name), predictor)


def identifiers(table: Table, column: str) -> list[str]:
    """A column's cells as text, so that an id such as 00123 stays as it is."""
    reading = Reading(table)
    ids = reading.column(column)
    reading.finish()
    texts = ids.cells.fillna("") if ids.is_text else ids.texts.take(ids.codes)
    return list(texts.to_numpy(object))
