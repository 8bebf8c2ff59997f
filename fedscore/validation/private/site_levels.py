"""Adjusting a score for site, by each site's own noised levels, which never leave it."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from pydantic import PositiveFloat

from fedscore.arrays import Flags, Floats
from fedscore.data.cohort import Cohort
from fedscore.federation.context import StudyContext
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.privacy.bounded import KeptQuery, Known
from fedscore.federation.privacy.contributions import Vectors
from fedscore.federation.query import Demands
from fedscore.federation.rounds import Procedure, ask, both
from fedscore.outcomes import Outcome
from fedscore.outcomes.follow_up import EVENT
from fedscore.scores.score import Score
from fedscore.validation.outcome_split import counts_as_event
from fedscore.validation.private.query import SiteAdjustment
from fedscore.validation.private.reference import Reference
from fedscore.validation.private.splits import standard_predictions
from fedscore.validation.private.table import Table

_LEVEL_SHARE = 0.3
"""Of the allowance, for the sites' levels. The rest is for the table."""
_COUNT_SHARE = 0.2
"""Of the levels' charge. The count only scales them."""
_REACH = 2.5
"""Standard deviations at which a patient's distance from the consortium's mean is clipped."""
_BETWEEN_SITES = 0.35
"""The spread of the sites' means that is expected, in standard deviations of the patients."""


class SiteLevels(KeptQuery):
    """Nothing is sent. A site keeps how far its predictions, and its errors of a measurement, lie from the others'.

    A patient's prediction is set against the consortium's mean for the same outcome, so that a site with more events
    is not taken to predict higher.
    """

    name = "site levels"

    score: Score
    adjustment: SiteAdjustment
    """Names what is kept."""
    spread: PositiveFloat
    means: tuple[float, float]
    """The consortium's mean linear predictor without the event, and with it."""
    events: tuple[float, ...] = ()
    """The outcome's codes that are the event, if it comes by the horizon."""
    residuals: tuple[float, PositiveFloat] | None = None
    """For a measurement, the consortium's mean residual, and their spread."""

    @property
    def _weights(self) -> Floats:
        levels = 1 + bool(self.residuals)
        return np.sqrt([_COUNT_SHARE, *[(1 - _COUNT_SHARE) / levels] * levels])

    def contributions(self, rows: Cohort, known: Known) -> Vectors:
        outcome = known.context.outcome
        eta, had = standard_predictions(outcome, self.score, rows), _had_event(outcome, rows, self.events)
        apart = [(eta - np.where(had, self.means[1], self.means[0])) / self.spread]
        if self.residuals:
            apart.append((outcome.standardised(rows.outcome) - eta - self.residuals[0]) / self.residuals[1])
        return Vectors(self._weights[:, None] * np.vstack([np.ones(len(rows)), (np.array(apart) / _REACH).clip(-1, 1)]))

    def keep(self, total: Floats, known: Known) -> dict[str, float]:
        patients, *sums = total / self._weights
        patients, noise = max(patients, 1), (_REACH * Allowance(self.rho).sd / self._weights[-1]) ** 2
        # Each mean is shrunk toward the consortium's, as far as noise and chance can explain it.
        means = _REACH * np.array(sums) * patients / (patients**2 + (patients + noise) / _BETWEEN_SITES**2)
        higher = self.spread * means[0]
        error = self.residuals[1] * means[1] if self.residuals else 0.0
        return {self.adjustment.model: error, self.adjustment.null: error + higher}

    def demands(self) -> Demands:
        return Demands(self.score.all_terms, 1)


def keep_site_levels(
    context: StudyContext, allowance: Allowance, synthetic: Cohort, scores: Sequence[Score]
) -> Procedure[None]:
    """One round, in which each site finds its levels under the strongest of the scores, from its training patients."""
    outcome = context.outcome
    lines = np.nan_to_num([standard_predictions(outcome, score, synthetic) for score in scores])
    strongest = int(lines.var(axis=1).argmax())
    eta, codes = lines[strongest], _event_codes(outcome)
    had = _had_event(outcome, synthetic, codes)
    scale = Reference.of(outcome, scores[strongest], synthetic).residual_scale
    yield from ask(
        SiteLevels(
            rho=allowance.rho,
            part="training",
            score=scores[strongest],
            adjustment=SiteAdjustment(),
            spread=float(eta.std()) or 1,
            means=(np.average(eta, weights=~had + 1e-9), np.average(eta, weights=had + 1e-9)),
            events=codes,
            residuals=(0, scale) if outcome.link_type.has_scatter else None,
        )
    )


def adjusted_for_site(pooled: Table, allowance: Allowance, label: str) -> Procedure[Table]:
    """One round, for the table of the same score within sites. `label` keeps its levels apart from any others."""
    measuring, outcome = pooled.measuring, pooled.measuring.context.outcome
    adjustment = SiteAdjustment(model=f"{label} model", null=f"{label} null")
    patients, eta = pooled.outcomes.patients[0].clip(0) + 1e-9, pooled.points[0].mean(axis=1)
    events, residuals = pooled.outcomes.events, None
    if events is None:
        error = float(np.nan_to_num(pooled.observed[0].sum() - patients @ eta) / patients.sum())
        scale = measuring.reference.residual_scale
        sides, residuals = (patients, patients), (error, math.sqrt(max(scale**2 - error**2, scale**2 / 4)))
    else:
        sides = (patients - events).clip(1e-9), events.clip(1e-9)
    levels = SiteLevels(
        rho=(allowance * _LEVEL_SHARE).rho,
        score=measuring.score,
        adjustment=adjustment,
        spread=float(measuring.reference.eta.std()) or 1,
        means=(np.average(eta, weights=sides[0]), np.average(eta, weights=sides[1])),
        events=_event_codes(outcome),
        residuals=residuals,
    )
    _, (table,) = yield from both(
        ask(levels), replace(measuring, adjustment=adjustment).ranked(allowance * (1 - _LEVEL_SHARE))
    )
    return table


def _event_codes(outcome: Outcome) -> tuple[float, ...]:
    """The outcome's codes that are the event; none for a measurement."""
    if outcome.link_type.has_scatter:
        return ()
    return (EVENT,) if outcome.horizon else tuple(np.flatnonzero(counts_as_event(outcome)).tolist())


def _had_event(outcome: Outcome, rows: Cohort, codes: tuple[float, ...]) -> Flags:
    had = np.isin(rows.outcome, codes)
    return had & (rows.time <= outcome.horizon) if outcome.horizon and rows.time is not None else had
