"""The canonical form of a term, so that equal terms from different sites can be merged."""

from functools import lru_cache, partial, reduce

from fedscore.federation.context import StudyContext, derived
from fedscore.study.bins import Binning
from fedscore.terms import Term, apply, level, number

_INVERSES = {"+": "-", "*": "/"}
_FAMILIES = {"+": "+", "-": "+", "*": "*", "/": "*"}
_OPPOSITES = {">=": "<", "<": ">="}


class CanonicalForm:
    """Puts terms into canonical form. It may change a term by a constant, which an intercept takes up."""

    def __init__(self, binning: Binning) -> None:
        self._predictors = binning.predictors
        self._ordered = lru_cache(maxsize=20_000)(self._order)

    def simplified(self, term: Term) -> Term:
        """The term in canonical form, without an outer shift."""
        term = self._ordered(term)
        while term.op in ("+", "-") and term.args[1].op == "number":
            term = term.args[0]
        return apply(">=", *term.args) if term.op == "<" else term

    def opposite(self, test: Term) -> Term | None:
        """The test that is true just when this one is not, if it is as short."""
        if test.op in _OPPOSITES:
            return apply(_OPPOSITES[test.op], *test.args)
        if test.op != "level" or test.name not in self._predictors:
            return None
        declared = self._predictors[test.name].variable
        others = [each for each in declared.all_levels if each not in test.levels]
        fits = 0 < len(others) <= len(test.levels) and declared.are_neighbours(others)
        return level(test.name, others) if fits else None

    def turned(self, count: Term) -> tuple[Term, int] | None:
        """A count of tests as a constant less another count, and that constant, if at least half of the other adds."""
        parts = self._parts(count, "+")
        opposites = [self.opposite(part) for part, upright in parts if upright]
        adding = sorted([*filter(None, opposites), *(part for part, upright in parts if not upright)], key=_place)
        taking = [part for part, upright in parts if upright and not self.opposite(part)]
        if len(adding) < len(taking):
            return None
        return _run("+", adding, taking), len(opposites) - len(taking)

    def _order(self, term: Term) -> Term:
        if not term.args:
            return term
        if family := _FAMILIES.get(term.op):
            return self._chain(term, family)
        args = [self._ordered(arg) for arg in term.args]
        return apply(term.op, *(sorted(args, key=_place) if term.op in ("min", "max", "and", "or") else args))

    def _chain(self, term: Term, op: str) -> Term:
        """A run of sums or of products: what is added or multiplied, and then what is taken off or divided by."""
        parts = self._parts(term, op)
        if op == "+":
            # A count reads better with "+ (sex == male)" than with "− (sex == female)".
            parts = [(other, True) if not up and (other := self.opposite(part)) else (part, up) for part, up in parts]
        parts.sort(key=lambda part: _place(part[0]))
        direct = [part for part, upright in parts if upright and (op, part) != ("*", "1")] or [number(1)]
        return _run(op, direct, [part for part, upright in parts if not upright])

    def _parts(self, term: Term, op: str, upright: bool = True) -> list[tuple[Term, bool]]:
        """The parts of a run of "+" or "*", each with whether it stands as it is rather than inverted."""
        if _FAMILIES.get(term.op) != op:
            return [(self._ordered(term), upright)]
        return self._parts(term.args[0], op, upright) + self._parts(term.args[1], op, upright == (term.op == op))


def _run(op: str, direct: list[Term], inverted: list[Term]) -> Term:
    return reduce(partial(apply, _INVERSES[op]), inverted, reduce(partial(apply, op), direct))


def _place(term: Term) -> tuple[bool, list[str], str]:
    return term.op == "number", sorted(term.variables), term


@derived
def canonical_form_of(context: StudyContext) -> CanonicalForm:
    """The canonical form of terms on a context's binning."""
    return CanonicalForm(context.binning)
