"""An estimator's `sample_weight`, and the copies of a row that stand for a weight."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_array

from fedscore.arrays import Floats
from fedscore.data.readers.data_frames import as_pandas
from fedscore.errors import FedscoreWarning, InputError

_FEWEST_IDENTIFYING = 3
"""So many unrounded measurements cannot all agree in two patients by chance."""
_ROUNDED_DECIMALS = 6
"""A recorded measurement has no more."""


def read_sample_weight(given: Any, rows: int) -> Floats:
    """A weight for each row: finite, none negative and not all zero."""
    given = as_pandas(given, "sample_weight")
    given = given.iloc[:, 0] if isinstance(given, pd.DataFrame) and given.shape[1] == 1 else given
    given = np.full(rows, given) if np.isscalar(given) else given
    weights: Floats = check_array(given, dtype=float, ensure_2d=False, input_name="sample_weight")
    if weights.shape != (rows,):
        raise InputError(
            f"sample_weight should have one number for each of {rows:,} rows, not the shape {weights.shape}"
        )
    if (weights < 0).any():
        raise InputError(f"sample_weight is negative at position {int(weights.argmin())}")
    if not weights.any():
        raise InputError("every sample_weight is zero, so there are no patients")
    return weights


def with_copies_as_weights(frame: pd.DataFrame, others: list[Floats], weights: Floats | None) -> Floats | None:
    """Weights under which the first of a patient's copies counts for them all, as after resampling; else those given.

    Copies in several folds would let noise pass for a score. Rows are copies only beyond doubt: several columns hold
    an unrounded number that no different row has, and equal rows never differ in the `others`, such as the outcome.
    """
    numbers = frame.select_dtypes("float")
    unrounded = numbers.loc[:, (numbers.head(1).round(_ROUNDED_DECIMALS) != numbers.head(1)).any()]
    if unrounded.shape[1] < _FEWEST_IDENTIFYING or not unrounded.duplicated().any():
        return weights
    patient = pd.factorize(pd.util.hash_pandas_object(frame, index=False))[0]
    first = np.unique(patient, return_index=True)[1]
    identifying = np.count_nonzero(unrounded.iloc[first].nunique() == len(first))
    if identifying < _FEWEST_IDENTIFYING or any((each != each[first][patient]).any() for each in others):
        return weights
    note = (
        f"{len(frame) - len(first):,} rows are copies of others, so each patient counts once, with the copies' weight."
    )
    warnings.warn(note, FedscoreWarning, stacklevel=4)
    summed = np.zeros(len(frame))
    summed[first] = np.bincount(patient, weights)
    return summed
