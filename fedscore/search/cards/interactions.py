"""Interactions on a card: rows such as "fever and cough", where the study allows them."""

from itertools import combinations, islice, product

from fedscore.binning.bin_terms import level_tests
from fedscore.federation.context import StudyContext
from fedscore.federation.privacy.limits import most_candidates
from fedscore.search.canonical_form import canonical_form_of
from fedscore.search.constraints import constraints_of
from fedscore.terms import Term, apply, number, variable

_SPACED_CUTS = 3
"""The cuts tried for a number that no card cuts yet: about its quartiles, since pairs multiply."""


def interactions(context: StudyContext, active_terms: tuple[Term, ...]) -> tuple[Term, ...]:
    """Pairs of tests to screen: those of the declared pairs, or else of any predictor with one that is in use."""
    search, binned_predictors = context.study.search, context.binning.predictors
    if isinstance(search.interactions, bool):
        used = (
            list(dict.fromkeys(name for term in active_terms for name in sorted(term.variables))) * search.interactions
        )
        pairs = [*combinations(used, 2), *product(used, (name for name in binned_predictors if name not in used))]
    else:
        pairs = [
            (first, second)
            for first, second in search.interactions
            if first != second and {first, second} <= binned_predictors.keys()
        ]
    terms = (
        canonical_form_of(context).simplified(apply("and", *tests))
        for pair in pairs
        if not search.clash(frozenset(pair))
        for tests in product(*(_tests(context, name, active_terms) for name in pair))
    )
    adding = (term for term in terms if constraints_of(context).sign(term) in (0, 1))
    return tuple(dict.fromkeys(islice(adding, most_candidates(context.binning.patients))))


def _tests(context: StudyContext, name: str, active_terms: tuple[Term, ...]) -> list[Term]:
    """A predictor's tests, either way round. A number is cut where the cards cut it, or else in a few places."""
    binned = context.binning.predictors[name]
    if binned.groups:
        tests = level_tests(name, context.binning)
        return tests + [other for test in tests if (other := canonical_form_of(context).opposite(test))]
    parts = (part for term in active_terms for part in term.walk())
    used = sorted({part.args[1].value for part in parts if part.op in (">=", "<") and name in part.variables})
    spacing = 1 + len(binned.cuts) // (_SPACED_CUTS + 1)
    return [
        apply(op, variable(name), number(cut))
        for cut in used or binned.cuts[spacing - 1 :: spacing]
        for op in (">=", "<")
    ]
