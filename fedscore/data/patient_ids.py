"""Hashing patients' ids."""

from collections.abc import Sequence
from decimal import Decimal

import numpy as np
import pandas as pd

from fedscore.arrays import Integers
from fedscore.data.values.cells import Column
from fedscore.study.spelling import as_text


def hashed_ids(ids: Sequence[str]) -> Integers:
    """What stands for each id in a cohort. Stored records hold these, so they must never change."""
    return pd.util.hash_array(np.array(ids, object), categorize=False).view(np.int64)


def hashed_column(column: Column) -> Integers:
    """`hashed_ids` for each row. A decimal keeps its trailing zeros, as it would in a text file."""
    if column.is_text:
        return hashed_ids(column.texts.tolist())[column.codes]
    texts = [str(each) if isinstance(each, Decimal) else as_text(each) for each in column.distinct.to_numpy()]
    return hashed_ids([*texts, ""])[column.codes]
