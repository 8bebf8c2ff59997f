"""Risk bands: the ranges of a score that each call for an action."""

from collections.abc import Sequence
from itertools import pairwise

from pydantic import Field

from fedscore.records import Record
from fedscore.study.spelling import listed, repeated


class Band(Record):
    """A risk band: a range of a score that calls for one action.

    It runs from its start, which belongs to it, up to the next band's. The lowest band has no start, and every other
    has one of the three kinds.

    Parameters
    ----------
    name : str
        What the band is called.
    from_risk : float, optional
        Its start as a risk between 0 and 1.
    from_prediction : float, optional
        Its start as a predicted value of a continuous outcome.
    from_points : float, optional
        Its start as a card's total.
    action : str, optional
        What to do for a patient in it.

    Examples
    --------
    >>> import fedscore
    >>> band = fedscore.Band(name="high", from_risk=0.3, action="Call the outreach team")
    >>> band.name, band.from_risk
    ('high', 0.3)
    """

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
