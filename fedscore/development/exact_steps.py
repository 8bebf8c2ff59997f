"""The steps of an exact study: the search runs on the sites' own sums, and again in each fold."""

from collections.abc import Mapping, Sequence
from typing import Any

from fedscore.binning.agreement import Agreement, agree_binning
from fedscore.development.between_sites import between_sites, with_spread
from fedscore.development.cross_validation import cross_validate
from fedscore.development.directions import contradicted_directions
from fedscore.development.final_evaluation import Repeats, final_evaluation
from fedscore.development.recommendation import members_of, recommend
from fedscore.development.searching import Found, search
from fedscore.development.steps import Finished, Steps
from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Consortium, Procedure, ask
from fedscore.federation.subsets import EVERYONE, FOLDS, Subset
from fedscore.scores.front import Member
from fedscore.search.budgets import NULL, Budget
from fedscore.study.search import Form
from fedscore.study.study import Study
from fedscore.validation.distribution import on_everyone
from fedscore.validation.external.external_models import ExternalModel
from fedscore.validation.external.queries import Applicability
from fedscore.validation.sites import SiteGroups, assign_slots


class ExactSteps(Steps):
    """`pooled` is for a user who holds every row. `site_level` adds figures for single sites to the evidence."""

    def __init__(
        self,
        consortium: Consortium,
        study: Study,
        seed: int,
        compare: bool,
        *,
        leave_sites_out: bool,
        site_level: bool,
        pooled: bool,
    ) -> None:
        super().__init__(consortium, study, seed, compare)
        self._leave_sites_out, self._site_level, self._pooled = leave_sites_out, site_level, pooled
        self._site_groups = SiteGroups(consortium.sites)
        self._by_fold: list[Found] = []
        self._slopes: dict[Budget, float] = {}
        self._unseen_gains: tuple[float, ...] = ()
        self._notes: tuple[str, ...] = ()

    def agree_binning(self) -> Agreement:
        return self.consortium.run(agree_binning(self.study, pooled=self._pooled), "Agreeing on cut points")

    def take_up(self, context: StudyContext, rival: ExternalModel) -> list[str]:
        checking = ask(Applicability(predictions=on_everyone(rival.given)))
        self.consortium.run(checking, "Checking the existing score", context.binning)
        self.rival = rival
        return []

    def search(self, context: StudyContext, forms: tuple[Form, ...]) -> dict[Budget, Member]:
        """Search on all patients and, in the same rounds, without each fold of them."""
        run, binning = self.consortium.run, context.binning
        if self.compare and self._site_level:
            self._site_groups = run(assign_slots(self.consortium.sites), "Sizing up the sites", binning)
        folds = [Subset(fold=fold) for fold in range(FOLDS)] if self.study.search.select == "validated" else []
        main, *self._by_fold = self._search(context, [EVERYONE, *folds], forms, "Searching")
        self._notes = main.notes
        if not folds:
            return members_of(context, main)
        validated = run(cross_validate(context, main, self._by_fold), "Validating", binning)
        self._slopes, self._unseen_gains = validated.slopes, validated.unseen_gains
        return validated.members

    def recommend(self, context: StudyContext, searched: Mapping[Budget, Member]) -> Budget | None:
        return self.consortium.run(recommend(context, searched, self._unseen_gains), "Validating", context.binning)

    def finish(self, context: StudyContext, members: Mapping[Budget, Member], final: Budget) -> Finished:
        score, site_groups = members[final].score, self._site_groups if self.compare else None
        site_folds = self._site_groups.folds if self._leave_sites_out and self._by_fold and final != NULL else []
        repeats = Repeats(self._by_fold, self._search(context, site_folds, (final.form,), "Leaving sites out"))
        evaluating = final_evaluation(context, members, self._slopes, final, repeats, site_groups, self.rival)
        comparing = between_sites(context, len(self.consortium.sites), score, final, repeats, site_groups)
        checking = contradicted_directions(context, score)
        finishing: list[Procedure[Any]] = [evaluating, comparing, checking]
        (calibrated, evidence), (spread, on_own_scores), contradictions = self.consortium.run_all(
            finishing, "Calibrating", context.binning
        )
        return Finished(with_spread(calibrated, spread), evidence | on_own_scores, (*self._notes, *contradictions))

    def _search(
        self, context: StudyContext, subsets: Sequence[Subset], forms: tuple[Form, ...], stage: str
    ) -> list[Found]:
        searches = [search(context, subset, forms, self.seed) for subset in subsets]
        return self.consortium.run_all(searches, stage, context.binning)
