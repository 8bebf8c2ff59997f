"""The work that a review asks of the sites, as an exact study does it and as a private one does."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from fedscore.development.editing.private_edits import on_synthetic, refit_privately
from fedscore.development.editing.refitting import Draft, Edit, refit, with_directions
from fedscore.development.further_search import FurtherSteps
from fedscore.development.private_tree import grow_tree_privately
from fedscore.development.procedure import develop, take_steps
from fedscore.development.result import Result
from fedscore.development.tree import grow_tree
from fedscore.errors import RefusalError
from fedscore.federation.context import StudyContext, study_context
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.privacy.bounded import BoundedQuery
from fedscore.federation.privacy.limits import MOST_JOINED_TESTS
from fedscore.federation.privacy.policy import NO_TYPED_TERMS
from fedscore.federation.query import Query
from fedscore.federation.rounds import Consortium
from fedscore.scores.performance import Performance
from fedscore.scores.score import Score
from fedscore.scores.trees.risk_tree import Tree
from fedscore.study.study import Study
from fedscore.synthesis.patients import SyntheticModel, SyntheticPatients
from fedscore_server.consortium import AskedConsortium
from fedscore_server.review.budget import EDIT, SEARCH, TREE, ReviewBudget, kept_for_review
from fedscore_server.review.review_log import ReviewLogFile


class Work(ABC):
    """The work on one result, and on those of its further searches."""

    def __init__(self, first: Result, log_file: ReviewLogFile) -> None:
        self._first, self._log_file = first, log_file

    @property
    def _context(self) -> StudyContext:
        return study_context(self._first.study, self._first.binning)

    @abstractmethod
    def edit(self, sites: AskedConsortium, context: StudyContext, draft: Draft, label: str, parent: Score) -> Edit:
        """Fit a draft that began as the score of this label."""

    @abstractmethod
    def tree(self, sites: AskedConsortium) -> Tree:
        """Grow the risk tree."""

    @abstractmethod
    def search(self, sites: AskedConsortium, study: Study) -> Result:
        """Search under a study that holds the clinicians' constraints."""

    def budget(self, sites: AskedConsortium | None) -> ReviewBudget | None:
        """What is left to spend, if there is a limit."""
        return None

    def on_synthetic(self, scores: Sequence[Score]) -> list[Performance]:
        """Each score's leading figure on the synthetic patients, if there are any."""
        return []


class ExactWork(Work):
    """Everything is fitted on the sites' own sums, as often as is wanted."""

    def edit(self, sites: AskedConsortium, context: StudyContext, draft: Draft, label: str, parent: Score) -> Edit:
        edits = self._log_file.read().edits
        measured = (each.parent_figures for each in edits.values() if each.parent == label)
        known = edits[label].figures if label in edits else next(measured, None)
        return sites.run(refit(context, draft, label, parent, known), "Refitting", context.binning)

    def tree(self, sites: AskedConsortium) -> Tree:
        context = self._context
        try:
            return sites.run(grow_tree(context), "Growing a tree", context.binning)
        except RefusalError as refusal:
            # A leaf joins as many tests as it is deep, and only the hospitals know their policies.
            if NO_TYPED_TERMS not in str(refusal):
                raise
            return sites.run(grow_tree(context, depth=MOST_JOINED_TESTS), "Growing a smaller tree", context.binning)

    def search(self, sites: AskedConsortium, study: Study) -> Result:
        agreed = sites.proposal
        return develop(sites, study, agreed.seed, leave_sites_out=agreed.leave_sites_out, site_level=agreed.site_level)


class PrivateWork(Work):
    """Everything is fitted on the synthetic patients, and the sites are asked within the share that the study kept."""

    def __init__(self, first: Result, log_file: ReviewLogFile, model: SyntheticModel) -> None:
        super().__init__(first, log_file)
        self._model, self._adjusted = model, bool(first.validation.site_adjusted)

    def edit(self, sites: AskedConsortium, context: StudyContext, draft: Draft, label: str, parent: Score) -> Edit:
        allowance = self._spending(sites, EDIT)
        synthetic = self._synthetic(StudyContext(context.study, with_directions(context.binning, draft.directions)))
        refitting = refit_privately(synthetic, allowance, draft, label, parent, adjusted=self._adjusted)
        return sites.run(refitting, "Refitting", context.binning)

    def tree(self, sites: AskedConsortium) -> Tree:
        # A second tree would ask the same questions of the same synthetic patients, and be paid for again.
        if grown := self._log_file.read().trees:
            return grown[-1]
        allowance, synthetic = self._spending(sites, TREE), self._synthetic(self._context)
        growing = grow_tree_privately(synthetic, allowance, self._first.score, adjusted=self._adjusted)
        return sites.run(growing, "Growing a tree", self._first.binning)

    def search(self, sites: AskedConsortium, study: Study) -> Result:
        return take_steps(FurtherSteps(sites, study, self._first, self._model, self._spending(sites, SEARCH)))

    def budget(self, sites: AskedConsortium | None) -> ReviewBudget:
        kept, guarantee = kept_for_review(self._first.study), self._first.validation.privacy
        left = kept - sum(self._log_file.read().charges)
        if sites and not sites.simulated:
            # Hospitals also count validations, and the reviews of other copies of the result.
            left = min(left, sites.remaining().rho)
        return ReviewBudget(kept, left, simulated=bool(guarantee and guarantee.simulated))

    def on_synthetic(self, scores: Sequence[Score]) -> list[Performance]:
        synthetic = self._synthetic(self._context)
        return [on_synthetic(synthetic, score) for score in scores]

    def _synthetic(self, context: StudyContext) -> SyntheticPatients:
        """The same patients every time, under a context that may have fewer predictors or other directions."""
        return SyntheticPatients(context, self._model, self._first.seed, drawn_on=self._first.binning)

    def _spending(self, sites: AskedConsortium, cost: int) -> Allowance:
        """The allowance for work of this cost. From now on, each round that the sites answer is charged in the log."""
        sites.observer = self._charge
        return replace(sites.allowance(self._first.study), rho=self.budget(sites).rho(cost))

    def _charge(self, sites: Consortium, queries: Sequence[Query[Any]], totals: Sequence[Any]) -> None:
        rho = sum(each.rho for each in queries if isinstance(each, BoundedQuery))
        with self._log_file.amended() as review_log:
            review_log.charges.append(rho)


def work_on(first: Result, log_file: ReviewLogFile) -> Work:
    """The work that suits a result's study."""
    model = first.synthetic_model
    return PrivateWork(first, log_file, model) if model else ExactWork(first, log_file)
