"""An outcome in ordered grades, by proportional odds."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from fedscore.arrays import Floats, Integers, NamedSums, nested, subsums
from fedscore.data.cohort import Cohort
from fedscore.errors import InputError, RefusalError
from fedscore.outcomes.binary import expected_events, matching_shift
from fedscore.outcomes.binary_metrics import binary_performance, binary_sums
from fedscore.outcomes.concordance import concordance_sums
from fedscore.outcomes.concordant_pairs import led_by_c_index, stage_placements
from fedscore.outcomes.families import BERNOULLI
from fedscore.outcomes.likelihood_terms import Likelihood, LikelihoodTerms
from fedscore.outcomes.outcome import Observed, Outcome, Predicted, StreamAt
from fedscore.outcomes.row_models import GradedRows
from fedscore.outcomes.streams import Stream
from fedscore.scores.links import Grades, Link
from fedscore.scores.performance import Performance
from fedscore.scores.score import Score
from fedscore.study.bins import Binning
from fedscore.study.outcome import Declaration
from fedscore.study.search import Baseline

_SHIFTS = np.sinh(np.linspace(-2.3, 2.3, 33)) * 5
"""Expected events are summed at these shifts of the log odds, far enough out for the rarest grade's threshold."""

_LOG_DISTANCE_RANGE = (-14, 3.5)
"""Bounds the log distance between two thresholds, so that a grade's probability stays above zero and finite."""


@dataclass(frozen=True, eq=False)
class OrdinalTerms(LikelihoodTerms):
    """Each patient faces the threshold below their grade and the one above: two logistic regressions, stacked."""

    stacked: LikelihoodTerms
    patient: Integers
    threshold: Integers
    moves: Floats
    """How far each threshold's log odds move with each log distance."""
    own: tuple[Floats, Floats]
    """Minus the slope, and the curvature, of the part of the loss that is in the distances alone."""
    grade: Integers
    shares: Floats
    """Each patient's share of their grade's weight."""

    def scores(self, columns: Floats) -> Floats:
        stacked = self.stacked.scores(self._design(columns))
        scores = np.array([np.bincount(self.patient, line, len(self.grade)) for line in stacked], float)
        for grade, slope in enumerate(self.own[0], 1):
            scores[grade] += slope * self.shares * (self.grade == grade)
        return scores

    def _design(self, columns: Floats) -> Floats:
        return np.vstack([self.moves.T[:, self.threshold], columns[:, self.patient]])

    def derivatives(self, columns: Floats) -> tuple[Floats, Floats]:
        # Second derivatives of the distances in their logarithms are left out: they vanish at the best fit.
        count = self.moves.shape[1]
        gradient, hessian = self.stacked.working_derivatives(self._design(columns))
        gradient[1 : count + 1] += self.own[0]
        hessian[1 : count + 1, 1 : count + 1] += np.diag(self.own[1])
        return gradient, hessian


