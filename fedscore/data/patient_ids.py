"""Recognising a column of patients' ids, and hashing them."""

import re
from collections.abc import Sequence
from decimal import Decimal

import numpy as np
import pandas as pd

from fedscore.arrays import Integers
from fedscore.data.values.cells import Column
from fedscore.study.spelling import as_text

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


def hashed_ids(ids: Sequence[str]) -> Integers:
    """What stands for each id in a cohort. Stored records hold these, so they must never change."""
    return pd.util.hash_array(np.array(ids, object), categorize=False).view(np.int64)


def hashed_column(column: Column) -> Integers:
    """`hashed_ids` for each row. A decimal keeps its trailing zeros, as it would in a text file."""
    if column.is_text:
        return hashed_ids(column.texts.tolist())[column.codes]
    texts = [str(each) if isinstance(each, Decimal) else as_text(each) for each in column.distinct.to_numpy()]
    return hashed_ids([*texts, ""])[column.codes]


def name_words(name: str) -> str:
    """A column's name as lower-case words between spaces, however it joins them."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))
