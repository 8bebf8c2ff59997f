"""Calibrating a private study's scores: first on the synthetic patients, and then by one noised total of residuals."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from pydantic import Field

from fedscore.arrays import Floats
from fedscore.data.cohort import Cohort
from fedscore.federation.context import StudyContext
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.privacy.bounded import Known, SummedQuery
from fedscore.federation.privacy.contributions import Vectors
from fedscore.federation.query import Demands
from fedscore.federation.rounds import Procedure, ask
from fedscore.fitting.forms import FORMS
from fedscore.fitting.row_predictions import row_predictions
from fedscore.fitting.slopes import LEAST_SLOPE, rescaled
from fedscore.outcomes.row_models import Nuisance
from fedscore.records import Record
from fedscore.scores.links import Identity
from fedscore.scores.score import Score, Uncertainty
from fedscore.synthesis.patients import SyntheticPatients
from fedscore.terms.grammar import FIGURES, significant

_FURTHEST = 2.0
"""In the slope's sum, a linear predictor counts as at most so many standard deviations from the mean."""
_LEADING_SHARE = 0.4
"""Of the bound's square, for the level of the first score, which is the one to be used."""
_LEVEL_ERROR, _LEVEL_DIFFERENCE, _SLOPE_ERROR = 0.3, 0.07, 0.08
"""Prior standard deviations: of the first score's level, of another's about it, and of another's slope about 1."""


class CalibrationLine(Record):
    """One score, with what its two sums are multiplied by."""

    score: Score
    nuisance: Nuisance
    centre: float
    spread: float = Field(gt=0)
    """Of its linear predictor."""
    weights: tuple[float, float]

    def eta(self, context: StudyContext, rows: Cohort) -> Floats:
        """Each row's linear predictor, in standard units."""
        return (row_predictions(self.score, rows) - context.outcome.centre) / context.outcome.unit

    def standardised(self, eta: Floats) -> Floats:
        """What the residual is multiplied by, for the slope."""
        return ((eta - self.centre) / self.spread).clip(-_FURTHEST, _FURTHEST)


class NoisedCalibration(SummedQuery):
    """For each score: the sum of its residuals, and their sum with the score's predictions as weights."""

    name = "noised calibration"

    lines: tuple[CalibrationLine, ...] = Field(min_length=1)
    own_intercept: bool
    """Whether the slopes are those within sites. The levels are always the consortium's."""

    def contributions(self, rows: Cohort, known: Known) -> Vectors:
        model, values = known.context.outcome.rows, []
        for line in self.lines:
            eta = line.eta(known.context, rows)
            own = known.kept.get(line.nuisance.kept("model"), 0.0) * self.own_intercept
            values.append(line.weights[0] * model.level_residuals(rows, eta, line.nuisance))
            values.append(line.weights[1] * model.residuals(rows, eta + own, line.nuisance) * line.standardised(eta))
        return Vectors(np.nan_to_num(values, nan=0.0))

    def demands(self) -> Demands:
        return Demands(tuple(term for line in self.lines for term in line.score.all_terms), len(self.lines))


def levelled(synthetic: SyntheticPatients, score: Score, shift: float = 0.0) -> Score:
    """The score as it is published: rounded, with the baseline that gives the census's outcomes, and then shifted."""
    context, form = synthetic.real, FORMS[score.form]
    score = form.with_round_weights(score)
    eta = synthetic.eta(score)
    level, link = context.outcome.linked(np.array(context.outcome.rows.nuisance(eta - eta.mean()).levels) + shift)
    intercept = score.intercept + context.outcome.unit * (level - float(eta.mean()))
    return form.with_round_intercept(context, score.model_copy(update={"intercept": intercept, "link": link}))


def calibrate_scores(
    synthetic: SyntheticPatients,
    scores: Sequence[Score],
    allowance: Allowance,
    first_slope: bool = False,
    like: Score | None = None,
) -> Procedure[list[Score]]:
    """One round. The first score gets the most exact level, and keeps its slope unless `first_slope`.

    Where the noise is large, the levels stay near that of a score `like` them, which has been calibrated already.
    """
    others = math.sqrt((1 - _LEADING_SHARE) / max(len(scores) - 1 + first_slope, 1) / (1 + _FURTHEST**2))
    first = math.sqrt(_LEADING_SHARE) if len(scores) > 1 or first_slope else 1.0
    weights = [(first, others * first_slope), *[(others, others)] * (len(scores) - 1)]
    planned = [_Planned.of(synthetic, score, own) for score, own in zip(scores, weights, strict=True)]
    lines = tuple(each.line for each in planned)
    query = NoisedCalibration(rho=allowance.rho, lines=lines, own_intercept=synthetic.model.own_intercepts)
    totals = (yield from ask(query)).total.reshape(-1, 2)

    level = _Level(0.0, _LEVEL_ERROR**2)
    if like and like.uncertainty:
        error = like.uncertainty.at_centre / synthetic.real.outcome.unit
        level = _Level(shift_of(synthetic, like), _LEVEL_DIFFERENCE**2 + error**2)
    leading, level = planned[0].calibrated(synthetic, totals[0], allowance.variance, level)
    level = _Level(level.shift, level.variance + _LEVEL_DIFFERENCE**2)
    rest = zip(planned[1:], totals[1:], strict=True)
    return [leading, *(each.calibrated(synthetic, total, allowance.variance, level)[0] for each, total in rest)]


