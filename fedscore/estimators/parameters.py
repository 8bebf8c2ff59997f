"""An estimator's parameters as a study's `[search]` table. None is overridden or ignored silently."""

from collections.abc import Iterator, Mapping
from typing import Any

from fedscore.errors import InputError
from fedscore.study.privacy import DEFAULT_DELTA
from fedscore.study.search import Form, Search
from fedscore.study.spelling import listed
from fedscore.study.study import Study

_SHARED = ("max_variables", "max_points", "missing", "baseline", "select")
"""The parameters that are keys of `[search]` under the same name."""

_SEARCHED: tuple[Form, ...] = ("card", "formula")

_FORMS_OF: dict[str, tuple[Form, ...]] = {
    **dict.fromkeys(("max_terms", "max_points", "interactions"), ("card",)),
    **dict.fromkeys(("max_nodes", "operators"), ("formula",)),
    **dict.fromkeys(("max_variables", "at_most_one_of", "start"), _SEARCHED),
}
"""The forms that each key of `[search]` acts on. Any other key acts on all."""

_OBJECTIVE_OF = {"costs": "cost", "sensitivity": "specificity"}
"""The keys of `[search]` that only one objective reads."""


def search_of(given: Mapping[str, Any], defaults: Mapping[str, Any], sites: int) -> Search:
    """The search that an estimator's parameters ask for.

    Parameters
    ----------
    given : the estimator's parameters
    defaults : those that it has when none is given
    sites : how many sites the patients come from

    Returns
    -------
    The `[search]` table. A parameter that `search` contradicts is an `InputError`.
    """
    search = dict(given["search"] or {})

    def take(parameter: str, key: str, value: object) -> None:
        stated = search.setdefault(key, value)
        if given[parameter] != defaults[parameter] and (list(stated) if key == "forms" else stated) != value:
            raise InputError(f"{parameter}={given[parameter]!r} contradicts {key!r} in `search`; give one of them")

    take("form", "forms", [given["form"]])
    forms = Search(forms=search["forms"]).forms
    if forms == ("linear",) and given["select"] == defaults["select"] and not (given["against"] or given["evidence"]):
        # With one regression there is nothing for folds to choose from.
        search.setdefault("select", "best")
    for key in _SHARED:
        take(key, key, given[key])
    if given["max_size"] is not None and (sized := set(forms).intersection(_SEARCHED)):
        if len(sized) > 1:
            raise InputError("`max_size` is for one form; give 'max_terms' and 'max_nodes' in `search`")
        take("max_size", "max_terms" if "card" in sized else "max_nodes", given["max_size"])
    if sites == 1 and search["baseline"] == "site":
        search["baseline"] = "common"
    return Search.model_validate(search)


def unused_parameters(given: Mapping[str, Any], study: Study, sites: int) -> Iterator[str]:
    """A note on each parameter that has no effect. It is no error, so that one grid search can cover several forms."""
    search, on_form = study.search, f"no effect on the form {listed(study.search.forms)}"
    for key in search.model_dump(exclude_defaults=True):
        if key in _FORMS_OF and set(search.forms).isdisjoint(_FORMS_OF[key]):
            yield f"`{key}` has {on_form}."
        if key in _OBJECTIVE_OF and _OBJECTIVE_OF[key] not in search.objectives:
            yield f"`{key}` has no effect without the objective {_OBJECTIVE_OF[key]!r}."
    if search.forms == ("linear",) and given["max_size"] is not None:
        yield f"`max_size` has {on_form}, which uses every column."
    if search.forms == ("linear",) and (cut := [name for name, each in study.predictors.items() if each.cuts]):
        yield f"The `cuts` of {listed(cut)} have {on_form}."
    if study.outcome.thresholds and search.select == "best":
        yield '`thresholds` have no effect without folds; give `search={"select": "validated"}`.'
    if given["max_weight"] is not None and not study.weight:
        yield "`max_weight` has no effect without `sample_weight`."
    if not study.is_private and given["delta"] != DEFAULT_DELTA:
        yield "`delta` has no effect without `epsilon`: the fit is exact."
    if study.outcome.time and sites > 1 and search.baseline == "common":
        yield 'baseline="common" has no effect on a time to an event, which is fitted within sites.'
