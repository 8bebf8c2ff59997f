"""The `[search]` table: the forms and sizes of score to search for, clinicians' constraints, and extra objectives."""

from collections.abc import Collection
from typing import Annotated, Literal, Self, TypeAlias

from pydantic import Field, NonNegativeFloat, model_validator

from fedscore.records import Record, suggestion
from fedscore.terms import TermField

Form: TypeAlias = Literal["card", "formula", "linear"]
Baseline: TypeAlias = Literal["site", "common"]
Operator: TypeAlias = Literal["+", "-", "*", "/", "log", "sqrt", "square", "abs", "min", "max", ">=", "and", "or"]
Group: TypeAlias = Annotated[tuple[str, ...], Field(min_length=2)]

OBJECTIVES: dict[str, str | None] = {
    "aic": None,
    "bic": None,
    "cost": None,
    "weighted_cross_entropy": "binary",
    "f1": "binary",
    "specificity": "binary",
    "calibration_error": "binary",
    "weighted_squared_error": "continuous",
    "wasserstein": "continuous",
    "kendall_tau": "continuous",
}
"""What a study can add to the front, each with the kind of outcome that it needs, if any."""

MAXIMISED = frozenset({"f1", "specificity", "kendall_tau"})


class Search(Record):
    """The `[search]` table of a study file."""

    forms: tuple[Form, ...] = Field(("card", "formula"), min_length=1)
    max_terms: int = Field(12, ge=1, le=40)
    max_nodes: int = Field(40, ge=5, le=150)
    max_variables: int | None = Field(None, ge=1)
    max_points: int = Field(5, ge=1, le=100)
    missing: Literal["imputed", "typical", "informative"] = "imputed"
    baseline: Baseline = "site"
    select: Literal["validated", "best"] = "validated"

    required: tuple[str, ...] = ()
    forbidden: tuple[str, ...] = ()
    at_most_one_of: tuple[Group, ...] = ()
    operators: tuple[Operator, ...] | None = None
    """What may stand within a formula's terms. None allows all."""
    interactions: bool | tuple[tuple[str, str], ...] = False
    """Whether a card may have rows such as "fever and cough", or for which pairs of predictors."""
    start: tuple[TermField, ...] = Field((), max_length=200)
    """Terms to begin from, such as those of a published score."""

    objectives: tuple[str, ...] = ()
    sensitivity: float = Field(0.9, gt=0, lt=1)
    """Where the objective "specificity" is measured."""
    costs: dict[str, NonNegativeFloat] = {}  # noqa: RUF012
    """What it costs to ask for each predictor; nothing, for one that is not listed."""

    @model_validator(mode="after")
    def _agrees_with_itself(self) -> Self:
        required = set(self.required)
        if unknown := [name for name in self.objectives if name not in OBJECTIVES]:
            raise ValueError(f"there is no objective {unknown[0]!r}{suggestion(unknown[0], list(OBJECTIVES))}")
        if "cost" in self.objectives and not any(self.costs.values()):
            raise ValueError('the objective "cost" needs `costs`')
        if both := required & set(self.forbidden):
            raise ValueError(f"{min(both)!r} is both required and forbidden")
        if clashing := [group for group in self.at_most_one_of if len(required & set(group)) > 1]:
            raise ValueError(f"more than one of {list(clashing[0])} is required, but at most one is allowed")
        room = {"card": self.max_terms, "formula": (self.max_nodes - 1) // 4, "linear": len(required)}
        if len(required) > min(self.max_variables or len(required), *(room[form] for form in self.forms)):
            raise ValueError(f"{len(required)} required predictors do not fit within the limits on size and variables")
        return self

    @property
    def imputes(self) -> bool:
        """Whether a missing value is imputed from the other predictors."""
        return self.missing == "imputed"

    @property
    def regression_only(self) -> bool:
        """Whether only an ordinary regression is asked for, so that nothing is searched."""
        return set(self.forms) == {"linear"}

    def check(self, predictors: Collection[str], kind: str) -> None:
        """Refuse a name that is no predictor, and an objective for another kind of outcome."""
        pairs = () if isinstance(self.interactions, bool) else self.interactions
        groups = (self.required, self.forbidden, self.costs, *self.at_most_one_of, *pairs)
        for name in (name for group in (*groups, *(term.variables for term in self.start)) for name in sorted(group)):
            if name not in predictors:
                raise ValueError(f"search: {name!r} is not a predictor{suggestion(name, list(predictors))}")
        for name in self.objectives:
            if OBJECTIVES[name] not in (None, kind):
                raise ValueError(f"search: the objective {name!r} needs a {OBJECTIVES[name]} outcome")

    def clash(self, names: frozenset[str]) -> bool:
        """Whether `at_most_one_of` forbids one score to use all of these predictors."""
        return any(len(names.intersection(group)) > 1 for group in self.at_most_one_of)
