"""The base class of outcomes: what fitting, search, validation and monitoring ask an outcome to do."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, ClassVar, NamedTuple, TypeAlias

import numpy as np

from fedscore.arrays import Floats, Integers, NamedSums
from fedscore.data.cohort import Cohort
from fedscore.errors import InputError, RefusalError
from fedscore.outcomes.families import Family
from fedscore.outcomes.hazard_projection import Completed, HazardShape
from fedscore.outcomes.likelihood_terms import Likelihood
from fedscore.outcomes.prediction_scales import PredictionScale, Risks
from fedscore.outcomes.sample_size import SampleSize, for_classes
from fedscore.outcomes.streams import Stream
from fedscore.scores.links import Link
from fedscore.scores.performance import Performance
from fedscore.scores.score import Score, Uncertainty
from fedscore.study.bins import Binning
from fedscore.study.outcome import Declaration
from fedscore.study.search import Baseline

if TYPE_CHECKING:
    from fedscore.outcomes.row_models import RowModel

_NO_TIME = "the outcome has no time"

_LEAST_DESIGN_EFFECT = 0.002
"""That of as many controls as cases, of an outcome that 1 in 2,000 have. With less, sums would outgrow a message."""

StreamAt: TypeAlias = Callable[[Floats], Stream]
"""Some patients against one thing that a score predicts, given their linear predictors."""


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
    by_cause: Floats | None = None
    """Of a cause-specific score: a line for the event's log hazard ratio, and one for the competing events'."""

    def nobody(self) -> "Predicted":
        """The same groups, with no patients."""
        return self._replace(rows=self.rows[:0], eta=self.eta[:0], value=self.value[:0], group=self.group[:0])


class Observed(NamedTuple):
    """Whether each patient had the event that a score's `risk` is about."""

    events: Floats
    weights: Floats
    """How many patients each stands for: their sampling weight, raised to make up for those censored too early."""


