"""One whole search, of every form, on one subset of the patients."""

from dataclasses import dataclass, field, replace
from typing import TypeAlias

from fedscore.development.forms import SEARCHED_FORMS, spline_comparator
from fedscore.development.imputing import for_later_gaps, refit_on_imputed
from fedscore.development.objectives import objectives
from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure, both, together
from fedscore.federation.subsets import Subset
from fedscore.fitting.causes import fit_competing
from fedscore.fitting.fitted import Fitted, score_of
from fedscore.fitting.forms import FORMS
from fedscore.fitting.intercept import fit_intercept
from fedscore.fitting.model import null_model
from fedscore.fitting.rounding import with_mean_kept
from fedscore.fitting.weights import NULL_ROUNDS, fit_weights
from fedscore.outcomes.cause_parts import joined, part_of
from fedscore.outcomes.follow_up import COMPETING, EVENT
from fedscore.scores.score import Score
from fedscore.search.budgets import COMPARATOR, NULL, SPLINES, Budget, Pool, cost_weights
from fedscore.search.mrmr import select_predictors
from fedscore.search.regression import regress
from fedscore.study.search import MAXIMISED, Form
from fedscore.terms import Term

Objectives: TypeAlias = dict[str, float]
"""One score's value for each of the study's objectives."""


@dataclass(frozen=True)
class Found:
    """A finished score for each budget, for the regression if it was asked for, and for using no predictor."""

    subset: Subset
    scores: dict[Budget, Fitted]
    notes: tuple[str, ...]
    objectives: dict[Budget, Objectives] = field(default_factory=dict)


def search(
    context: StudyContext, subset: Subset, forms: tuple[Form, ...], seed: int, *, only_best: bool = False
) -> Procedure[Found]:
    """Search every form side by side. Searches on different subsets share the binning and nothing else.

    With `only_best`, just the card or formula with the lowest loss is finished.
    """
    searching = _search_forms(context, subset, forms, seed)
    fitting_references = _fit_references(context, subset, forms)
    searched, (references, notes) = yield from both(searching, fitting_references)
    if only_best:
        searched = dict(sorted(searched.items(), key=lambda each: each[1][0].loss)[:1])
    drafts, places = _distinct_drafts(context, searched | references)
    finished = yield from _finish_drafts(context, subset, (yield from refit_on_imputed(context, subset, drafts)))
    figures = yield from objectives(context, subset, finished)
    chosen = _best_by_objective(context, places, figures)
    return Found(
        subset=subset,
        scores={budget: finished[place] for budget, place in chosen.items()},
        notes=notes,
        objectives={budget: figures[place] for budget, place in chosen.items()},
    )


def finish(context: StudyContext, subset: Subset, scores: list[Score]) -> Procedure[list[Score]]:
    """Make scores ready to publish: round constants, the consortium's intercept, and an imputation."""
    if not context.outcome.has_causes:
        return (yield from _finish_sums(context, subset, scores))

    def for_cause(cause: int, parts: list[Score]) -> Procedure[list[Score]]:
        return _finish_sums(context.of_cause(cause), subset.model_copy(update={"cause": cause}), parts)

    events = yield from for_cause(EVENT, list(map(part_of, scores)))
    competing = yield from for_cause(COMPETING, (yield from fit_competing(context, subset, events)))
    horizons = context.study.outcome.horizon or (context.outcome.horizon or 0,)
    return [joined(*parts, horizons) for parts in zip(events, competing, strict=True)]


def _finish_sums(context: StudyContext, subset: Subset, scores: list[Score]) -> Procedure[list[Score]]:
    rounded = [with_mean_kept(context, score, FORMS[score.form].with_round_weights(score)) for score in scores]
    fitted, imputing = yield from both(
        fit_intercept(context, subset, rounded), for_later_gaps(context, subset, rounded)
    )
    return [
        FORMS[score.form].with_round_intercept(context, _imputing_as(score, other))
        for score, other in zip(fitted, imputing, strict=True)
    ]


def _imputing_as(score: Score, other: Score) -> Score:
    return score.model_copy(update={"imputation": other.imputation})


def _search_forms(context: StudyContext, subset: Subset, forms: tuple[Form, ...], seed: int) -> Procedure[Pool]:
    """The best cards and formulas for every budget."""
    searched = [SEARCHED_FORMS[form] for form in forms if form in SEARCHED_FORMS]
    if not searched:
        return {}
    narrowed = _widely_measured((yield from select_predictors(context, subset)))
    weights = cost_weights(context.study.search)
    pools = yield from together(form.search(narrowed, subset, weight, seed) for form in searched for weight in weights)
    return {budget: own for pool in pools for budget, own in pool.items()}


def _widely_measured(context: StudyContext) -> StudyContext:
    """The context without the predictors that most sites hardly measure, unless the study requires them."""
    required, predictors = context.study.search.required, context.binning.predictors
    kept = [name for name, each in predictors.items() if each.gaps != "at most sites" or name in required]
    return context.within(kept) if 0 < len(kept) < len(predictors) else context


def _fit_references(
    context: StudyContext, subset: Subset, forms: tuple[Form, ...]
) -> Procedure[tuple[Pool, tuple[str, ...]]]:
    """The score that uses no predictor and, if asked, the regressions with the ordinary one's notes."""
    null = null_model(context)
    fitting = fit_weights(context, subset, [null], ridge=0, rounds=NULL_ROUNDS)
    curves: dict[Budget, tuple[Term, ...]] = {COMPARATOR: ()} if COMPARATOR.form in forms else {}
    if curved := spline_comparator(context, forms):
        curves[SPLINES] = curved
    regressing = together(regress(context, subset, each) for each in curves.values())
    (solution,), regressions = yield from both(fitting, regressing)
    form: Form = next((form for form in SEARCHED_FORMS if form in context.study.search.forms), "formula")
    pool = {NULL: [Fitted(score_of(context, null, form), solution.loss)]}
    pool |= {budget: [each.fitted] for budget, each in zip(curves, regressions, strict=True)}
    return pool, regressions[0].notes if regressions else ()


def _distinct_drafts(context: StudyContext, pool: Pool) -> tuple[list[Fitted], dict[Budget, list[int]]]:
    """The scores to finish, each once, and each budget's places among them. Only objectives need the runners-up."""
    if not context.study.search.objectives:
        pool = {budget: own[:1] for budget, own in pool.items()}
    drafts = {id(fitted): fitted for own in pool.values() for fitted in own}
    place = {key: index for index, key in enumerate(drafts)}
    return list(drafts.values()), {budget: [place[id(fitted)] for fitted in own] for budget, own in pool.items()}


def _finish_drafts(context: StudyContext, subset: Subset, drafts: list[Fitted]) -> Procedure[list[Fitted]]:
    scores = yield from finish(context, subset, [fitted.score for fitted in drafts])
    return [
        replace(fitted, score=_imputing_as(fitted.score, score) if fitted.has_intercept else score)
        for fitted, score in zip(drafts, scores, strict=True)
    ]


def _best_by_objective(
    context: StudyContext, places: dict[Budget, list[int]], figures: list[Objectives]
) -> dict[Budget, int]:
    """For each budget, the place of its best score by loss; and, under a budget of its own, by each objective."""
    chosen = {}
    for budget, own in places.items():
        chosen[budget] = own[0]
        for name in context.study.search.objectives if budget.is_searched else ():
            best = max if name in MAXIMISED else min
            chosen[replace(budget, objective=name)] = best(own, key=lambda place: figures[place][name])
    return chosen
