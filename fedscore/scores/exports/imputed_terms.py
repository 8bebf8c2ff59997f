"""A score's imputation as steps that any language can take: new values, each chosen by the first test that holds."""

from dataclasses import dataclass
from functools import reduce
from itertools import count

from fedscore.scores.score import Score, Weighted
from fedscore.scores.structure.conditions import joined
from fedscore.terms import Term, apply, missing, number, variable
from fedscore.terms.imputation import Equation, addends


@dataclass(frozen=True)
class Choice:
    """A value, which later terms name as a variable: that of the first case whose test holds, or else `otherwise`."""

    name: str
    cases: tuple[tuple[Term, Term], ...]
    otherwise: Term
    within: tuple[float, float] | None = None


def imputed_terms(score: Score) -> tuple[list[Choice], list[Weighted]]:
    """The values to work out in turn, and the terms of the score's total, written with those."""
    imputed = score.used_imputation.terms if score.used_imputation else {}
    names = (name for place in count(1) if (name := f"term {place}") not in score.predictors)
    filled = {term: next(names) for term in imputed}
    choices = [Choice(filled[term], ((_lacks(term), number(each.mean)),), term) for term, each in imputed.items()]
    final = dict(filled)
    for term, each in imputed.items():
        if each.equations:
            final[term] = next(names)
            cases = [(_applies(term, equation), _estimate(equation, filled)) for equation in each.equations]
            choices.append(Choice(estimate := next(names), tuple(cases), number(each.mean), each.within))
            choices.append(Choice(final[term], ((_lacks(term), variable(estimate)),), variable(filled[term])))

    def rewritten(term: Term) -> Term:
        if not any(part in final for part, _ in addends(term, final)):
            return term
        return variable(final[term]) if term in final else apply(term.op, *map(rewritten, term.args))

    return choices, [Weighted(term=rewritten(each.term), weight=each.weight) for each in score.weighted_terms]


def _lacks(term: Term) -> Term:
    return joined("or", map(missing, sorted(term.variables)))


def _applies(term: Term, equation: Equation) -> Term:
    return joined("and", [_lacks(term), *(apply("not", missing(name)) for name in equation.needs)])


def _estimate(equation: Equation, names: dict[Term, str]) -> Term:
    products = (apply("*", number(slope), variable(names[term])) for term, slope in equation.slopes.items())
    return reduce(lambda first, second: apply("+", first, second), products, number(equation.intercept))
