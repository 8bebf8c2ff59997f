"""Fitting a candidate update of the deployed score for each step: intercept, slope, weights or a new search."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedscore.arrays import Floats
from fedscore.development.forms import SEARCHED_FORMS
from fedscore.development.searching import search
from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure, together
from fedscore.federation.subsets import EVERYONE, FOLDS, Subset
from fedscore.fitting.forms import FORMS
from fedscore.fitting.newton import Problem, Solution, newton
from fedscore.fitting.scored import Scored
from fedscore.fitting.slopes import rescaled
from fedscore.monitoring.updating.queries import UpdateDerivatives, imputed_contributions
from fedscore.outcomes.outcome import Outcome
from fedscore.scores.score import Score, Weighted
from fedscore.search.budgets import NULL
from fedscore.validation.measuring import assess

SUBSETS = (EVERYONE, *(Subset(fold=fold) for fold in range(FOLDS)))
"""A candidate is fitted on everyone, to be deployed, and again without each fold, to be tested."""

_WEIGHT_PRECISION = 4.0
"""The old weights are the prior: beyond a common slope, each changes by half of itself in a standard deviation."""

_LEAST_SLOPE = 0.1
_ROUNDS = 6

Groups = tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class Fitting:
    """Fits on one subset of the fresh patients, while the `local` sites solve for their own intercepts."""

    context: StudyContext
    subset: Subset
    local: tuple[str, ...] = ()

    def intercept(self, score: Score) -> Procedure[Score]:
        unit = self.context.outcome.unit
        intercept = score.intercept + unit * float((yield from self._fit(score, ())).parameters[0])
        rounded = round(intercept, 2 - math.floor(math.log10(unit)))
        return score.model_copy(update={"intercept": rounded, "intercept_error": None})

    def flattened(self, score: Score) -> Procedure[Score]:
        """The same prediction for everyone."""
        return self.intercept(score.model_copy(update={"terms": (), "intercept": _at_imputed(score)}))

    def slope(self, score: Score) -> Procedure[Score]:
        solution = yield from self._fit(score, _whole(score))
        return (yield from self.tilted(score, 1 + float(solution.parameters[1])))

    def tilted(self, score: Score, slope: float) -> Procedure[Score]:
        return self.intercept(
            FORMS[score.form].with_round_weights(rescaled(self.context, score, max(slope, _LEAST_SLOPE)))
        )

    def weights(self, score: Score) -> Procedure[Score]:
        """A multiplier for each term; on a card, for each variable, so that its bands keep their order."""
        groups = _items(score)
        ridge = np.array([0, 0, *[_WEIGHT_PRECISION] * len(groups)])
        fitted = (yield from self._fit(score, _whole(score) + groups, ridge)).parameters
        free = [_may_reverse(score, group) for group in groups]
        multipliers = np.maximum(1 + fitted[1] + fitted[2:], np.where(free, -np.inf, 0))
        changed = _reweighted(score, groups, multipliers, self.context.study.search.max_points)
        # Holding the prediction at the imputed values starts the intercept's fit close to its end.
        moved = _at_imputed(score) - _at_imputed(changed)
        return (yield from self.intercept(changed.model_copy(update={"intercept": score.intercept + moved})))

    def with_uncertainty(self, score: Score) -> Procedure[Score]:
        outcome, solution = self.context.outcome, (yield from self._fit(score, _whole(score), rounds=1))
        known = Outcome.uncertainty(
            outcome, solution.hessian, outcome.dispersion(solution.objective, solution.patients)
        )
        if known:
            centre = (
                known.centre
                - outcome.centre
                + score.linear_predictor(np.zeros(1))[0]
                + imputed_contributions(score, _whole(score))[0]
            )
            known = known.model_copy(update={"centre": round(float(centre), 6)})
        return score.model_copy(update={"uncertainty": known})

    def _fit(
        self, score: Score, groups: Groups, ridge: Floats | float = 0.0, rounds: int = _ROUNDS
    ) -> Procedure[Solution]:
        def question(trials: dict[int, tuple[float, ...]]) -> UpdateDerivatives:
            return UpdateDerivatives(subset=self.subset, score=score, groups=groups, trial=trials[0], local=self.local)

        problem = Problem(np.zeros(1 + len(groups)), ridge, self.context.outcome.longest_step)
        return (yield from newton(question, [problem], rounds, tolerance=0.05))[0]


def searched(fittings: Sequence[Fitting], deployed: Score, seed: int) -> Procedure[tuple[list[Score], tuple[str, ...]]]:
    """For each part, a new score of the same form, as short as development would make it; and the front's terms."""
    context = fittings[0].context
    found = yield from together(search(context, each.subset, (deployed.form,), seed) for each in fittings)
    main = found[0].scores
    budgets = [budget for budget in main if all(budget in each.scores for each in found)]
    held_out = (
        Scored(subset=each.subset.rest, scores=tuple(each.scores[one].score for one in budgets)) for each in found[1:]
    )
    assessed = dict(zip(budgets, (yield from assess(context, tuple(held_out))), strict=True))
    gains = {budget: max(0, main[NULL].loss - each.loss) for budget, each in assessed.items()}
    kept_gain = SEARCHED_FORMS[deployed.form].kept_gain if deployed.form in SEARCHED_FORMS else 1
    good = [budget for budget in budgets if gains[budget] >= kept_gain * max(gains.values())]
    chosen = min(good, key=lambda budget: (main[budget].score.size, -gains[budget]))
    slope = min(1, assessed[chosen].multiplier or 1)
    scores = yield from together(
        fitting.tilted(each.scores[chosen].score, slope) for fitting, each in zip(fittings, found, strict=True)
    )
    return scores, tuple(dict.fromkeys(str(each.term) for fitted in main.values() for each in fitted.score.terms))


