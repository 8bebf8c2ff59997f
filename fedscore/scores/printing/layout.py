"""A score in a reader's words: items and their rows, and a formula's lines."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from fedscore.scores.score import Score, Weighted
from fedscore.scores.shapes import is_reciprocal, is_test
from fedscore.scores.structure.conditions import parts, spelled_out
from fedscore.scores.structure.enumeration import sum_of
from fedscore.scores.structure.rare_levels import without_unscored
from fedscore.study.bins import Variable
from fedscore.study.predictor import Predictor
from fedscore.terms import Term, missing
from fedscore.terms.grammar import PRODUCT, TEST, digits, significant
from fedscore.terms.imputation import addends

NOT_MEASURED, NO_RESULT = "not measured", "no result"
_MOST_NAMED_SOURCES = 3
"""Of an imputed value. More would make the table of variables wider than the formula."""


@dataclass(frozen=True)
class Item:
    """One question on a card. Every row that is true adds its points."""

    title: str
    rows: tuple[tuple[str, Weighted], ...]


def items(score: Score) -> list[Item]:
    """A score's rows in words, gathered by predictor. On a card, a test of several is an item of its own.

    In a formula, the tests that share a weight each stand with their own predictor.
    """
    gathered: dict[str, list[tuple[str, Weighted]]] = {}
    for row in score.terms if score.has_points else _unshared(score):
        term = without_unscored(row.term, score.predictors)
        names = [name for name in score.predictors if name in term.variables]
        title = ", ".join(heading(name, score.predictors[name]) for name in names)
        if not score.has_points:
            gathered.setdefault(title, []).append((str(term), row))
        elif len(names) == 1:
            gathered.setdefault(title, []).append((_label(spelled_out(term, score.predictors), score), row))
        else:
            gathered.setdefault(in_words(term, score.predictors), []).append(("true", row))
    return [Item(title, tuple(rows)) for title, rows in gathered.items()]


def _unshared(formula: Score) -> Iterator[Weighted]:
    imputed = formula.imputation.terms if formula.imputation else ()
    for row in formula.weighted_terms:
        if is_count(row.term, formula.predictors):
            yield from (Weighted(term=part, weight=sign * row.weight) for part, sign in addends(row.term, imputed))
        else:
            yield row


def is_count(term: Term, predictors: Mapping[str, Variable]) -> bool:
    """Whether the term adds up several tests, or predictors that are 0 or 1."""
    found = [part for part, _ in addends(term)]
    return len(found) > 1 and all(
        is_test(part) or (part.op == "variable" and predictors[part.name].fitted == (0, 1)) for part in found
    )


def printed_items(card: Score) -> list[Item]:
    """A card's items, in which each predictor that may be missing has one row for that, with all that it earns."""
    found = items(card)
    for name in card.variables:
        if card.predictors[name].typical is None:
            continue
        place = next((at for at, item in enumerate(found) if item.rows[0][1].term.variables == {name}), len(found))
        rows = found[place].rows if found[place:] else ()
        points = float(sum_of([row for _, row in rows], card, {})[0]) + card.shifts.get(name, 0)
        measured = tuple((label, row) for label, row in rows if row.term != missing(name))
        unmeasured = NOT_MEASURED, Weighted(term=missing(name), weight=points)
        found[place : place + 1] = [Item(heading(name, card.predictors[name]), (*measured, unmeasured))]
    return found


def row_names(score: Score) -> dict[str, str]:
    """What a card's rows are called, by their terms; or any other score's terms as they are printed."""
    if not score.has_points:
        return {row.term: str(without_unscored(row.term, score.predictors)) for row in score.terms}
    return {row.term: f"{item.title}: {label}" for item in items(score) for label, row in item.rows}


def rests_on_one(score: Score) -> bool:
    """Whether the score has one variable, without which it gives no result."""
    return len(score.variables) == 1 and score.needs_a_value


