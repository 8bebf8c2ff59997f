"""The terms that a search for formulas starts from."""

from collections.abc import Iterator

from fedscore.federation.context import StudyContext
from fedscore.federation.privacy.limits import within_binning
from fedscore.search.formulas.variation import variation_of
from fedscore.search.starting import starting_terms
from fedscore.terms import Term


def formula_start(context: StudyContext) -> list[Term]:
    """The study's starting terms, or the largest parts of them, that a formula may hold."""

    def usable(term: Term) -> Iterator[Term]:
        own = [each for each in variation_of(context).sensible([term]) if within_binning(each, context.binning)]
        yield from own or (part for arg in term.args for part in usable(arg))

    return list(dict.fromkeys(part for term in starting_terms(context) for part in usable(term)))
