"""Which rows stand, where a site's exports repeat or correct one another.

The rows come in order of precedence: by the `rank` of their export, then as they stood in it. Rows of one `file` are
from versions of one path, and `inputs` is a hash of the predictors.
"""

import numpy as np
import pandas as pd

from fedscore.arrays import Flags


def standing_with_ids(rows: pd.DataFrame) -> Flags:
    """The latest row of each admission. Whether a row stands rests on that patient's rows alone."""
    latest = rows.drop_duplicates(["patient", "date", "file"], keep="last")
    # Another file's blank says only that the outcome was not known there.
    known_last = latest.iloc[np.argsort(latest["outcome"].notna().to_numpy(), kind="stable")]
    latest = known_last.drop_duplicates(["patient", "date"], keep="last")
    # A later export that has the same values under another date has corrected the date.
    alike = latest.groupby(["patient", "inputs"])["rank"].transform("max")
    same = latest.groupby(["patient", "inputs", "outcome"])["rank"].transform("max")
    return np.asarray(rows.index.isin(latest.index[latest["rank"] == same.fillna(alike)]))


def standing_without_ids(rows: pd.DataFrame) -> Flags:
    """The rows of each date from the latest export that covers it. Exports that share no rows add up."""
    keys, dates, ranks, files = (rows[name].to_numpy() for name in ("patient", "date", "rank", "file"))
    stands = np.ones(len(rows), bool)
    exports = np.split(np.arange(len(rows)), np.flatnonzero(np.diff(ranks)) + 1) if len(rows) else []
    firsts, lasts = (np.array([end(dates[each]) for each in exports], dates.dtype) for end in (np.min, np.max))
    for place, new in enumerate(exports):
        for older in np.flatnonzero((lasts[:place] >= firsts[place]) & (firsts[:place] <= lasts[place])):
            if len(old := exports[older][stands[exports[older]]]):
                covered = _exported_again(dates[old], np.isin(keys[old], keys[new]), lasts[place])
                if files[old[0]] == files[new[0]]:
                    covered |= _overwritten(dates[old], dates[new])
                stands[old[covered]] = False
    return stands


def _exported_again(dates: np.ndarray, repeated: Flags, last: np.datetime64) -> Flags:
    """The old rows from the first that a new export repeats to its end, if it repeats most of them.

    Two wards' exports share a row only by chance, and a row with a mistyped date is no repeat.
    """
    if not repeated.any():
        return repeated
    within = (dates >= dates[repeated].min()) & (dates <= last)
    return np.asarray(within & (2 * repeated.sum() >= within.sum()))


def _overwritten(old: np.ndarray, new: np.ndarray) -> Flags:
    """The old rows of each date that a new version of their file has at least half as many rows of."""
    before, after = (pd.Series(each).value_counts().reindex(old, fill_value=0).to_numpy() for each in (old, new))
    return np.asarray(2 * after >= before)
