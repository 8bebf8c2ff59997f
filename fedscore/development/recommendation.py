"""From a search's scores to the Pareto front, and from the front to the recommended score."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from fedscore.arrays import Floats, Integers
from fedscore.binning.bin_terms import bin_terms_of
from fedscore.development.forms import SEARCHED_FORMS
from fedscore.development.global_test import global_p_value
from fedscore.development.objectives import criterion
from fedscore.development.searching import Found
from fedscore.errors import InputError
from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure
from fedscore.fitting.fitted import Fitted
from fedscore.scores.front import Member, undominated
from fedscore.search.budgets import COMPARATOR, NULL, SPLINES, Budget
from fedscore.study.search import Form

NEGLIGIBLE_GAIN = 1.5
"""A lead of less log likelihood than this is no reason to give up a card for a formula, or a score for a fold's."""

_LEAST_SHARE = 0.9
"""However small the best gain, the recommended score keeps this much of it."""

_SIGNIFICANT = 0.01
"""The level of the global test. With the test on the folds' gains, noise passes for a score about 3 times in 100."""

_BEYOND_CHANCE = 2.0
"""The gain that a single yes/no term must pass. The best of T useless terms gains about log T more."""

_AVERAGED_SHARE, _FEWEST_AVERAGED = 0.25, 3
"""The best of some thirty noisy gains is often large by chance, so the far steadier mean of the best few is tested."""


def member_of(context: StudyContext, label: str, fitted: Fitted) -> Member:
    """A score that was fitted on all patients, with its training figures."""
    loss = context.outcome.mean_loss(fitted.loss, context.binning.patients)
    return Member(label=label, score=fitted.score, loss=loss, aic=criterion(context, fitted))


def members_of(context: StudyContext, found: Found) -> dict[Budget, Member]:
    """The cards and formulas that belong on the front, by form and size; then the regressions and the null score."""
    searched = {budget: fitted for budget, fitted in found.scores.items() if budget.is_searched}
    required = set(context.study.search.required)
    candidates = {
        budget: member_of(context, "", fitted).model_copy(update={"objectives": found.objectives[budget]})
        for budget, fitted in searched.items()
        if fitted.score.terms and required <= set(fitted.score.variables)
    }
    if searched and required and not candidates:
        lacking = required - max((set(fitted.score.variables) & required for fitted in searched.values()), key=len)
        why = "it hardly varies, or the data go against its declared direction"
        raise InputError(f"no score can hold the required predictor {min(lacking)!r}: {why}")
    kept = set(map(id, undominated(list(candidates.values()))))
    front = [(budget, member) for budget, member in candidates.items() if id(member) in kept]
    front.sort(key=lambda each: (each[0].form, each[1].score.size, each[1].loss))
    seen: Counter[str] = Counter()
    members = {}
    for budget, member in front:
        label = f"{budget.form}-{member.score.size}"
        members[budget] = member.model_copy(update={"label": label + _suffix(seen[label])})
        seen[label] += 1
    plain = {COMPARATOR: "linear", SPLINES: "splines", NULL: "none"}
    return members | {
        each: member_of(context, plain[each], found.scores[each]) for each in plain if each in found.scores
    }


def _suffix(place: int) -> str:
    return "" if not place else chr(ord("a") + place) if place < 26 else f".{place}"


def recommend(
    context: StudyContext, members: Mapping[Budget, Member], unseen_gains: Sequence[float]
) -> Procedure[Budget | None]:
    """The smallest score with nearly the best smoothed gain: a card if any has it. None if no score is useful.

    In a small cohort the `unseen_gains`, the folds' own, can be within chance although the predictors plainly bear on
    the outcome. So the global test is asked before the front is given up.
    """
    if not any(unseen_gains):
        return None
    if not beyond_chance(context, unseen_gains) and (yield from global_p_value(context)) > _SIGNIFICANT:
        return None
    return smallest_near_best(members)


def smallest_near_best(members: Mapping[Budget, Member]) -> Budget | None:
    """The smallest score with nearly the best gain: a card if any has it. None if no score gains anything."""
    gains = {budget: member.gain or 0 for budget, member in members.items()}
    if not any(gains.values()):
        return None
    preference = list(SEARCHED_FORMS)
    least = {form: _least_gain(form, members.values()) for form in preference}
    good = [budget for budget, gain in gains.items() if gain >= least[budget.form]]
    return min(good, key=lambda budget: (preference.index(budget.form), members[budget].score.size, -gains[budget]))


def reason_for(chosen: Member, members: Sequence[Member], private: bool = False) -> str:
    """Why this score was taken from among the searched ones, with the figures that decided it."""
    form = chosen.score.form
    if form not in SEARCHED_FORMS:
        return "Only the ordinary regression was asked for, so there was no choice to make."
    if chosen.gain is None:
        return f"{chosen.label} has the lowest {'expected' if private else 'training'} loss."
    basis = "expected" if private else "smoothed out-of-fold"
    best = max(members, key=lambda each: each.gain or 0)
    most = best.gain or 0
    share_of_best = "the best" if chosen is best else f"{chosen.gain / most:.0%} of {best.label}'s {most:.1f}"
    figures = f"Its gain over using no predictor, {chosen.gain:.1f}, is {share_of_best}."
    text = f"{chosen.label} is the smallest {form} whose {basis} gain is near the best. {figures} "
    kept, least = SEARCHED_FORMS[form].kept_gain, _least_gain(form, members)
    if least < kept * most:
        text += f"Near means within {NEGLIGIBLE_GAIN:g} of the best, at least {_LEAST_SHARE:.0%} of it"
        text += f", and at least {kept:.0%} of the best {form}'s gain"
    else:
        text += f"Near means at least {kept:.0%} of the best"
    text += f", so {max(least, 0):.1f} or more."
    if not chosen.score.has_points and (cards := [each.gain or 0 for each in members if each.score.has_points]):
        text += f" A card would have been preferred from {_least_gain('card', members):.1f}"
        text += f"; the best card gains {max(cards):.1f}."
    return text


def _least_gain(form: Form, members: Collection[Member]) -> float:
    """Sizes of one form get no allowance for chance, since their gains have been charged for it."""
    kept, best = SEARCHED_FORMS[form].kept_gain, max(each.gain or 0 for each in members)
    best_of_form = max((each.gain or 0 for each in members if each.score.form == form), default=0)
    return min(kept * best, max(best - NEGLIGIBLE_GAIN, _LEAST_SHARE * best, kept * best_of_form))


def best_fitting(members: Mapping[Budget, Member]) -> Budget | None:
    """The score with the lowest training loss."""
    return min(members, key=lambda budget: members[budget].loss, default=None)


def beyond_chance(context: StudyContext, gains: Iterable[float]) -> bool:
    """Whether the best gains are more than the best of so many useless terms would give."""
    found, terms = np.array(list(gains)), len(bin_terms_of(context).terms)
    return found.size > 0 and bool(found[best_few(found)].mean() >= _BEYOND_CHANCE + math.log(max(terms, 1)))


def best_few(gains: Floats) -> Integers:
    """The places of the best quarter of the gains, and of at least three."""
    return np.argsort(-gains.round(5), kind="stable")[: max(_FEWEST_AVERAGED, int(_AVERAGED_SHARE * len(gains)))]