class Ordinal(Outcome):
    """The nuisance parameters are the intercept, and the logarithms of the distances between neighbouring thresholds.

    The main grade, whose threshold is 0, unless declared splits the patients most evenly. Unseen grades are dropped.
    """

    link_type = Grades
    family = BERNOULLI

    def __init__(self, declared: Declaration, binning: Binning) -> None:
        super().__init__(declared, binning)
        self._seen = np.flatnonzero(binning.outcome.counts)
        if len(self._seen) < 2:
            raise InputError(
                f"every patient has the same {declared.column!r}: with one class, nothing can be predicted"
            )
        below = np.cumsum(self.class_totals[self._seen])
        thresholds = np.log(below[:-1] / (below[-1] - below[:-1]))
        self._main = int(np.abs(thresholds).argmin())
        if binning.main_grade:
            if binning.main_grade not in self._names[1:]:
                raise InputError(f"no patient has {declared.column!r} at {binning.main_grade!r}, or none has it lower")
            self._main = self._names.index(binning.main_grade) - 1
        places = np.arange(len(thresholds))
        self._spans = 1.0 * (places[:, None] > places[:-1]) - (self._main > places[:-1])
        """Thresholds from distances."""
        self.start = np.append(-thresholds[self._main], np.log(np.diff(thresholds)))

    def likelihood(self, cohort: Cohort, rows: Integers, baseline: Baseline) -> Likelihood:
        grade, top = self._grades(cohort, rows), len(self._seen) - 1
        reached, missed = np.flatnonzero(grade > 0), np.flatnonzero(grade < top)
        patient, threshold = np.append(reached, missed), np.append(grade[reached] - 1, grade[missed])
        events = np.repeat([1.0, 0.0], [len(reached), len(missed)])
        weights = self.fitting_weights(cohort, rows)
        in_grade, stacked_weights = np.bincount(grade, weights, top + 1), None if weights is None else weights[patient]
        between, shares = in_grade[1:-1], (1 if weights is None else weights) / in_grade[grade]

        def at(eta: Floats, nuisance: Floats) -> LikelihoodTerms:
            # σ(a) − σ(b) = σ(a) × (1 − σ(b)) × (1 − exp(b − a))
            distances = _distances(nuisance)
            log_odds = eta[patient] + (nuisance[0] - self._spans @ distances)[threshold]
            stacked = BERNOULLI.terms(log_odds, events, own_intercept=baseline == "site", weights=stacked_weights)
            residual, weight = (
                np.bincount(patient, each, len(eta)).astype(float) for each in (stacked.residual, stacked.weight)
            )
            loss, slope = stacked.loss - float(between @ np.log(-np.expm1(-distances))), distances / np.expm1(distances)
            own = between * slope, between * slope * (slope + distances)
            moves = -self._spans * distances
            return OrdinalTerms(
                loss,
                residual,
                weight,
                stacked.intercept_variance,
                stacked,
                patient,
                threshold,
                moves,
                own,
                grade,
                shares,
            )

        return at

    def link(self, nuisance: Floats) -> Grades:
        return self._link(self._spans @ _distances(nuisance))

    def nuisance(self, link: Link) -> Floats:
        if not isinstance(link, Grades) or not set(self._names) <= set(link.grades):
            raise InputError(f"the score does not predict the grades of {self.declared.column!r}")
        thresholds = np.array([link.thresholds[link.grades.index(name) - 1] for name in self._names[1:]])
        return np.append(-thresholds[self._main], np.log(np.maximum(np.diff(thresholds), 1e-4)))

    def intercept_sums(self, cohort: Cohort, rows: Integers, eta: Floats) -> NamedSums:
        weights = self.weights(cohort, rows) / self.design_effect
        counts = np.bincount(self._grades(cohort, rows), weights, len(self._seen))
        return {"expected": expected_events(eta, weights, _SHIFTS), "in_grade": counts}

    def fit_intercept(self, sums: NamedSums) -> tuple[float, Grades]:
        expected, reaching = sums["expected"], sums["in_grade"][::-1].cumsum()[::-1]
        shifts = np.minimum.accumulate([matching_shift(reaching[0], each, expected, _SHIFTS) for each in reaching[1:]])
        return self.linked(shifts)

    @cached_property
    def rows(self) -> GradedRows:
        return GradedRows(self.binning.outcome.counts)

    def linked(self, levels: Floats) -> tuple[float, Grades]:
        return float(levels[self._main]), self._link((levels[self._main] - levels).round(3))

    def observed(self, cohort: Cohort, rows: Integers) -> Observed:
        return Observed(1.0 * (self._grades(cohort, rows) > self._main), self.weights(cohort, rows))

    def placements(self, cohort: Cohort, rows: Integers, eta: Floats) -> tuple[Floats, Floats]:
        weights = self.weights(cohort, rows)
        return stage_placements(-self._grades(cohort, rows), weights, weights, eta)

    def metric_sums(self, cohort: Cohort, predicted: Predicted) -> NamedSums:
        rows, patients = predicted.rows, self.binning.patients
        pairs = concordance_sums(*self.placements(cohort, rows, predicted.eta), patients)
        events, weights = self.observed(cohort, rows)
        return nested("c_index", pairs) | binary_sums(events, predicted, patients, weights, weights)

    def performance(self, sums: NamedSums) -> Performance:
        return led_by_c_index(binary_performance(sums, self.is_weighted), subsums("c_index", sums))

    @classmethod
    def check_link(cls, link: Link, declared: Declaration) -> None:
        super().check_link(link, declared)
        if _grades_link(link).grades != declared.levels:
            raise InputError("the score's grades are not the study's")

    @classmethod
    def stream(cls, score: Score, cohort: Cohort) -> Stream:
        """A score is monitored on the grade that its `risk` is for."""
        link = _grades_link(score.link)
        return replace(super().stream(score, cohort), observed=1.0 * (cohort.outcome >= link.grades.index(link.main)))

    @classmethod
    def column_streams(cls, declared: Declaration, link: Link, cohort: Cohort) -> list[StreamAt]:
        link = _grades_link(link)
        if link.grades != tuple(level for level in declared.levels if level in link.grades):
            raise InputError("the score's grades are not the study's")
        offsets = (link.model_copy(update={"main": grade}).offset for grade in link.column_grades)
        reached = (1.0 * (cohort.outcome >= declared.levels.index(grade)) for grade in link.column_grades)
        return [partial(cls._stream_at, *each, cohort.weight) for each in zip(offsets, reached, strict=True)]

    @property
    def _names(self) -> tuple[str, ...]:
        return tuple(self.declared.levels[code] for code in self._seen)

    def _grades(self, cohort: Cohort, rows: Integers) -> Integers:
        return np.searchsorted(self._seen[:-1], cohort.outcome[rows])

    def _link(self, thresholds: Floats) -> Grades:
        return Grades(
            grades=self._names, thresholds=tuple((thresholds + 0.0).tolist()), main=self._names[self._main + 1]
        )


def _grades_link(link: Link) -> Grades:
    if not isinstance(link, Grades):
        raise RefusalError("the score predicts no grades")
    return link


def _distances(nuisance: Floats) -> Floats:
    return np.asarray(np.exp(nuisance[1:].clip(*_LOG_DISTANCE_RANGE)))
