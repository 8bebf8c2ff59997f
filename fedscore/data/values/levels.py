"""Reading cells as the levels of a category, or the codes of an outcome."""

from collections.abc import Iterable, Mapping

import numpy as np

from fedscore.arrays import Floats
from fedscore.data.values.cells import Column
from fedscore.records import suggestion
from fedscore.study.outcome import Declaration
from fedscore.study.predictor import Predictor
from fedscore.study.spelling import ANSWERS, MISSING, fold, listed, repeated

UNMATCHED = -1


def read_levels(column: Column, predictor: Predictor) -> Floats:
    """Each row's position among the predictor's levels, with NaN for a missing value."""
    codes = {level: code for code, level in enumerate(predictor.all_levels)}
    # Among more levels than a yes and a no, 0 and 1 might be any of them.
    alike = ANSWERS.keys() if len(predictor.levels or ()) == 2 else ANSWERS.keys() - {"0", "1"}
    found = _match(column, codes, predictor.missing, alike)
    unknown = found == UNMATCHED
    if predictor.other is None:
        spellings = column.texts[unknown]
        hint = suggestion(spellings.iloc[0], list(codes)) if len(spellings) == 1 else ""
        column.refuse(unknown[column.codes], f"is not one of the levels {listed(codes)}{hint}")
    elif (broken := unknown & column.errors).any():
        column.refuse(broken[column.codes], "is not a level")
    elif unknown.any():
        count, spellings = unknown[column.codes].sum(), column.texts[unknown]
        column.reading.note(f"{column.place}: {count:,} rows count as {predictor.other!r}: {listed(spellings, 30)}")
        found[unknown] = codes[predictor.other]
    return found[column.codes]


def read_codes(column: Column, outcome: Declaration) -> Floats:
    """Each row's outcome. Yes and no do not pass for 1 and 0 here: a site must say which way its codes run."""
    declared = {fold(value) for value in outcome.codes}
    alike = {"0", "1"} if declared & {"0", "1"} else ANSWERS.keys() - {"0", "1"}
    if declared == {"true", "false"}:
        alike = set(ANSWERS)
    found = _match(column, outcome.codes, (), alike | {"true", "false"})[column.codes]
    column.refuse(found == UNMATCHED, f"is not one of the outcome's declared values {listed(outcome.codes)}")
    column.refuse(np.isnan(found), "is a missing outcome; fill it in, or remove the row")
    return found


def _match(column: Column, codes: Mapping[str, int], missing: Iterable[str], alike: Iterable[str]) -> Floats:
    """The code of each distinct cell. `alike` are the spellings of yes and no that may stand for each other."""
    folded = {fold(level): code for level, code in codes.items()}
    for clash in repeated(key for key, _ in {(fold(level), code) for level, code in codes.items()}):
        folded[clash] = UNMATCHED
    answers = {(ANSWERS[key], code) for key, code in folded.items() if key in alike}
    meanings = dict(answers)
    known: dict[str, float] = dict.fromkeys(MISSING, np.nan)
    if len(answers) == len(meanings) == 2:
        known |= {word: meanings[ANSWERS[word]] for word in alike}
    known |= folded | dict.fromkeys(map(fold, missing), np.nan)
    local = dict.fromkeys(map(fold, column.local.missing), np.nan)
    for spelling, value in column.local.values.items():
        local[fold(spelling)] = codes.get(value, known.get(fold(value), UNMATCHED))
        if local[fold(spelling)] == UNMATCHED:
            column.reading.faults.append(
                f"{column.place}: the mapping gives {value!r}, which is not in {listed(codes)}"
            )
    labels = column.labels

    def code(text: str) -> float:
        # A file's own label comes before its code, which may run the other way from the study's.
        spellings = (labels[text], text) if text in labels else (text,)
        found = [local.get(fold(spelling)) for spelling in spellings]
        found += [codes.get(spelling, known.get(fold(spelling))) for spelling in spellings]
        return next((value for value in found if value is not None), UNMATCHED)

    return np.array([code(text) for text in column.texts], float)
