"""Reading the pages' forms as edited scores, risk bands and search constraints."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TypeAlias

from fedscore.development.editing.card_items import CardItem, card_items, compounds
from fedscore.development.editing.refitting import Direction, Draft
from fedscore.development.editing.typed import compound_test, formula_terms
from fedscore.errors import InputError
from fedscore.records import explained
from fedscore.scores.risk_bands import Band
from fedscore.scores.score import Score
from fedscore.study.study import Study
from fedscore.terms import Term
from fedscore_server.review.review import Candidate

Fields: TypeAlias = Mapping[str, str]

MOST_BANDS = 5
"""The rows of the form for risk bands."""
MOST_TYPED_POINTS = 1000
"""More points than this for one row are a slip."""
_DIRECTIONS: dict[str, Direction] = {"increasing": "increasing", "decreasing": "decreasing"}


def card_draft(parent: Candidate, fields: Fields) -> Draft:
    """The card in the editor. What is added has no points yet, so then all are refitted."""
    binning, directions = parent.result.binning, _directions(parent, fields)
    points: dict[Term, int] = {}
    kept: list[CardItem] = []
    added = bool(fields.get("add") or fields.get("test", "").strip())
    for place, item in enumerate(card_items(parent.score, binning)):
        if not fields.get(f"drop-{place}"):
            kept.append(_changed(item, place, fields))
            if cut := fields.get(f"new-{place}"):
                kept[-1], added = kept[-1].with_cut(_number(cut, "a cut point")), True
    if name := fields.get("add"):
        if name not in binning.predictors or name in (item.name for item in kept):
            raise InputError(f"{name!r} cannot be added")
        kept.append(CardItem.new(name, binning.predictors[name]))
    refit = added or fields.get("do") == "refit"
    for item in kept:
        points |= item.steps(directions[item.name])
        if not refit:
            item.check_direction(directions[item.name])
    for place, (term, worth) in enumerate(compounds(parent.score).items()):
        if worth := _points(fields, f"compound-{place}", worth):
            points[term] = worth
    if text := fields.get("test", "").strip() and fields["test"]:
        points.setdefault(compound_test(text, binning), 0)
    return Draft("card", points, directions, refit)


def formula_draft(parent: Candidate, fields: Fields) -> Draft:
    """The formula that was typed in the editor, whose weights are yet to be fitted."""
    terms = formula_terms(fields.get("formula", ""), parent.result.binning)
    return Draft("formula", dict.fromkeys(terms, 0), _directions(parent, fields))


def _directions(parent: Candidate, fields: Fields) -> dict[str, Direction | None]:
    declared = parent.result.binning.variables | parent.score.predictors
    return {
        name: _DIRECTIONS.get(fields.get(f"direction-{name}", each.direction or "")) for name, each in declared.items()
    }


def _changed(item: CardItem, place: int, fields: Fields) -> CardItem:
    points = [_points(fields, f"points-{place}-{band}", worth) for band, worth in enumerate(item.points)]
    unmeasured = None if item.unmeasured is None else _points(fields, f"missing-{place}", item.unmeasured)
    if item.binned.groups:
        return replace(item, points=tuple(points), unmeasured=unmeasured)
    # A band whose cut is taken away joins the one below.
    texts = (fields.get(f"cut-{place}-{band}", str(cut)) for band, cut in enumerate(item.cuts, 1))
    bands = [(_number(text, "a cut point"), worth) for text, worth in zip(texts, points[1:], strict=True) if text]
    cuts, points = tuple(cut for cut, _ in bands), [points[0], *(worth for _, worth in bands)]
    return replace(item, cuts=cuts, points=tuple(points), unmeasured=unmeasured)


def _number(text: str, what: str) -> float:
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise InputError(f"{what} is a number, and {text!r} is not") from None


def _points(fields: Fields, key: str, otherwise: int) -> int:
    worth = _number(fields.get(key, str(otherwise)), "a row's points")
    if not (worth.is_integer() and abs(worth) <= MOST_TYPED_POINTS):
        raise InputError(f"points are whole numbers up to {MOST_TYPED_POINTS:,}, and {worth:g} is not")
    return int(worth)


def bands_of(score: Score, fields: Fields) -> list[Band]:
    """The bands that have a name. A risk is typed as a percentage."""
    bands, quantity = list[Band](), score.link.quantity
    for place in range(MOST_BANDS):
        name, start, action = (fields.get(f"{key}-{place}", "").strip() for key in ("band", "from", "action"))
        if not name and (start or action):
            raise InputError(f"band {place + 1} needs a name")
        if name:
            value = _number(start.removesuffix("%"), f"the start of {name!r}") if bands or start else None
            if value is not None and quantity == "risk":
                if not 0 < value < 100:
                    raise InputError(f"the start of {name!r} is a percentage between 0 and 100")
                value = round(value / 100, 12)
            with explained(name):
                bands.append(Band.model_validate({"name": name, f"from_{quantity}": value, "action": action or None}))
    return bands


def constrained_study(parent: Candidate | None, study: Study, fields: Fields) -> Study:
    """The study with the search page's constraints. The search begins from the parent's terms, if it is asked to."""
    uses = {name: fields.get(f"use-{name}") for name in study.predictors}
    changes: dict[str, object] = {
        use: [name for name in uses if uses[name] == use] for use in ("required", "forbidden")
    }
    changes |= {key: fields[key] or None for key in ("max_terms", "max_variables", "max_points") if key in fields}
    changes["forms"] = [form for form in ("card", "formula") if fields.get(form)]
    if parent and fields.get("start"):
        terms = (row.term for row in parent.score.terms)
        changes["start"] = [term for term in terms if "forbidden" not in map(uses.get, term.variables)]
    predictors = {
        name: each.model_copy(update={"direction": _DIRECTIONS.get(fields.get(f"direction-{name}", ""))})
        for name, each in study.predictors.items()
    }
    with explained("the constraints"):
        return Study.model_validate(dict(study) | {"predictors": predictors, "search": dict(study.search) | changes})


def search_fields(parent: Candidate | None, study: Study, origin: Candidate | None) -> dict[str, str]:
    """The search page at first: what an edit added to its `origin` is required, and what it dropped is forbidden."""
    search = study.search
    fields = {key: str(getattr(search, key) or "") for key in ("max_terms", "max_variables", "max_points")}
    fields |= dict.fromkeys([parent.score.form] if parent and parent.score.form != "linear" else search.forms, "on")
    fields |= {f"use-{name}": use for use in ("required", "forbidden") for name in getattr(search, use)}
    declared = study.predictors | (parent.score.predictors if parent else {})
    fields |= {f"direction-{name}": each.direction or "" for name, each in declared.items()}
    if parent and origin:
        now, before = set(parent.score.variables), set(origin.score.variables)
        fields |= {f"use-{name}": "required" for name in now - before} | {
            f"use-{name}": "forbidden" for name in before - now
        }
    return fields
