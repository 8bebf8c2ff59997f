"""What a study declares about its outcome."""

import math
from typing import Annotated, Literal, NamedTuple, Self, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeFloat, PositiveFloat, model_validator

from fedscore.records import Record, suggestion
from fedscore.study.predictor import Label
from fedscore.study.spelling import Code, Codes, fold, listed, one_or_more, repeated
from fedscore.study.time_units import known_unit, unit_in_name

Scale: TypeAlias = Literal["log", "sqrt"]


class OutcomeKind(NamedTuple):
    """A kind of outcome that a study can declare."""

    implementation: str
    """Its `Outcome` class, as "module:name". It is imported only when it is used, since it needs numba and scipy."""
    needs: tuple[str, ...] = ()
    """The keys that its declaration must have. It may have no other of `_KIND_KEYS`."""


OUTCOME_KINDS = {
    "binary": OutcomeKind("fedscore.outcomes.binary:Binary", ("event", "non_event")),
    "continuous": OutcomeKind("fedscore.outcomes.continuous:Continuous"),
    "ordinal": OutcomeKind("fedscore.outcomes.ordinal:Ordinal", ("levels",)),
    "survival": OutcomeKind("fedscore.outcomes.survival:Survival", ("event", "non_event", "time")),
    "competing": OutcomeKind("fedscore.outcomes.survival:Survival", ("event", "non_event", "time", "competing")),
}

_TIMED_DESIGNS = {
    (True, False): "fedscore.outcomes.delayed_entry:DelayedEntry",
    (False, True): "fedscore.outcomes.cause_specific:CauseSpecific",
    (True, True): "fedscore.outcomes.cause_specific:DelayedCauseSpecific",
}
"""The classes that stand in for a kind's own: by whether entry is delayed, and whether hazards are cause-specific."""

_KIND_KEYS = ("event", "non_event", "time", "competing", "levels", "horizon", "entry", "origin", "start", "hazards")
_MOST_THRESHOLDS = 6
"""In a private study each takes a group of its own, and so adds noise."""


def _registered(kind: str) -> str:
    if kind not in OUTCOME_KINDS:
        raise ValueError(f"{kind!r} is none of {listed(OUTCOME_KINDS)}{suggestion(kind, list(OUTCOME_KINDS))}")
    return kind


class Declaration(Record):
    """The `[outcome]` table of a study file."""

    kind: Annotated[str, AfterValidator(_registered)]
    column: str
    label: Label | None = None
    """What readers are shown: the event in words, or what is measured or graded."""
    unit: str | None = None
    """Of a continuous outcome, or of the time."""
    scale: Scale | None = None
    """On which a continuous outcome is fitted, if not on its own. Its predictions are then medians."""
    event: Codes = ()
    non_event: Codes = ()
    competing: Codes = ()
    levels: Codes = ()
    """An ordinal outcome's grades, in rising order."""
    main: Code | None = None
    """The grade from which an ordinal score's `risk` is counted; by default the one that halves the patients best."""
    time: str | None = None
    origin: str | None = None
    """The column of the dates from which follow-up counts. With it, `time` and `entry` are dates too."""
    entry: str | None = None
    """The column of delayed entry: a row is at risk after this time. It counts from the same origin as `time`."""
    start: NonNegativeFloat | None = None
    """The time from which risks count, for a patient who has had no event by then. By default, follow-up's start."""
    hazards: Literal["fine-gray", "cause-specific"] | None = None
    """How competing events are modelled; by default as by Fine and Gray."""
    horizon: Annotated[tuple[PositiveFloat, ...], BeforeValidator(one_or_more)] = ()
    thresholds: Annotated[tuple[float, ...], BeforeValidator(one_or_more), Field(max_length=_MOST_THRESHOLDS)] = ()
    """The risks at which a decision would be taken, for net benefit."""
    window_days: PositiveFloat | None = None

    @property
    def codes(self) -> dict[str, int]:
        """The number that a cohort holds for each declared value. A continuous outcome has none."""
        return {value: code for code, values in enumerate(self._groups) for value in values}

    @property
    def is_delayed(self) -> bool:
        """Whether follow-up, or the risk that is wanted, may start after time 0."""
        return self.entry is not None or self.start is not None

    @property
    def is_cause_specific(self) -> bool:
        """Whether the event and the competing events each have a hazard of their own."""
        return self.hazards == "cause-specific"

    @property
    def is_fine_gray(self) -> bool:
        """Whether one sub-distribution hazard allows for competing events."""
        return bool(self.competing) and not self.is_cause_specific

    def as_one_cause(self) -> Self:
        """The outcome in which any competing event is a censoring."""
        changes = {"kind": "survival", "non_event": self.other_codes, "competing": (), "hazards": None}
        return self.model_copy(update=changes)

    @property
    def implementation(self) -> str:
        """Its `Outcome` class, as "module:name"."""
        return _TIMED_DESIGNS.get((self.is_delayed, self.is_cause_specific), OUTCOME_KINDS[self.kind].implementation)

    @property
    def time_unit(self) -> str | None:
        """The unit of `time`: as declared, or else days from an `origin`, or as the column's name gives it."""
        if self.time is None:
            return None
        if self.unit:
            return known_unit(self.unit)
        return "days" if self.origin else unit_in_name(self.time)

    @property
    def other_codes(self) -> tuple[str, ...]:
        """The declared values that are not the event: no event, censoring and competing events."""
        return (*self.non_event, *self.competing)

    @property
    def _groups(self) -> list[tuple[str, ...]]:
        return [(level,) for level in self.levels] or [self.non_event, self.event, self.competing]

    @model_validator(mode="after")
    def _check(self) -> Self:
        needs = OUTCOME_KINDS[self.kind].needs
        if lacking := [key for key in needs if not getattr(self, key)]:
            raise ValueError(f"a {self.kind} outcome needs {listed(lacking)}")
        allowed = (*needs, "horizon", "entry", "origin", "start") if self.time else needs
        allowed += ("hazards",) * bool(self.competing)
        if needless := [key for key in _KIND_KEYS if getattr(self, key) not in (None, ()) and key not in allowed]:
            raise ValueError(f"a {self.kind} outcome takes no {listed(needless)}")
        if twice := repeated(value for group in self._groups for value in set(map(fold, group))):
            raise ValueError(f"{listed(twice)} is declared with two meanings")
        if self.scale and self.codes:
            raise ValueError(f"a {self.kind} outcome takes no `scale`, which is for a continuous one")
        if len(self.levels) == 1:
            raise ValueError("an ordinal outcome needs at least two `levels`")
        if self.main is not None and self.main not in self.levels[1:]:
            raise ValueError("`main` must be one of an ordinal outcome's `levels`, and not the lowest")
        if len(set(self.horizon)) < len(self.horizon):
            raise ValueError("a `horizon` is given twice")
        if self.start and min(self.horizon, default=math.inf) <= self.start:
            raise ValueError("a `horizon` must come after `start`; both count from the origin of `time`")
        if self.thresholds and not self.codes:
            raise ValueError(f"`thresholds` are risks, and a {self.kind} outcome has none")
        if not all(0 < each < 1 for each in self.thresholds) or len(set(self.thresholds)) < len(self.thresholds):
            raise ValueError("`thresholds` are different risks between 0 and 1, such as 0.23 for 23%")
        return self
