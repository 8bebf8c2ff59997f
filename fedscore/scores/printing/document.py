"""A score as paragraphs and tables, which every written form of it is made from."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from fedscore.scores.links import CauseHazards, Identity
from fedscore.scores.printing.causes import PERIODS_LEGEND, period_rows, risk_tables
from fedscore.scores.printing.layout import (
    NO_RESULT,
    NOT_MEASURED,
    heading,
    if_missing,
    imputed_text,
    label_of,
    points_text,
    printed_items,
    rests_on_one,
    summands,
)
from fedscore.scores.printing.text import aligned, counted, visible
from fedscore.scores.score import Z95, Score
from fedscore.scores.structure.enumeration import attainable, has_only_steps, representative_values
from fedscore.scores.structure.rare_levels import rare_level_sentences, untested_in_words, without_unscored
from fedscore.terms.grammar import FIGURES, digits
from fedscore.terms.splines import spline_knots

_WIDEST_TERM = 80
"""Characters in a line of a formula, beyond which a count of tests is broken up."""

_LONGEST_TABLE = 300
"""Totals in a card's table of risks. A card with more prints its equation."""


class Table(NamedTuple):
    """A table, whose first row is the header. `sides` holds "<" or ">" for each column."""

    rows: Sequence[Sequence[str]]
    sides: str
    role: str = ""


class Formula(NamedTuple):
    """A formula as lines whose spacing matters."""

    lines: Sequence[str]


Block: TypeAlias = str | Table | Formula


def plain(blocks: Iterable[Block]) -> str:
    """Blocks as plain text."""

    def text(block: Block) -> str:
        if isinstance(block, Formula):
            return "\n".join(f"  {visible(line)}" for line in block.lines)
        return aligned(block.rows, block.sides) if isinstance(block, Table) else visible(block)

    return "\n\n".join(map(text, blocks))


def score_text(score: Score) -> str:
    """Everything that a reader needs to work the score out."""
    return plain([title(score), *body(score)])


def title(score: Score) -> str:
    """What the score gives, and what it is made of."""
    gives = score.gives
    if not score.terms:
        value = score.link.shown(score.link.predict(score.linear_predictor(np.zeros(1)))[0])
        return f"{gives}: {value} for everyone. This score uses no predictor."
    has_splines = any(spline_knots(each.term) for each in score.terms)
    kind = {
        "card": f"a card of {counted(score.size, 'term')}",
        "formula": f"a formula of {counted(score.size, 'node')}",
        "linear": "a regression with restricted cubic splines" if has_splines else "an ordinary regression",
    }[score.form]
    return f"{gives}: {kind} on {counted(len(score.variables), 'variable')}"


def body(score: Score) -> list[Block]:
    """The paragraphs and tables that follow a score's title."""
    if not score.terms:
        return [*score.whose]
    return [
        *score.whose,
        *{"card": _card, "formula": _formula, "linear": _regression}[score.form](score),
        *_scatter(score),
        *_bands(score),
    ]


def band_ranges(score: Score) -> list[str]:
    """Each band's range in words: on a card in points, since those are what a reader has in hand."""
    if _is_banded_by_total(score):
        totals = attainable(score)
        places = score.band_places(totals)
        reached = (totals[places == place] for place in range(len(score.bands)))
        return [
            " to ".join(points_text(score, end) for end in np.unique(own[:1].tolist() + own[-1:].tolist())) or "none"
            for own in reached
        ]
    column, starts = score.thresholds
    ends = [f"{100 * start:.10g}%" if column == "risk" else digits(start) for start in starts]
    return [
        *(f"under {end}" for end in ends[:1]),
        *map("{} to under {}".format, ends, ends[1:]),
        f"{ends[-1]} or more" if ends else "any",
    ]


def _is_banded_by_total(score: Score) -> bool:
    return score.has_points and (not score.link.needs_competing or score.thresholds[0] == "points")


