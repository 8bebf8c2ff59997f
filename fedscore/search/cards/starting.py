"""The terms that a search for cards starts from."""

from fedscore.binning.bin_terms import bin_terms_of
from fedscore.federation.context import StudyContext
from fedscore.search.starting import starting_terms
from fedscore.terms import Term, apply


def card_start(context: StudyContext) -> list[Term]:
    """The cards' own terms that the study's starting terms test."""
    tests = [part for term in starting_terms(context) for part in term.walk()]
    wanted = {apply(">=", *test.args) if test.op == "<" else test for test in tests}
    by_level = {test.name for test in tests if test.op == "level"}
    return [
        term for term in bin_terms_of(context).terms if term in wanted or (term.op == "level" and term.name in by_level)
    ]
