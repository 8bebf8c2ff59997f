"""A score in a reader's words: items and their rows, a formula's lines, and the table of risks."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from fedscore.arrays import Floats
from fedscore.scores.score import Score, Weighted, is_reciprocal
from fedscore.study.grid import Variable
from fedscore.terms import Program, Term
from fedscore.terms.grammar import PRODUCT, digits, significant

_MOST_CASES = 200_000


@dataclass(frozen=True)
class Item:
    """One question on a card. Every row that is true adds its points."""

    title: str
    rows: tuple[tuple[str, Weighted], ...]


def items(card: Score) -> list[Item]:
    """A card's rows in words, gathered by the predictors that they ask about."""
    gathered: dict[frozenset[str], list[Weighted]] = {}
    for row in card.terms:
        gathered.setdefault(row.term.variables, []).append(row)
    return [
        Item(
            ", ".join(heading(name, card.predictors[name]) for name in card.predictors if name in names),
            tuple((_label(row.term, card), row) for row in rows),
        )
        for names, rows in gathered.items()
    ]


def heading(name: str, declared: Variable) -> str:
    """A predictor's name with its unit."""
    return f"{name} ({declared.unit})" if declared.unit else name


def typical_text(declared: Variable) -> str | None:
    """What a missing value counts as, if anything."""
    return digits(declared.typical) if isinstance(declared.typical, float) else declared.typical


def shown_points(card: Score, points: float) -> float:
    """Points as the card prints them: where they add up to the prediction, in the outcome's own units."""
    return significant(points * card.scale, 12) if card.link.additive else points


def summands(score: Score) -> list[str]:
    """A formula's constant, and then each term with its sign and weight."""
    parts = [digits(score.intercept)]
    for each in score.terms:
        term, weight = each.term, each.weight * score.scale
        product = term.removeprefix("1") if is_reciprocal(term) else f"*{term.within(PRODUCT)}"
        parts.append(f"{'-' if weight < 0 else '+'} {digits(abs(weight))}{product}")
    return parts


def telling_values(card: Score, name: str) -> list[float]:
    """Values of a predictor, coded as in a cohort, that between them reach every row that tests it."""
    declared = card.predictors[name]
    within = [term for row in card.terms for term in row.term.walk() if name in term.variables]
    gap = [math.nan] if any(term.op == "missing" for term in within) else []
    if declared.levels:
        return [*map(float, range(len(declared.all_levels))), *gap]
    cuts = {arg.value for term in within for arg in term.args if arg.op == "number"} or {0.0}
    near = {math.nextafter(cut, toward) for cut in cuts for toward in (-math.inf, cut, math.inf)}
    return [*sorted(near), *gap]


def attainable(card: Score) -> Floats:
    """Every total that some patient could have, in rising order."""
    linked: list[frozenset[str]] = []
    for row in card.terms:
        touched = [names for names in linked if names & row.term.variables]
        linked = [*(names for names in linked if names not in touched), row.term.variables.union(*touched)]
    totals = np.zeros(1)
    for names in linked:
        rows = [row for row in card.terms if row.term.variables <= names and bool(row.term.variables) == bool(names)]
        values = {name: telling_values(card, name) for name in sorted(names)}
        if math.prod(map(len, values.values())) > _MOST_CASES:
            parts = [np.array([0, row.weight]) for row in rows]
        else:
            cases = np.array(list(itertools.product(*values.values())))
            program = Program.of((row.term for row in rows), card.predictors)
            tested = program.run(dict(zip(values, cases.T, strict=True)), np.arange(len(cases)))
            parts = [np.unique(np.array([row.weight for row in rows]) @ tested)]
        for part in parts:
            totals = np.unique(np.add.outer(totals, part).round(9))
    return totals


def _label(term: Term, card: Score) -> str:
    if len(term.variables) != 1:
        return str(term)
    if term.op == "level":
        return " or ".join(term.levels)
    if term.op == "missing" or (term.op == "not" and term.args[0].op == "missing"):
        return "not measured" if term.op == "missing" else "measured"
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
        case [(">=", low), ("<", high)]:
            return f"{digits(low)} to under {digits(high)}"
    return str(term)
