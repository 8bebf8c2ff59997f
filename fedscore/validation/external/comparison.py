"""A score from elsewhere on all the patients, and its paired differences from other predictions."""

from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure, ask, both
from fedscore.fitting.baseline_hazard import projecting
from fedscore.fitting.scored import Predictions
from fedscore.outcomes.concordance import share_of_pairs
from fedscore.outcomes.means import Means
from fedscore.scores.performance import Estimate, Performance
from fedscore.validation.calibration_curve import net_benefit, thresholds
from fedscore.validation.distribution import Distribution, distribute, on_everyone
from fedscore.validation.evidence import Fields, field, gathered, measure_with_calibration
from fedscore.validation.external.external_models import ExternalModel
from fedscore.validation.external.queries import CONTRAST_UNIT, Contrast, Differences
from fedscore.validation.findings import Calibration, Rival
from fedscore.validation.net_benefit import net_benefits

SLOPE_ROUNDS = 12
"""A score from elsewhere may be far from calibrated. Fits that settle sooner stop sooner."""


def measure_external(
    context: StudyContext, external: ExternalModel
) -> Procedure[tuple[Performance, Calibration | None, Distribution]]:
    """Its figures, its calibration and its patients. A card's thresholds are its totals."""
    score, card = external.score, external.card
    (performance, calibration), spread = yield from both(
        measure_with_calibration(context, on_everyone(score), SLOPE_ROUNDS), distribute(context, score, card)
    )
    # Every table is of the same groups, so that no two differ by a few patients.
    shown: Fields = {"groups": spread.groups}
    if card and len(context.outcome.scale.thresholds):
        labels, risks = zip(*map(external.threshold, spread.lowest[1:]), strict=True) if spread.lowest[1:] else ((), ())
        shown["thresholds"] = thresholds(spread.totals, labels, risks)
        # A table's risks may fall as the total rises, and then a threshold of risk is no threshold of totals.
        rising = external.predicts and list(risks) == sorted(set(risks))
        starts = [(risk, start) for start, risk in enumerate(risks, 1) if rising]
        shown["net_benefit"] = net_benefit(spread.totals.observed, spread.totals.weight, starts)
    return performance, calibration and calibration.model_copy(update=shown), spread


def weigh_up(
    context: StudyContext, predictions: Predictions, rival: ExternalModel | None, *, predicts: bool = True
) -> Procedure[Fields]:
    """The net benefit of one line of predictions if it `predicts` risks, and any rival on the same patients."""
    beside = (
        tuple(each.model_copy(update={"scores": (*each.scores, rival.score)}) for each in predictions) if rival else ()
    )
    both_predict = predicts and rival is not None and rival.predicts
    procedures = [field("net_benefit", net_benefits(context, beside if both_predict else predictions))] * predicts
    return gathered(procedures + ([field("rival", _compare(context, beside, rival, both_predict))] if rival else []))


def _compare(context: StudyContext, beside: Predictions, rival: ExternalModel, both_predict: bool) -> Procedure[Rival]:
    def contrast() -> Procedure[Differences]:
        return (yield from ask(Contrast(predictions=(yield from projecting(context, beside)))))

    (performance, calibration, _), totals = yield from both(measure_external(context, rival), contrast())
    difference = {}
    if totals.concordance["pairs"] > 1e-8:
        value, error = share_of_pairs(totals.concordance)
        difference[performance.headline[0]] = Estimate.around(value, error**2)
    if both_predict:
        unit = CONTRAST_UNIT * context.outcome.error_unit**2
        difference[context.outcome.scale.squared_error] = Means(totals.squared_error).estimate(0, unit)
    return rival.shown(
        Rival(name=rival.score.name, external=performance, calibration=calibration, difference=difference)
    )