def _card(card: Score) -> list[Block]:
    rows: list[tuple[str, ...]] = [("item", "answer", "points")]
    for item in printed_items(card):
        rows += [
            ("" if index else item.title, label, points_text(card, row.weight))
            for index, (label, row) in enumerate(item.rows)
        ]
    if card.link.needs_competing:
        second = (digits(row.weight) for item in printed_items(card.competing_sum) for _, row in item.rows)
        rows = [(*row, cell) for row, cell in zip(rows, ["competing", *second], strict=True)]
    may_lack_all = card.needs_a_value and sum(row[1] == NOT_MEASURED for row in rows) >= len(card.variables)
    if rests_on_one(card):
        rows = [(*row[:2], *[NO_RESULT] * len(row[2:])) if row[1] == NOT_MEASURED else row for row in rows]
    held = [
        f"{label_of(name, card.predictors)} {' to '.join(map(digits, ends))}"
        for name in card.variables
        if (ends := card.predictors[name].fitted) and _is_changed_by_clipping(card, name, ends)
    ]
    return [
        Table(rows, "<<>>"[: len(rows[0])], "items"),
        "Add the points of every row that is true."
        + " Add its points for competing events too, as a second total." * card.link.needs_competing
        + " There is no result if nothing was measured." * (may_lack_all and not rests_on_one(card))
        + _gaps_in_joint_rows(card)
        + (f" A value beyond its range counts as the nearer end: {'; '.join(held)}." if held else ""),
        *_definitions(card),
        *(_additive_prediction(card) if card.link.additive else _risks(card)),
    ]


def _gaps_in_joint_rows(card: Score) -> str:
    """How to answer a row on several variables, where one of them is missing."""
    joint = {name for row in card.terms if len(row.term.variables) > 1 for name in row.term.variables}
    counted_as = {label_of(name, card.predictors): imputed_text(card.predictors[name]) for name in sorted(joint)}
    imputed = "; ".join(f"{name} {text}" for name, text in counted_as.items() if text)
    failing = " or ".join(name for name, text in counted_as.items() if not text)
    return (f" In a row on several variables, a missing value counts as: {imputed}." if imputed else "") + (
        f" A test of {failing} is false if that was not measured."
        if joint & card.scored_when_missing and failing
        else ""
    )


def _is_changed_by_clipping(card: Score, name: str, ends: tuple[float, float]) -> bool:
    terms = [row.term for row in card.terms]
    cuts = representative_values(terms, name, card.predictors[name])[1:-1]
    return not has_only_steps(terms, name) or bool(((cuts <= ends[0]) | (cuts >= ends[1])).any())


def _additive_prediction(card: Score) -> list[Block]:
    sums = card.linear_predictor(attainable(card)[[0, -1]])
    ends = card.link.predict(sums)
    low, high = map(card.link.shown, ends)
    if card.link.quantity == "points":
        return [f"The total lies between {low} and {high}."]
    limits = [f"less than {low}"] * bool(ends[0] > sums[0]) + [f"more than {high}"] * bool(ends[1] < sums[1])
    held = f", but never {' or '.join(limits)}" if limits else ""
    return [f"Prediction = {digits(card.intercept)} + points{held}. It lies between {low} and {high}."]


def _scatter(score: Score) -> list[Block]:
    link = score.link
    if not (isinstance(link, Identity) and link.scatter) or (score.has_points and _has_table(score)):
        return []
    if len(link.scatter.at) == 1 and not link.additive:
        below, above = (digits(each[0]) for each in (link.scatter.below, link.scatter.above))
        return [f"95% of patients lie between the predictions at x - {below} and at x + {above}."]
    if len(link.scatter.at) == 1:
        below, above = (link.shown(each[0]) for each in (link.scatter.below, link.scatter.above))
        return [f"95% of patients lie between {below} below the prediction and {above} above it."]
    eta = np.array(link.scatter.at)
    if score.has_points:
        possible = score.linear_predictor(attainable(score))
        eta = possible[np.abs(possible - eta[:, None]).argmin(axis=1)]
    ends = np.array(link.patient_interval(eta, None))
    decimals = max(0, FIGURES - 1 - int(np.floor(np.log10(np.ptp(ends, axis=0).min() or 1))))
    rows = [
        (link.shown(prediction), f"{low:.{decimals}f} to {high:.{decimals}f}")
        for prediction, low, high in zip(link.predict(eta), *ends, strict=True)
    ]
    return [Table([(link.quantity, link.interval_name), *dict.fromkeys(rows)], ">>", "risks")]


def _has_table(card: Score) -> bool:
    """Whether a card is printed with what each total gives."""
    return not card.link.additive and len(attainable(card)) <= _LONGEST_TABLE


def _risks(card: Score) -> list[Block]:
    if not isinstance(card.link, CauseHazards):
        return [_risks_by_total(card)]
    tables = risk_tables(card, card.link).items()
    return [block for title, rows in tables for block in (title, Table(rows, ">" * len(rows[0]), "risks-by-two"))]


