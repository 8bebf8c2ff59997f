"""Restricted cubic splines as terms (Harrell, Regression Modeling Strategies, section 2.4.5)."""

from collections.abc import Sequence

from fedscore.terms.grammar import Term, apply, number, significant, variable

FEWEST_KNOTS = 3
_FIGURES = 10
"""Of a term's constants: enough for the spline to be smooth, and few enough to hide binary rounding."""


def spline_terms(name: str, knots: Sequence[float]) -> tuple[Term, ...]:
    """The terms that, beside the predictor itself, span the cubic splines that are linear beyond the outer knots."""
    return tuple(_spline_term(name, knot, *knots[-2:]) for knot in knots[:-2])


def spline_knots(term: Term) -> tuple[float, ...]:
    """The three knots of one of the `spline_terms`; none for any other term."""
    if term.op != "+" or len(term.variables) != 1:
        return ()
    knots = tuple(part.args[1].value for part in term.walk() if part.op == "-" and part.args[1].op == "number")
    is_spline = len(knots) == FEWEST_KNOTS and knots[0] < knots[1] < knots[2]
    return knots if is_spline and term == _spline_term(min(term.variables), *knots) else ()


def _spline_term(name: str, knot: float, before_last: float, last: float) -> Term:
    """Harrell's term. Beyond the last knot it is written as the line that it is, and not as cubes that cancel."""

    def beyond(value: Term, start: float) -> Term:
        return apply("max", apply("-", value, number(start)), number(0))

    def times(factor: float, term: Term) -> Term:
        return apply("*", number(significant(factor, _FIGURES)), term)

    held = apply("min", variable(name), number(last))
    first, second = (apply("^", beyond(held, start), number(3)) for start in (knot, before_last))
    curve = apply("-", first, times((last - knot) / (last - before_last), second))
    return apply("+", curve, times(3 * (last - knot) * (before_last - knot), beyond(variable(name), last)))
