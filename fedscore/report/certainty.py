"""The sections on what is uncertain about the score, and on what it does at the edges."""

import numpy as np

from fedscore.report.subject import Figure, Section, Subject
from fedscore.scores.document import Block, Table
from fedscore.scores.layout import heading, items
from fedscore.scores.score import Score
from fedscore.study.grid import Variable
from fedscore.terms.grammar import digits
from fedscore.validation.ranges import total_range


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
                f"{each.weight * score.scale:.3g}",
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
    score, shown = subject.score, subject.score.link.shown
    if not score.terms:
        return None
    if (totals := total_range(score, {})) is None:
        about = (
            "The score has no proven bound: some of its inputs are held to no range, so a wild value gives a wild "
            "result."
        )
    else:
        low, high = map(shown, np.sort(score.link.predict(score.linear_predictor(np.array(totals)))))
        proof = (
            "Both ends can be reached."
            if score.form == "card"
            else "Interval arithmetic proves this; the ends may not be reachable."
        )
        about = f"Whatever its allowed inputs, the score gives between {low} and {high}. {proof}"
    typical = {name: _typical(score.predictors[name]) for name in score.variables}
    rows = [("variable", "at one end", "gives", "at the other", "gives", "beyond them")]
    for name in score.variables if np.isfinite(list(typical.values())).all() else ():
        declared = score.predictors[name]
        values, labels = _edges(score, name)
        if not values:
            continue
        columns = {
            other: np.array(values) if other == name else np.full(len(values), value)
            for other, value in typical.items()
        }
        given = score.link.predict(score.linear_predictor(score.totals(columns, np.arange(len(values)))))
        first, last = np.argsort(given, kind="stable")[[0, -1]] if declared.levels else (0, 1)
        rows.append(
            (
                heading(name, declared),
                labels[first],
                shown(given[first]),
                labels[last],
                shown(given[last]),
                _beyond(score, declared),
            )
        )
    edges: list[Block] = ["Each variable at its ends, for a patient who is otherwise typical.", Table(rows, "<<><><")]
    return Section("safety", "Safety", [about, *(edges if rows[1:] else [])])


def _typical(declared: Variable) -> float:
    if declared.typical is None:
        return np.nan
    return declared.all_levels.index(str(declared.typical)) if declared.levels else float(declared.typical)


def _edges(score: Score, name: str) -> tuple[list[float], list[str]]:
    declared = score.predictors[name]
    if declared.levels:
        return list(map(float, range(len(declared.all_levels)))), list(declared.all_levels)
    if ends := declared.fitted or declared.range:
        return list(ends), list(map(digits, ends))
    return ([-1e100, 1e100], ["very low", "very high"]) if score.form == "card" else ([], [])


def _beyond(score: Score, declared: Variable) -> str:
    if declared.levels:
        return f"any other value counts as {declared.other}" if declared.other else "any other value is refused"
    refused = f"refused outside {' to '.join(map(digits, declared.range))}" if declared.range else ""
    return "; ".join(filter(None, ("no further change" * bool(declared.fitted or not refused), refused)))