def _whole(score: Score) -> Groups:
    return (tuple(range(len(score.terms))),)


def _at_imputed(score: Score) -> float:
    return score.intercept + float(imputed_contributions(score, _whole(score))[0])


def _items(score: Score) -> Groups:
    groups = defaultdict(list)
    for index, each in enumerate(score.terms):
        groups[each.term.variables if score.has_points and len(each.term.variables) == 1 else index].append(index)
    return tuple(map(tuple, groups.values()))


def _may_reverse(score: Score, group: tuple[int, ...]) -> bool:
    """Not against a declared direction, nor a card's lone row, whose points would fall below zero."""
    declared = any(score.predictors[name].direction for name in score.terms[group[0]].term.variables)
    return not declared and (not score.has_points or len(group) > 1)


def _reweighted(score: Score, groups: Groups, multipliers: Floats, most: int) -> Score:
    old = np.array([each.weight for each in score.terms])
    weights, scale = old.copy(), score.scale
    for group, multiplier in zip(map(list, groups), multipliers, strict=True):
        weights[group] *= multiplier
        if score.has_points and multiplier < 0:
            weights[group] -= weights[group].min()
    if score.has_points and weights.any():
        worths = weights * scale
        largest = np.arange(1, 1.25 * max(old.max(), most), 0.1)
        steps = np.array([score.link.step(step) for step in worths.max() / largest])[:, None]
        scale = float(steps[((worths - steps * (worths / steps).round()) ** 2).sum(axis=1).argmin(), 0])
        weights = (worths / scale).round()
    terms = tuple(Weighted(term=each.term, weight=own + 0.0) for each, own in zip(score.terms, weights, strict=True))
    needless = {index for group in groups if not weights[list(group)].any() for index in group}
    kept = tuple(each for index, each in enumerate(terms) if index not in needless)
    return FORMS[score.form].with_round_weights(score.model_copy(update={"terms": kept, "scale": scale}))
