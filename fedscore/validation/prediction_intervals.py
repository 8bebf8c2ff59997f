"""Prediction intervals for a continuous outcome, from the consortium's counts of residuals.

Residuals are divided by their mean size among patients with like predictions, and the interval's ends are quantiles of
the result nearby, as in locally weighted conformal prediction. So it follows a skewed outcome, and a spread that
grows with the prediction, without assuming a distribution.
"""

import math
from collections.abc import Sequence

import numpy as np

from fedscore.arrays import Flags, Floats
from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure, ask
from fedscore.federation.subsets import EVERYONE
from fedscore.fitting.scored import Scored
from fedscore.outcomes import Outcome
from fedscore.scores.links.scatter import Scatter
from fedscore.scores.performance import Performance
from fedscore.scores.score import Score
from fedscore.terms.grammar import significant
from fedscore.validation.grouping import runs
from fedscore.validation.queries import HISTOGRAM_EDGES, PredictionHistogram
from fedscore.validation.residuals import STEPS, ResidualCounts, ResidualHistogram

TAIL = 0.025
"""The share of patients beyond each end of a 95% interval."""
_FEWEST_IN_GROUP = 80
"""Enough to know the mean size of a group's residuals to within about a tenth."""
_FEWEST_FOR_QUANTILE = 240
"""Six patients beyond each end. Quantiles are local, since an outcome's skew changes near the ends of its range."""
MOST_GROUPS = 8
"""Each is a row of the printed score."""
_BORROWED = 10
"""Patients' worth of everyone's mean residual that a group starts from, so that none has a spread of zero."""


def with_scatter(
    context: StudyContext,
    scores: Sequence[Score],
    out_of_fold: Sequence[Performance | None] = (),
    local: tuple[str, ...] = (),
) -> Procedure[list[Score]]:
    """Scores that were fitted on everyone, each with its patients' scatter. Scores of a risk come back as they are.

    `out_of_fold` holds each score's figures on unseen patients, where there are any. The `local` sites have intercepts
    of their own.
    """
    if not context.outcome.link_type.has_scatter:
        return list(scores)
    predictions = (Scored(subset=EVERYONE, scores=tuple(scores)),)
    histograms = yield from ask(PredictionHistogram(predictions=predictions))
    sums = yield from ask(
        ResidualHistogram(predictions=predictions, edges=tuple(map(_edges, histograms.patients)), local=local)
    )
    finished = []
    for line, score in enumerate(scores):
        filled = sums.counts[line].sum(axis=1) > 1e-6
        # Sampling weights then add up to the patients whom they are as precise as.
        own = ResidualCounts._make(field[line][filled] / context.outcome.design_effect for field in sums)
        optimism = _optimism(context.outcome, own, score, out_of_fold[line] if out_of_fold else None)
        link = score.link.model_copy(update={"scatter": _scatter(context.outcome, own, optimism)})
        finished.append(score.model_copy(update={"link": link}))
    return finished


def _edges(counts: Floats) -> tuple[float, ...]:
    """Where groups of like predictions start, given the patients in each histogram bin."""
    groups = runs(counts, max(_FEWEST_IN_GROUP, counts.sum() / (MOST_GROUPS + 0.5)))
    return tuple(HISTOGRAM_EDGES[group[0] - 1].item() for group in groups[1:])


def _optimism(outcome: Outcome, sums: ResidualCounts, score: Score, out_of_fold: Performance | None) -> float:
    """How many times larger a new patient's residual is than that of one whom the score was fitted on.

    It is at least what the weights alone give. Only the folds show what the choice of terms adds.
    """
    unseen = out_of_fold.pooled[outcome.figure("mae")].value if out_of_fold else None
    return max(optimism_of_weights(sums.counts.sum(), score), (unseen or 0) / (outcome.unit * _mean_size(sums)))


def optimism_of_weights(patients: float, score: Score) -> float:
    """The same ratio as least squares gives it for so many weights (Akaike's final prediction error)."""
    parameters = 1 + sum(each.weight != 0 for each in score.terms)
    return math.sqrt((patients + parameters) / max(patients - parameters, 1))


def _scatter(outcome: Outcome, sums: ResidualCounts, optimism: float) -> Scatter:
    patients = sums.counts.sum(axis=1)
    sizes = (sums.absolute + _BORROWED * _mean_size(sums)) / (patients + _BORROWED)
    nearby = (_nearby(patients, group) for group in range(len(patients)))
    low, high = np.transpose([_quantiles(sums.counts[each].round(6), sizes[each]) for each in nearby])
    return rounded_scatter(outcome, sums.eta / patients, -optimism * sizes * low, optimism * sizes * high)


def rounded_scatter(outcome: Outcome, eta: Floats, below: Floats, above: Floats) -> Scatter:
    """A scatter as a score holds it, from each group's linear predictor and distances in standard units."""
    centres = (outcome.centre + outcome.unit * eta).round(2 - math.floor(math.log10(outcome.unit)))
    at, kept = np.unique(centres, return_index=True)
    lower, upper = (
        tuple(significant(distance, 3) for distance in (outcome.unit * side.clip(0))[kept].tolist())
        for side in (below, above)
    )
    return Scatter(at=tuple((at + 0.0).tolist()), below=lower, above=upper)


def _nearby(patients: Floats, group: int) -> Flags:
    """A group with as few of its neighbours as make enough patients for a quantile; or else every group."""
    apart = np.abs(np.arange(len(patients)) - group)
    enough = patients @ (apart[:, None] <= np.arange(len(patients))) >= min(_FEWEST_FOR_QUANTILE, patients.sum() - 0.5)
    return np.asarray(apart <= enough.argmax())


def _mean_size(sums: ResidualCounts) -> float:
    """The mean absolute residual, or the finest step if the fit is closer than that."""
    return max(float(sums.absolute.sum() / sums.counts.sum()), float(np.abs(STEPS).min()))


def _quantiles(counts: Floats, sizes: Floats) -> Floats:
    """The multiples of a group's size that a new patient's residual falls below, and above, with chance `TAIL`."""
    multiples = np.unique(STEPS / sizes[:, None])
    under = np.sum(
        [np.interp(multiples * size, STEPS, [0, *own.cumsum()]) for own, size in zip(counts, sizes, strict=True)], 0
    )
    # A new residual is under the kth of n with chance k/(n + 1), and the kth is where k - 1/2 have been counted.
    # Under 20 patients no k is far enough out, and the end of the outermost filled cell stands in.
    outside = max(TAIL * (under[-1] + 1) - 0.5, 1e-6)
    return np.asarray(np.interp([outside, under[-1] - outside], under, multiples))
