"""Recognising a column of patients' ids."""

import re

import numpy as np

from fedscore.data.values.cells import Column

ID = r"(.* )?(id|uuid|mrn|seqn|ssn)( .*)?|id(pat|sub|num).*|(pat|patient|subj|subject|usubj|pt|p|record|case|study)id"

PERSON = r"(patient|subject|record|case|row|index|nhs|hospital|participant|encounter)( ?(no|nr|nbr|num|number|code))?"

PLACE = r"(hospital|site|cent(re|er)|clinic|ward|institution)( ?(id|code))?"

_MOST_ROWS_PER_PATIENT = 5
"""In the median. An id with more rows than this names a ward or a doctor."""


def names_returning_patients(column: Column) -> bool:
    """Whether a column is a patient's id, with some patients in several rows, and not that of a ward or a hospital."""
    words = name_words(column.name)
    if (
        not re.fullmatch(f"{ID}|{PERSON}", words)
        or re.fullmatch(PLACE, words)
        or column.counts[column.is_missing].any()
    ):
        return False
    return bool(column.counts.max() > 1 and np.median(column.counts[~column.is_missing]) <= _MOST_ROWS_PER_PATIENT)


def name_words(name: str) -> str:
    """A column's name as lower-case words between spaces, however it joins them."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
