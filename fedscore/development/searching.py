"""One whole search, on one part of the patients."""

from dataclasses import dataclass, field, replace

from fedscore.development.objectives import objectives
from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure, both, together
from fedscore.federation.subsets import Subset
from fedscore.fitting.fitted import Fitted, score_of
from fedscore.fitting.forms import FORMS
from fedscore.fitting.intercept import fit_intercept
from fedscore.fitting.model import Model
from fedscore.fitting.rounding import with_mean_kept
from fedscore.fitting.weights import fit_weights
from fedscore.scores.score import Score
from fedscore.search.budgets import COMPARATOR, NULL, Budget, Pool, cost_weights
from fedscore.search.cards.search import search_cards
from fedscore.search.formulas.search import search_formulas
from fedscore.search.mrmr import select_predictors
from fedscore.search.regression import regress
from fedscore.study.search import MAXIMISED, Form


@dataclass(frozen=True)
class Found:
    """A finished score for each budget, for the regression if it was asked for, and for using no predictor."""

    subset: Subset
    scores: dict[Budget, Fitted]
    notes: tuple[str, ...]
    objectives: dict[Budget, dict[str, float]] = field(default_factory=dict)


def search(context: StudyContext, subset: Subset, forms: tuple[Form, ...], seed: int) -> Procedure[Found]:
    """Search every form side by side. Searches on different parts share the grid and nothing else."""
    pool, (plain, notes) = yield from both(
        _pool(context, subset, forms, seed), _plain(context, subset, "linear" in forms)
    )
    named = context.study.search.objectives
    pool = {budget: own if named else own[:1] for budget, own in (pool | plain).items()}
    drafts = list({id(fitted): fitted for own in pool.values() for fitted in own}.values())
    scores = yield from finish(context, subset, [fitted.score for fitted in drafts])
    finished = [
        fitted if fitted.has_intercept else replace(fitted, score=score)
        for fitted, score in zip(drafts, scores, strict=True)
    ]
    figures = yield from objectives(context, subset, finished)

    line_of, chosen = {id(fitted): line for line, fitted in enumerate(drafts)}, {}
    for budget, own in pool.items():
        lines = [line_of[id(fitted)] for fitted in own]
        chosen[budget] = lines[0]
        for name in () if budget in plain else named:
            best = max if name in MAXIMISED else min
            chosen[replace(budget, objective=name)] = best(lines, key=lambda line: figures[line][name])
    scored = {budget: finished[line] for budget, line in chosen.items()}
    return Found(subset, scored, notes, {budget: figures[line] for budget, line in chosen.items()})


def finish(context: StudyContext, subset: Subset, scores: list[Score]) -> Procedure[list[Score]]:
    """Make scores ready to publish: round constants, and the consortium's intercept."""
    rounded = [with_mean_kept(context, score, FORMS[score.form].with_round_weights(score)) for score in scores]
    fitted = yield from fit_intercept(context, subset, rounded)
    return [FORMS[score.form].with_round_intercept(context, score) for score in fitted]


def _pool(context: StudyContext, subset: Subset, forms: tuple[Form, ...], seed: int) -> Procedure[Pool]:
    """Cards and formulas for every budget."""
    if forms == ("linear",):
        return {}
    narrowed = yield from select_predictors(context, subset)
    searches = [
        search_cards(narrowed, subset, cost_weight)
        if form == "card"
        else search_formulas(narrowed, subset, cost_weight, seed)
        for form in forms
        for cost_weight in cost_weights(context.study.search)
        if form != "linear"
    ]
    return {budget: own for pool in (yield from together(searches)) for budget, own in pool.items()}


def _plain(context: StudyContext, subset: Subset, compare: bool) -> Procedure[tuple[Pool, tuple[str, ...]]]:
    """The score that uses no predictor and, if asked, the regression with its notes."""
    null = Model(terms=(), parameters=tuple(context.outcome.start))
    fitting = fit_weights(context, subset, [null], ridge=0, rounds=3)
    (solution,), regressions = yield from both(fitting, together([regress(context, subset)] if compare else []))
    form: Form = "card" if "card" in context.study.search.forms else "formula"
    pool = {NULL: [Fitted(score_of(context, null, form), solution.loss)]}
    return (pool | {COMPARATOR: [regressions[0].fitted]}, regressions[0].notes) if compare else (pool, ())
