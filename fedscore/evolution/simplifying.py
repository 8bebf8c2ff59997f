"""One spelling for each term, so that terms from different sites can be merged."""

from functools import lru_cache, reduce

from fedscore.terms import Term, apply, number

_INVERSES = {"+": "-", "*": "/"}
_FAMILIES = {"+": "+", "-": "+", "*": "*", "/": "*"}


def simplified(term: Term) -> Term:
    """The term in standard order, without an outer shift, which the intercept would only undo."""
    term = _ordered(term)
    while term.op in ("+", "-") and term.args[1].op == "number":
        term = term.args[0]
    return apply(">=", *term.args) if term.op == "<" else term


@lru_cache(maxsize=20_000)
def _ordered(term: Term) -> Term:
    if not term.args:
        return term
    if family := _FAMILIES.get(term.op):
        return _chain(term, family)
    args = [_ordered(arg) for arg in term.args]
    return apply(term.op, *(sorted(args, key=_place) if term.op in ("min", "max", "and", "or") else args))


def _chain(term: Term, op: str) -> Term:
    """A run of sums or of products: what is added or multiplied first, and then what is taken off or divided by."""
    parts = sorted(_parts(term, op, True), key=lambda part: _place(part[0]))
    direct = [part for part, upright in parts if upright and (op, part) != ("*", "1")] or [number(1)]
    chain = reduce(lambda left, right: apply(op, left, right), direct)
    return reduce(lambda left, right: apply(_INVERSES[op], left, right), (part for part, up in parts if not up), chain)


def _parts(term: Term, op: str, upright: bool) -> list[tuple[Term, bool]]:
    if _FAMILIES.get(term.op) != op:
        return [(_ordered(term), upright)]
    return _parts(term.args[0], op, upright) + _parts(term.args[1], op, upright == (term.op == op))


def _place(term: Term) -> tuple[bool, list[str], str]:
    return term.op == "number", sorted(term.variables), term
