"""The shadow of a deployed score: what it has learnt, how far it leads, and the update that it has ready."""

from typing import Literal, NamedTuple, Self

import numpy as np

from fedscore.arrays import Floats
from fedscore.monitoring.batches import EARLIER
from fedscore.monitoring.lead_monitor import Lead
from fedscore.monitoring.shadow.case_mix import guessed_case_mix
from fedscore.monitoring.shadow.kalman import Array, KalmanFilter, Regime
from fedscore.monitoring.shadow.tracked_terms import TrackedTerms
from fedscore.records import Record
from fedscore.scores.score import Score
from fedscore.study.outcome import Declaration

_MOST_TERMS = 80
"""A batch's Hessian has an entry for each pair. With more than this, the shadow starts again from the score."""
_NEW_POINTS = Regime(0.1, 0.05, 0.0)
"""How far from calibrated new points may be at first, since they come from a quadratic model."""
_NEW_TERMS = Regime(0.0, 0.0, 0.3)
"""How large the weight of a term that a search has found may be."""


class Seen(NamedTuple):
    """A batch that the shadow has learnt from."""

    batch: int
    level: float
    """What the shadow then added to the deployed score's linear predictor, for the average patient."""
    weeks: float
    """Since the batch before."""
    patients: float
    information: float


class Shadow(Record):
    """Two filters: one on the intercept and slope of the deployed points, and one on every tracked term's weight."""

    format: Literal[1] = 1
    origin: Score
    """The score that a person deployed."""
    deployed: Score
    in_use: Array
    """The deployed score, as an intercept and a weight for each tracked term."""
    tracked: TrackedTerms
    earlier: int = EARLIER
    """The last batch from before the origin was deployed."""
    calibration: KalmanFilter | None = None
    direction: Array
    """The weights of the terms that the calibration's slope multiplies."""
    weights: KalmanFilter | None = None
    """The filters start with the first batch, which gives the standard unit."""
    summary: Array
    summary_noise: float = 0.0
    unit: float = 1.0
    unit_in_use: float = 1.0
    """The standard unit when the deployed score was made."""

    first_level: float = 0.0
    """How far out the origin was on the patients from before it."""
    conceded: float = 0.0
    """The share of the whole gain that better weights would have added on those patients. It is no sign of drift."""
    history: tuple[Seen, ...] = ()
    table_lead: Lead = Lead()
    points_lead: Lead = Lead()
    alarm: Literal["table", "points"] | None = None
    """Which monitor the last batch made fire."""
    week: float = 0.0
    """Since the origin was deployed."""
    updated: float | None = None
    """The week of the last update."""
    new_points: tuple[float, ...] = ()
    """The weeks in which the points changed."""

    @classmethod
    def of(cls, score: Score, offered: TrackedTerms | None = None, earlier: int = EARLIER) -> Self:
        """The shadow of a score that a person has deployed."""
        own = TrackedTerms.of(score)
        tracked = own.joined(offered or TrackedTerms())
        if len(tracked.terms) > _MOST_TERMS or (coefficients := tracked.coefficients(score)) is None:
            tracked, coefficients = own, np.asarray(own.coefficients(score))
        fields = {"in_use": coefficients, "direction": coefficients[1:], "summary": np.zeros(0), "earlier": earlier}
        return cls.model_validate({"origin": score, "deployed": score, "tracked": tracked, **fields})

    @property
    def filters(self) -> tuple[KalmanFilter, KalmanFilter]:
        """On the calibration, and on the weights. They must have started."""
        assert self.calibration
        assert self.weights
        return self.calibration, self.weights

    @property
    def basis(self) -> Floats:
        """The calibration's two features, as sums of a constant and the terms."""
        return np.array([np.append(1, 0 * self.direction), np.append(0, self.direction)])

    def coefficients(self, score: Score) -> Floats:
        """A score that is made of the tracked terms, as an intercept and their weights."""
        found = self.tracked.coefficients(score)
        assert found is not None
        return found

    def on_calibration(self, coefficients: Floats) -> Floats:
        """The intercept and slope that come nearest to these coefficients, on the present case mix."""
        weighted = self.basis @ self.filters[1].moments
        return np.asarray(np.linalg.lstsq(weighted @ self.basis.T, weighted @ coefficients, rcond=None)[0])

    @property
    def level(self) -> float:
        """What the shadow adds to the deployed score's linear predictor, for the average patient."""
        if not self.calibration:
            return 0.0
        deployed = self.on_calibration(self.in_use)
        return float(self.calibration.moments[0] @ (self.calibration.mean - deployed))

    @property
    def reweighted(self) -> Floats:
        """The weights' filter's coefficients, with its level drawn toward the calibration's where that is surer."""
        calibration, weights = self.filters
        apart = weights.moments[0] @ (calibration.mean @ self.basis - weights.mean)
        own, other = weights.level_variance(), calibration.level_variance()
        return np.asarray(weights.mean + apart * max(0.0, 1 - other / max(own, 1e-300)) * self.basis[0])

    def started(self, declared: Declaration, unit: float, first: Regime, slope: bool) -> Self:
        """With its filters at the deployed score, and as unsure of it as `first` says."""
        moments, error = guessed_case_mix(self.tracked, self.deployed, self.in_use, declared, unit)
        weights = KalmanFilter.starting(self.in_use, moments, error, self.tracked.tests)
        on_total = self.basis @ moments @ self.basis.T
        calibration = KalmanFilter.starting(np.array([self.in_use[0], 1]), on_total, error, np.zeros(1, bool))
        calibration = calibration.widened(first._replace(slope=first.slope * slope), unit, False)
        return self.model_copy(
            update={
                "calibration": calibration,
                "weights": weights.widened(first, unit),
                "unit": unit,
                "unit_in_use": unit,
            }
        )

    def afresh(self) -> Self:
        """With its monitors started again, as after any decision."""
        return self.model_copy(update={"table_lead": Lead(), "points_lead": Lead(), "alarm": None})

    def following(self, score: Score, *, is_update: bool) -> Self | None:
        """The shadow once an update, or an earlier version, is deployed; None if it does not track that score."""
        if not self.calibration or (coefficients := self.tracked.coefficients(score)) is None:
            return None
        after = self.afresh().model_copy(
            update={
                "deployed": score,
                "in_use": coefficients,
                "unit_in_use": self.unit,
                "updated": self.week if is_update else None,
            }
        )
        if self._has_its_points(coefficients):
            after = after.model_copy(update={"points_lead": self.points_lead})
        else:
            after = after._on_new_points(coefficients, is_update)
        shift = after.level - self.level
        return after.model_copy(
            update={"history": tuple(each._replace(level=each.level + shift) for each in self.history)}
        )

    def tracking(self, found: Score, offered: TrackedTerms, declared: Declaration) -> Self:
        """With the terms that a new search has found, and those that it offers for predictors that had none."""
        unknown = tuple(term for term in offered.terms if term.variables.isdisjoint(self.tracked.predictors))
        names = {name for term in unknown for name in term.variables}
        others = offered.model_copy(
            update={"terms": unknown, "predictors": {name: offered.predictors[name] for name in sorted(names)}}
        )
        tracked = self.tracked.joined(TrackedTerms.of(found)).joined(others)
        old, count = self.filters[1], len(self.tracked.terms)
        if len(tracked.terms) == count or len(tracked.terms) > _MOST_TERMS:
            return self
        guess = np.zeros(1 + len(tracked.terms)) if (own := tracked.coefficients(found)) is None else own
        more = len(tracked.terms) - count
        moments, error = guessed_case_mix(tracked, found, guess, declared, self.unit)
        # The new terms keep their guessed regression on the old ones, whose case mix is known.
        known, new = slice(count + 1), slice(count + 1, None)
        follow = np.linalg.lstsq(moments[known, known], moments[known], rcond=1e-9)[0]
        follow[:, known] = np.eye(count + 1)
        left = (moments - follow.T @ moments[known, known] @ follow)[new, new]
        moments = follow.T @ old.moments @ follow + np.pad(left, (count + 1, 0))
        fresh = KalmanFilter.starting(
            np.pad(old.mean, (0, more)), moments, max(error, old.moments_error), tracked.tests
        )
        covariance, places = fresh.covariance.copy(), [*range(count + 1), -1]
        covariance[np.ix_(places, places)] = old.covariance
        weights = fresh.changed(covariance=covariance, trend=old.trend, moving=old.moving)
        weights = weights.widened(_NEW_TERMS, self.unit, np.arange(len(tracked.terms)) >= count)
        longer = {"direction": np.pad(self.direction, (0, more)), "in_use": np.pad(self.in_use, (0, more))}
        return self.model_copy(update={"tracked": tracked, "weights": weights, **longer})

    def _has_its_points(self, coefficients: Floats) -> bool:
        """Whether these weights are the present ones times a slope, but for the rounding of a formula's."""
        slope = self.on_calibration(coefficients)[1]
        return bool(np.allclose(coefficients[1:], slope * self.direction, rtol=0.03, atol=0))

    def _on_new_points(self, coefficients: Floats, is_update: bool) -> Self:
        old, weights = self.filters
        changes = {"direction": coefficients[1:], "new_points": (*self.new_points, self.week)}
        after = self.model_copy(update=changes if is_update else {"direction": coefficients[1:]})
        moments = after.basis @ weights.moments @ after.basis.T
        mean = after.on_calibration(self.reweighted)
        covariance = np.diag([self.filters[0].level_variance(), 0, old.covariance[-1, -1]])
        calibration = old.changed(
            mean=mean, covariance=covariance, moments=moments, moments_error=weights.moments_error
        )
        return after.model_copy(update={"calibration": calibration.widened(_NEW_POINTS, self.unit, False)})
