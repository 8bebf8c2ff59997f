"""The last choice of a formula's terms: those that best match the reference model, with like tests sharing a weight."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce

import numpy as np

from fedscore.arrays import Flags, Floats, Integers
from fedscore.federation.context import StudyContext
from fedscore.federation.privacy.limits import within_binning
from fedscore.fitting.design import designs_of
from fedscore.scores.shapes import nodes
from fedscore.search.budgets import Budget
from fedscore.search.constraints import COUNT, LARGEST_COUNT, YES_NO, constraints_of
from fedscore.search.formulas.reference import shrunk
from fedscore.search.formulas.sharing import Parts, shared
from fedscore.search.formulas.variation import variation_of
from fedscore.search.penalties import JOINT_PENALTY, LEAST_NODE_PENALTY, MOST_NODE_PENALTY, NODE_SHARE
from fedscore.search.quadratic import Quadratic
from fedscore.search.selection import Selection, select, uses_and_clashes
from fedscore.study.search import Search
from fedscore.terms import Term, apply, level

_RIDGE_SHARE = 0.1
"""Of the search's ridge. The reference is shrunk already, and a ridge would reward splitting a weight between terms."""


@dataclass(frozen=True)
class _Rules:
    """How terms are judged against the reference, which has already allowed for chance."""

    context: StudyContext
    gain: float
    """The reference's, in log likelihood."""
    overlaps: Flags | None = None
    """The pairs of terms that hold the same test."""
    empty_size = 1

    @property
    def search(self) -> Search:
        return self.context.study.search

    @property
    def node_penalty(self) -> float:
        return min(LEAST_NODE_PENALTY + NODE_SHARE * self.gain, MOST_NODE_PENALTY)

    def size(self, term: Term) -> int:
        return nodes(term)

    def selection_penalty(self, term: Term) -> float:
        return self.node_penalty * nodes(term) + self.joint_penalty(term)

    def joint_penalty(self, term: Term) -> float:
        return 0 if constraints_of(self.context).kind(term) == COUNT else JOINT_PENALTY * (len(term.variables) - 1)

    def sign(self, term: Term) -> int:
        return constraints_of(self.context).sign(term) or 0

    def clashes(self, terms: tuple[Term, ...]) -> Flags:
        return np.zeros((len(terms), len(terms)), bool) if self.overlaps is None else self.overlaps

    def is_step(self, term: Term) -> bool:
        return False


def project(
    context: StudyContext,
    wide: Quadratic,
    reference: Collection[Term],
    usable: Collection[Term],
    kept: Collection[Term],
    budgets: Sequence[Budget],
    fees: Mapping[str, float],
) -> Selection:
    """The supports that best match the model on the `reference` terms, from the `usable` terms and counts of them.

    The beam search has the last word. It chooses among the terms that are `kept` and those that sharing has used.
    """
    terms, constraints = wide.model.terms, constraints_of(context)
    tests = np.array([constraints.kind(term) == YES_NO for term in terms], bool)
    # A yes/no predictor that is coded as a number is standardised, but counts as 0 or 1.
    units = np.where(tests, designs_of(context).of(terms).scale, 1)
    # Plain numbers, plain tests, and all other terms each have a prior of their own.
    families = np.where([bool(term.args) for term in terms], 2, tests)
    places = np.flatnonzero([term in reference for term in terms])
    wide = replace(wide, ridge=_RIDGE_SHARE * wide.ridge)
    expected = shrunk(wide, places, families[places], units[places])
    rules = _Rules(context, expected.gain(places) / wide.dispersion)

    held = {*kept, *wide.model.in_use.terms}
    sums: dict[Term, Floats] = {term: own for term, own in zip(terms, np.eye(len(terms)), strict=True) if term in held}
    sums.update(_shared_terms(rules, expected, units, np.flatnonzero([term in usable for term in terms]), budgets))
    multiples = np.reshape([*sums.values()], (len(sums), len(terms)))
    on_sums = partial(_on_sums, context, tuple(sums), multiples)
    overlaps = np.abs(multiples) @ wide.copies @ np.abs(multiples).T > 0
    selection = select(replace(rules, overlaps=overlaps), on_sums(expected), budgets[-1], fees)
    return replace(selection, unshrunk=on_sums(wide))


