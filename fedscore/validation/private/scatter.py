"""Prediction intervals for a measured outcome, from a noised histogram of the residuals' tails."""

import math

import numpy as np
from scipy.special import ndtr, ndtri

from fedscore.arrays import Floats
from fedscore.data.cohort import Cohort
from fedscore.federation.context import StudyContext
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.rounds import Procedure, ask
from fedscore.scores.score import Score
from fedscore.validation.prediction_intervals import MOST_GROUPS, TAIL, optimism_of_weights, rounded_scatter
from fedscore.validation.private.cells.residual_bins import ResidualBins
from fedscore.validation.private.query import NoisedTable
from fedscore.validation.private.reference import Reference
from fedscore.validation.private.splits import ByScore

_COARSE, _FINE = np.array([0.7, 1.3, 2, 3]), np.array([0.25, 0.5, 0.8, 1.1, 1.5, 2, 2.5, 3.2, 4.5, 7])
"""The distances at which each tail is counted, in the expected root mean square of the residuals."""
_PATIENTS_A_GROUP, _FEWEST_IN_GROUP = 200, 240
"""For each unit of the noise, and at least: a tail then holds five times the noise, and six patients."""
_TAIL_PRIOR = 0.012
"""How far the share beyond a distance is expected to lie from a normal's, beside half of that share itself."""


def with_scatter(context: StudyContext, allowance: Allowance, synthetic: Cohort, score: Score) -> Procedure[Score]:
    """One round, for a score that was fitted on everyone with its patients' scatter. A risk needs none."""
    outcome, patients = context.outcome, context.binning.patients
    if not outcome.link_type.has_scatter:
        return score
    reference = Reference.of(outcome, score, synthetic)
    room = patients / max(_PATIENTS_A_GROUP * allowance.sd, _FEWEST_IN_GROUP)
    edges = reference.edges(int(min(room, MOST_GROUPS)))
    steps = _FINE if patients > 2 * MOST_GROUPS * _PATIENTS_A_GROUP * allowance.sd else _COARSE
    cells = ResidualBins(edges=tuple((reference.residual_scale * np.append(-steps[::-1], steps)).tolist()))
    query = NoisedTable(rho=allowance.rho, score=score, groups=ByScore(edges=edges), cells=cells)
    ((noised,),) = query.read((yield from ask(query)).total, allowance.sd)
    counts = noised.sums.reshape(len(edges) + 1, -1)
    below, above = (
        np.array([_distance(own, steps, noised.sd) for own in side]) * reference.residual_scale
        for side in (counts, counts[:, ::-1])
    )
    optimism = optimism_of_weights(patients, score)
    scatter = rounded_scatter(outcome, reference.points(edges).mean(axis=1), optimism * below, optimism * above)
    return score.model_copy(update={"link": score.link.model_copy(update={"scatter": scatter})})


def _distance(counts: Floats, steps: Floats, sd: float) -> float:
    """How far out the tail that comes first holds `TAIL`. It is drawn toward a normal's as far as noise hides it."""
    patients, normal = max(float(counts.sum()), 1), ndtr(-steps)
    beyond = counts[: len(steps)].cumsum()[::-1] / patients
    prior, noise = (_TAIL_PRIOR + normal / 2) ** 2, np.arange(len(steps), 0, -1) * (sd / patients) ** 2
    shares = (normal + (beyond - normal) * prior / (prior + noise)).clip(0.5 / (patients + 2), 1 - TAIL)
    deviates = np.maximum.accumulate(-ndtri(np.minimum.accumulate(shares))) + 1e-9 * steps
    wanted = -ndtri(TAIL)
    if deviates[-1] < wanted:
        return float(steps[-1] * min(wanted / max(deviates[-1], 1e-9), math.e))
    return float(np.interp(wanted, deviates, steps))
