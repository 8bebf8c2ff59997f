"""The steps of a private study: a few noised totals give synthetic patients, and the search runs on those."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from fedscore.binning.agreement import Agreement, agree_binning
from fedscore.development.directions import contradicted_trends
from fedscore.development.private_refitting import refit_score
from fedscore.development.recommendation import beyond_chance, members_of, smallest_near_best
from fedscore.development.searching import Found, search
from fedscore.development.steps import Finished, Steps
from fedscore.errors import TooNoisyError
from fedscore.federation.context import StudyContext
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.rounds import Consortium, Procedure, both, metered, together
from fedscore.federation.subsets import EVERYONE
from fedscore.scores.front import Member
from fedscore.scores.performance import Estimate
from fedscore.scores.score import Score
from fedscore.search.budgets import NULL, Budget
from fedscore.study.search import Form
from fedscore.study.study import Study
from fedscore.synthesis.calibration import calibrate_scores, levelled, with_scatter_of
from fedscore.synthesis.causes import refit_competing, with_competing
from fedscore.synthesis.modelling import COMPETING_SHARE, ON_TRAINING_ALONE, model_patients
from fedscore.synthesis.patients import SyntheticPatients
from fedscore.synthesis.redevelopment import instability_from_model
from fedscore.terms import Term
from fedscore.validation.evidence import Fields
from fedscore.validation.external.external_models import ExternalModel
from fedscore.validation.external.private_procedure import survey_existing
from fedscore.validation.private.comparison import Existing
from fedscore.validation.private.front import is_worth_adjusting, measure_front
from fedscore.validation.private.patients import describe_patients
from fedscore.validation.private.site_levels import keep_site_levels
from fedscore.validation.sample_size import sample_size

Outcome = TypeVar("Outcome")

_CENSUS, _MODEL, _REFIT, _CALIBRATION, _DESCRIPTION = 0.13, 0.65, 0.14, 0.04, 0.04
"""Shares of development's budget. What the held-out patients do not pay of the model's measures the front."""
_SURVEY = 0.03
"""From the model, to learn what an existing score predicts, if there is one to compare."""
_SITE_LEVELS = 0.03
"""Of the model's share, for each site's mean prediction, where the held-out figures are adjusted for site."""
_MOVED_TO_REFIT = 0.35
"""From the model, where only a regression is asked for, since its weights are then the result."""


def for_development(allowance: Allowance, study: Study) -> Allowance:
    """A study's budget, less the share that it keeps for edits."""
    return allowance * (1 - (study.privacy.edits if study.privacy else 0))


