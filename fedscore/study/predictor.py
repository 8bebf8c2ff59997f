"""What a study declares about one predictor."""

from typing import Literal, Self, TypeAlias

from pydantic import Field, model_validator

from fedscore.records import Record
from fedscore.study.limits import MOST_LEVELS
from fedscore.study.spelling import Code, Codes, listed, repeated

BeyondLimit: TypeAlias = Literal["limit", "half", "missing"]


class Predictor(Record):
    """A number, or, where `levels` are given, a category."""

    unit: str | None = None
    range: tuple[float, float] | None = None
    direction: Literal["increasing", "decreasing"] | None = None
    """For a category, along the order of its levels."""
    cuts: tuple[float, ...] | None = None
    levels: Codes | None = Field(None, max_length=MOST_LEVELS)
    other: Code | None = None
    missing: Codes = ()
    """Codes that mean "not measured", such as -9."""
    beyond_limit: BeyondLimit | None = None
    """What a laboratory's `<0.1` counts as. Under "half", `>100` counts as 100."""

    @property
    def all_levels(self) -> tuple[str, ...]:
        """The levels in the order of their codes, the catch-all last. A number has none."""
        levels = self.levels or ()
        return levels if self.other is None or self.other in levels else (*levels, self.other)

    def with_missing(self, codes: tuple[str, ...]) -> Self:
        """This predictor with more missing codes, less those that are its levels."""
        added = [code for code in codes if code not in (*self.missing, *self.all_levels)]
        return self.model_copy(update={"missing": (*self.missing, *added)}) if added else self

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.levels is None:
            self._check_number()
        else:
            self._check_category(self.levels)
        return self

    def _check_number(self) -> None:
        if self.other is not None:
            raise ValueError("`other` is a catch-all for a category, so it needs `levels`")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("`range` must be [lowest, highest], with the lowest first")
        if self.cuts and list(self.cuts) != sorted(set(self.cuts)):
            raise ValueError("`cuts` must rise, with none given twice")
        if self.cuts and self.range and not self.range[0] < self.cuts[0] <= self.cuts[-1] <= self.range[1]:
            raise ValueError("`cuts` must lie inside `range`")

    def _check_category(self, levels: tuple[str, ...]) -> None:
        for key in ("range", "cuts", "beyond_limit"):
            if getattr(self, key) is not None:
                raise ValueError(f"`{key}` is for a number, but `levels` make this a category")
        if not levels or "" in self.all_levels:
            raise ValueError("`levels` must hold at least one level, and no empty one")
        if twice := repeated([*levels, *set(self.missing)]):
            raise ValueError(f"{listed(twice)} is given twice among `levels` and `missing`")
