"""Risk bands: the ranges of a score that each call for an action."""

from collections.abc import Sequence
from itertools import pairwise

from pydantic import Field

from fedscore.records import Record
from fedscore.study.spelling import listed, repeated


class Band(Record):
    """It runs from its start up to that of the next band. The lowest band has no start."""

    name: str = Field(min_length=1)
    from_risk: float | None = Field(None, gt=0, lt=1)
    from_prediction: float | None = None
    from_points: float | None = None
    action: str | None = None

    @property
    def starts(self) -> dict[str, float]:
        """Where the band starts, under the name of the column that this is a value of."""
        given = {"risk": self.from_risk, "prediction": self.from_prediction, "points": self.from_points}
        return {column: start for column, start in given.items() if start is not None}


def check_bands(bands: Sequence[Band], columns: Sequence[str]) -> None:
    """Refuse bands that do not rise along one of these columns."""
    lowest, *others = bands
    if twice := repeated(band.name for band in bands):
        raise ValueError(f"two bands are named {listed(twice)}")
    if lowest.starts:
        raise ValueError(f"the first band, {lowest.name!r}, is the lowest, so it has no start")
    if others and not any(all(band.starts.keys() == {column} for band in others) for column in columns):
        keys = " or ".join(f"`from_{column}`" for column in dict.fromkeys(columns))
        raise ValueError(f"every band but the first needs {keys}, and the same one")
    for below, above in pairwise(others):
        if max(above.starts.values()) <= max(below.starts.values()):
            raise ValueError(f"the band {above.name!r} must start above {below.name!r}")