class PrivateSteps(Steps):
    """It spends the study's budget, less the share that is kept for edits."""

    _synthetic: SyntheticPatients
    _found: Found
    _for_front: Allowance
    _adjusted = False
    """Whether the held-out figures are adjusted for site."""
    _for_levels: Allowance | None = None
    """For the sites' levels, if they are needed and not kept already."""
    _existing: Existing | None = None
    _calibrated: Score | None = None
    """A score that has been calibrated on these patients already, if there is one."""

    def __init__(self, consortium: Consortium, study: Study, seed: int, compare: bool, allowance: Allowance) -> None:
        super().__init__(consortium, study, seed, compare)
        self._validated = study.search.select == "validated"
        self._allowance = allowance
        self._notes: tuple[str, ...] = ()
        moved = _MOVED_TO_REFIT * study.search.regression_only
        self._for_model, self._for_refit = allowance * (_MODEL - moved), allowance * (_REFIT + moved)
        self._for_calibration, self._for_description = allowance * _CALIBRATION, allowance * _DESCRIPTION

    def agree_binning(self) -> Agreement:
        census = self._allowance * _CENSUS
        agreeing = metered(agree_binning(self.study, allowance=census, sites=len(self.consortium.sites)))
        agreement, spent = self.consortium.run(agreeing, "Agreeing on cut points")
        for name in sorted(set(self.study.search.required) - agreement.binning.predictors.keys()):
            raise TooNoisyError(f"whether the required predictor {name!r} varies")
        self._for_model = replace(self._for_model, rho=self._for_model.rho + census.rho - spent)
        return agreement

    def take_up(self, context: StudyContext, rival: ExternalModel) -> list[str]:
        allowance = self._allowance * _SURVEY
        self._for_model = replace(self._for_model, rho=self._for_model.rho - allowance.rho)
        self._existing, notes = self._run(
            context, survey_existing(context, allowance, rival), "Checking the existing score"
        )
        self.rival = rival
        return notes

    def search(self, context: StudyContext, forms: tuple[Form, ...]) -> dict[Budget, Member]:
        self._synthetic = synthetic = self.synthetic_patients(context)
        self.synthetic_model = synthetic.model
        found = synthetic.run(search(synthetic.context, EVERYONE, forms, self.seed))
        share = context.binning.patients / synthetic.size
        scores = {
            budget: replace(each, score=levelled(synthetic, _without_errors(each.score)), loss=each.loss * share)
            for budget, each in found.scores.items()
        }
        self._found = replace(found, scores=scores)
        members = members_of(context, self._found)
        if not self._validated:
            return members
        return {
            budget: member.model_copy(update={"gain": max(float(gain), 0.0)})
            for budget, member in members.items()
            for gain in [context.outcome.gain(scores[NULL].loss, scores[budget].loss, context.binning.patients)]
        }

    def synthetic_patients(self, context: StudyContext) -> SyntheticPatients:
        """Patients drawn from a model of the training patients, or of everyone if none is held out."""
        sites, for_model = len(self.consortium.sites), self._for_model
        self._for_front = for_model * ON_TRAINING_ALONE
        self._adjusted = self._validated and sites > 1 and is_worth_adjusting(context, self._for_front)
        if self._adjusted:
            self._for_levels, for_model = for_model * _SITE_LEVELS, for_model * (1 - _SITE_LEVELS)
        modelling = model_patients(context, for_model, self.seed, sites, self._validated)
        model, trends = self._run(context, modelling, "Searching")
        self._notes = tuple(contradicted_trends(context, trends))
        if not model.beyond_chance and (self.study.search.regression_only or not self._validated):
            self._notes += (
                "The privacy noise hides whether any predictor bears on the outcome, so this score may be useless.",
            )
        return SyntheticPatients(context, model, self.seed)

    def recommend(self, context: StudyContext, searched: Mapping[Budget, Member]) -> Budget | None:
        gains = [member.gain or 0 for member in searched.values()]
        # The model may rest on an effect that no score is allowed, as against a declared direction.
        useful = self._synthetic.model.beyond_chance and beyond_chance(context, gains)
        return smallest_near_best(searched) if useful else None

    def finish(self, context: StudyContext, members: Mapping[Budget, Member], final: Budget) -> Finished:
        """Measure the front on the held-out patients; then refit the final score, and calibrate all, on everyone."""
        synthetic, evidence = self._synthetic, Fields()
        if self._validated:
            members, evidence = self._run(context, self._measure(context, members, final), "Validating")
        scores = {final: members[final].score} | {budget: each.score for budget, each in members.items()}
        competing: list[Score] = []
        if scores[final].terms:
            refitting = self._refit(scores[final], self._found.scores[final].points)
            (scores[final], evidence["weights"]), competing = self._run(context, refitting, "Refitting")
        described, evidence_on_all = self._run(
            context, self._calibrate_and_describe(list(scores.values()), competing), "Calibrating"
        )
        scores, evidence = dict(zip(scores, described, strict=True)), evidence | evidence_on_all
        if (overall := evidence.get("overall")) and (gain := members[final].gain):
            evidence["sample_size"] = sample_size(context, gain, overall.observed.value)
        evidence["instability"] = instability_from_model(synthetic, scores[final])
        calibrated = {budget: each.model_copy(update={"score": scores[budget]}) for budget, each in members.items()}
        return Finished(calibrated, evidence | {"horizon": context.outcome.horizon}, self._notes)

    def _measure(
        self, context: StudyContext, members: Mapping[Budget, Member], final: Budget
    ) -> Procedure[tuple[dict[Budget, Member], Fields]]:
        """The members with their held-out figures, and the final one's evidence."""
        measured = [budget for budget, each in members.items() if each.score.terms]
        if not measured:
            return dict(members), {}
        synthetic = self._synthetic
        scores = [with_competing(synthetic, members[budget].score) for budget in measured]
        keeping = (
            [keep_site_levels(synthetic.real, self._for_levels, synthetic.cohort, scores)] if self._for_levels else []
        )
        measuring = measure_front(
            self._synthetic.real,
            self._for_front,
            synthetic.cohort,
            scores,
            measured.index(final) if final in measured else None,
            adjusted=self._adjusted,
            existing=self._existing,
        )
        _, (figures, evidence) = yield from both(together(keeping), measuring)
        if self.rival and (found := evidence.get("rival")):
            pooled = (
                found.external.model_copy(update={"within_site": {}}) if evidence["site_adjusted"] else found.external
            )
            evidence["rival"] = self.rival.shown(found.model_copy(update={"external": pooled}))
        updated = zip(measured, figures, strict=True)
        return dict(members) | {
            budget: members[budget].model_copy(update={"cross_validation": own}) for budget, own in updated
        }, evidence

    def _refit(
        self, score: Score, points: Sequence[tuple[Term, int]]
    ) -> Procedure[tuple[tuple[Score, dict[str, Estimate]], list[Score]]]:
        """The refitted score with its rows' weights; and its competing part, if it has one."""
        others = [each for each in [self._synthetic.competing] if each]
        share = COMPETING_SHARE * len(others)
        return both(
            refit_score(self._synthetic, score, points, self._for_refit * (1 - share)),
            together(refit_competing(each, score, self._for_refit * share) for each in others),
        )

    def _calibrate_and_describe(
        self, scores: list[Score], competing: list[Score]
    ) -> Procedure[tuple[list[Score], Fields]]:
        """The scores as they are published, and the patients by the first of them."""
        synthetic, allowance = self._synthetic, self._for_calibration
        describes = self.compare or synthetic.real.outcome.link_type.has_scatter
        if not describes:
            allowance = replace(allowance, rho=allowance.rho + self._for_description.rho)
        share = COMPETING_SHARE * len(competing)
        scores, parts = yield from both(
            calibrate_scores(synthetic, scores, allowance * (1 - share), like=self._calibrated),
            together(
                calibrate_scores(synthetic.competing or synthetic, [each], allowance * share) for each in competing
            ),
        )
        scores = [with_competing(synthetic, each, parts[0][0] if parts else None) for each in scores]
        if not describes:
            return scores, {}
        first, fields = yield from describe_patients(synthetic.real, self._for_description, synthetic.cohort, scores[0])
        return [first, *(with_scatter_of(synthetic, first, each) for each in scores[1:])], fields

    def _run(self, context: StudyContext, procedure: Procedure[Outcome], stage: str) -> Outcome:
        return self.consortium.run(procedure, stage, context.binning)


def _without_errors(score: Score) -> Score:
    """The synthetic patients' standard errors say nothing of the real ones'."""
    terms = tuple(each.model_copy(update={"error": None}) for each in score.terms)
    return score.model_copy(update={"terms": terms, "intercept_error": None})
