"""The editor's form, which is read as a draft of a card or of a formula."""

from dataclasses import replace

from fedscore.development.editing.card_items import CardItem, addable_items, card_items, compounds
from fedscore.development.editing.refitting import Direction, Draft
from fedscore.development.editing.typed import compound_test, formula_terms
from fedscore.errors import InputError
from fedscore.scores.printing.layout import in_words, label_of, summands
from fedscore.terms import Term
from fedscore.terms.grammar import digits
from fedscore_server.review.forms.fields import Fields, Parts, direction_in, number_in, whole_number_in
from fedscore_server.review.review import Candidate

ROWS, POINTS, DIRECTIONS, FORMULA = "the rows of the card", "the points", "the directions", "the formula"
USED_BY = {"keep": (ROWS, POINTS, DIRECTIONS), "refit": (ROWS, DIRECTIONS), "formula": (FORMULA, DIRECTIONS)}
"""The parts that each button acts on."""
MOST_TYPED_POINTS = 1000
"""More points than this for one row are a slip."""
_OR_REFIT = "or press “Apply and refit the points”"


def editor_parts(parent: Candidate) -> Parts:
    """The editor of a score. A variable that could be added has fields too, which are shown once it is chosen."""
    score, binning = parent.score, parent.result.binning
    declared = binning.variables | score.predictors
    directions = {f"direction-{name}": each.direction or "" for name, each in declared.items()}
    if not score.has_points:
        return {ROWS: {}, POINTS: {}, DIRECTIONS: directions, FORMULA: {"formula": "\n".join(summands(score))}}
    rows, points = {"add": "", "test": ""}, {"test-points": ""}
    on_card = card_items(score, binning)
    for place, item in enumerate([*on_card, *addable_items(score, binning)]):
        rows |= {f"cut-{place}-{band}": str(cut) for band, cut in enumerate(item.cuts, 1)}
        rows |= {f"drop-{place}": "", f"new-{place}": ""}
        worths = [str(worth) if place < len(on_card) else "" for worth in item.points]
        points |= {f"points-{place}-{band}": worth for band, worth in enumerate(worths)} | {f"new-points-{place}": ""}
        if item.unmeasured is not None:
            points[f"missing-{place}"] = str(item.unmeasured)
    for place, worth in enumerate(compounds(score).values()):
        rows[f"drop-compound-{place}"], points[f"compound-{place}"] = "", str(worth)
    return {ROWS: rows, POINTS: points, DIRECTIONS: directions, FORMULA: {"formula": ""}}


def shown_items(parent: Candidate, fields: Fields) -> dict[int, CardItem]:
    """The card's items and the one that is being added, each by the place that its fields are named after."""
    on_card = card_items(parent.score, parent.result.binning)
    addable = enumerate(addable_items(parent.score, parent.result.binning), len(on_card))
    return dict(enumerate(on_card)) | {place: item for place, item in addable if item.name == fields["add"]}


def formula_draft(parent: Candidate, fields: Fields) -> Draft:
    """The formula that was typed, whose weights are yet to be fitted."""
    if not fields["formula"].strip():
        raise InputError("type a formula first")
    terms = formula_terms(fields["formula"], parent.result.binning)
    return Draft("formula", dict.fromkeys(terms, 0), _directions(parent, fields))


def card_draft(parent: Candidate, fields: Fields, *, refit: bool) -> Draft:
    """The card in the editor. Unless its points are to be refitted, whatever is added must be given its own."""
    items, directions = shown_items(parent, fields), _directions(parent, fields)
    if fields["add"] and fields["add"] not in (item.name for item in items.values()):
        raise InputError(f"{fields['add']} cannot be added")
    dropped = {item.name for place, item in items.items() if fields[f"drop-{place}"]}
    reader, points = _CardReader(parent, fields, refit), dict[Term, int]()
    for place, item in items.items():
        if item.name not in dropped:
            changed = reader.item(item, place)
            points |= changed.steps(directions[item.name])
            if not refit:
                changed.check_direction(directions[item.name])
    return Draft("card", points | reader.conditions(dropped), directions, refit)


def _directions(parent: Candidate, fields: Fields) -> dict[str, Direction | None]:
    return {name: direction_in(fields[f"direction-{name}"]) for name in parent.result.binning.variables}


class _CardReader:
    """Reads a card's rows from the editor, and their points unless those are to be refitted."""

    def __init__(self, parent: Candidate, fields: Fields, refit: bool) -> None:
        self._parent, self._fields, self._refit = parent, fields, refit
        self._predictors = parent.result.binning.variables

    def item(self, item: CardItem, place: int) -> CardItem:
        fields, name = self._fields, label_of(item.name, self._predictors)
        # A band whose cut is taken away joins the one below.
        bands = [band for band in range(len(item.points)) if fields.get(f"cut-{place}-{band}") != ""]
        item = replace(
            item,
            cuts=tuple(number_in(fields[f"cut-{place}-{band}"], "a cut point") for band in bands[1:] if item.cuts),
            points=tuple(self._points(f"points-{place}-{band}", name) for band in bands),
            unmeasured=None if item.unmeasured is None else self._points(f"missing-{place}", f"a missing {name}"),
        )
        if not fields[f"new-{place}"]:
            self._check_unused(f"new-points-{place}", f"choose the new cut point of {name}")
            return item
        cut = number_in(fields[f"new-{place}"], "a cut point")
        return item.with_cut(cut, self._points(f"new-points-{place}", f"{name} from {digits(cut)}"))

    def conditions(self, dropped: set[str]) -> dict[Term, int]:
        """The rows that join several variables. A variable that is dropped takes those that ask for it along."""
        points = {
            term: self._points(f"compound-{place}", in_words(term, self._predictors))
            for place, term in enumerate(compounds(self._parent.score))
            if not (self._fields[f"drop-compound-{place}"] or term.variables & dropped)
        }
        if self._fields["test"].strip():
            test = compound_test(self._fields["test"], self._parent.result.binning)
            if needed := sorted(test.variables & dropped):
                raise InputError(f"the new condition asks for {needed[0]}, which is ticked to be dropped")
            points[test] = self._points("test-points", "the new condition")
        else:
            self._check_unused("test-points", "type the new condition")
        return {term: worth for term, worth in points.items() if worth or self._refit}

    def _points(self, key: str, of: str) -> int:
        if self._refit:
            return 0
        if not (text := self._fields[key]).strip():
            raise InputError(f"your points are kept below. Also give those of {of}, {_OR_REFIT}")
        return whole_number_in(text, f"the points of {of}", -MOST_TYPED_POINTS, MOST_TYPED_POINTS)

    def _check_unused(self, key: str, remedy: str) -> None:
        if self._fields[key].strip():
            raise InputError(f"some points belong to no row; {remedy}, or clear them")
