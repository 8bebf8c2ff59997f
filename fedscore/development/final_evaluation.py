"""The last rounds of a run: the front is calibrated, while the evidence on the chosen score is gathered."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from fedscore.development.cross_validation import held_out
from fedscore.development.searching import Found
from fedscore.development.selection_error import with_selection_error
from fedscore.development.shrinkage import calibrate
from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure, both
from fedscore.scores.front import Member
from fedscore.scores.score import Score
from fedscore.search.budgets import NULL, Budget
from fedscore.validation.distribution import distribute, on_everyone
from fedscore.validation.evidence import Fields, by_stratum, describe, field, gathered, measure_with_calibration
from fedscore.validation.external.comparison import weigh_up
from fedscore.validation.external.external_models import ExternalModel
from fedscore.validation.instability import instability_from_folds
from fedscore.validation.measuring import SLOPE_ROUNDS, measure
from fedscore.validation.proportional_hazards import proportional_hazards
from fedscore.validation.sample_size import sample_size
from fedscore.validation.sites import SiteGroups
from fedscore.validation.weight_intervals import refit


@dataclass(frozen=True)
class Repeats:
    """The search again: without each fold of patients and, for the final score's form, without each fold of sites."""

    by_fold: Sequence[Found]
    by_sites: Sequence[Found]


def final_evaluation(
    context: StudyContext,
    members: Mapping[Budget, Member],
    slopes: Mapping[Budget, float],
    final: Budget,
    repeats: Repeats,
    site_groups: SiteGroups | None,
    rival: ExternalModel | None,
) -> Procedure[tuple[dict[Budget, Member], Fields]]:
    """The calibrated members, and the fields of their `Validation`. With no roster, only the headline figures."""
    out_of_fold = held_out(repeats.by_fold, [final])
    at_unseen_sites = held_out(repeats.by_sites, [final])
    member = members[final]
    measuring = []
    if out_of_fold and final == NULL:
        # A fold's intercept is lower the more events it left out, so the folds' own would rank patients backwards.
        out_of_fold = on_everyone(member.score)
        at_unseen_sites = ()

    def finished() -> Procedure[tuple[dict[Budget, Member], Fields]]:
        calibrated = yield from calibrate(context, members, slopes)
        published, by_fold = calibrated[final].score, [each.scores[final].score for each in repeats.by_fold]
        describing = [field("instability", instability_from_folds(context, published, by_fold))]
        if site_groups:
            describing.append(_distribution(context, published))
        return calibrated, (yield from gathered(describing))

    def cross_validated() -> Procedure[Fields]:
        performance, calibration = yield from measure_with_calibration(context, out_of_fold, SLOPE_ROUNDS)
        return {"cross_validation": performance, "calibration": calibration}

    def leaving_sites_out() -> Procedure[Fields]:
        return {
            "leaving_sites_out": (yield from measure_with_calibration(context, at_unseen_sites, SLOPE_ROUNDS + 1))[0]
        }

    if out_of_fold and final != NULL:
        measuring.append(weigh_up(context, out_of_fold, rival))
    if at_unseen_sites:
        measuring.append(leaving_sites_out())
    if out_of_fold and site_groups:
        measuring += [
            cross_validated(),
            by_stratum(
                context, site_groups, member.score, out_of_fold, at_unseen_sites or out_of_fold, SLOPE_ROUNDS + 1
            ),
        ]
    elif out_of_fold:
        measuring.append(field("cross_validation", measure(context, out_of_fold)))
    if site_groups:
        measuring += [
            describe(context, site_groups, member.score),
            field("weights", refit(context, member.score, SLOPE_ROUNDS)),
        ]
    (calibrated, spread), fields = yield from both(finished(), gathered(measuring))
    if out_of_fold and final.is_searched:
        fields["cross_validation"] = with_selection_error(fields["cross_validation"], slopes[final])

    scores = [each.scores[final].score for each in (*repeats.by_fold, *repeats.by_sites)]
    chosen = Counter(name for score in scores for name in score.variables)
    fields |= {"repeats": len(scores), "chosen": dict(chosen.most_common()), "horizon": context.outcome.horizon}
    if (overall := fields.get("overall")) and member.gain:
        fields["sample_size"] = sample_size(context, member.gain, overall.observed.value)
    return calibrated, fields | spread


def _distribution(context: StudyContext, score: Score) -> Procedure[Fields]:
    if not score.terms:
        return {}
    card = score if score.has_points else None
    found, hazards = yield from both(distribute(context, score, card), proportional_hazards(context, score))
    return {"distribution": found.groups, "incidence": found.incidence, "proportional_hazards": hazards}
