"""The form for a further search's constraints, and how they differ from the first search's."""

from typing import NamedTuple

from pydantic import ValidationError

from fedscore.errors import InputError
from fedscore.scores.printing.layout import label_of
from fedscore.study.search import Search
from fedscore.study.study import Study
from fedscore_server.review.forms.fields import Fields, direction_in, whole_number_in
from fedscore_server.review.review import Candidate


class Limit(NamedTuple):
    """A limit of the search that can be set on the page."""

    words: str
    is_optional: bool = False


LIMITS = {
    "max_terms": Limit("Most rows with points"),
    "max_points": Limit("Most points a step"),
    "max_variables": Limit("Most variables", is_optional=True),
}
_FORMS = ("card", "formula")
_USES = ("required", "forbidden")


def search_fields(parent: Candidate | None, study: Study, origin: Candidate | None) -> Fields:
    """The search page at first: what an edit added to its `origin` is required, and what it dropped is forbidden."""
    search, uses = study.search, dict.fromkeys(study.predictors, "")
    forms = [parent.score.form] if parent and parent.score.form in _FORMS else search.forms
    uses |= {name: use for use in _USES for name in getattr(search, use)}
    if parent and origin:
        now, before = set(parent.score.variables), set(origin.score.variables)
        uses |= dict.fromkeys(now - before, "required") | dict.fromkeys(before - now, "forbidden")
    declared = study.predictors | (parent.score.predictors if parent else {})
    return (
        {key: str(getattr(search, key) or "") for key in LIMITS}
        | {form: "on" * (form in forms) for form in _FORMS}
        | {f"use-{name}": use for name, use in uses.items()}
        | {f"direction-{name}": each.direction or "" for name, each in declared.items()}
        | {"start": ""}
    )


def constrained_study(parent: Candidate | None, first: Study, fields: Fields) -> Study:
    """The first study with the page's constraints. The search begins from the parent's terms only if it is asked to."""
    uses = {use: [name for name in first.predictors if fields[f"use-{name}"] == use] for use in _USES}
    if len(uses["forbidden"]) == len(first.predictors):
        raise InputError("every variable is left out; keep at least one")
    if not (forms := [form for form in _FORMS if fields[form]]):
        raise InputError("tick cards, formulas or both")
    start = [row.term for row in parent.score.terms] if parent and fields["start"] else first.search.start
    search = dict(first.search) | uses | {key: _limit(key, fields[key], first) for key in LIMITS}
    search |= {"forms": forms, "start": [term for term in start if term.variables.isdisjoint(uses["forbidden"])]}
    predictors = {
        name: each.model_copy(update={"direction": direction_in(fields[f"direction-{name}"])})
        for name, each in first.predictors.items()
    }
    try:
        return Study.model_validate(dict(first) | {"predictors": predictors, "search": search})
    except ValidationError as error:
        raise InputError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None


def _limit(key: str, text: str, first: Study) -> int | None:
    if LIMITS[key].is_optional and not text.strip():
        return None
    highest = (each.le for each in Search.model_fields[key].metadata if hasattr(each, "le"))
    most = next(highest, max(len(first.predictors), getattr(first.search, key) or 0))
    return whole_number_in(text, f"“{LIMITS[key].words}”", 1, most)


def constraint_phrases(first: Study, further: Study) -> list[str]:
    """How a further search's constraints differ from the first one's."""
    before, after, found = first.search, further.search, list[str]()
    for verb, names, others in (
        ("requires", after.required, before.required),
        ("leaves out", after.forbidden, before.forbidden),
        ("no longer requires", before.required, after.required),
        ("no longer leaves out", before.forbidden, after.forbidden),
    ):
        if own := [label_of(name, first.predictors) for name in names if name not in others]:
            found.append(f"{verb} {', '.join(own)}")
    found += [
        f"makes {label_of(name, first.predictors)} {each.direction or 'free in direction'}"
        for name, each in further.predictors.items()
        if each.direction != first.predictors[name].direction
    ]
    found += [
        f"sets “{limit.words}” to {getattr(after, key) or 'any'}, from {getattr(before, key) or 'any'}"
        for key, limit in LIMITS.items()
        if getattr(after, key) != getattr(before, key)
    ]
    if set(after.forms) != set(before.forms):
        found.append(f"looks for {' and '.join(f'{form}s' for form in after.forms)}")
    return found
