"""One whole search, on one part of the patients."""

from dataclasses import dataclass, field, replace

from fedscore.development.objectives import objectives
from fedscore.fitting.constants import with_round_intercept, with_round_weights_centred
from fedscore.fitting.fits import Fitted, anchor, fit_weights, score_of
from fedscore.queries.parts import Model, Part
from fedscore.queries.rounds import Procedure, both, together
from fedscore.queries.setting import Setting
from fedscore.scores.score import Score
from fedscore.search.budgets import COMPARATOR, NULL, Budget, Pool, thrifts
from fedscore.search.cards import search_cards
from fedscore.search.formulas import search_formulas
from fedscore.search.narrowing import narrow
from fedscore.search.regression import regress
from fedscore.study.search import MAXIMISED, Form


@dataclass(frozen=True)
class Found:
    """A finished score for each budget, for the regression if it was asked for, and for using no predictor."""

    part: Part
    scores: dict[Budget, Fitted]
    notes: tuple[str, ...]
    objectives: dict[Budget, dict[str, float]] = field(default_factory=dict)


def search(setting: Setting, part: Part, forms: tuple[Form, ...], seed: int) -> Procedure[Found]:
    """Search every form side by side. Searches on different parts share the grid and nothing else."""
    pool, (plain, notes) = yield from both(_pool(setting, part, forms, seed), _plain(setting, part, "linear" in forms))
    named = setting.study.search.objectives
    pool = {budget: own if named else own[:1] for budget, own in (pool | plain).items()}
    drafts = list({id(fitted): fitted for own in pool.values() for fitted in own}.values())
    scores = yield from finish(setting, part, [fitted.score for fitted in drafts])
    finished = [
        fitted if fitted.anchored else replace(fitted, score=score)
        for fitted, score in zip(drafts, scores, strict=True)
    ]
    figures = yield from objectives(setting, part, finished)

    line_of, chosen = {id(fitted): line for line, fitted in enumerate(drafts)}, {}
    for budget, own in pool.items():
        lines = [line_of[id(fitted)] for fitted in own]
        chosen[budget] = lines[0]
        for name in () if budget in plain else named:
            best = max if name in MAXIMISED else min
            chosen[replace(budget, objective=name)] = best(lines, key=lambda line: figures[line][name])
    scored = {budget: finished[line] for budget, line in chosen.items()}
    return Found(part, scored, notes, {budget: figures[line] for budget, line in chosen.items()})


def finish(setting: Setting, part: Part, scores: list[Score]) -> Procedure[list[Score]]:
    """Make scores ready to publish: round constants, and the consortium's intercept."""
    anchored = yield from anchor(setting, part, [with_round_weights_centred(setting, score) for score in scores])
    return [with_round_intercept(setting, score) for score in anchored]


def _pool(setting: Setting, part: Part, forms: tuple[Form, ...], seed: int) -> Procedure[Pool]:
    """Cards and formulas for every budget."""
    if forms == ("linear",):
        return {}
    narrowed = yield from narrow(setting, part)
    searches = [
        search_cards(narrowed, part, thrift) if form == "card" else search_formulas(narrowed, part, thrift, seed)
        for form in forms
        for thrift in thrifts(setting.study.search)
        if form != "linear"
    ]
    return {budget: own for pool in (yield from together(searches)) for budget, own in pool.items()}


def _plain(setting: Setting, part: Part, compare: bool) -> Procedure[tuple[Pool, tuple[str, ...]]]:
    """The score that uses no predictor and, if asked, the regression with its notes."""
    null = Model(terms=(), parameters=tuple(setting.outcome.start))
    fitting = fit_weights(setting, part, [null], ridge=0, rounds=3)
    (solution,), regressions = yield from both(fitting, together([regress(setting, part)] if compare else []))
    form: Form = "card" if "card" in setting.study.search.forms else "formula"
    pool = {NULL: [Fitted(score_of(setting, null, form), solution.loss)]}
    return (pool | {COMPARATOR: [regressions[0].fitted]}, regressions[0].notes) if compare else (pool, ())
