"""An explanation as paragraphs and tables."""

import math

from fedscore.scores.bedside.explanation import Crossing, Explanation
from fedscore.scores.bedside.possibilities import MOST_CHANGES, PossibleTotals, largest_bounded
from fedscore.scores.printing.document import Block, Table
from fedscore.scores.printing.layout import label_of, points_text
from fedscore.scores.score import Score
from fedscore.terms.grammar import digits


def explanation_blocks(explained: Explanation) -> list[Block]:
    """The items, the result, the range that unknown values allow, and the distances to the neighbouring bands."""
    blocks: list[Block] = [_items(explained), *result_sentences(explained)]
    if explained.possible:
        blocks += _possible(explained, explained.possible)
    for crossing in explained.crossings:
        blocks += _crossing(explained, crossing)
    return [*blocks, *explained.notes]


def result_sentences(explained: Explanation) -> list[str]:
    """The prediction with its interval, and the band with its action."""
    score, sentences = explained.score, []
    if explained.total is None:
        return []
    results = explained.results(explained.total)
    totals = {"points", "competing_points"} - {score.link.quantity}
    shown = {name: score.link.shown(value) for name, value in results.items() if name not in totals}
    text = f"{score.gives}: {shown.pop(score.link.quantity)}"
    if ends := explained.interval:
        text += f" ({score.link.interval_name} {' to '.join(map(score.link.shown, ends))})"
    sentences.append("; ".join([text, *(f"{score.link.heading(name)}: {value}" for name, value in shown.items())]))
    if band := explained.band:
        sentences.append(f"Band: {band.name}" + (f". {band.action}" if band.action else ""))
    return ["Provisionally, while some values are unknown:", *sentences] if explained.possible else sentences


def _amount(score: Score, total: float | None) -> str:
    if total is None:
        return "?"
    if score.has_points:
        return points_text(score, total)
    return f"{total * score.scale:.3f}"


def _items(explained: Explanation) -> Table:
    score, total = explained.score, explained.total
    rows = [(each.item, each.value, each.answer, _amount(score, each.points)) for each in explained.contributions]
    if score.has_points:
        rows = [("item", "value", "answer", "points"), *rows, ("total", "", "", _amount(score, total))]
    else:
        x = "?" if total is None else f"{score.intercept + score.scale * total:.3f}"
        rows = [
            ("item", "value", "term", "adds"),
            *rows,
            ("constant", "", "", f"{score.intercept:.3f}"),
            ("x", "", "", x),
        ]
    if not score.link.needs_competing:
        return Table(rows, "<<<>", "sum")
    second, total = score.competing_sum, explained.competing_total
    cells = [_amount(second, each.competing) for each in explained.contributions]
    if score.has_points:
        cells = ["competing", *cells, _amount(second, total)]
    else:
        z = "?" if total is None else f"z = {second.intercept + second.scale * total:.3f}"
        cells = ["to competing", *cells, f"{second.intercept:.3f}", z]
    return Table([(*row, cell) for row, cell in zip(rows, cells, strict=True)], "<<<>>", "sum")


def _possible(explained: Explanation, possible: PossibleTotals) -> list[Block]:
    score, ends = explained.score, (possible.low, possible.high)
    largest = math.inf if score.has_points else largest_bounded(score, possible.swings)
    spans = [f"the total could be {' to '.join(_amount(score, end) for end in ends)}"] if score.has_points else []
    unclipped = (
        end for end, other in explained.ends if explained.at(end, other) == score.intercept + score.scale * end
    )
    if score.link.additive and any(abs(end) > largest for end in unclipped):
        spans.append(f"the {score.link.quantity} could be anything")
    elif score.link.quantity != "points":
        low, high = sorted(explained.at(*each) for each in explained.ends)
        spans.append(f"the {score.link.quantity} could be {score.link.shown(low)} to {score.link.shown(high)}")
    swings = {label_of(name, score.predictors): swing for name, swing in possible.swings.items()}
    text = f"With {', '.join(swings)} unknown, {' and '.join(spans)}."
    bands = list(dict.fromkeys(band.name for each in explained.ends if (band := explained.band_at(*each))))
    if bands:
        text += (
            f" The band could be {bands[0]} to {bands[1]}." if bands[1:] else f" The band is {bands[0]} in any case."
        )
    if len(possible.swings) == 1:
        return [text]
    rows = [(name, "without limit" if swing > largest else _amount(score, swing)) for name, swing in swings.items()]
    header = ("unknown", "can move the total by" if score.has_points else "can move x by")
    return [f"{text} {next(iter(swings))} would tell most.", Table([header, *rows], "<>")]


def _crossing(explained: Explanation, crossing: Crossing) -> list[Block]:
    score, quantity, distance = explained.score, explained.score.link.quantity, crossing.distance
    if score.has_points:
        far = f"{digits(round(distance, 10))} point{'' if distance == 1 else 's'}"
    else:
        far = f"{100 * distance:.1f} percentage points" if quantity == "risk" else f"{distance:.4g}"
    text = f"The band {crossing.band.name!r} is {far} {'higher' if crossing.upward else 'lower'}."
    if not crossing.changes:
        return [f"{text} No change to {MOST_CHANGES} predictors or fewer reaches it."]
    rows = [(each.text, score.link.shown(explained.at(each.total))) for each in crossing.changes]
    return [f"{text} The smallest changes that cross the threshold:", Table([("change", quantity), *rows], "<>")]
