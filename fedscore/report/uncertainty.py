"""The section on uncertainty: intervals for the weights, and the stability of variable selection."""

from fedscore.report.subject import Figure, Section, Subject
from fedscore.scores.performance import Estimate
from fedscore.scores.printing.document import Block, Table
from fedscore.scores.printing.layout import items


def uncertainty_section(subject: Subject) -> Section | None:
    """Intervals for the weights, and how often each variable was chosen."""
    score, validation, parts = subject.score, subject.validation, list[Block | list[Figure]]()
    if validation.weights and score.form != "linear":
        names = {
            row.term: f"{item.title}: {label}"
            for item in (items(score) if score.has_points else ())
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
            (subject.label(name), f"{count} of {validation.repeats}", "yes" if name in score.variables else "no")
            for name, count in sorted(chosen.items(), key=lambda each: -each[1])
        ]
        parts += [
            "How often the repeated searches chose each variable for a score of this size.",
            Table([("variable", "chosen in", "in the score"), *counts], "<><"),
        ]
    return Section("uncertainty", "Uncertainty", parts) if parts else None
