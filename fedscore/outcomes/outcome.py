"""What the search, the fitter and the validator need from an outcome."""

import math
from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from fedscore.arrays import Floats, Integers, NamedSums
from fedscore.data.cohort import Cohort
from fedscore.outcomes.hazard_projection import Completed, HazardShape
from fedscore.outcomes.likelihood_terms import Likelihood
from fedscore.scores.links import AnyLink
from fedscore.scores.performance import Performance
from fedscore.scores.score import Uncertainty
from fedscore.study.bins import Binning
from fedscore.study.outcome import Declaration
from fedscore.study.search import Baseline


class Predicted(NamedTuple):
    """What a score says of some of a site's patients."""

    rows: Integers
    eta: Floats
    """The linear predictor, in standard units."""
    value: Floats
    """The risk or the prediction."""
    group: Integers
    """Which of the agreed groups, in rising order of `eta`, each patient is in."""
    groups: int
    shape: HazardShape | None = None
    """Without it, a site whose follow-up stops short of the horizon does not count in the figures there."""
    among: "tuple[Predicted, Integers] | None" = None
    """If these are a stratum: all of the site's patients, and the places of these among them."""

    def nobody(self) -> "Predicted":
        """The same groups, with no patients."""
        return self._replace(rows=self.rows[:0], eta=self.eta[:0], value=self.value[:0], group=self.group[:0])


class Observed(NamedTuple):
    """Whether each patient had the event that a score's `risk` is about."""

    events: Floats
    weights: Floats
    """How many patients each stands for: none if censored too early, and else enough to make up for those."""


class Outcome(ABC):
    """An outcome on an agreed grid.

    Fitting works in standard units: a score's linear predictor is `centre + unit × eta`. The nuisance parameters are
    those that the consortium fits beside the weights; the first, if there are any, is the intercept.
    """

    longest_step: ClassVar[float] = 2.0
    """How far one Newton step may move a yes/no term's weight. A full step diverges on a rare, strong predictor."""

    centre = 0.0
    unit = 1.0
    horizon: float | None = None
    """The time by which a score gives its risk, if the outcome has a time."""
    start: Floats
    """The nuisance parameters that fit when no predictor is used."""

    def __init__(self, declared: Declaration, binning: Binning) -> None:
        self.declared, self.binning = declared, binning

    @abstractmethod
    def likelihood(self, cohort: Cohort, rows: Integers, baseline: Baseline) -> Likelihood:
        """The likelihood of these rows, of which there is at least one."""

    @abstractmethod
    def link(self, nuisance: Floats) -> AnyLink:
        """A link for a score that is not yet anchored."""

    @abstractmethod
    def intercept_sums(self, cohort: Cohort, rows: Integers, eta: Floats) -> NamedSums:
        """One site's part of what `fit_intercept` needs."""

    @abstractmethod
    def fit_intercept(self, sums: NamedSums) -> tuple[float, AnyLink]:
        """The shift of `eta`, and the link, that make a score right on average over the consortium."""

    @abstractmethod
    def metric_sums(self, cohort: Cohort, predicted: Predicted) -> NamedSums:
        """One site's part of what `performance` needs. There may be no rows."""

    @abstractmethod
    def performance(self, sums: NamedSums) -> Performance:
        """The figures for a score. Those that rank patients across sites need more than one group."""

    def observed(self, cohort: Cohort, rows: Integers) -> Observed | None:
        """The outcome as yes or no, if the score gives a risk."""
        return None

    def completed(self, cohort: Cohort, predicted: Predicted) -> Completed:
        """What the score predicts of these patients, as it turned out, in standard units."""
        rows = predicted.rows
        measured = (cohort.outcome[rows] - self.centre) / self.unit, np.ones(len(rows))
        outcomes, weights = self.observed(cohort, rows) or measured
        return Completed(outcomes, weights, np.zeros(len(rows)))

    def placements(self, cohort: Cohort, rows: Integers, eta: Floats) -> tuple[Floats, Floats] | None:
        """Each patient's pairs in the right order, and all their pairs, if the leading figure is a concordance."""
        return None

    def over_time(self, cohort: Cohort, rows: Integers, columns: Floats) -> tuple[Floats, Floats]:
        """At the sum of the columns: minus the gradient, and the Hessian, in a weight for each column and then in
        that weight's change with time. Both are empty where the outcome has no time."""
        return np.zeros(0), np.zeros((0, 0))

    def nuisance(self, link: AnyLink) -> Floats:
        """The nuisance parameters that leave a score with this link as it is."""
        return np.zeros(len(self.start))

    def dispersion(self, loss: float, patients: float) -> float:
        """The loss that one unit of log likelihood stands for."""
        return 1.0

    def gain(self, null_loss: float, loss: float, patients: float) -> float:
        """The log likelihood ratio between two losses."""
        return null_loss - loss

    def mean_loss(self, loss: float, patients: float) -> float:
        """The loss as it is reported."""
        return loss / patients

    def uncertainty(self, hessian: Floats, dispersion: float) -> Uncertainty | None:
        """The error of a score's calibration line, from the Hessian in the nuisance parameters and the slope."""
        level, mixed, slope = hessian[0, 0], hessian[0, -1], hessian[-1, -1]
        if level * slope - mixed**2 <= 1e-9 * level * slope:
            return None
        return Uncertainty(
            centre=round(self.centre + self.unit * mixed / level, 6),
            at_centre=round(self.unit * math.sqrt(dispersion / level), 6),
            of_slope=round(math.sqrt(dispersion / (slope - mixed**2 / level)), 6),
        )
