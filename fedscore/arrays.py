"""Names for the kinds of array that the packages pass to each other."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Integers: TypeAlias = NDArray[np.integer[Any]]
Flags: TypeAlias = NDArray[np.bool_]

NamedSums: TypeAlias = dict[str, Any]
"""Numbers and arrays whose names and shapes are for the outcome to choose. Only that outcome reads them."""

Columns: TypeAlias = Mapping[str, Floats]
"""Patients' predictors by name. A level is its position among the predictor's levels; a missing value is NaN."""


def stacked(lines: Sequence[NamedSums]) -> NamedSums:
    """Like sums for several scores or strata, as one array a name with a line for each."""
    return {name: np.array([line[name] for line in lines], float) for name in lines[0]}


def unstacked(sums: NamedSums) -> list[NamedSums]:
    """The lines of `stacked` sums."""
    return [dict(zip(sums, line, strict=True)) for line in zip(*sums.values(), strict=True)]


def nested(heading: str, sums: NamedSums) -> NamedSums:
    """The sums under a heading, so that they can stand beside others with the same names."""
    return {f"{heading}.{name}": each for name, each in sums.items()}


def subsums(heading: str, sums: NamedSums) -> NamedSums:
    """The sums that were `nested` under a heading."""
    start = f"{heading}."
    return {name.removeprefix(start): each for name, each in sums.items() if name.startswith(start)}
