"""Candidate updates: the scores of the deployed form that lie nearest to the shadow. They cost no query."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedscore.arrays import Flags, Floats, Integers
from fedscore.fitting.forms import FORMS
from fedscore.fitting.model import Model
from fedscore.fitting.slopes import LEAST_SLOPE
from fedscore.monitoring.shadow.kalman import KalmanFilter
from fedscore.monitoring.shadow.tracked_terms import TrackedTerms, is_step, steps_of
from fedscore.scores.score import Score, Uncertainty, Weighted
from fedscore.scores.shapes import nodes
from fedscore.scores.structure.card_rows import bands
from fedscore.scores.structure.enumeration import with_shifts_held
from fedscore.search.budgets import Budget
from fedscore.search.cards.level_sets import crossing
from fedscore.search.cards.points import nearest_points
from fedscore.search.quadratic import Quadratic
from fedscore.search.selection import select
from fedscore.study.bins import Variable
from fedscore.study.search import Search
from fedscore.terms import Term
from fedscore.terms.intervals import Intervals

_NEW_TERM_SHARE, _OLD_TERM_SHARE = 0.015, 0.002
"""The share of the shadow's whole gain that a term must add, to be brought in and to stay."""
_NARROWEST_BAND = 0.1
"""The least share of the patients, weighted as in the Hessian, that a new band of a card holds."""
_INFORMATION = 1e4
"""The quadratic model is for a sample of this size, beside which the search's tolerances are negligible."""
_INTERCEPT_FIGURES = 3
"""The intercept is rounded where the standard unit has so many figures."""


def with_intercept(score: Score, intercept: float, unit: float) -> Score:
    """The score with a new intercept, rounded well within its error."""
    # Where points add up to the prediction, the intercept is added by hand too.
    worth = score.scale * 10 if score.has_points and score.link.additive else unit
    decimals = _INTERCEPT_FIGURES - 1 - math.floor(math.log10(abs(worth)))
    return score.model_copy(update={"intercept": round(float(intercept), decimals), "intercept_error": None})


def with_slope(score: Score, slope: float) -> Score:
    """The score with its terms worth about `slope` times as much. A card keeps its points."""
    form = FORMS[score.form]
    return form.with_round_weights(form.scaled(score, max(slope, LEAST_SLOPE))[0])


def uncertainty_of(calibration: KalmanFilter) -> Uncertainty | None:
    """The error of the calibration line, from a filter on the intercept and the slope."""
    (level, mixed), (_, slope) = calibration.covariance[:2, :2]
    if slope <= 0:
        return None
    pivot, (intercept, scale) = -mixed / slope, calibration.mean
    return Uncertainty(
        centre=round(intercept + scale * pivot, 6),
        at_centre=round(math.sqrt(max(level + mixed * pivot, 0)), 6),
        of_slope=round(math.sqrt(slope) / max(abs(scale), LEAST_SLOPE), 6),
    )


