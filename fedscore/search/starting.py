"""Terms to start a search from, such as a published score's, moved to the agreed cuts."""

from fedscore.federation.context import StudyContext
from fedscore.terms import Term, apply, number
from fedscore.terms.grammar import FIGURES, significant

_TESTS = {">=": ">=", ">": ">=", "<": "<", "<=": "<"}


def starting_terms(context: StudyContext) -> list[Term]:
    """The study's `start`, with each cut moved to the nearest agreed one and other constants rounded."""

    def snapped(term: Term) -> Term:
        if not term.args:
            return number(significant(term.value, FIGURES)) if term.op == "number" else term
        first, last = term.args[0], term.args[-1]
        if term.op in _TESTS and first.op == "number" and last.op == "variable":
            return snapped(apply(term.op.translate(str.maketrans("<>", "><")), last, first))
        binned = context.binning.predictors.get(first.name)
        if term.op in (*_TESTS, "min", "max") and last.op == "number" and binned and binned.cuts:
            # For whole numbers, "over 2" is "3 or more".
            cut = last.value + (binned.variable.whole and term.op in (">", "<="))
            return apply(_TESTS.get(term.op, term.op), first, number(min(binned.cuts, key=lambda own: abs(own - cut))))
        return apply(term.op, *map(snapped, term.args))

    return [snapped(term) for term in context.study.search.start]
