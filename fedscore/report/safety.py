"""The section on safety: the score's range, and what it gives at extreme inputs."""

import math

import numpy as np

from fedscore.arrays import Floats
from fedscore.report.subject import Section, Subject
from fedscore.scores.printing.document import Block, Table
from fedscore.scores.printing.layout import heading
from fedscore.scores.score import Score
from fedscore.scores.structure.enumeration import combinations, sum_of
from fedscore.study.bins import Variable
from fedscore.terms.grammar import digits
from fedscore.validation.external.total_range import total_range

_MOST_CORNERS = 100_000
"""Combinations of the inputs' ends that are evaluated; with more, only the proven bounds are given."""
_EXTREME = 1e100
"""Beyond any cut point of a card."""


def safety_section(subject: Subject) -> Section | None:
    """The range of the score over all allowed inputs, and its value at the ends of each."""
    score = subject.score
    if not score.terms:
        return None
    edges = {name: found for name in score.variables if (found := _edges(score, name))}
    imputed = {name: _imputed(score.predictors[name]) for name in score.variables}
    rows: list[tuple[str, ...]] = [("variable", "at one end", "gives", "at the other", "gives", "beyond them")]
    for name, own in edges.items() if np.isfinite(list(imputed.values())).all() else ():
        declared, labels = score.predictors[name], list(own)
        given = _predictions(score, {other: [value] for other, value in imputed.items()} | {name: list(own.values())})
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
    # The risk falls as the competing total rises.
    competing = np.array(total_range(score.competing_sum, {}) or ())[::-1] if score.link.needs_competing else None
    bounds = between(score.link.predict(score.linear_predictor(np.array(totals), competing)))
    if score.has_points:
        return f"Whatever its inputs, the score gives {bounds}."
    proof = f"Whatever its allowed inputs, interval arithmetic proves that the score is finite and lies {bounds}."
    if len(edges) < len(score.variables) or math.prod(map(len, edges.values())) > _MOST_CORNERS:
        return proof
    corners = between(_predictions(score, {name: list(own.values()) for name, own in edges.items()}))
    return f"{proof} Over every combination of the inputs' ends it gives {corners}."


def _predictions(score: Score, values: dict[str, list[float]]) -> Floats:
    """What the score gives for every combination of these values."""
    columns = combinations(values)
    competing = sum_of(score.competing_sum.terms, score, columns) if score.link.needs_competing else None
    return score.link.predict(score.linear_predictor(sum_of(score.terms, score, columns), competing))


def _imputed(declared: Variable) -> float:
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
    return {"very low": -_EXTREME, "very high": _EXTREME} if score.has_points else {}


def _beyond(score: Score, declared: Variable) -> str:
    if declared.levels:
        return f"any other value counts as {declared.other}" if declared.other else "any other value is refused"
    refused = f"refused outside {' to '.join(map(digits, declared.range))}" if declared.range else ""
    return "; ".join(filter(None, ("no further change" * bool(declared.fitted or not refused), refused)))
