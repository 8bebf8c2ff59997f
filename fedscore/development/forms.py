"""Which forms a run searches."""

from fedscore.binning.bin_terms import plain_terms
from fedscore.federation.context import StudyContext
from fedscore.study.search import Form

_WIDEST_COMPARATOR = 200


def forms_to_search(context: StudyContext, compare: bool) -> tuple[tuple[Form, ...], list[str]]:
    """The study's forms and the comparator, with a note if the comparator cannot be among them."""
    forms, terms = tuple(dict.fromkeys(context.study.search.forms)), len(plain_terms(context.binning))
    if "linear" in forms or not compare:
        return forms, []
    if terms > min(_WIDEST_COMPARATOR, context.binning.patients / 3):
        return forms, [f"No ordinary regression stands beside the front: {terms} terms are too many for it."]
    return (*forms, "linear"), []
