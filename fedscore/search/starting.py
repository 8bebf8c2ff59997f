"""Terms to start a search from, such as a published score's, moved onto the grid."""

from collections.abc import Iterator

from fedscore.binning.bin_terms import bin_terms_of
from fedscore.federation.context import StudyContext
from fedscore.federation.privacy.limits import within_binning
from fedscore.search.formulas.variation import variation_of
from fedscore.terms import Term, apply, number
from fedscore.terms.grammar import significant

_TESTS = {">=": ">=", ">": ">=", "<": "<", "<=": "<"}


def card_start(context: StudyContext) -> list[Term]:
    """The cards' own terms that the study's starting terms test."""
    tests = [part for term in _snapped_start(context) for part in term.walk()]
    wanted = {apply(">=", *test.args) if test.op == "<" else test for test in tests}
    by_level = {test.name for test in tests if test.op == "level"}
    return [
        term for term in bin_terms_of(context).terms if term in wanted or (term.op == "level" and term.name in by_level)
    ]


def formula_start(context: StudyContext) -> list[Term]:
    """The study's starting terms, or the largest parts of them, that a formula may hold."""

    def usable(term: Term) -> Iterator[Term]:
        own = [each for each in variation_of(context).sensible([term]) if within_binning(each, context.binning)]
        yield from own or (part for arg in term.args for part in usable(arg))

    return list(dict.fromkeys(part for term in _snapped_start(context) for part in usable(term)))


def _snapped_start(context: StudyContext) -> list[Term]:
    def snapped(term: Term) -> Term:
        if not term.args:
            return number(significant(term.value, 3)) if term.op == "number" else term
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
