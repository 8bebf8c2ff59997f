"""The binning: each predictor's agreed bins and imputed value, which are settled before any outcome is looked at."""

import math
from functools import cached_property
from typing import Annotated, Literal, Self, TypeAlias

from pydantic import AfterValidator, model_validator

from fedscore.arrays import Floats
from fedscore.errors import RefusalError
from fedscore.records import Record, stored_as
from fedscore.study.outcome import Scale
from fedscore.study.predictor import Predictor
from fedscore.study.spelling import Codes, listed

SMALL_CELL = 10
"""The small-cell rule: the fewest patients that a bin may hold."""
FEWEST_AT_RISK = 5
"""With delayed entry, fewer patients at risk than this are too few to estimate a hazard from."""
_MOST_BINS = 32
"""More cut points than this add little to a score, and make every query longer."""
_MOST_EDGES = 128
"""Far more than any study asks for, and few enough that a question cannot exhaust a site's memory."""
_LEAST_CHANCE = 1e-9


def most_bins(patients: int) -> int:
    """How many bins a variable may have. Finer ones leave lone patients in the cells of a cross-table."""
    return max(2, min(_MOST_BINS, math.isqrt(patients // SMALL_CELL)))


def _rising(values: tuple[float, ...]) -> tuple[float, ...]:
    if list(values) != sorted(values):
        raise ValueError("they must rise")
    return values


Rising: TypeAlias = Annotated[tuple[float, ...], AfterValidator(_rising)]
"""Numbers that values are searched among. Were they out of order, a row's place would rest on the row before it."""


def _distinct(values: tuple[float, ...]) -> tuple[float, ...]:
    if not 1 < len(set(values)) == len(values) <= _MOST_EDGES:
        raise ValueError(f"give 2 to {_MOST_EDGES} different times")
    return values


Edges: TypeAlias = Annotated[Rising, AfterValidator(_distinct)]
"""The start of the first of some intervals of time, and the end of each."""

Gaps: TypeAlias = Literal["few", "scattered", "by site", "at most sites"]
"""A predictor's missing values: too few for sums of their own; alike at all sites; or gathered at some, or at most."""


class Variable(Predictor):
    """A predictor as a score uses it."""

    typical: float | str | None = None
    """What a missing value counts as, unless the score's `imputation` or a row for "not measured" covers it."""
    fitted: tuple[float, float] | None = None
    """The round range that the score was fitted on. A value beyond it counts as the nearer end."""
    whole: bool = False
    """Whether every value was a whole number."""
    rare: Codes = ()
    """Levels that too few patients had for a bin of their own, and that are scored together with others."""
    sparse: Codes = ()
    """Levels whose bin rests on few patients. Only a user who holds every row gets such a bin."""
    unscored: Codes = ()
    """Levels that too few patients had to be scored at all. A patient who has one gets no prediction.

    Sums over a cohort cannot leave a few patients out without exposing them, so there the terms apply as they stand.
    """

    @property
    def ranked_levels(self) -> tuple[str, ...]:
        """The levels that are scored, and have a place in the category's order."""
        return tuple(level for level in super().ranked_levels if level not in self.unscored)

    @model_validator(mode="after")
    def _check_rare(self) -> Self:
        if unknown := [level for level in (*self.rare, *self.sparse, *self.unscored) if level not in self.all_levels]:
            raise ValueError(
                f"`rare`, `sparse` and `unscored` name some of the `levels`, and {listed(unknown)} is none of them"
            )
        if self.typical in self.unscored:
            raise ValueError("the `typical` level cannot be `unscored`")
        return self


class BinCounts(Record):
    """A column's histogram over the consortium, on round numbers."""

    edges: tuple[float, ...]
    """The ends of the histogram's bins; for a category, its codes and one more."""
    counts: tuple[int, ...]
    centre: float = 0.0
    scale: float = 1.0
    """Roughly the standard deviation; 0 if every value is the same."""
    range: tuple[float, float] | None = None
    """Of a number: round ends between which every value lies."""


class PredictorBins(Record):
    """One predictor's bins."""

    variable: Variable
    spread: BinCounts
    cuts: Rising = ()
    """A number's bins each start at a cut."""
    groups: tuple[tuple[str, ...], ...] = ()
    """A category's bins are groups of levels."""
    informative: bool = False
    """Whether "not measured" may be a term of its own."""
    gaps: Gaps | None = None
    """Where its missing values lie, if it has any and they are imputed from the other predictors."""

    @property
    def often_missing(self) -> bool:
        """Whether enough of its values are imputed for the patients who lack it to have sums of their own."""
        return self.gaps not in (None, "few")

    @property
    def ranked_bins(self) -> int:
        """How many of a category's bins lie along its order. They come first."""
        ranked = set(self.variable.ranked_levels)
        return max((place for place, group in enumerate(self.groups, 1) if ranked.intersection(group)), default=0)


class Timeline(Record):
    """The times at which risks are given, and the intervals on which the baseline hazard is taken as constant."""

    horizons: tuple[float, ...]
    ends: tuple[float, ...]
    """Each interval runs from the end before it, or from the start, up to and including its own."""
    events: tuple[int, ...]
    """The consortium's events in each interval."""
    median: float
    """Roughly the median time of an event."""
    start: float | None = None
    """With delayed entry or cause-specific hazards, the time from which risks count. Otherwise that is 0."""


class RiskCurve(Record):
    """In a private study with delayed entry or cause-specific hazards: the mean risk of one kind of event over time."""

    edges: Edges
    status: int
    """The event's code in a cohort."""
    incidence: tuple[float, ...]
    """By the end of each interval. For a cause-specific hazard, it is the risk if no other event could come first."""
    events: tuple[float, ...]
    """In each interval."""
    error: float
    """The standard error of the log cumulative hazard at the horizon."""
    followed: tuple[float, ...] = ()
    """For Fine and Gray's weights: in each interval, the chance of having entered and not yet being censored."""
    noise: float = 0.0
    """Once it is measured beside a model: the standard deviation of the noise in an interval's residual."""

    @classmethod
    def of(cls, edges: Floats, status: int, incidence: Floats, events: Floats, error: float, followed: Floats) -> Self:
        """From arrays. No risk is quite 0 or 1."""
        arrays = {"edges": edges, "incidence": incidence.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE), "events": events}
        lists = {name: each.tolist() for name, each in (arrays | {"followed": followed}).items()}
        return cls(status=status, error=error, **lists)


class LifeCurves(Record):
    """What a private study's life table gives: the chance of each way of ending, by the end of each interval."""

    ends: Annotated[Rising, AfterValidator(lambda ends: _rising((0.0, *ends))[1:])]
    incidence: tuple[float, ...]
    competing: tuple[float, ...]
    uncensored: tuple[float, ...]
    noise: float = 0.0
    """The standard deviation of the noise in an interval's events."""
    short_hazard: float | None = None
    """The hazard at sites of short follow-up over that at the others, if the two plainly differ."""


class Weighting(Record):
    """The consortium's sampling weights."""

    mean: float
    """Each site divides its own by it."""
    totals: tuple[float, ...]
    """Of the weights so divided, in each class of the outcome. A continuous outcome has one class."""
    squares: tuple[float, ...]

    @property
    def effective_patients(self) -> float:
        """Kish's effective sample size."""
        return sum(self.totals) ** 2 / sum(self.squares)


class Binning(Record):
    """The bins of the predictors and of the outcome. They are agreed once for a run, and later queries use them."""

    patients: int
    predictors: dict[str, PredictorBins] = stored_as("axes")
    """The predictors that vary enough to be used."""
    outcome: BinCounts
    time: BinCounts | None = None
    timeline: Timeline | None = None
    main_grade: str | None = None
    """Of an ordinal outcome, if the study or the score that is being validated names one."""
    scale: Scale | None = None
    """Of a continuous outcome, likewise. `outcome` is in its own units even so."""
    noised: bool | None = None
    """Whether the counts hold noise. Then the tails are unknown, and every score holds values to their ranges."""
    follow_up: LifeCurves | None = None
    curves: tuple[RiskCurve, ...] | None = None
    """In place of `follow_up`: one for the event, and with cause-specific hazards one for those that compete."""
    weighting: Weighting | None = None
    """Of an exact study with sampling weights. Every count above is of patients, whatever their weights."""
    control_weight: float | None = None
    """Of a private study that bounds cases' and controls' weights apart. Its totals count a case and a control alike,
    although the control stands for so many times more patients."""

    @property
    def curve(self) -> RiskCurve:
        """The first of the `curves`: that of the event which is being modelled."""
        if not self.curves:
            raise RefusalError("the binning has no curve of risk")
        return self.curves[0]

    def with_predictors(self, predictors: dict[str, PredictorBins]) -> "Binning":
        """The same binning of the outcome, with these predictors."""
        return Binning(**{name: getattr(self, name) for name in Binning.model_fields} | {"predictors": predictors})

    @cached_property
    def variables(self) -> dict[str, Variable]:
        """The predictors as cards and formulas use them."""
        return {name: binned.variable for name, binned in self.predictors.items()}

    @cached_property
    def free_variables(self) -> dict[str, Variable]:
        """The predictors as an ordinary regression uses them, held to no range."""
        if self.noised:
            return self.variables
        return {name: variable.model_copy(update={"fitted": None}) for name, variable in self.variables.items()}
