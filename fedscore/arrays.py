"""Names for the kinds of array that the packages pass to each other."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Integers: TypeAlias = NDArray[np.integer[Any]]
Flags: TypeAlias = NDArray[np.bool_]

NamedSums: TypeAlias = dict[str, Floats]
"""Sums whose names and shapes are for the outcome to choose. Only the outcome that made them reads them."""

Columns: TypeAlias = Mapping[str, Floats]
"""Patients' predictors by name. A level is its position among the predictor's levels; a gap is NaN."""
