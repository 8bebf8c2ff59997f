"""One whole search, on one part of the patients."""

from dataclasses import dataclass, replace

from fedscore.fitting.constants import with_round_intercept, with_round_weights
from fedscore.fitting.fits import Fitted, anchor, fit_weights, score_of
from fedscore.queries.parts import Model, Part
from fedscore.queries.rounds import Procedure, together
from fedscore.queries.setting import Setting
from fedscore.scores.score import Score
from fedscore.search.budgets import COMPARATOR, NULL, Budget
from fedscore.search.cards import search_cards
from fedscore.search.formulas import search_formulas
from fedscore.search.regression import regress
from fedscore.study.search import Form


@dataclass(frozen=True)
class Found:
    """A finished score for each budget, for the regression if it was asked for, and for using no predictor."""

    part: Part
    scores: dict[Budget, Fitted]
    notes: tuple[str, ...]


def search(setting: Setting, part: Part, forms: tuple[Form, ...], seed: int) -> Procedure[Found]:
    """Search every form side by side. Searches on different parts share the grid and nothing else."""
    notes: list[str] = []

    def comparator() -> Procedure[dict[Budget, Fitted]]:
        regression = yield from regress(setting, part)
        notes.extend(regression.notes)
        return {COMPARATOR: regression.fitted}

    searches = {
        "card": search_cards(setting, part),
        "formula": search_formulas(setting, part, seed),
        "linear": comparator(),
    }
    results = yield from together([*(each for form, each in searches.items() if form in forms), _null(setting, part)])
    found = {budget: fitted for result in results for budget, fitted in result.items()}
    scores = yield from finish(setting, part, [fitted.score for fitted in found.values()])
    finished = {
        budget: replace(fitted, score=score) for (budget, fitted), score in zip(found.items(), scores, strict=True)
    }
    return Found(part, finished, tuple(notes))


def finish(setting: Setting, part: Part, scores: list[Score]) -> Procedure[list[Score]]:
    """Make scores ready to publish: round constants, and the consortium's intercept."""
    anchored = yield from anchor(setting, part, [with_round_weights(score) for score in scores])
    return [with_round_intercept(setting, score) for score in anchored]


def _null(setting: Setting, part: Part) -> Procedure[dict[Budget, Fitted]]:
    null = Model(terms=(), parameters=tuple(setting.outcome.start))
    (solution,) = yield from fit_weights(setting, part, [null], ridge=0, rounds=3)
    form: Form = "card" if "card" in setting.study.search.forms else "formula"
    return {NULL: Fitted(score_of(setting, null, form), solution.loss)}
