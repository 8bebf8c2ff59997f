"""Choosing which screened terms join the working set, the few terms whose exact Hessian the sites send."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice, zip_longest

import numpy as np

from fedscore.search.candidates import Candidates, Screened
from fedscore.search.quadratic import Quadratic
from fedscore.search.score_test import offers
from fedscore.terms import Term

_ALIKE = 3
"""New terms on the same variables that one ranking may put forward before other variables have a turn."""

_FOR_REQUIRED = 2
"""The terms of each required predictor that join whatever they offer, so that the selection has a choice."""


@dataclass(frozen=True)
class Leader:
    """The best support so far for one budget, with what a unit of size earns there."""

    terms: tuple[Term, ...] = ()
    price: float = 0.0


def best_candidates(
    source: Candidates,
    screened: Screened,
    quadratic: Quadratic,
    active_terms: tuple[Term, ...],
    leaders: list[Leader],
    fees: Mapping[str, float],
) -> dict[Term, float]:
    """The candidates that offer most to the leaders, with the weights that they would take.

    Each leader ranks them twice, freely and among the variables that it asks for already; the rankings take turns.
    """
    candidates, weights = screened.candidates, quadratic.model.weights_on(active_terms)
    sizes, penalties = (
        np.array([*map(each, (*active_terms, *candidates))], float) for each in (source.size, source.selection_penalty)
    )
    signs = np.array([*map(source.sign, candidates)])
    known = set(quadratic.model.terms)
    usable = np.array([term not in known for term in candidates], bool) & screened.usable
    rankings: list[Iterator[tuple[Term, float]]] = []
    chosen: dict[Term, float] = {}
    for leader in leaders:
        asked = {name for term in leader.terms for name in term.variables}
        support = [active_terms.index(term) for term in leader.terms]
        refunds, charges = np.split(leader.price * sizes + quadratic.dispersion * penalties, [len(active_terms)])
        worth, weight = offers(screened.sums, weights, support, refunds, charges, quadratic.ridge)
        if fees:
            worth -= [sum(fees.get(name, 0) for name in sorted(term.variables - asked)) for term in candidates]
        order = np.argsort(-worth.round(4), kind="stable")
        order = order[((weight * signs >= 0) & usable)[order]]
        ranked = list(zip(map(candidates.__getitem__, order.tolist()), weight[order].tolist(), strict=True))
        if not rankings:
            for name in source.context.study.search.required:
                chosen.update(islice((each for each in ranked if name in each[0].variables), _FOR_REQUIRED))
        rankings += [_varied(ranked), _varied([each for each in ranked if each[0].variables <= asked])]
    wanted = len(chosen) + source.newcomers
    for turn in zip_longest(*rankings):
        for term, own in filter(None, turn):
            chosen.setdefault(term, own)
        if len(chosen) >= wanted:
            break
    return chosen


def _varied(ranked: Iterable[tuple[Term, float]]) -> Iterator[tuple[Term, float]]:
    seen: Counter[frozenset[str]] = Counter()
    later = []
    for term, weight in ranked:
        seen[term.variables] += 1
        if seen[term.variables] <= _ALIKE:
            yield term, weight
        else:
            later.append((term, weight))
    yield from later