def _shared_terms(
    rules: _Rules, quadratic: Quadratic, units: Floats, places: Integers, budgets: Sequence[Budget]
) -> Iterator[tuple[Term, Floats]]:
    """The terms of a good formula for each budget, each with the multiples of the quadratic's terms that it adds up."""
    context, terms = rules.context, tuple(quadratic.model.terms[place] for place in places)
    if not terms:
        return
    parts, everything = _parts(rules, quadratic, terms, places, units[places]), len(context.binning.predictors)
    formula: Floats = np.zeros((len(terms), 0))
    before = 0
    for variables, size in sorted({(each.variables or everything, each.size - rules.empty_size) for each in budgets}):
        # A formula's gain nears its ceiling about as 1/size does, so this is what its last node is worth.
        price = quadratic.dispersion * (rules.gain / size**2 + rules.node_penalty)
        formula, before = shared(parts, formula if size >= before else formula[:, :0], size, variables, price), size
        for column in formula.T:
            signs = column if column.sum() >= 0 else -column
            written = _sum(context, {terms[place]: signs[place] for place in np.flatnonzero(signs)})
            for term in variation_of(context).sensible([written]):
                if within_binning(term, context.binning):
                    multiples = np.zeros(len(units))
                    multiples[places] = signs
                    yield term, multiples


def _parts(rules: _Rules, quadratic: Quadratic, terms: tuple[Term, ...], places: Integers, units: Floats) -> Parts:
    context, constraints = rules.context, constraints_of(rules.context)
    hessian, target = quadratic.on(places)
    uses, clashes = uses_and_clashes(rules.search, terms)[1:]
    categories = np.array([term.name if _is_listed(context, term) else "" for term in terms])
    listed = (categories[:, None] == categories) & (categories != "")
    levels = [set(term.levels) for term in terms]
    for first, second in zip(*np.nonzero(listed), strict=True):
        clashes[first, second] |= not levels[first].isdisjoint(levels[second])
    size = np.array([term.size + 1 for term in terms])
    return Parts(
        hessian=(hessian - quadratic.ridge * np.eye(len(terms))) * np.outer(units, units),
        target=target * units,
        ridge=quadratic.ridge,
        size=size,
        weight_size=np.array([*map(nodes, terms)]) - size,
        selection_penalty=quadratic.dispersion * np.array([*map(rules.joint_penalty, terms)], float),
        node_penalty=quadratic.dispersion * rules.node_penalty,
        shares=np.array([*map(constraints.can_be_counted, terms)]),
        subtracts=rules.search.operators is None or "-" in rules.search.operators,
        listed=listed.astype(float),
        sign=np.array([*map(rules.sign, terms)]),
        uses=uses.astype(float),
        clashes=(clashes | quadratic.copies[np.ix_(places, places)] | np.eye(len(terms), dtype=bool)).astype(float),
        longest=LARGEST_COUNT,
    )


def _is_listed(context: StudyContext, term: Term) -> bool:
    """Whether the term tests levels that have no order, so that any others may be listed with them."""
    return term.op == "level" and not context.binning.variables[term.name].ranked_levels


def _sum(context: StudyContext, signs: Mapping[Term, float]) -> Term:
    """The terms added and taken away, with a category's levels of one sign in one list."""
    sides: list[list[Term]] = []
    for side in (1, -1):
        own = [term for term, sign in signs.items() if sign == side]
        lists: dict[str, set[str]] = {}
        for term in filter(partial(_is_listed, context), own):
            lists.setdefault(term.name, set()).update(term.levels)
        order = context.binning.variables
        joined = (level(name, sorted(each, key=order[name].all_levels.index)) for name, each in lists.items())
        sides.append([*joined, *(term for term in own if not _is_listed(context, term))])
    return reduce(partial(apply, "-"), sides[1], reduce(partial(apply, "+"), sides[0]))


def _on_sums(context: StudyContext, terms: tuple[Term, ...], multiples: Floats, quadratic: Quadratic) -> Quadratic:
    """The quadratic model on these terms, each of which is, but for a constant, a sum of `multiples` of its own."""
    before, after = designs_of(context).of(quadratic.model.terms), designs_of(context).of(terms)
    loadings = multiples.T * before.scale[:, None] / after.scale
    means = [(design.expected - design.centre) / design.scale for design in (before, after)]
    return quadratic.on_combinations(terms, loadings, means[1] - means[0] @ loadings)
