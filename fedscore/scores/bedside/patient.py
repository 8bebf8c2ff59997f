"""Reading one patient's values, given by name."""

import difflib
import re
from collections.abc import Iterable, Mapping

import pandas as pd

from fedscore.data.columns import read_columns
from fedscore.data.readers.tables import read_table
from fedscore.errors import InputError
from fedscore.records import suggestion
from fedscore.scores.score import Score
from fedscore.study.spelling import fold_name

_MISTYPED = 0.8
"""A name this similar to a predictor's is taken for a slip, and not for a value that the score does not use."""

_ADVICE_ON_FILES = re.compile(r"; (if it marks a missing value, )?declare .*")
"""How a study file could make a table's cell readable. Whoever types one patient's values has no such file."""


def _asked(score: Score) -> list[str]:
    """What a reader is asked for: the predictors, with what they are computed from in place of derived ones."""
    return list(dict.fromkeys(each for name in score.variables for each in score.predictors[name].sources or [name]))


def named_values(score: Score, arguments: Iterable[str]) -> dict[str, str]:
    """Values from texts such as `age=70`."""
    known, values = [*score.variables, *_asked(score)], {}
    for argument in arguments:
        # A name may hold an equals sign itself.
        name = max((each for each in known if argument.startswith(f"{each}=")), key=len, default=argument.split("=")[0])
        if name == argument:
            raise InputError(f"{argument!r} is not NAME=VALUE")
        if name in values:
            raise InputError(f"{name!r} is given twice")
        if fold_name(name) not in map(fold_name, known) and difflib.get_close_matches(name, known, cutoff=_MISTYPED):
            raise InputError(f"the score has no predictor {name!r}{suggestion(name, known)}")
        values[name] = argument[len(name) + 1 :]
    return values


def read_patient(score: Score, given: Mapping[str, object], notes: list[str]) -> tuple[dict[str, float], set[str]]:
    """Each predictor's value as `predict` would read it from a table, and the predictors that were mentioned."""
    known = list(dict.fromkeys([*score.variables, *_asked(score)]))
    spelled = {fold_name(name): name for name in known}
    cells: dict[str, object] = {}
    unused = []
    for key, value in dict(given).items():
        if name := key if key in known else spelled.get(fold_name(str(key))):
            if name in cells:
                raise InputError(f"{name!r} is given twice")
            cells[name] = value
        else:
            unused.append(f"{key!r}{suggestion(key, known)}")
    if unused:
        notes.append(f"The score does not use {', '.join(unused)}.")
    needed = [
        each for name in score.variables if name not in cells for each in score.predictors[name].sources or [name]
    ]
    frame = pd.DataFrame([dict.fromkeys(needed) | cells], index=[1], dtype=object)
    predictors = {name: score.predictors[name] for name in score.variables}
    try:
        columns = read_columns(read_table(frame, name="the patient"), predictors, note=notes.append)
    except InputError as error:
        faults = str(error).replace("the patient, column ", "").replace(", row 1:", ":")
        raise InputError(_ADVICE_ON_FILES.sub("", faults)) from None
    notes[:] = [each.replace("the patient, column ", "").replace("1 rows count", "counts") for each in notes]
    stated = {name for name, each in predictors.items() if name in cells or cells.keys() >= set(each.sources or [name])}
    return {name: float(column[0]) for name, column in columns.items()}, stated
