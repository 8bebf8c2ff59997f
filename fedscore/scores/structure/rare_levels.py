"""What a score says of the levels that too few patients had, and which patients it gives no prediction."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from fedscore.arrays import Columns, Flags
from fedscore.study.bins import Variable
from fedscore.terms import Term, apply, level

_MOST_NAMED = 12
"""Levels that a sentence lists and stays readable."""


def rare_level_sentences(name: str, declared: Variable) -> Iterator[str]:
    """How each of a predictor's rare levels is scored, if it is."""
    if joined := [each for each in declared.rare if each in declared.ranked_levels]:
        yield f"Where {name} is {_either(joined)}, it is scored with a neighbouring level: too few patients had it."
    if pooled := [each for each in declared.rare if each not in joined]:
        yield f"Where {name} is {_either(pooled)}, it is scored as one group: too few patients had each."
    if declared.sparse:
        yield f"Where {name} is {_either(declared.sparse)}, the score rests on few patients."
    if declared.unscored:
        yield no_prediction(name, declared.unscored)


def untested_in_words(untested: Mapping[str, Sequence[str]]) -> str:
    """The patients for whom a score could not be tested, and whom it does not tell from the others."""
    return "; ".join(f"{name} is {_either(levels)}" for name, levels in untested.items())


def rare_level_notes(predictors: Mapping[str, Variable], patient: Mapping[str, float]) -> Iterator[str]:
    """How one patient's levels are scored, for those that are rare."""
    for name, code in patient.items():
        declared = predictors[name]
        if any(declared.all_levels.index(each) == code for each in (*declared.rare, *declared.sparse)):
            yield from rare_level_sentences(name, declared.model_copy(update={"unscored": ()}))


def no_prediction(name: str, levels: Sequence[str]) -> str:
    """Why a patient with one of these levels gets no result."""
    return f"There is no prediction where {name} is {_either(levels)}: too few patients had it."


def unscored_patients(predictors: Mapping[str, Variable], columns: Columns) -> Iterator[tuple[str, Flags]]:
    """For each predictor in which some patients have an unscored level: why they get no prediction, and who."""
    for name, values in columns.items():
        levels = predictors[name].all_levels
        if (rows := np.isin(values, [levels.index(each) for each in predictors[name].unscored])).any():
            yield no_prediction(name, [levels[int(code)] for code in np.unique(values[rows])]), rows


def unscored_as_missing(predictors: Mapping[str, Variable], columns: Columns) -> Columns:
    """The columns, with a missing value in place of each level that gets no prediction."""
    codes = {name: [predictors[name].all_levels.index(each) for each in predictors[name].unscored] for name in columns}
    return {name: np.where(np.isin(values, codes[name]), np.nan, values) for name, values in columns.items()}


def without_unscored(term: Term, predictors: Mapping[str, Variable]) -> Term:
    """The term as a reader is shown it, with no level that gets no prediction."""
    if term.op == "level":
        return level(
            term.name, [each for each in term.levels if each not in predictors[term.name].unscored] or term.levels
        )
    if not any(predictors[name].unscored for name in term.variables) or not term.args:
        return term
    return apply(term.op, *(without_unscored(arg, predictors) for arg in term.args))


def _either(levels: Sequence[str]) -> str:
    more = len(levels) - _MOST_NAMED
    return " or ".join(levels[:_MOST_NAMED]) + (f" or one of {more:,} more rare levels" if more > 0 else "")
