"""The forms that are searched for, and which of them a run includes."""

from collections.abc import Callable
from dataclasses import dataclass

from fedscore.binning.bin_terms import plain_terms
from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure
from fedscore.federation.subsets import Subset
from fedscore.search.budgets import COMPARATOR, Pool
from fedscore.search.cards.search import search_cards
from fedscore.search.formulas.search import search_formulas
from fedscore.search.splines import curved_terms
from fedscore.study.search import Form
from fedscore.terms import Term

_WIDEST_COMPARATOR = 200
"""The most terms of a regression that is only for comparison, since its Hessian is sent in every round and fold."""

_PATIENTS_A_TERM = 3
"""With fewer, an unpenalised regression is all but sure to be separated, and is no fair comparison."""


@dataclass(frozen=True)
class SearchedForm:
    """How scores of one form are found, and how good one must be to be recommended."""

    search: Callable[[StudyContext, Subset, float, int], Procedure[Pool]]
    """Given a context, the patients, the weight of the predictors' costs, and a seed."""
    kept_gain: float
    """The share of the best out-of-fold gain that a recommended score must keep."""


SEARCHED_FORMS: dict[Form, SearchedForm] = {
    "card": SearchedForm(search_cards, kept_gain=0.95),
    # A formula is not worked by hand, so a few more nodes cost little, and 5% of the gain can be a whole predictor.
    "formula": SearchedForm(search_formulas, kept_gain=0.97),
}
"""In order of preference. The ordinary regression is not searched for: it has every predictor."""


def forms_to_search(context: StudyContext, compare: bool) -> tuple[tuple[Form, ...], list[str]]:
    """The study's forms and the comparator, with a note if the comparator cannot be among them."""
    forms = tuple(dict.fromkeys(context.study.search.forms))
    terms = len(plain_terms(context.binning))
    if COMPARATOR.form in forms or not compare:
        return forms, []
    if terms > _most_terms(context):
        return forms, [f"No ordinary regression stands beside the front: {terms} terms are too many for it."]
    return (*forms, COMPARATOR.form), []


def spline_comparator(context: StudyContext, forms: tuple[Form, ...]) -> tuple[Term, ...]:
    """The splines' terms; none unless a regression stands beside searched scores, and there is room for them."""
    curved = curved_terms(context) if COMPARATOR.form in forms and len(forms) > 1 else ()
    return curved if len(plain_terms(context.binning) + curved) <= _most_terms(context) else ()


def _most_terms(context: StudyContext) -> float:
    return min(_WIDEST_COMPARATOR, context.binning.patients / _PATIENTS_A_TERM)
