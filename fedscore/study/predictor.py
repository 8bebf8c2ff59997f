"""What a study declares about one predictor."""

from collections.abc import Collection, Mapping
from typing import Annotated, Literal, NamedTuple, Self, TypeAlias

from pydantic import Field, PositiveFloat, StringConstraints, model_validator

from fedscore.records import Record
from fedscore.study.level_order import has_no_rank
from fedscore.study.limits import MOST_LEVELS
from fedscore.study.spelling import Code, Codes, listed, repeated
from fedscore.terms import Program, TermField

BeyondLimit: TypeAlias = Literal["limit", "half", "missing"]
Label: TypeAlias = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class _Unbounded(NamedTuple):
    """A formula's input, which is neither imputed nor clamped."""

    all_levels: tuple[str, ...]
    typical: None = None
    fitted: None = None
    whole: bool = False
    ranked_levels: tuple[str, ...] = ()


class Predictor(Record):
    """A number, or, where `levels` are given, a category."""

    label: Label | None = None
    """What readers are shown in place of its name."""
    unit: str | None = None
    range: tuple[float, float] | None = None
    direction: Literal["increasing", "decreasing"] | None = None
    """For a category, along the order of its levels, which it makes `ordered`."""
    cuts: tuple[float, ...] | None = None
    levels: Codes | None = Field(None, max_length=MOST_LEVELS)
    ordered: bool = False
    """Whether the `levels` run from the lowest to the highest, or the other way. It says nothing of the risk."""
    other: Code | None = None
    missing: Codes = ()
    """Codes that mean "not measured", such as -9."""
    beyond_limit: BeyondLimit | None = None
    """What a laboratory's `<0.1` counts as. Under "half", `>100` counts as 100."""
    formula: TermField | None = None
    inputs: dict[str, "Predictor"] = Field(default_factory=dict)
    """How to read the columns that the formula names. Any other is a plain number."""
    measure: str | None = None
    """The variable in a table of repeated measurements, of which this is the `summary` over the `window`."""
    summary: Literal["last", "lowest", "highest", "mean", "count", "slope"] | None = None
    window: PositiveFloat | None = None

    @property
    def all_levels(self) -> tuple[str, ...]:
        """The levels in the order of their codes, the catch-all last. A number has none."""
        levels = self.levels or ()
        return levels if self.other is None or self.other in levels else (*levels, self.other)

    @property
    def ranked_levels(self) -> tuple[str, ...]:
        """The levels that have a place in the category's order; none if it has no order."""
        levels = self.levels if self.ordered or self.direction else None
        return tuple(level for level in levels or () if not has_no_rank(level))

    def are_neighbours(self, levels: Collection[str]) -> bool:
        """Whether these levels leave out none that lies between them in the category's order."""
        places = [place for place, level in enumerate(self.ranked_levels) if level in levels]
        return not places or places[-1] - places[0] < len(places)

    def reach_an_end(self, levels: Collection[str]) -> bool:
        """Whether these levels hold the lowest or the highest in the category's order, or none that has a rank."""
        ranked = self.ranked_levels
        return set(levels).isdisjoint(ranked) or ranked[0] in levels or ranked[-1] in levels

    @property
    def sources(self) -> dict[str, "Predictor"]:
        """The columns that a derived predictor is computed from."""
        return {
            name: self.inputs.get(name) or Predictor()
            for name in sorted(self.formula.variables if self.formula else ())
        }

    def program(self) -> Program:
        """What computes the formula from the `sources`."""
        domains = {name: _Unbounded(source.all_levels) for name, source in self.sources.items()}
        return Program.of([self.formula] if self.formula else [], domains)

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
        if (self.measure is None) != (self.summary is None) or (self.window and not self.measure):
            raise ValueError("repeated measurements need both `measure` and `summary`")
        if self.formula and self.measure:
            raise ValueError("a predictor has a `formula` or a `measure`, not both")
        if unused := self.inputs.keys() - self.sources.keys():
            raise ValueError(f"`inputs` has {listed(sorted(unused))}, which no `formula` names")
        if derived := [name for name, source in self.inputs.items() if source.formula]:
            raise ValueError(f"{listed(derived)} is derived itself; write its formula out in this one")
        return self

    def _check_number(self) -> None:
        if self.other is not None:
            raise ValueError("`other` is a catch-all for a category, so it needs `levels`")
        if self.ordered:
            raise ValueError("`ordered` is for a category, so it needs `levels`; a number has its order already")
        if self.range and self.range[0] >= self.range[1]:
            raise ValueError("`range` must be [lowest, highest], with the lowest first")
        if self.cuts and list(self.cuts) != sorted(set(self.cuts)):
            raise ValueError("`cuts` must rise, with none given twice")
        if self.cuts and self.range and not self.range[0] < self.cuts[0] <= self.cuts[-1] <= self.range[1]:
            raise ValueError("`cuts` must lie inside `range`")

    def _check_category(self, levels: tuple[str, ...]) -> None:
        for key in ("range", "cuts", "beyond_limit", "formula", "measure"):
            if getattr(self, key) is not None:
                raise ValueError(f"`{key}` is for a number, but `levels` make this a category")
        if not levels or "" in self.all_levels:
            raise ValueError("`levels` must hold at least one level, and no empty one")
        if twice := repeated([*levels, *set(self.missing)]):
            raise ValueError(f"{listed(twice)} is given twice among `levels` and `missing`")


def check_labels(predictors: Mapping[str, Predictor]) -> None:
    """Refuse labels by which a reader could not tell two predictors apart."""
    if twice := repeated(each.label or name for name, each in predictors.items()):
        raise ValueError(f"two predictors would both be shown as {listed(twice)}; change a `label`")