@dataclass(frozen=True, eq=False)
class Reweighting:
    """Chooses among the tracked terms and weights them, within the study's limits and directions."""

    deployed: Score
    in_use: Floats
    tracked: TrackedTerms
    shadow: KalmanFilter
    search: Search
    unit: float
    new_terms: bool

    @property
    def empty_size(self) -> int:
        return 0 if self.deployed.has_points else 1

    def size(self, term: Term) -> int:
        return nodes(term) if self.deployed.form == "formula" else 1

    def selection_penalty(self, term: Term) -> float:
        return self._whole_gain * (_OLD_TERM_SHARE if term in self._own else _NEW_TERM_SHARE)

    def sign(self, term: Term) -> int:
        directions = {name: each.direction for name, each in self.tracked.predictors.items()}
        return self._intervals.sign(term, directions) or 0

    def clashes(self, terms: tuple[Term, ...]) -> Flags:
        """Beside crossing sets of levels: a new cut that would leave a narrow band next to another."""
        shares = self.shadow.moments[0, [1 + self.tracked.terms.index(term) for term in terms]]
        names = np.array(
            [term.args[0].name if self.is_step(term) else place for place, term in enumerate(terms)], object
        )
        is_new = np.array([term not in self._own for term in terms])
        narrow = (names[:, None] == names) & (np.abs(shares[:, None] - shares) < _NARROWEST_BAND)
        return np.asarray(crossing(terms) | (narrow & (is_new[:, None] | is_new)))

    def is_step(self, term: Term) -> bool:
        return term.op == ">=" and is_step(term)

    def score(self) -> Score:
        """The best score, but for its intercept."""
        support = self._support()
        hessian, target = self._quadratic.on(support)
        weights = np.linalg.solve(hessian, target)
        terms = [self._quadratic.model.terms[place] for place in support]
        if not terms:
            return self.deployed
        if self.deployed.has_points:
            return self._card(terms, hessian, target, weights)
        scaled = (self.unit * weights / self.deployed.scale).tolist()
        rows = tuple(Weighted(term=term, weight=own) for term, own in zip(terms, scaled, strict=True))
        return FORMS[self.deployed.form].with_round_weights(self._with(rows, {}, self.deployed.scale))

    @cached_property
    def _own(self) -> set[Term]:
        """The tracked terms that make up the deployed score."""
        return {term for term, own in zip(self.tracked.terms, self.in_use[1:], strict=True) if own} | set(
            steps_of(self.deployed)
        )

    @cached_property
    def _intervals(self) -> Intervals:
        return Intervals(self.tracked.predictors)

    @cached_property
    def _quadratic(self) -> Quadratic:
        """The expected loss on the present case mix, were the shadow the truth, in the terms that may be used."""
        usable = (term for term in self.tracked.terms if self.new_terms or term in self._own)
        # Selection needs one predictor's steps to be neighbours, and in order.
        terms = tuple(
            sorted(usable, key=lambda term: (term.args[0].name, term.args[1].value) if self.is_step(term) else ("", 0))
        )
        allowed = [0, *(1 + self.tracked.terms.index(term) for term in terms)]
        hessian, mean = _INFORMATION * self.shadow.moments, self.shadow.mean / self.unit
        model = Model(terms=terms, parameters=(0.0,) * (1 + len(terms)))
        return Quadratic(model, 0.0, (hessian @ mean)[allowed], hessian[np.ix_(allowed, allowed)], 1.0, 0.0)

    @cached_property
    def _whole_gain(self) -> float:
        return _INFORMATION * whole_gain(self.shadow, self.unit)

    def _support(self) -> Integers:
        """An ordinary regression keeps every term, and gains one at a time. Limits force out nothing that is in use."""
        terms, form = self._quadratic.model.terms, self.deployed.form
        if form == "linear":
            own = np.array([term in self._own for term in terms])
            gains = [
                self._quadratic.gain(np.flatnonzero(own | (np.arange(len(terms)) == new))) for new in range(len(terms))
            ]
            earned = np.array(gains) - min(gains) > _NEW_TERM_SHARE * self._whole_gain
            return np.flatnonzero(own | (earned & (np.arange(len(terms)) == np.argmax(gains))))
        limit = self.search.max_terms if self.deployed.has_points else self.search.max_nodes
        most = self.search.max_variables and max(self.search.max_variables, len(self.deployed.variables))
        budget = Budget(form, max(limit, self.empty_size + sum(map(self.size, steps_of(self.deployed)))), most)
        support = select(self, self._quadratic, budget, {}).supports(budget, 1)[0]
        if not (self.deployed.has_points and self.deployed.imputation):
            return support
        # A row for "not measured" stays for as long as its variable does, however little it gains.
        measured = [place for place in support if terms[place].op != "missing"]
        asked = {name for place in measured for name in terms[place].variables}
        unmeasured = [place for place, term in enumerate(terms) if term.op == "missing" and term.name in asked]
        return np.array(sorted([*measured, *unmeasured]), int)

    def _card(self, terms: list[Term], hessian: Floats, target: Floats, weights: Floats) -> Score:
        most, link = self.search.max_points, self.deployed.link
        least = np.array([not term.variables.isdisjoint(self.search.required) for term in terms], int)
        ends = np.sort(np.where(weights < 0, -1, 1) * np.array([least, np.full(len(terms), most)]), axis=0)
        _, step, points = nearest_points(
            hessian, target, weights, ends, most, lambda worth: link.step(self.unit * worth) / self.unit
        )
        worths = {term: own for term, own in zip(terms, points.tolist(), strict=True) if own}
        others = {name for term in worths if not is_step(term) and len(term.variables) == 1 for name in term.variables}
        banded = {term: own for term, own in worths.items() if len(term.variables) > 1 or not term.variables & others}
        rows, predictors, _ = bands(banded, self.tracked.predictors)
        # A row that a person wrote in some other shape, such as `age > 60`, keeps that shape.
        rows += tuple(Weighted(term=term, weight=own) for term, own in worths.items() if term not in banded)
        return with_shifts_held(self._with(rows, predictors, link.step(step * self.unit))) if rows else self.deployed

    def _with(self, rows: tuple[Weighted, ...], predictors: dict[str, Variable], scale: float) -> Score:
        used = {name for row in rows for name in row.term.variables}
        known = {name: each for name, each in (self.tracked.predictors | predictors).items() if name in used}
        untested = {name: levels for name, levels in self.deployed.untested.items() if name not in used}
        changes = {"terms": rows, "predictors": known, "scale": scale, "untested": untested}
        imputation = self.tracked.imputation and self.tracked.imputation.within(used)
        shifts = {name: shift for name, shift in self.deployed.shifts.items() if name in used}
        return self.deployed.model_copy(update=changes | {"imputation": imputation}).with_shifts(shifts)


def whole_gain(shadow: KalmanFilter, unit: float) -> float:
    """About what the shadow gains over using no predictor, for each unit of information."""
    weights, centres = shadow.mean[1:] / unit, shadow.moments[0, 1:]
    return float(weights @ shadow.moments[1:, 1:] @ weights - (weights @ centres) ** 2) / 2