class Outcome(ABC):
    """An outcome on an agreed binning. A new kind is a subclass, and a line in `study.outcome.OUTCOME_KINDS`.

    The defaults are those of an event without a time. The class methods need no binning, since monitoring has none.

    Fitting works in standard units: a score's linear predictor is `centre + unit × eta`. The nuisance parameters are
    those that the consortium fits beside the weights; the first, if there are any, is the intercept.
    """

    link_type: ClassVar[type[Link]]
    """The link of the scores that are developed for it."""
    family: ClassVar[Family]
    """The likelihood under which a deployed score is monitored, a patient at a time."""
    longest_step: ClassVar[float] = 2.0
    """How far one Newton step may move a yes/no term's weight. A full step diverges on a rare, strong predictor."""

    centre = 0.0
    unit = 1.0
    error_unit = 1.0
    """The standard deviation of a measurement in its own units."""
    hazard_intervals: tuple[float, ...] = ()
    """The ends of the intervals of time in which the consortium estimates a baseline hazard, if there is one."""
    has_causes: ClassVar[bool] = False
    """Whether a score has a second sum, for the hazard of competing events."""
    is_standardised: ClassVar[bool] = False
    """Whether observed risks always rest on the shape of that baseline, and not only where follow-up stops short."""
    risk_start = 0.0
    """The time from which a score's risk counts."""
    horizon: float | None = None
    """The time by which a score gives its risk, if the outcome has a time."""
    start: Floats
    """The nuisance parameters that fit when no predictor is used."""

    def __init__(self, declared: Declaration, binning: Binning) -> None:
        self.declared, self.binning = declared, binning
        self.is_weighted = binning.weighting is not None
        self.robust = self.is_weighted
        """Whether standard errors are the sandwich ones."""
        self.scale: PredictionScale = Risks(self.is_weighted)

    def standardised(self, values: Floats) -> Floats:
        """Outcomes or predictions in standard units. A risk stays as it is."""
        return (values - self.centre) / self.unit

    def in_own_units(self, standard: Floats) -> Floats:
        """The inverse of `standardised`."""
        return self.centre + self.unit * standard

    def eta_of(self, link: Link, linear: Floats) -> Floats:
        """A score's linear predictor in standard units."""
        return (linear - self.centre) / self.unit

    def predicted(self, link: Link, eta: Floats) -> Floats:
        """What a score predicts at these values of `eta_of`."""
        return link.predict(self.centre + self.unit * eta)

    def errors(self, observed: Floats, predicted: Floats) -> Floats:
        """From standardised values: the outcomes less the predictions, in multiples of `error_unit`."""
        return observed - predicted

    def figure(self, name: str) -> str:
        """What a figure, such as "mae", is called when it is taken on the scale that the outcome is fitted on."""
        return name

    def weights(self, cohort: Cohort, rows: Integers) -> Floats:
        """These rows' sampling weights, whose mean over the consortium is 1. Without any, each is 1."""
        weighting = self.binning.weighting
        return (
            np.ones(len(rows)) if weighting is None or cohort.weight is None else cohort.weight[rows] / weighting.mean
        )

    def fitting_weights(self, cohort: Cohort, rows: Integers) -> Floats | None:
        """The sampling weights, if any, scaled so that a unit of log likelihood is as much evidence as without them."""
        return self.weights(cohort, rows) / self.design_effect if self.is_weighted else None

    @cached_property
    def design_effect(self) -> float:
        """How many times the weights multiply the variance of a useless term's gradient (Rao and Scott, Ann Stat 1984).

        It is far under 1 where cases are oversampled, since they then tell more than their weights suggest.
        """
        if (weighting := self.binning.weighting) is None:
            return 1.0
        squares = self._null_residuals(self.class_totals / self.class_totals.sum()) ** 2
        ratio = float(squares @ weighting.squares) / max(float(squares @ weighting.totals), 1e-300)
        return max(ratio, _LEAST_DESIGN_EFFECT)

    def _null_residuals(self, shares: Floats) -> Floats:
        """The residual of a patient in each class when no predictor is used, given the classes' shares."""
        return np.asarray(2 * shares.cumsum() - shares - 1)

    @cached_property
    def class_totals(self) -> Floats:
        """The patients in each class of the outcome or, with sampling weights, the sum of theirs."""
        counts, weighting = np.array(self.binning.outcome.counts, float), self.binning.weighting
        if weighting is None:
            return counts
        return (
            np.where(weighting.totals, weighting.totals, counts) if self.declared.codes else np.array(weighting.totals)
        )

    @abstractmethod
    def likelihood(self, cohort: Cohort, rows: Integers, baseline: Baseline) -> Likelihood:
        """The likelihood of these rows, of which there is at least one."""

    def search_likelihood(self, cohort: Cohort, rows: Integers, baseline: Baseline) -> Likelihood:
        """The likelihood by which scores are searched for and compared. It has the same parameters as `likelihood`."""
        return self.likelihood(cohort, rows, baseline)

    @abstractmethod
    def link(self, nuisance: Floats) -> Link:
        """A link for a score whose intercept is not yet fitted."""

    @abstractmethod
    def intercept_sums(self, cohort: Cohort, rows: Integers, eta: Floats) -> NamedSums:
        """One site's share of what `fit_intercept` needs."""

    @abstractmethod
    def fit_intercept(self, sums: NamedSums) -> tuple[float, Link]:
        """The shift of `eta`, and the link, that make a score right on average over the consortium."""

    @abstractmethod
    def metric_sums(self, cohort: Cohort, predicted: Predicted) -> NamedSums:
        """One site's share of what `performance` needs. There may be no rows."""

    @abstractmethod
    def performance(self, sums: NamedSums) -> Performance:
        """The figures for a score. Those that rank patients across sites need more than one group."""

    @cached_property
    def rows(self) -> "RowModel":
        """The outcome a row at a time, for a private study."""
        raise InputError(f"a {self.declared.kind} outcome needs an exact study")

    def of_cause(self, cause: int | None) -> "Outcome":
        """One cause's own outcome, by the code of its event, if the outcome `has_causes`; with None, the whole."""
        if cause:
            raise RefusalError("the outcome has no cause-specific hazards")
        return self

    def linked(self, levels: Floats) -> tuple[float, Link]:
        """The shift of `eta`, and the link, that predict as `rows` does with these levels."""
        return float(levels[0]), self.link(self.start)

    def observed(self, cohort: Cohort, rows: Integers) -> Observed | None:
        """The outcome as yes or no, if the score gives a risk."""
        return None

    def completed(self, cohort: Cohort, predicted: Predicted) -> Completed:
        """What the score predicts of these patients, as it turned out, in standard units."""
        rows = predicted.rows
        measured = self.standardised(cohort.outcome[rows]), self.weights(cohort, rows)
        outcomes, weights = self.observed(cohort, rows) or measured
        return Completed(outcomes, weights, np.zeros(len(rows)))

    def placements(self, cohort: Cohort, rows: Integers, eta: Floats) -> tuple[Floats, Floats] | None:
        """Each patient's pairs in the right order, and all their pairs, if the leading figure is a concordance."""
        return None

    def over_time(self, cohort: Cohort, rows: Integers, columns: Floats) -> tuple[Floats, Floats, Floats]:
        """At the sum of the columns: minus the gradient, the Hessian and, if `robust`, the `score_products`, in a
        weight for each column and then in that weight's change with time. All are empty without a time."""
        return np.zeros(0), np.zeros((0, 0)), np.zeros((0, 0))

    def shape_sums(self, cohort: Cohort, predicted: Predicted, own_slope: bool) -> NamedSums:
        """One site's share of what `shape` needs."""
        raise RefusalError(_NO_TIME)

    def shape(self, sums: NamedSums) -> HazardShape:
        """How the baseline hazard grows over `hazard_intervals`, within sites."""
        raise RefusalError(_NO_TIME)

    def stops_short(self, cohort: Cohort, rows: Integers) -> bool:
        """Whether these patients' follow-up stops short of the horizon."""
        return False

    def matching_sums(self, cohort: Cohort, predicted: Predicted, link: Link) -> NamedSums:
        """One site's share of what `matched` and `level_error` need."""
        raise RefusalError(_NO_TIME)

    def matched(self, link: Link, sums: NamedSums) -> Link:
        """The link under which the mean risk by each horizon is the observed one."""
        return link

    def level_error(self, sums: NamedSums) -> float:
        """The standard error of the log baseline hazard that `matched` gives for the first horizon."""
        return 0.0

    def incidence_times(self, steps: int) -> list[float]:
        """The ends of so many equal steps up to the horizon, for a cumulative incidence curve; none without a time."""
        return []

    def incidence(self, cohort: Cohort, predicted: Predicted, time: float) -> tuple[Completed, Observed]:
        """`completed` and `observed`, by one of the `incidence_times`."""
        raise RefusalError(_NO_TIME)

    def nuisance(self, link: Link) -> Floats:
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
        return loss * self.design_effect / patients

    @property
    def effective_patients(self) -> float:
        """The sample size that the Bayesian information criterion counts."""
        return self.binning.patients / self.design_effect

    def sample_size(self, parameters: int, deviance: float, risk: float | None) -> SampleSize | None:
        """The patients needed, given twice a score's `gain` for each patient, and the overall risk."""
        shares = [count / self.binning.patients for count in self.binning.outcome.counts]
        return None if risk is None else for_classes(parameters, -math.expm1(-deviance), shares, risk)

    @classmethod
    def can_validate(cls, link: Link) -> bool:
        """Whether a score from elsewhere with this link can be measured. Points and tables of risks rank any event."""
        return cls.is_predicted_by(link) or not link.from_regression

    @classmethod
    def is_predicted_by(cls, link: Link) -> bool:
        """Whether a score with this link is a regression for this kind of outcome."""
        return isinstance(link, cls.link_type)

    @classmethod
    def with_events(cls, binning: Binning) -> Binning:
        """The binning, with one patient in each empty class if it could not otherwise be fitted to.

        Validating on a cohort with no events is no error: it gives "not estimable".
        """
        return binning if sum(map(bool, binning.outcome.counts)) > 1 else with_no_empty_class(binning)

    @classmethod
    def check_link(cls, link: Link, declared: Declaration) -> None:
        """Refuse to monitor a score of `link_type` that predicts something else than is declared."""
        link.declaring(declared)

    @classmethod
    def monitored_eta(cls, score: Score, cohort: Cohort) -> Floats:
        """Each patient's linear predictor in `family`."""
        eta = score.linear_predictor(score.totals(cohort.columns, np.arange(len(cohort))))
        return cls.family.bounded(eta + score.link.offset)

    @classmethod
    def stream(cls, score: Score, cohort: Cohort) -> Stream:
        """The patients, whose outcome windows have all closed, against a deployed score."""
        observed = score.link.on_scale(np.asarray(cohort.outcome, float))
        return Stream(cls.family, cls.monitored_eta(score, cohort), observed, np.ones(len(cohort)))

    @classmethod
    def column_streams(cls, declared: Declaration, link: Link, cohort: Cohort) -> list[StreamAt]:
        """The patients against each of the link's `columns`, to which a site fits its own score."""
        return [partial(cls._stream_at, link.offset, link.on_scale(np.asarray(cohort.outcome, float)), cohort.weight)]

    @classmethod
    def _stream_at(cls, offset: float, observed: Floats, weights: Floats | None, eta: Floats) -> Stream:
        return Stream(cls.family, cls.family.bounded(eta + offset), observed, np.ones(len(eta)), weights)

    def uncertainty(self, information: Floats) -> Uncertainty | None:
        """The error of a score's calibration line, from the information on the nuisance parameters and the slope."""
        level, mixed, slope = information[0, 0], information[0, -1], information[-1, -1]
        if level * slope - mixed**2 <= 1e-9 * level * slope:
            return None
        return Uncertainty(
            centre=round(self.centre + self.unit * mixed / level, 6),
            at_centre=round(self.unit / math.sqrt(level), 6),
            of_slope=round(1 / math.sqrt(slope - mixed**2 / level), 6),
        )


def with_no_empty_class(binning: Binning) -> Binning:
    """The binning, with one patient counted in each class of the outcome that has none."""
    counts = tuple(count or 1 for count in binning.outcome.counts)
    return binning.model_copy(update={"outcome": binning.outcome.model_copy(update={"counts": counts})})
