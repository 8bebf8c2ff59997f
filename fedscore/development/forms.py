"""Which forms a run searches."""

from fedscore.queries.setting import Setting
from fedscore.search.regression import plain_terms
from fedscore.study.search import Form

_WIDEST_COMPARATOR = 200


def forms_to_search(setting: Setting, compare: bool) -> tuple[tuple[Form, ...], list[str]]:
    """The study's forms and the comparator, with a note if the comparator cannot be among them."""
    forms, terms = tuple(dict.fromkeys(setting.study.search.forms)), len(plain_terms(setting.grid))
    if "linear" in forms or not compare:
        return forms, []
    if terms > min(_WIDEST_COMPARATOR, setting.grid.patients / 3):
        return forms, [f"No ordinary regression stands beside the front: {terms} terms are too many for it."]
    return (*forms, "linear"), []
