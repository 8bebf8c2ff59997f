"""Patients set against a finished score, each with a likelihood of their own, as monitoring needs them."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from fedscore.arrays import Floats, Integers
from fedscore.data.cohort import Cohort
from fedscore.outcomes.likelihood_terms import LikelihoodTerms
from fedscore.scores.links import Grades, Hazards, Identity
from fedscore.scores.score import Score

Family: TypeAlias = Literal["binary", "continuous", "survival"]

FURTHEST = 30.0
"""No log odds or log hazard counts as further out than this."""

_INTERVALS = 40
_EVEN_EVENTS = 5
"""A site's hazard takes its shape from the site's own events, and from this many spread evenly up to the horizon."""


@dataclass(frozen=True, eq=False)
class Stream:
    """Predictions and outcomes, in order. A time to event counts as a Poisson trial on the score's own baseline."""

    family: Family
    eta: Floats
    """The log odds, the prediction, or the log of the cumulative hazard at the horizon."""
    observed: Floats
    exposure: Floats
    """The share of that hazard which the patient was followed through."""

    def __len__(self) -> int:
        return len(self.eta)

    def __getitem__(self, rows: slice | Integers) -> "Stream":
        return Stream(self.family, self.eta[rows], self.observed[rows], self.exposure[rows])

    def shifted(self, change: Floats | float) -> "Stream":
        """With `change` added to each patient's linear predictor."""
        eta = self.eta + change
        return replace(self, eta=eta if self.family == "continuous" else eta.clip(-FURTHEST, FURTHEST))

    @property
    def expected(self) -> Floats:
        """What the score expects of each patient."""
        if self.family == "continuous":
            return self.eta
        size = np.exp(self.eta)
        return size / (1 + size) if self.family == "binary" else size * self.exposure

    @property
    def losses(self) -> Floats:
        """Minus each patient's log likelihood; for a continuous outcome, half the squared error."""
        if self.family == "continuous":
            return (self.observed - self.eta) ** 2 / 2
        normaliser = np.logaddexp(0, self.eta) if self.family == "binary" else self.expected
        return normaliser - self.observed * self.eta

    @property
    def likelihood(self) -> LikelihoodTerms:
        """The loss, with what its derivatives need."""
        expected = self.expected
        weight = {"binary": expected * (1 - expected), "survival": expected}.get(self.family, np.ones(len(self)))
        return LikelihoodTerms(float(self.losses.sum()), self.observed - expected, weight, 0.0)

    def events(self, values: Floats) -> float:
        """The fewer of the events and the non-events in `values`. A measurement tells as much as an event does."""
        if self.family == "continuous":
            return len(self)
        return float(min(values.sum(), len(self) - values.sum()) if self.family == "binary" else values.sum())

    def own_intercept(self, prior: float, precision: float) -> tuple[float, float]:
        """The shift that fits best under a normal prior, and its precision afterwards."""
        shift, curvature = prior, precision
        for _ in range(50):
            likelihood = self.shifted(shift).likelihood
            curvature = precision + float(likelihood.weight.sum())
            step = (float(likelihood.residual.sum()) - precision * (shift - prior)) / curvature
            shift += step if self.family == "continuous" else max(-1, min(1, step))
            if abs(step) < 1e-8:
                break
        return shift, curvature


def family_of(score: Score) -> Family:
    """How a score is watched. An ordinal one is watched on the grade that its `risk` is for."""
    if isinstance(score.link, Hazards):
        return "survival"
    return "continuous" if isinstance(score.link, Identity) else "binary"


def predicted(score: Score, cohort: Cohort) -> Floats:
    """Each patient's `Stream.eta`. A time to event is watched up to the score's shortest horizon."""
    link, eta = score.link, score.linear_predictor(score.totals(cohort.columns, np.arange(len(cohort))))
    if isinstance(link, Hazards):
        eta = eta + np.log(-np.log(max(link.event_free)))
    elif isinstance(link, Grades):
        eta = eta - link.thresholds[link.grades.index(link.main) - 1]
    return eta if isinstance(link, Identity) else eta.clip(-FURTHEST, FURTHEST)


def stream_of(score: Score, cohort: Cohort) -> Stream:
    """The patients, whose outcome windows have all closed, against the score."""
    link, eta = score.link, predicted(score, cohort)
    observed = cohort.outcome
    exposure: Floats = np.ones(len(cohort))
    if isinstance(link, Hazards) and cohort.time is not None:
        reached = cohort.time / min(link.horizons)
        ends = np.where(reached <= 1, cohort.outcome, -1)
        observed, exposure = (ends == 1) * 1.0, _exposure(reached.clip(0, 1), ends, np.exp(eta))
    elif isinstance(link, Grades):
        observed = (cohort.outcome >= link.grades.index(link.main)) * 1.0
    return Stream(family_of(score), eta, np.asarray(observed, float), exposure)


def _exposure(reached: Floats, ends: Floats, hazard: Floats) -> Floats:
    """Each patient's share of the baseline hazard up to the horizon. A score records only the whole of it.

    After a competing event a patient stays at risk for as long as they would have gone uncensored (Fine and Gray).
    """
    if not len(reached):
        return reached
    position = reached * _INTERVALS
    last = np.minimum(position.astype(int), _INTERVALS - 1)
    part, competing = position - last, ends == 2

    def within(weights: Floats) -> Floats:
        return np.asarray(np.bincount(last, weights, _INTERVALS), float)

    def at_risk(weights: Floats) -> Floats:
        return np.asarray((weights.sum() - within(weights).cumsum()).clip(0) + within(weights * part) + 1e-9)

    losses = within((ends == 0) & (reached < 1)) / at_risk(np.ones(len(reached)))
    uncensored = np.exp(-np.minimum(losses.cumsum() - losses / 2, FURTHEST))
    carried = competing / uncensored[last]
    lingering = uncensored * (within(hazard * carried).cumsum() - within(hazard * carried * part))
    exposed, events = at_risk(hazard) + lingering, within(ends == 1)
    even = _EVEN_EVENTS / _INTERVALS
    rates = (events + even) / (exposed + even * exposed.sum() / max(events.sum(), 1))
    shares = rates / rates.sum()
    onward = (shares * uncensored)[::-1].cumsum()[::-1]
    before = shares.cumsum()[last] - shares[last] * (1 - part)
    return np.asarray(before + carried * (onward[last] - (shares * uncensored)[last] * part))
