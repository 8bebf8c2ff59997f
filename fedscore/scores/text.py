"""A score as plain text."""

from collections.abc import Sequence

import numpy as np

from fedscore.scores.layout import attainable, heading, items, shown_points, summands, typical_text
from fedscore.scores.score import Z95, Score
from fedscore.terms.grammar import digits


def score_text(score: Score) -> str:
    """Everything that a reader needs to work the score out."""
    title = score.link.title(score.outcome)
    if not score.terms:
        value = score.link.shown(score.link.predict(score.linear_predictor(np.zeros(1)))[0])
        return f"{title}: {value} for everyone. This score uses no predictor."
    kind, paragraphs = {
        "card": (f"a card of {counted(score.size, 'term')}", _card),
        "formula": (f"a formula of {counted(score.size, 'node')}", _formula),
        "linear": ("an ordinary regression", _regression),
    }[score.form]
    return "\n\n".join([f"{title}: {kind} on {counted(len(score.variables), 'variable')}", *paragraphs(score)])


def counted(count: int, noun: str) -> str:
    """A count with its noun, such as "1 site" or "2,000 patients"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def aligned(rows: Sequence[Sequence[str]], sides: str) -> str:
    """Rows as an indented table. `sides` holds "<" or ">" for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    cells = ((f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True)) for row in rows)
    return "\n".join(("  " + "   ".join(line)).rstrip() for line in cells)


def _card(card: Score) -> list[str]:
    rows = [("", "", "points")]
    for item in items(card):
        rows += [
            ("" if index else item.title, label, digits(shown_points(card, row.weight)))
            for index, (label, row) in enumerate(item.rows)
        ]
    typical = [f"{name} {text}" for name in card.variables if (text := typical_text(card.predictors[name]))]
    gaps = [f"A missing value counts as: {'; '.join(typical)}."] if typical else []
    return [aligned(rows, "<<>"), *gaps, _base(card) if card.link.additive else _risks(card)]


def _base(card: Score) -> str:
    low, high = (card.link.shown(value) for value in card.linear_predictor(attainable(card)[[0, -1]]))
    return f"Prediction = {digits(card.intercept)} + points. It lies between {low} and {high}."


def _risks(card: Score) -> str:
    totals, shown = attainable(card), card.link.shown
    table = {"total": [digits(total) for total in totals]}
    for name, values in card.link.columns(card.linear_predictor(totals)).items():
        table[name] = [shown(value) for value in values]
        if name == card.link.quantity and (ends := card.interval(totals)):
            table["95% interval"] = [f"{shown(low)} to {shown(high)}" for low, high in zip(*ends, strict=True)]
    return aligned([list(table), *zip(*table.values(), strict=True)], ">" * len(table))


def _formula(formula: Score) -> list[str]:
    first, *others = summands(formula)
    lines = [f"  x = {first}", *(f"      {part}" for part in others), f"  {formula.link.equation()}"]
    return ["\n".join(lines), *_inputs(formula)]


def _regression(score: Score) -> list[str]:
    rows = [("term", "weight", "standard error", "95% interval")]
    weights = [(str(each.term), each.weight * score.scale, each.error) for each in score.terms]
    for term, weight, error in [("(intercept)", score.intercept, score.intercept_error), *weights]:
        spread = (f"{error:.3g}", f"{weight - Z95 * error:.3g} to {weight + Z95 * error:.3g}") if error else ("", "")
        rows.append((term, f"{weight:.6g}", *spread))
    return [aligned(rows, "<>>>"), f"x is the sum of weight*term, and {score.link.equation()}.", *_inputs(score)]


def _inputs(score: Score) -> list[str]:
    rows = [("variable", "if missing", "held within")]
    for name in score.variables:
        declared = score.predictors[name]
        held = " to ".join(map(digits, declared.fitted or ()))
        rows.append((heading(name, declared), typical_text(declared) or "", held))
    legend = "A test counts 1 when true and 0 when not."
    if any(row[2] for row in rows[1:]):
        return [aligned(rows, "<<<"), f"{legend} A value beyond its range counts as the nearer end."]
    return [aligned([row[:2] for row in rows], "<<"), legend]
