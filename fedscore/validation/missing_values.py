"""A score's figures for the patients who have all of its variables, and for those who lack some."""

from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure, ask
from fedscore.fitting.scored import Predictions
from fedscore.scores.score import Score
from fedscore.study.bins import SMALL_CELL, Binning
from fedscore.validation.findings import Stratum
from fedscore.validation.grouping import showable
from fedscore.validation.strata.measuring import measure_strata
from fedscore.validation.strata.queries import StratumSums
from fedscore.validation.strata.splits import ByGaps

GAP_LABELS = "none missing", "some missing"


def missing_shares(binning: Binning, score: Score) -> dict[str, float]:
    """For each of the score's variables that some patients lack, their share."""
    counts = {name: sum(each.spread.counts) for name, each in binning.predictors.items() if name in score.variables}
    return {name: 1 - count / binning.patients for name, count in counts.items() if count < binning.patients}


def by_missing(
    context: StudyContext, predictions: Predictions, score: Score, rounds: int
) -> Procedure[tuple[Stratum, ...] | None]:
    """None if nobody lacks a variable, and no strata if either group is too small. Patients are counted first."""
    if not (names := tuple(missing_shares(context.binning, score))):
        return None
    split = ByGaps(names=names)
    counts = yield from ask(StratumSums(predictions=predictions, split=split, outcomes=False))
    if counts.patients.round().min() < SMALL_CELL:
        return ()
    if (
        len(showable(context.outcome, (yield from ask(StratumSums(predictions=predictions, split=split)))))
        < split.count
    ):
        return ()
    return (yield from measure_strata(context, predictions, split, GAP_LABELS, rounds))
