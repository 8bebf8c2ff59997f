"""How the sites differ: the spread that their own scores are shrunk by, and what those scores gain out of fold."""

from collections.abc import Mapping

from fedscore.development.cross_validation import held_out
from fedscore.development.final_evaluation import Repeats
from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure, both
from fedscore.federation.subsets import EVERYONE
from fedscore.recalibration.out_of_fold import own_scores_out_of_fold
from fedscore.recalibration.spread import spreads
from fedscore.scores.front import Member
from fedscore.scores.ownership import Spread
from fedscore.scores.score import Score
from fedscore.search.budgets import NULL, Budget
from fedscore.validation.evidence import Fields, field, gathered
from fedscore.validation.sites import SiteGroups


def between_sites(
    context: StudyContext, sites: int, score: Score, final: Budget, repeats: Repeats, site_groups: SiteGroups | None
) -> Procedure[tuple[Spread | None, Fields]]:
    """The spread about the final score and, with a roster and folds, the report's figures on own scores."""
    if sites < 2:
        return None, {}
    measuring = []
    if site_groups and repeats.by_fold and final != NULL:
        folds = held_out(repeats.by_fold, [final])
        measuring.append(field("own_scores", own_scores_out_of_fold(context, site_groups, folds)))
    (spread,), fields = yield from both(spreads(context, [(EVERYONE, score)]), gathered(measuring))
    return spread, fields


def with_spread(members: Mapping[Budget, Member], spread: Spread | None) -> dict[Budget, Member]:
    """Every score takes the spread that was found about the final one, since it is only a prior."""
    return {
        budget: each.model_copy(update={"score": each.score.model_copy(update={"spread": spread})})
        for budget, each in members.items()
    }