def in_words(test: Term, predictors: Mapping[str, Predictor]) -> str:
    """A yes/no term for a reader who does not know that "and" comes before "or"."""
    if test.op == "not":
        return f"not ({in_words(test.args[0], predictors)})"
    if test.op in ("and", "or"):
        inner = ((arg.op, in_words(arg, predictors)) for arg in parts(test, test.op))
        return f" {test.op} ".join(f"({text})" if op in ("and", "or") else text for op, text in inner)
    if test.op == "level":
        levels = test.levels[0] if len(test.levels) == 1 else f"({' or '.join(test.levels)})"
        return f"{label_of(test.name, predictors)} is {levels}"
    if test.op == "missing":
        return f"{label_of(test.name, predictors)} is not measured"
    if test.binding == TEST and [arg.op for arg in test.args] == ["variable", "number"]:
        declared = predictors.get(test.args[0].name, Predictor())
        return f"{declared.label or test.args[0]} {test.op} {test.args[1]}" + f" {declared.unit or ''}".rstrip()
    return str(test)


def label_of(name: str, predictors: Mapping[str, Predictor]) -> str:
    """What a reader is shown for a predictor: its label, or else its name."""
    return (name in predictors and predictors[name].label) or name


def heading(name: str, declared: Predictor) -> str:
    """A predictor's label or name, with its unit unless that ends the label already."""
    shown, unit = declared.label or name, f" ({declared.unit})"
    return shown.removesuffix(unit) + unit if declared.unit else shown


def imputed_text(declared: Variable) -> str | None:
    """What a missing value counts as, if anything."""
    return digits(declared.typical) if isinstance(declared.typical, float) else declared.typical


def if_missing(score: Score, name: str) -> str:
    """What a formula or a regression does where a predictor is missing."""
    if rests_on_one(score):
        return NO_RESULT
    imputation = score.used_imputation
    if not imputation or name not in imputation.variables:
        return imputed_text(score.predictors[name]) or ""
    sources = [other for other in score.variables if other in imputation.sources(name)]
    named = ", ".join(sources) if len(sources) <= _MOST_NAMED_SOURCES else f"{len(sources)} other variables"
    text = f"estimated from {named}" if sources else "the average"
    if shift := imputation.shifts.get(name):
        text += f"; x {'falls' if shift * score.scale < 0 else 'rises'} by {digits(abs(shift * score.scale))}"
    return text


def points_text(card: Score, total: float) -> str:
    """Points as the card prints them."""
    return digits(significant(card.points(np.array([total]))[0], 12))


def summands(score: Score, widest: int | None = None) -> list[str]:
    """A formula's constant, and then each term with its sign and weight. A wider count gets a line for each test."""
    lines = [digits(score.intercept)]
    for each in score.terms:
        term, weight = without_unscored(each.term, score.predictors), each.weight * score.scale
        product = term.removeprefix("1") if is_reciprocal(term) else f"*{term.within(PRODUCT)}"
        start = f"{'-' if weight < 0 else '+'} {digits(abs(weight))}"
        if widest and len(start + product) > widest and is_count(term, score.predictors):
            first, *others = (f"{'+' if sign > 0 else '-'} {part.within(PRODUCT)}" for part, sign in addends(term))
            product = f"*({first.removeprefix('+ ')}" + "".join(f"\n{' ' * len(start)}{each}" for each in others) + ")"
        lines += (start + product).split("\n")
    return lines


def _label(term: Term, card: Score) -> str:
    if term.op == "==" and [arg.op for arg in term.args] == ["variable", "number"]:
        return str(term.args[1])
    if term.op == "level":
        return " or ".join(term.levels)
    if term.op == "missing" or (term.op == "not" and term.args[0].op == "missing"):
        return NOT_MEASURED if term.op == "missing" else "measured"
    tests = term.args if term.op == "and" else (term,)
    if any([arg.op for arg in test.args] != ["variable", "number"] for test in tests):
        return str(term)
    whole = card.predictors[tests[0].args[0].name].whole
    match [(test.op, test.args[1].value) for test in tests]:
        case [("<", cut)]:
            return f"under {digits(cut)}"
        case [("<=", cut)]:
            return f"{digits(cut)} or less"
        case [(">", cut)]:
            return f"over {digits(cut)}"
        case [(">=", cut)]:
            return f"{digits(cut)} or more"
        case [(">=", low), ("<", high)] if whole and low.is_integer() and high.is_integer():
            return digits(low) if high == low + 1 else f"{digits(low)} to {digits(high - 1)}"
        case [(">=" | ">" as start, low), ("<" | "<=" as end, high)]:
            return f"{'over ' * (start == '>')}{digits(low)} to {'under ' * (end == '<')}{digits(high)}"
    return str(term)
