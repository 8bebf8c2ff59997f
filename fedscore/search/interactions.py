"""Rows such as "fever and cough", for cards whose study allows them."""

from itertools import combinations, islice, product

from fedscore.evolution.vocabulary import level_tests
from fedscore.queries.bounds import most_candidates
from fedscore.queries.setting import Setting
from fedscore.terms import Term, apply, number, variable

_SPACED_CUTS = 3


def interactions(setting: Setting, anchors: tuple[Term, ...]) -> tuple[Term, ...]:
    """Pairs of tests to screen: those of the declared pairs, or else of any predictor with one that is in use."""
    search, axes = setting.study.search, setting.grid.axes
    if isinstance(search.interactions, bool):
        used = list(dict.fromkeys(name for term in anchors for name in sorted(term.variables))) * search.interactions
        pairs = [*combinations(used, 2), *product(used, (name for name in axes if name not in used))]
    else:
        pairs = [
            (first, second)
            for first, second in search.interactions
            if first != second and {first, second} <= axes.keys()
        ]
    terms = (
        setting.spelling.simplified(apply("and", *tests))
        for pair in pairs
        if not search.clash(frozenset(pair))
        for tests in product(*(_tests(setting, name, anchors) for name in pair))
    )
    adding = (term for term in terms if setting.sense.sign(term) in (0, 1))
    return tuple(dict.fromkeys(islice(adding, most_candidates(setting.grid.patients))))


def _tests(setting: Setting, name: str, anchors: tuple[Term, ...]) -> list[Term]:
    """A predictor's tests, either way round. A number is cut where the cards cut it, or else in a few places."""
    axis = setting.grid.axes[name]
    if axis.groups:
        tests = level_tests(name, setting.grid)
        return tests + [other for test in tests if (other := setting.spelling.opposite(test))]
    parts = (part for term in anchors for part in term.walk())
    used = sorted({part.args[1].value for part in parts if part.op in (">=", "<") and name in part.variables})
    spacing = 1 + len(axis.cuts) // (_SPACED_CUTS + 1)
    return [
        apply(op, variable(name), number(cut))
        for cut in used or axis.cuts[spacing - 1 :: spacing]
        for op in (">=", "<")
    ]