def _risks_by_total(card: Score) -> Block:
    totals, shown = attainable(card), card.link.shown
    if not _has_table(card):
        return Formula([f"x = {digits(card.intercept)} + {digits(card.scale)}*total", *_equations(card)])
    table = {"total": [digits(total) for total in totals]}
    eta = card.linear_predictor(totals)
    for name, values in card.link.columns(eta).items():
        table[card.link.heading(name)] = [shown(value) for value in values]
        if name == card.link.quantity and (ends := card.link.patient_interval(eta, card.interval(totals))):
            table[card.link.interval_name] = [f"{shown(low)} to {shown(high)}" for low, high in zip(*ends, strict=True)]
    return Table([list(table), *zip(*table.values(), strict=True)], ">" * len(table), "risks")


def _formula(formula: Score) -> list[Block]:
    lines = _sum_lines("x", formula) + (_sum_lines("z", formula.competing_sum) if formula.link.needs_competing else [])
    return [Formula([*lines, *_equations(formula)]), *_periods(formula), *_inputs(formula)]


def _sum_lines(name: str, formula: Score) -> list[str]:
    first, *others = summands(formula, _WIDEST_TERM)
    return [f"{name} = {first}", *(f"    {part}" for part in others)]


def _periods(score: Score) -> list[Block]:
    return [PERIODS_LEGEND, Table(period_rows(score.link), ">>>")] if isinstance(score.link, CauseHazards) else []


def _equations(score: Score) -> list[str]:
    return score.link.equation().split("; ")


def _regression(score: Score) -> list[Block]:
    if not score.link.needs_competing:
        return [_weights(score), f"x is the sum of weight*term, and {score.link.equation()}.", *_inputs(score)]
    return [
        "For the event, x is the sum of weight*term:",
        _weights(score),
        "For competing events, z is the sum of weight*term:",
        _weights(score.competing_sum),
        Formula(_equations(score)),
        *_periods(score),
        *_inputs(score),
    ]


def _weights(score: Score) -> Table:
    rows = [("term", "weight", "standard error", "95% interval")]
    weights = [
        (str(without_unscored(each.term, score.predictors)), each.weight * score.scale, each.error)
        for each in score.terms
    ]
    for term, weight, error in [("(intercept)", score.intercept, score.intercept_error), *weights]:
        spread = (f"{error:.3g}", f"{weight - Z95 * error:.3g} to {weight + Z95 * error:.3g}") if error else ("", "")
        rows.append((term, f"{weight:.6g}", *spread))
    has_errors = any(row[2] for row in rows[1:])
    return Table(rows, "<>>>") if has_errors else Table([row[:2] for row in rows], "<>")


def _inputs(score: Score) -> list[Block]:
    rows = [("variable", "if missing", "held within")]
    for name in score.variables:
        declared = score.predictors[name]
        held = " to ".join(map(digits, declared.fitted or ()))
        # The terms are written with names, so a label stands beside the name and not in its place.
        rows.append((f"{name}: " * bool(declared.label) + heading(name, declared), if_missing(score, name), held))
    legend = "A test counts 1 when true and 0 when not."
    if any(part.op == "log" for each in score.terms for part in each.term.walk()):
        legend += " The logarithm is the natural one."
    if score.used_imputation and any(each.equations for each in score.used_imputation.terms.values()):
        legend += " The equations that estimate a missing term are in the score's file, and in each exported program."
    if score.shifts:
        legend += " The change in x is to make such patients' predictions right on average."
    if any(row[2] for row in rows[1:]):
        return [
            Table(rows, "<<<"),
            f"{legend} A value beyond its range counts as the nearer end.",
            *_definitions(score),
        ]
    return [Table([row[:2] for row in rows], "<<"), legend, *_definitions(score)]


def _definitions(score: Score) -> list[Block]:
    """What a name alone does not say of how a predictor's value is found."""
    sentences = []
    for name in score.variables:
        declared, shown = score.predictors[name], label_of(name, score.predictors)
        if declared.formula:
            sentences.append(f"{shown} = {declared.formula}.")
        if declared.measure:
            sentences.append(f"{shown} is the {declared.summary} of the measurements of {declared.measure}.")
        if declared.other:
            sentences.append(f"Any {shown} but {', '.join(declared.levels or ())} counts as {declared.other}.")
        sentences += rare_level_sentences(shown, declared)
    if score.untested:
        sentences.append(f"Too few patients showed whether the score holds where {untested_in_words(score.untested)}.")
    return [" ".join(sentences)] if sentences else []


def _bands(score: Score) -> list[Block]:
    if not score.bands:
        return []
    width = 3 if any(band.action for band in score.bands) else 2
    rows = [("band", "total" if _is_banded_by_total(score) else score.link.quantity, "action")]
    rows += [(band.name, ends, band.action or "") for band, ends in zip(score.bands, band_ranges(score), strict=True)]
    return [Table([row[:width] for row in rows], "<" * width, "bands")]
