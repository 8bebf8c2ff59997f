"""Fitting the intercept that makes a finished score right on average over the consortium."""

from collections.abc import Sequence

from fedscore.errors import InputError
from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure, ask, both
from fedscore.federation.site import Site
from fedscore.federation.subsets import Subset
from fedscore.fitting.baseline_hazard import hazard_shapes, match_observed
from fedscore.fitting.predictions import AboutPredictions, OutcomeTotals, linear_predictors
from fedscore.fitting.scored import Scored
from fedscore.scores.score import Score

_NEAR_SHIFT = 2.0
"""In standard units. One round gives a shorter shift of the intercept precisely; after a longer one it is repeated."""

_MOST_SHIFTS = 20
"""Enough to bring back an intercept that is as far out as sites let a prediction be."""


class InterceptSums(AboutPredictions[OutcomeTotals]):
    """For each score: the observed and the expected outcome, summed over all patients."""

    name = "anchoring"
    Answer = OutcomeTotals

    def answer(self, site: Site) -> OutcomeTotals:
        rows, lines = linear_predictors(site, self.predictions)
        return OutcomeTotals.of(self.outcome(site).intercept_sums(site.cohort, rows, eta) for eta in lines)


def fit_intercept(context: StudyContext, subset: Subset, scores: Sequence[Score]) -> Procedure[list[Score]]:
    """Give each score the consortium's intercept, so that its predictions are right on average over the subset."""
    shaping = hazard_shapes(context, (Scored(subset=subset, scores=tuple(scores)),), own_slope=False)
    shifted, shaped = yield from both(_shift(context, subset, scores), shaping)
    return (yield from match_observed(context, subset, shifted, shaped))


def _shift(context: StudyContext, subset: Subset, scores: Sequence[Score]) -> Procedure[list[Score]]:
    shifted = list(scores)
    unsettled = list(range(len(scores)))
    for _ in range(_MOST_SHIFTS):
        scored = Scored(subset=subset, scores=tuple(shifted[place] for place in unsettled))
        totals = yield from ask(InterceptSums(predictions=(scored,)))
        shifts = dict(zip(unsettled, map(context.outcome.fit_intercept, totals.lines()), strict=True))
        for place, (shift, link) in shifts.items():
            intercept = shifted[place].intercept + context.outcome.unit * float(shift)
            shifted[place] = shifted[place].model_copy(update={"intercept": intercept, "link": link})
        if not (unsettled := [place for place, (shift, _) in shifts.items() if abs(shift) > _NEAR_SHIFT]):
            return shifted
    raise InputError("no intercept makes the score right on average: its predictions are too far apart")
