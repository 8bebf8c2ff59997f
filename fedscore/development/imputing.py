"""Giving scores their imputation, which rests on their own terms and so comes after the search."""

from collections.abc import Sequence

import numpy as np

from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure, together
from fedscore.federation.subsets import EVERYONE, Subset
from fedscore.fitting.fitted import Fitted, model_of
from fedscore.fitting.forms import FORMS
from fedscore.fitting.weights import fit_weights
from fedscore.imputation.models import has_gaps, imputed_score, on_imputed_terms, with_imputation
from fedscore.imputation.moments import term_moments
from fedscore.outcomes.follow_up import EVENT
from fedscore.scores.score import Score
from fedscore.search.constraints import constraints_of
from fedscore.search.penalties import RIDGE
from fedscore.terms import Term

_ROUNDS, _TOLERANCE = 3, 0.02
"""The weights start near their best. The last Newton step is taken too, which leaves an error of about its square."""


def refit_on_imputed(context: StudyContext, subset: Subset, drafts: Sequence[Fitted]) -> Procedure[list[Fitted]]:
    """The drafts, of which each formula that met gaps is fitted again with those imputed from its other terms."""
    places = [
        at
        for at, each in enumerate(drafts)
        if FORMS[each.score.form].has_equations and _awaits(each.score) and has_gaps(context, _terms([each.score]))
    ]
    if not places:
        return list(drafts)
    scores = [drafts[at].score for at in places]
    moments = yield from term_moments(context, subset, _terms(scores))
    starts = [on_imputed_terms(moments, model_of(context, score)) for score in scores]
    ridge = RIDGE * context.outcome.dispersion(drafts[places[0]].loss, context.binning.patients)
    solutions = yield from fit_weights(context, subset, starts, ridge=ridge, rounds=_ROUNDS, tolerance=_TOLERANCE)
    refitted = list(drafts)
    for at, start, solution in zip(places, starts, solutions, strict=True):
        signs = np.array([0] * len(start.nuisance) + [constraints_of(context).sign(term) or 0 for term in start.terms])
        # A weight that would turn against a declared direction stays as the search left it.
        model = start.at(np.where(solution.parameters * signs < 0, start.parameters, solution.parameters))
        refitted[at] = Fitted(imputed_score(moments, model, drafts[at].score.form), solution.loss)
    return refitted


def for_later_gaps(context: StudyContext, subset: Subset, scores: Sequence[Score]) -> Procedure[list[Score]]:
    """The scores, with an imputation for the variables that met no gaps.

    A fold's have no use for one, and the competing part of a cause-specific score shares the event's.
    """
    wanted = context.study.search.imputes and subset in (EVERYONE, Subset(cause=EVENT))
    by_held: dict[bool, list[Score]] = {}
    for score in filter(_awaits, scores) if wanted else ():
        by_held.setdefault(_is_held(score), []).append(score)
    found = yield from together(term_moments(context, subset, _terms(own), held) for held, own in by_held.items())
    moments = dict(zip(by_held, found, strict=True))
    return [with_imputation(moments[_is_held(each)], each) if wanted and _awaits(each) else each for each in scores]


def _awaits(score: Score) -> bool:
    """Whether some variable still counts as its typical value."""
    return not (score.imputation and score.imputation.variables) and bool(
        {*score.variables} - score.scored_when_missing
    )


def _is_held(score: Score) -> bool:
    return score.has_points or any(each.fitted for each in score.predictors.values())


def _terms(scores: Sequence[Score]) -> list[Term]:
    return [each.term for score in scores for each in score.terms]
