"""Finding formulas: a stepwise search discovers terms, and the formulas are then chosen to match a reference model."""

from collections.abc import Iterable, Sequence
from functools import cache

from fedscore.federation.context import StudyContext
from fedscore.federation.privacy.limits import most_candidates
from fedscore.federation.rounds import Procedure
from fedscore.federation.subsets import Subset
from fedscore.fitting.fitted import Fitted, score_of
from fedscore.fitting.model import Model
from fedscore.scores.score import Score, Weighted
from fedscore.search.budgets import Budget, Pool, complete, finalist_count
from fedscore.search.canonical_form import canonical_form_of
from fedscore.search.constraints import COUNTABLE, constraints_of
from fedscore.search.finalists import Finalist, refitted
from fedscore.search.formulas.candidates import FormulaCandidates
from fedscore.search.formulas.projection import project
from fedscore.search.selection import Selection
from fedscore.search.splines import curved_terms
from fedscore.search.stepwise import expand, in_use, stepwise_search
from fedscore.terms import Term

_WIDEST = 150
"""The terms of the one wide Hessian, fewer than those of the widest regression that stands beside the front."""


def search_formulas(context: StudyContext, subset: Subset, cost_weight: float, seed: int) -> Procedure[Pool]:
    """The best formulas for each budget, with their weights fitted exactly and not yet rounded."""
    search, source = context.study.search, FormulaCandidates(context, subset, seed)
    budgets = source.budgets(cost_weight)
    selections = yield from stepwise_search(source, budgets)
    projected = yield from _projected(source, selections, budgets)
    entered = yield from refitted(source, budgets, [projected])
    formula = cache(lambda finalist: Fitted(_formula(context, finalist), finalist.loss))
    ranked = {
        budget: sorted(own, key=lambda each: each.loss + each.selection_penalty)[: finalist_count(search)]
        for budget, own in entered.items()
    }
    return {budget: complete(search, [*map(formula, own)]) for budget, own in ranked.items()}


def _projected(
    source: FormulaCandidates, selections: Sequence[Selection], budgets: Sequence[Budget]
) -> Procedure[Selection]:
    """One round for the sums of a wide set of terms, and the supports that best match the reference model on them.

    The reference has the terms that the stepwise search ended on, every plain term, and splines. What room is left
    goes to other terms of its working sets, the latest first.
    """
    context, last = source.context, selections[-1]
    model = last.quadratic.model.in_use
    found = [*model.terms, *last.terms(last.supports(budgets[-1], 1)[0])]

    def sound(terms: Iterable[Term]) -> list[Term]:
        """A level of a few patients stays with its neighbour, unless the search has found plain evidence."""
        return [term for term in terms if term in found or not constraints_of(context).parts_few(term)]

    kept = dict.fromkeys([*found, *sound(in_use(last, budgets))])
    plain, splines = sound(source.plain_by_strength()), curved_terms(context)
    tried = sound(term for each in selections[::-1] for term in each.quadratic.model.terms)
    width = max(len(kept), min(_WIDEST, most_candidates(context.binning.patients)))
    (wide,) = yield from expand(source, [model], [*dict.fromkeys([*kept, *plain, *splines, *tried])][:width])
    return project(context, wide, {*found, *plain, *splines}, {*kept, *plain, *tried}, kept, budgets, last.fees)


def _formula(context: StudyContext, finalist: Finalist) -> Score:
    """The formula as a reader would write it, with tests turned round so that they add."""
    model, constraints = finalist.quadratic.model, constraints_of(context)
    weights = zip(model.terms, model.weights, strict=True)
    # A weight near zero can cross over in the exact fit, against a declared direction.
    kept = {term: own for term, own in weights if own * (constraints.sign(term) or 0) >= 0}
    score = score_of(context, Model(terms=tuple(kept), parameters=(*model.nuisance, *kept.values())), "formula")
    terms, intercept = [], score.intercept
    for each in score.terms:
        turned = (
            canonical_form_of(context).turned(each.term)
            if each.weight < 0 and constraints.kind(each.term) in COUNTABLE
            else None
        )
        terms.append(Weighted(term=turned[0], weight=-each.weight) if turned else each)
        intercept += each.weight * turned[1] if turned else 0
    return score.model_copy(update={"terms": tuple(terms), "intercept": intercept})
