"""Calibrating a private study's scores: first on the synthetic patients, and then by one noised total of residuals."""

import math
from collections.abc import Sequence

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
        model, own, values = known.context.outcome.rows, known.kept.get("model", 0.0) * self.own_intercept, []
        for line in self.lines:
            eta = line.eta(known.context, rows)
            values.append(line.weights[0] * model.level_residuals(rows, eta, line.nuisance))
            values.append(line.weights[1] * model.residuals(rows, eta + own, line.nuisance) * line.standardised(eta))
        return Vectors(np.nan_to_num(values, nan=0.0))

    def demands(self) -> Demands:
        return Demands(tuple(each.term for line in self.lines for each in line.score.terms), len(self.lines))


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
    context, rows = synthetic.real, synthetic.real.outcome.rows
    others = math.sqrt((1 - _LEADING_SHARE) / max(len(scores) - 1 + first_slope, 1) / (1 + _FURTHEST**2))
    first = math.sqrt(_LEADING_SHARE) if len(scores) > 1 or first_slope else 1.0
    lines, informations, dispersions = [], [], []
    for place, score in enumerate(scores):
        eta = synthetic.eta(score)
        dispersion = synthetic.dispersion_of(eta)
        nuisance = rows.nuisance(eta, rows.least_leniency, dispersion)
        weights = np.array([others if place else first, others * bool(place or first_slope)]) / nuisance.limit
        spread = max(float(eta.std()), 1e-6)
        information = rows.information(eta, nuisance) * context.binning.patients / synthetic.size
        centre = float(np.average(eta, weights=information + 1e-12))
        line = CalibrationLine(score=score, nuisance=nuisance, centre=centre, spread=spread, weights=tuple(weights))
        lines.append(line)
        falling, precision = rows.level_information(eta, nuisance, context.binning.patients)
        informations.append([falling, information @ (line.standardised(eta) * (eta - centre)), precision])
        dispersions.append(dispersion)
    query = NoisedCalibration(rho=allowance.rho, lines=tuple(lines), own_intercept=synthetic.model.own_intercepts)
    totals = (yield from ask(query)).total.reshape(-1, 2)

    calibrated, expected, prior = [], 0.0, _LEVEL_ERROR**2
    if like and like.uncertainty:
        expected = _shift_of(synthetic, like)
        prior = _LEVEL_DIFFERENCE**2 + (like.uncertainty.at_centre / context.outcome.unit) ** 2
    for line, total, told, dispersion in zip(lines, totals, informations, dispersions, strict=True):
        slopes = np.maximum(np.array(line.weights) * told[:2], 1e-12)
        (level, slope), (level_noise, slope_noise) = total / slopes, allowance.variance / slopes**2
        slope_sampling = dispersion / max(told[1] * line.spread, 1e-9)
        trust = prior / (prior + level_noise)
        shift = expected + trust * (level - expected)
        factor = max(1 + slope * _SLOPE_ERROR**2 / (_SLOPE_ERROR**2 + slope_noise + slope_sampling), LEAST_SLOPE)
        score = rescaled(context, line.score, factor) if line.weights[1] and line.score.terms else line.score
        score = levelled(synthetic, score, shift)
        known = Uncertainty(
            centre=round(context.outcome.centre + context.outcome.unit * (line.centre + shift), 6),
            at_centre=round(context.outcome.unit * math.sqrt(dispersion / told[2] + trust * level_noise), 6),
            of_slope=round(math.sqrt(slope_sampling * (1 + synthetic.model.noise_ratio)), 6),
        )
        calibrated.append(score.model_copy(update={"uncertainty": known if score.terms else None}))
        if len(calibrated) == 1:
            expected, prior = shift, _LEVEL_DIFFERENCE**2 + trust * level_noise
    return calibrated


def _shift_of(synthetic: SyntheticPatients, calibrated: Score) -> float:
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
