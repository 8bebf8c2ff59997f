"""What a study declares about one predictor."""

from typing import Literal

from fedscore.records import Record


class Predictor(Record):
    """A number, or, where `levels` are given, a category."""

    unit: str | None = None
    range: tuple[float, float] | None = None
    direction: Literal["increasing", "decreasing"] | None = None
    cuts: tuple[float, ...] | None = None
    levels: tuple[str, ...] | None = None
    other: str | None = None

    @property
    def all_levels(self) -> tuple[str, ...]:
        """The levels in the order of their codes, the catch-all last. A number has none."""
        levels = self.levels or ()
        return levels if self.other is None or self.other in levels else (*levels, self.other)