class _Level(NamedTuple):
    """A normal belief about how far a score must move from where `levelled` puts it."""

    shift: float
    variance: float


class _Planned(NamedTuple):
    """A score's line in the query, with what the synthetic patients say of its two sums."""

    line: CalibrationLine
    responses: Floats
    """How fast each sum falls, with the level and with the slope."""
    sampling: Floats
    """The sampling variances of the level and the slope."""

    @classmethod
    def of(cls, synthetic: SyntheticPatients, score: Score, weights: tuple[float, float]) -> "_Planned":
        rows, patients, eta = synthetic.real.outcome.rows, synthetic.real.binning.patients, synthetic.eta(score)
        dispersion = synthetic.dispersion_of(eta)
        nuisance = rows.nuisance(eta, rows.least_leniency, dispersion)
        information = rows.information(eta, nuisance) * patients / synthetic.size
        line = CalibrationLine(
            score=score,
            nuisance=nuisance,
            centre=float(np.average(eta, weights=information + 1e-12)),
            spread=max(float(eta.std()), 1e-6),
            weights=(weights[0] / nuisance.limit, weights[1] / nuisance.limit),
        )
        with_level, precision = rows.level_information(eta, nuisance, patients)
        with_slope = float(information @ (line.standardised(eta) * (eta - line.centre)))
        responses = np.maximum(np.multiply(line.weights, [with_level, with_slope]), 1e-12)
        return cls(line, responses, dispersion / np.maximum([precision, with_slope * line.spread], 1e-9))

    def calibrated(
        self, synthetic: SyntheticPatients, total: Floats, noise: float, prior: _Level
    ) -> tuple[Score, _Level]:
        """The score, moved as far as its noised sums bear out, and its level."""
        outcome, score = synthetic.real.outcome, self.line.score
        (shift, tilt), (shift_noise, tilt_noise) = total / self.responses, noise / self.responses**2
        trust = prior.variance / (prior.variance + shift_noise)
        level = _Level(prior.shift + trust * (shift - prior.shift), trust * shift_noise)
        if not score.terms:
            return levelled(synthetic, score, level.shift).model_copy(update={"uncertainty": None}), level
        if self.line.weights[1]:
            slope = 1 + tilt * _SLOPE_ERROR**2 / (_SLOPE_ERROR**2 + tilt_noise + self.sampling[1])
            score = rescaled(synthetic.real, score, max(slope, LEAST_SLOPE))
        known = Uncertainty(
            centre=round(outcome.centre + outcome.unit * (self.line.centre + level.shift), 6),
            at_centre=round(outcome.unit * math.sqrt(self.sampling[0] + level.variance), 6),
            of_slope=round(math.sqrt(self.sampling[1] * (1 + synthetic.model.noise_ratio)), 6),
        ).widened(score.term_count)
        return levelled(synthetic, score, level.shift).model_copy(update={"uncertainty": known}), level


def shift_of(synthetic: SyntheticPatients, calibrated: Score) -> float:
    """How far calibration has moved a score from where `levelled` puts it, whatever its link holds of the level."""
    outcome, shifts = synthetic.real.outcome, np.linspace(-3 * _LEVEL_ERROR, 3 * _LEVEL_ERROR, 9)

    def mean_prediction(score: Score) -> float:
        return float(score.link.predict(outcome.centre + outcome.unit * synthetic.eta(score)).mean())

    means = [mean_prediction(levelled(synthetic, calibrated, shift)) for shift in shifts.tolist()]
    return float(np.interp(mean_prediction(calibrated), means, shifts))


def with_scatter_of(synthetic: SyntheticPatients, measured: Score, score: Score) -> Score:
    """The score with another's measured scatter, widened or narrowed by the ratio of their residuals' spreads."""
    if not isinstance(measured.link, Identity) or not (scatter := measured.link.scatter):
        return score
    ratio = math.sqrt(synthetic.dispersion_of(synthetic.eta(score)) / synthetic.dispersion_of(synthetic.eta(measured)))
    below, above = (
        tuple(significant(ratio * each, FIGURES) for each in side) for side in (scatter.below, scatter.above)
    )
    link = score.link.model_copy(update={"scatter": scatter.model_copy(update={"below": below, "above": above})})
    return score.model_copy(update={"link": link})
