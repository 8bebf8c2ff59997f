"""The proportional-odds link, for an outcome in ordered grades."""

from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from fedscore.arrays import Floats
from fedscore.errors import InputError
from fedscore.scores.links.link import Link
from fedscore.scores.links.logistic import logistic, logistic_term
from fedscore.study.outcome import Declaration
from fedscore.terms import Term
from fedscore.terms.grammar import digits


class Grades(Link):
    """Proportional odds: the log odds of reaching a grade, or a higher one, are x less that grade's threshold."""

    kind: Literal["grades"] = "grades"
    grades: tuple[str, ...] = Field(min_length=2)
    """In rising order."""
    thresholds: tuple[float, ...]
    """One for each grade but the lowest."""
    main: str
    """`risk` is the risk of this grade or a higher one."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.thresholds) != len(self.grades) - 1 or sorted(self.thresholds) != list(self.thresholds):
            raise ValueError("give one threshold for each grade but the lowest, in rising order")
        if self.main not in self.grades[1:] or len(set(self.grades)) < len(self.grades):
            raise ValueError("give each grade once, and as `main` any but the lowest")
        return self

    @property
    def offset(self) -> float:
        return -self._by_column()[self.quantity]

    def predict(self, eta: Floats) -> Floats:
        return logistic(eta - self._by_column()[self.quantity])

    def columns(self, eta: Floats) -> dict[str, Floats]:
        return {name: logistic(eta - threshold) for name, threshold in self._by_column().items()}

    def probabilities(self, eta: Floats) -> Floats:
        """The probability of each grade, a row a patient."""
        return -np.diff(logistic(eta[:, None] - np.array(self.thresholds)), prepend=1, append=0)

    def terms(self) -> dict[str, Term]:
        return {name: logistic_term(_less(threshold)) for name, threshold in self._by_column().items()}

    def equation(self) -> str:
        powers = {name: f"-({_less(each)})" if each else "-x" for name, each in self._by_column().items()}
        return "; ".join(f"{name} = 1/(1 + exp({power}))" for name, power in powers.items())

    def shifted(self, shifts: Floats) -> Self:
        by_grade = dict(zip(self.column_grades, shifts, strict=True))
        thresholds = np.array(self.thresholds) - [by_grade[grade] for grade in self.grades[1:]]
        return self.model_copy(update={"thresholds": tuple((np.sort(thresholds).round(3) + 0.0).tolist())})

    @property
    def column_grades(self) -> list[str]:
        """The grade whose risk, with that of the higher ones, each of the `columns` gives."""
        return [self.main, *(grade for grade in self.grades[1:] if grade != self.main)]

    def title(self, outcome: str, event: str | None = None) -> str:
        return super().title(
            outcome, f"{outcome} = {self.main}" + ("" if self.main == self.grades[-1] else " or higher")
        )

    def heading(self, column: str) -> str:
        return column.replace("at_least_", "at least ", 1)

    def declaring(self, declared: Declaration) -> Declaration:
        if self.main not in declared.levels[1:]:
            raise InputError(f"the score gives the risk of grade {self.main!r}, which the study's `levels` lack")
        return declared.model_copy(update={"main": self.main})

    def _by_column(self) -> dict[str, float]:
        thresholds = dict(zip(self.grades[1:], self.thresholds, strict=True))
        main = thresholds.pop(self.main)
        return {self.quantity: main} | {f"at_least_{grade}": each for grade, each in thresholds.items()}


def _less(threshold: float) -> str:
    return f"x {'+' if threshold < 0 else '-'} {digits(abs(threshold))}" if threshold else "x"
