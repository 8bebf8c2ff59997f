"""Numbers as they were written, before single or half precision rounded them.

Held in 32 bits, 7.35 is 7.3499999, which falls short of a cut at 7.35.
"""

import numpy as np
import pandas as pd
import pyarrow as pa

from fedscore.arrays import Floats

SURE_DIGITS = 6
"""Single precision keeps any decimal of this many significant digits apart from all others."""


def widened(cells: pd.Series) -> pd.Series:
    """A column of narrow floats, of any library's type, as the shortest decimals that they stand for."""
    dtype = cells.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        categories = pd.Series(dtype.categories)
        return cells.cat.rename_categories(pd.Index(widened(categories))) if _is_narrow(categories) else cells
    if isinstance(dtype, pd.ArrowDtype) and pa.types.is_dictionary(dtype.pyarrow_dtype):
        return widened(cells.astype(pd.ArrowDtype(dtype.pyarrow_dtype.value_type)))
    if isinstance(dtype, pd.SparseDtype):
        return widened(pd.Series(np.asarray(cells, dtype.subtype), cells.index))
    is_mixed = dtype == np.dtype(object) and pd.api.types.infer_dtype(cells) != "string"
    if is_mixed and not {np.float16, np.float32}.isdisjoint(map(type, cells.to_numpy())):
        wide = [float(str(cell)) if isinstance(cell, np.float16 | np.float32) else cell for cell in cells]
        return pd.Series(wide, cells.index, object)
    if not _is_narrow(cells):
        return cells
    values = cells.to_numpy(f"f{dtype.itemsize}", na_value=np.nan)  # type: ignore[union-attr]
    if values.dtype == np.float16:
        # Arrow prints a half with all the digits of a single.
        distinct, places = np.unique(values, return_inverse=True)
        return pd.Series(distinct.astype(str).astype(float)[places], cells.index)
    return pd.Series(np.array(pa.array(values).cast(pa.string()).cast(pa.float64())), cells.index)


def _is_narrow(cells: pd.Series) -> bool:
    return cells.dtype.kind == "f" and getattr(cells.dtype, "itemsize", 8) < 8


def as_written(values: Floats) -> Floats:
    """Doubles, with those that are exactly the single-precision form of a short decimal put back to that decimal.

    Taking a row of a data frame, or an array of mixed columns, turns a 32-bit 7.35 into 7.349999904632568.
    """
    with np.errstate(over="ignore", invalid="ignore"):
        rows = np.flatnonzero((values.astype(np.float32) == values) & (values != np.rint(values)))
    single = values[rows]
    # 1e22 is the last power of ten that a double holds exactly.
    scale = 10 ** np.clip(SURE_DIGITS - 1 - np.floor(np.log10(np.abs(single))), 0, 22)
    short = np.rint(single * scale) / scale
    if not (was_rounded := (short.astype(np.float32) == single) & (short != single)).any():
        return values
    restored = values.copy()
    restored[rows[was_rounded]] = short[was_rounded]
    return restored
