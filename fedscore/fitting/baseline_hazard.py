"""The baseline hazard of a time to an event, where sites differ in risk and in how long they follow patients."""

from collections.abc import Sequence
from typing import NamedTuple

from fedscore.arrays import unstacked
from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure, ask
from fedscore.federation.subsets import EVERYONE, Subset
from fedscore.fitting.baseline_queries import BaselineSums, HazardShapeSums
from fedscore.fitting.scored import Predictions, Scored
from fedscore.outcomes.hazard_projection import HazardShape
from fedscore.scores.score import Score


class Shaped(NamedTuple):
    """The shape of the baseline hazard under each score. It is empty for an outcome without a time."""

    shapes: tuple[HazardShape, ...] = ()
    sites: int = 0
    short_sites: int = 0
    """How many of the sites stop following their patients short of the first horizon."""

    def given_to(self, predictions: Predictions) -> Predictions:
        """The predictions, with these shapes."""
        return tuple(scored.model_copy(update={"shapes": self.shapes}) for scored in predictions)


def hazard_shapes(context: StudyContext, predictions: Predictions, *, own_slope: bool = True) -> Procedure[Shaped]:
    """Estimate how the baseline hazard grows within sites. It takes one round, or none without a time."""
    if not context.outcome.hazard_intervals:
        return Shaped()
    totals = yield from ask(HazardShapeSums(predictions=predictions, own_slope=own_slope))
    shapes = tuple(map(context.outcome.shape, unstacked(totals.sums)))
    return Shaped(shapes, round(float(totals.sites)), round(float(totals.short_sites)))


def projecting(context: StudyContext, predictions: Predictions) -> Procedure[Predictions]:
    """The predictions, ready to be set against outcomes also at sites whose follow-up stops short of the horizon."""
    return (yield from hazard_shapes(context, predictions)).given_to(predictions)


def match_observed(
    context: StudyContext, subset: Subset, scores: Sequence[Score], shaped: Shaped
) -> Procedure[list[Score]]:
    """Move each score's baseline until its mean risk by each horizon is the mean of the sites' own observed risks.

    Breslow's baseline, which the scores come with, is right for one site. Pooled over several, it drifts with time
    toward that of the sites whose patients stay at risk the longest.
    """
    if shaped.sites < 2:
        return list(scores)
    totals = yield from ask(BaselineSums(predictions=shaped.given_to((Scored(subset=subset, scores=tuple(scores)),))))
    return [
        score.model_copy(update={"link": context.outcome.matched(score.link, sums)})
        for score, sums in zip(scores, totals.lines(), strict=True)
    ]


def projection_errors(context: StudyContext, scores: Sequence[Score]) -> Procedure[list[float]]:
    """The standard error of each score's log baseline hazard, if it rests on weights or projection; and else 0."""
    predictions = (Scored(subset=EVERYONE, scores=tuple(scores)),)
    shaped = yield from hazard_shapes(context, predictions, own_slope=False)
    always = context.outcome.is_weighted or context.outcome.is_standardised
    if not ((shaped.sites > 1 and shaped.short_sites) or (shaped.sites and always)):
        return [0.0] * len(scores)
    totals = yield from ask(BaselineSums(predictions=shaped.given_to(predictions)))
    return [context.outcome.level_error(sums) for sums in totals.lines()]
