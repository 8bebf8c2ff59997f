"""A yes/no or graded outcome in a noised table: patients by group and class."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field

from fedscore.arrays import Floats, Integers
from fedscore.data.cohort import Cohort
from fedscore.outcomes import Outcome
from fedscore.scores.performance import Estimate
from fedscore.validation.outcome_split import counts_as_event
from fedscore.validation.private.bootstrap import Bootstrap, Figures, Noised, share
from fedscore.validation.private.calibration_line import LOGISTIC, fit_line
from fedscore.validation.private.cells.cells import Entries, Histogram, MeasuringCells, Outcomes
from fedscore.validation.private.pairs import grouped_concordance, ordered_pairs
from fedscore.validation.private.population import class_weights
from fedscore.validation.private.risk_figures import led_by, risk_figures


class Classes(MeasuringCells):
    """A row counts in its group and class."""

    kind: Literal["classes"] = "classes"
    count: int = Field(ge=1, le=256)
    lowest: int = Field(0, ge=0, le=255)
    """The grade that the first class stands for, with those below it. The last stands for all that remain."""

    def histograms(self, groups: int) -> list[Histogram]:
        return [Histogram(groups * self.count, 1)]

    def entries(self, rows: Cohort, group: Integers, residual: Floats) -> Entries:
        return [(group * self.count + (rows.outcome - self.lowest).clip(0, self.count - 1).astype(np.intp), 1.0)]

    def outcomes(self, noised: Sequence[Noised], bootstrap: Bootstrap, outcome: Outcome) -> "ClassCounts":
        counts = bootstrap.counts(noised[0])
        is_event = counts_as_event(outcome)[self.lowest :][: self.count]
        return ClassCounts(counts.reshape(len(counts), -1, self.count), noised[0].sd, outcome, is_event)


class ClassCounts(Outcomes):
    """Replicates of the patients in each group and class."""

    def __init__(self, counts: Floats, sd: float, outcome: Outcome, is_event: Floats) -> None:
        weights, self._counted = class_weights(outcome.binning), counts[0].sum(axis=1)
        self.events = counts[0] @ is_event
        self._counts = counts = counts * weights
        self._graded = bool(outcome.declared.levels)
        self._sd = sd * weights.max() * math.sqrt(counts.shape[2] / 4)
        """Of the noise in a group's events less those expected, at a risk of a half."""
        self.patients, self._had = counts.sum(axis=2), counts @ is_event

    @property
    def counted(self) -> Floats:
        return np.asarray(self._counted)

    def observed(self, points: Floats) -> Floats:
        return self._had

    def headline(self, points: Floats) -> tuple[str, Floats]:
        return "c_index" if self._graded else "auc", grouped_concordance(ordered_pairs(self._counts), points)

    def figures(self, points: Floats, predicted: Floats) -> Figures:
        figures = risk_figures(self.patients, self._had, points, predicted, self._sd)
        if not self._graded:
            return figures
        # Under proportional odds, reaching each grade is a logistic regression, and all have one slope.
        everyone = self.patients[..., None]
        reaching = everyone - self._counts.cumsum(axis=2)[..., :-1]
        line = fit_line(LOGISTIC, reaching, np.broadcast_to(everyone, reaching.shape), points, self._sd)
        return led_by(self.headline(points)[1], line.slope, figures)

    def mean(self, observed: Floats, patients: Floats) -> Estimate:
        return share(observed, patients)
