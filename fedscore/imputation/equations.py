"""Fitting the equations of an imputation: each term's regression on a score's other terms, by forward selection."""

import math
from collections import Counter
from collections.abc import Iterable
from itertools import combinations

import numpy as np

from fedscore.arrays import Floats, Integers
from fedscore.fitting.design import imputable_parts
from fedscore.imputation.moments import Group, Moments
from fedscore.terms import Imputation, Term
from fedscore.terms.grammar import significant
from fedscore.terms.imputation import Equation, ImputedTerm
from fedscore.terms.intervals import Intervals

_MOST_SLOPES = 12
"""In one equation. Further terms explain little, and would make an export long."""

_LEAST_GAIN, _LEAST_CHI_SQUARE = 0.0005, 4.0
"""A term enters an equation if it explains this share of the variance, and is significant at about 5%."""

_LEAST_NEW_SHARE = 0.02
"""Of a term's variance, that those in the equation must leave. Pairwise covariances cannot support a finer contrast."""

_RIDGE = 0.001
"""Of each variance. It lets a term that the others determine have an equation despite rounding."""

_MOST_NEEDS = 3
"""Predictors whose absence calls for another equation. Each doubles their number."""

_LEAST_LOSS = 0.002
"""Of a term's variance: what must be lost on average, were a missing predictor taken at its mean, for it to be one."""

_LEAST_MISSING_SHARE, _SHARED_MISSING_SHARE, _MOST_MISSING_SHARE = 0.05, 0.5, 0.9
"""How often another term is missing along with the one to estimate: at least, as new patients may lack anything; at
least, if they share a predictor; and at most, for it to be of any use."""

_FIGURES = 4
"""Of a slope; and of a term's standard deviation, at which its mean and intercepts are rounded."""


def fit_imputation(moments: Moments, terms: Iterable[Term]) -> Imputation:
    """The imputation of a score with these terms, which uses no others."""
    parts, binning = imputable_parts(terms), moments.context.binning
    lines = np.array([moments.terms.index(part) for part in parts], int)
    variables = binning.variables if moments.held else binning.free_variables
    named = {name: variables[name] for part in parts for name in part.variables}
    bounds = Intervals({n: each.model_copy(update={"fitted": each.fitted or each.range}) for n, each in named.items()})
    found = {
        part: _equations(moments, line, lines)
        for part, line in zip(parts, lines, strict=True)
        if moments.imputes(part.variables)
    }
    needed = found.keys() | {term for own in found.values() for equation in own for term in equation.slopes}
    imputed = {}
    for part, line in zip(parts, lines, strict=True):
        if part in needed:
            ends, equations = bounds.bounds(part), found.get(part, ())
            imputed[part] = ImputedTerm(
                mean=_rounded(moments.everyone.means[line], moments, line),
                within=(ends.low, ends.high) if equations and ends.finite else None,
                equations=equations,
            )
    return Imputation(terms=imputed)


def regression_on_others(moments: Moments, names: frozenset[str], weights: Floats, lines: Integers) -> Floats:
    """The slopes that estimate a weighted sum of terms in these predictors from those of `lines` that lack them."""
    return _forward(moments.sample_for(names)[0], weights, np.array(list(_candidates(moments, names, lines)), int))


def _equations(moments: Moments, line: int, lines: Integers) -> tuple[Equation, ...]:
    """One equation for each set of the most telling other predictors that may be missing too."""
    names, target = moments.terms[line].variables, np.eye(1, len(moments.terms), line)[0]
    group, shares = moments.sample_for(names)[0], _candidates(moments, names, lines)

    def without(lost: Iterable[str]) -> Floats:
        return _forward(
            group, target, np.array([at for at in shares if moments.terms[at].variables.isdisjoint(lost)], int)
        )

    if not (slopes := without(())).any():
        return ()
    losses: Counter[str] = Counter()
    for at in np.flatnonzero(slopes).tolist():
        for name in sorted(moments.terms[at].variables):
            losses[name] += shares[at] * slopes[at] ** 2 * group.covariance[at, at] / group.covariance[line, line]
    needs = [name for name, loss in losses.most_common(_MOST_NEEDS) if loss > _LEAST_LOSS]
    found = []
    for lost in (each for count in range(len(needs) + 1) for each in combinations(needs, count)):
        own = without(lost) if lost else slopes
        rounded = {int(at): significant(own[at], _FIGURES) for at in np.flatnonzero(own)}
        intercept = group.means[line] - sum(slope * group.means[at] for at, slope in rounded.items())
        equation = Equation(
            needs=tuple(name for name in needs if name not in lost),
            intercept=_rounded(intercept, moments, line),
            slopes={moments.terms[at]: slope for at, slope in rounded.items()},
        )
        found += [equation] * bool(rounded)
    return tuple(found)


def _candidates(moments: Moments, names: frozenset[str], lines: Integers) -> dict[int, float]:
    """The terms that can help where these predictors are missing, each with how often it is then missing too."""
    lacking = moments.sample_for(names)[1]
    shares = np.maximum(1 - lacking.pairs.diagonal() / max(lacking.patients, 1e-9), _LEAST_MISSING_SHARE)
    return {
        at: shares[at] if names.isdisjoint(own) else max(shares[at], _SHARED_MISSING_SHARE)
        for at in lines.tolist()
        if not names <= (own := moments.terms[at].variables) and shares[at] <= _MOST_MISSING_SHARE
    }


def _forward(group: Group, weights: Floats, candidates: Integers) -> Floats:
    """The slopes of a weighted sum's regression on the candidates that earn a place, by a growing Cholesky factor."""
    covariance, slopes, (own,) = group.covariance, np.zeros(len(weights)), weights.nonzero()
    with_all = weights[own] @ covariance[own]
    whole = left = (1 + _RIDGE) * float(with_all[own] @ weights[own])
    if whole <= 0 or not len(candidates):
        return slopes
    patients = group.pairs[own[:, None], candidates].min(axis=0)
    fresh, cross = (1 + _RIDGE) * covariance.diagonal()[candidates], with_all[candidates]
    least_fresh, least_gain = _LEAST_NEW_SHARE * fresh + 1e-300, _LEAST_GAIN * whole
    factor, chosen, steps = np.zeros((_MOST_SLOPES, len(candidates))), list[int](), list[float]()
    while len(chosen) < _MOST_SLOPES:
        gains = cross**2 / np.where(fresh > least_fresh, fresh, np.inf)
        # Covariances from different patients can disagree, so that a term would explain more than is left.
        gains *= (gains < left) & (gains > least_gain) & (gains * patients > _LEAST_CHI_SQUARE * left)
        if not gains[best := int((gains / whole).round(9).argmax())]:
            break
        root = math.sqrt(fresh[best])
        line = (covariance[candidates[best], candidates] - factor[:, best] @ factor) / root
        line[chosen], line[best], step = 0, root, cross[best] / root
        factor[len(chosen)], cross, fresh, left = line, cross - step * line, fresh - line**2, left - step**2
        chosen.append(best)
        steps.append(step)
    if chosen:
        slopes[candidates[chosen]] = np.linalg.solve(factor[: len(chosen), chosen], steps)
    return slopes


def _rounded(value: float, moments: Moments, line: int) -> float:
    spread = math.sqrt(max(moments.everyone.covariance[line, line], 0)) or abs(value) or 1
    return round(float(value), _FIGURES - 1 - math.floor(math.log10(spread)))
