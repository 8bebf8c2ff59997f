"""The points for "not measured", which are rounded together with a card's others.

A card is fitted with a missing term at its mean, and `missing(x)` for what the gap adds to that. Its points count
from the typical value's band, so that they are whole.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fedscore.arrays import Flags, Floats
from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure
from fedscore.federation.subsets import Subset
from fedscore.fitting.design import designs_of
from fedscore.imputation.moments import Moments, term_moments
from fedscore.imputation.unmeasured import Unmeasured
from fedscore.scores.structure.enumeration import evaluate
from fedscore.search.finalists import Finalist
from fedscore.search.quadratic import Quadratic
from fedscore.terms import Term

_GAP_IMPORTANCE, _COMMON_GAP = 3.0, 0.2
"""An error in a gap's points miscalibrates all who lack the value. So it counts as much as one in so many of the
best-known steps, from this share of missing values on."""


class CardProblem(NamedTuple):
    """The quadratic model of the loss in the weights of a card's own terms."""

    hessian: Floats
    target: Floats
    weights: Floats
    gain: float
    """Of the best weights."""
    is_gap: Flags
    to_fitted: Floats
    """The matrix that turns them into the weights of the terms as they were fitted."""


def moments_for_points(context: StudyContext, subset: Subset, fitted: Sequence[Finalist]) -> Procedure[Moments | None]:
    """A round, if some of these cards have gaps that mark a site, whose points must come from imputation."""
    terms = [each.quadratic.model.terms for each in fitted]
    marking = [term for own in terms if any(_marks_a_site(context, each) for each in own) for term in own]
    return (yield from term_moments(context, subset, marking)) if marking else None


def on_card_terms(context: StudyContext, quadratic: Quadratic, moments: Moments | None) -> CardProblem:
    """What is to be rounded."""
    terms, weights, predictors = quadratic.model.terms, quadratic.model.weights, context.binning.predictors
    (hessian, target), to_fitted = quadratic.profile, np.eye(len(terms))
    is_gap = np.array([term.op == "missing" and predictors[term.name].often_missing for term in terms], bool)
    if is_gap.all() or not is_gap.any():
        return CardProblem(hessian, target, weights, quadratic.gain(np.arange(len(terms))), is_gap, to_fitted)
    nothing = {name: np.array([np.nan]) for term in terms for name in term.variables}
    means = designs_of(context).of(terms).program.run(nothing, np.zeros(1, int))[:, 0]
    # A row on several predictors is false where one of them is missing.
    typical = evaluate(terms, context.binning.variables, nothing)[:, 0] * [len(term.variables) == 1 for term in terms]
    weights, hessian, fitted = weights.copy(), hessian.copy(), dict(zip(terms, weights, strict=True))
    for place in np.flatnonzero(is_gap):
        name = terms[place].name
        to_fitted[place] -= (means - typical) * ~is_gap * [name in term.variables for term in terms]
        share = 1 - sum(predictors[name].spread.counts) / context.binning.patients
        hessian[place, place] += (
            _GAP_IMPORTANCE * hessian.diagonal()[~is_gap].max() * np.clip(share / _COMMON_GAP, 0, 1)
        )
        if _marks_a_site(context, terms[place]):
            assert moments
            weights[place] = Unmeasured.of(moments, name, fitted).shift_from_mean()
    return CardProblem(
        hessian=to_fitted.T @ hessian @ to_fitted,
        target=to_fitted.T @ hessian @ weights,
        weights=np.linalg.solve(to_fitted, weights),
        gain=float(weights @ hessian @ weights) / 2,
        is_gap=is_gap,
        to_fitted=to_fitted,
    )


def _marks_a_site(context: StudyContext, term: Term) -> bool:
    return term.op == "missing" and context.binning.predictors[term.name].gaps in ("by site", "at most sites")
