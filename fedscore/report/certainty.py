"""The sections on what is uncertain about the score, and on what it does at the edges."""

import math

import numpy as np

from fedscore.arrays import Floats
from fedscore.report.subject import Figure, Section, Subject
from fedscore.scores.performance import Estimate
from fedscore.scores.printing.document import Block, Table
from fedscore.scores.printing.layout import heading, items
from fedscore.scores.score import Score
from fedscore.scores.structure.enumeration import combinations, sum_of
from fedscore.study.bins import Variable
from fedscore.terms.grammar import digits
from fedscore.validation.external.total_range import total_range

_MOST_CORNERS = 100_000


def uncertainty_section(subject: Subject) -> Section | None:
    """Intervals for the weights, and how often each variable was chosen."""
    score, validation, parts = subject.score, subject.validation, list[Block | list[Figure]]()
    if validation.weights and score.form != "linear":
        names = {
            row.term: f"{item.title}: {label}"
            for item in (items(score) if score.form == "card" else ())
            for label, row in item.rows
        }
        rows = [
            (
                names.get(each.term, str(each.term)),
                Estimate(value=each.weight * score.scale).text(),
                validation.weights[each.term].text(),
            )
            for each in score.terms
            if each.weight
        ]
        parts += [
            "Each term's weight in the linear predictor, beside the same weight refitted without rounding or "
            "shrinkage. "
            "The intervals, like those of the score's risks, take the terms as given and so understate the "
            "uncertainty.",
            Table([("term", "in the score", "refitted (95% interval)"), *rows], "<>>"),
        ]
    if validation.repeats and score.terms and score.form != "linear":
        chosen = dict.fromkeys(score.variables, 0) | validation.chosen
        counts = [
            (name, f"{count} of {validation.repeats}", "yes" if name in score.variables else "no")
            for name, count in sorted(chosen.items(), key=lambda each: -each[1])
        ]
        parts += [
            "How often the repeated searches chose each variable for a score of this size.",
            Table([("variable", "chosen in", "in the score"), *counts], "<><"),
        ]
    return Section("uncertainty", "Uncertainty", parts) if parts else None


def safety_section(subject: Subject) -> Section | None:
    """The range of the score over all allowed inputs, and its value at the ends of each."""
    score = subject.score
    if not score.terms:
        return None
    edges = {name: found for name in score.variables if (found := _edges(score, name))}
    typical = {name: _typical(score.predictors[name]) for name in score.variables}
    rows: list[tuple[str, ...]] = [("variable", "at one end", "gives", "at the other", "gives", "beyond them")]
    for name, own in edges.items() if np.isfinite(list(typical.values())).all() else ():
        declared, labels = score.predictors[name], list(own)
        given = _given(score, {other: [value] for other, value in typical.items()} | {name: list(own.values())})
        first, last = np.argsort(given, kind="stable")[[0, -1]] if declared.levels else (0, 1)
        cells = (cell for place in (first, last) for cell in (labels[place], score.link.shown(given[place])))
        rows.append((heading(name, declared), *cells, _beyond(score, declared)))
    table: list[Block] = ["Each variable at its ends, for a patient who is otherwise typical.", Table(rows, "<<><><")]
    return Section("safety", "Safety", [_range(score, edges), *(table if rows[1:] else [])])


def _range(score: Score, edges: dict[str, dict[str, float]]) -> str:
    def between(values: Floats) -> str:
        return f"between {score.link.shown(values.min())} and {score.link.shown(values.max())}"

    if (totals := total_range(score, {})) is None:
        return "The score has no proven bound: some inputs are held to no range, so a wild value gives a wild result."
    bounds = between(score.link.predict(score.linear_predictor(np.array(totals))))
    if score.form == "card":
        return f"Whatever its inputs, the score gives {bounds}."
    proof = f"Whatever its allowed inputs, interval arithmetic proves that the score is finite and lies {bounds}."
    if len(edges) < len(score.variables) or math.prod(map(len, edges.values())) > _MOST_CORNERS:
        return proof
    corners = between(_given(score, {name: list(own.values()) for name, own in edges.items()}))
    return f"{proof} Over every combination of the inputs' ends it gives {corners}."


def _given(score: Score, values: dict[str, list[float]]) -> Floats:
    """What the score gives for every combination of these values."""
    return score.link.predict(score.linear_predictor(sum_of(score.terms, score, combinations(values))))


def _typical(declared: Variable) -> float:
    if declared.typical is None:
        return np.nan
    return declared.all_levels.index(str(declared.typical)) if declared.levels else float(declared.typical)


def _edges(score: Score, name: str) -> dict[str, float]:
    """A category's levels, or a number's ends if it has any, by their labels."""
    declared = score.predictors[name]
    if declared.levels:
        return {level: code for code, level in enumerate(declared.all_levels) if level not in declared.unscored}
    if (ends := declared.fitted or declared.range) and ends[0] < ends[1]:
        return {digits(end): end for end in ends}
    return {"very low": -1e100, "very high": 1e100} if score.form == "card" else {}


def _beyond(score: Score, declared: Variable) -> str:
    if declared.levels:
        return f"any other value counts as {declared.other}" if declared.other else "any other value is refused"
    refused = f"refused outside {' to '.join(map(digits, declared.range))}" if declared.range else ""
    return "; ".join(filter(None, ("no further change" * bool(declared.fitted or not refused), refused)))
