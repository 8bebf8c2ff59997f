"""The base classes: what a row adds to a table for its outcome, and the outcomes that the released table shows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from fedscore.arrays import Floats, Integers
from fedscore.data.cohort import Cohort
from fedscore.outcomes import Outcome
from fedscore.records import Record
from fedscore.scores.performance import Estimate
from fedscore.validation.private.bootstrap import Bootstrap, Figures, Noised

Entries: TypeAlias = list[tuple[Integers, Floats | float]]
"""For each histogram: each row's cell, and the value between −1 and 1 that it adds there."""


class Histogram(NamedTuple):
    """One of the histograms that make up a table."""

    size: int
    share: float
    """Of the table's charge, relative to the others."""


class Outcomes(ABC):
    """Replicates of the outcomes in each group of a table.

    `points` stand for the patients of each group: a few linear predictors, in standard units, of equal weight.
    """

    patients: Floats
    events: Floats | None = None
    """As they were released, with no weights and no replicates."""

    @property
    def counted(self) -> Floats:
        """Each group's patients, likewise."""
        return np.asarray(self.patients[0])

    @abstractmethod
    def observed(self, points: Floats) -> Floats:
        """Each group's summed outcomes in standard units; for a time, events by the horizon, weighted for censoring."""

    @abstractmethod
    def headline(self, points: Floats) -> tuple[str, Floats]:
        """The figure to lead with, and its name."""

    @abstractmethod
    def figures(self, points: Floats, predicted: Floats) -> Figures:
        """Every figure, given also what the score predicts at the points."""

    @abstractmethod
    def mean(self, observed: Floats, patients: Floats) -> Estimate:
        """The mean outcome of some groups, from their sums."""

    def incidence(self, groups: Sequence[int]) -> list[tuple[float, float]]:
        """These groups' cumulative incidence at times up to the horizon; none without a time."""
        return []

    def trend(self, points: Floats) -> Floats | None:
        """How the score's effect changes with time, which is 0 if hazards are proportional; None without a time."""
        return None


class OutcomeCells(Record):
    """The part of a table that rests on the outcome."""

    @abstractmethod
    def histograms(self, groups: int) -> list[Histogram]:
        """The layout, for so many groups."""

    @abstractmethod
    def entries(self, rows: Cohort, group: Integers, residual: Floats) -> Entries:
        """What each row adds. `residual` is the outcome less the linear predictor, in standard units."""


class MeasuringCells(OutcomeCells):
    """Cells from which a score's figures can be read."""

    @abstractmethod
    def outcomes(self, noised: Sequence[Noised], bootstrap: Bootstrap, outcome: Outcome) -> Outcomes:
        """Read the released histograms."""
