"""The section on uncertainty: intervals for the weights, and the stability of predictions and of variable selection."""

import numpy as np

from fedscore.report.drawing import BLUE, GREY, as_percent, as_svg, legend_below, panels
from fedscore.report.subject import Figure, Section, Subject
from fedscore.scores.performance import Estimate
from fedscore.scores.printing.document import Block, Table
from fedscore.scores.printing.layout import row_names
from fedscore.validation.findings import Instability


def uncertainty_section(subject: Subject) -> Section | None:
    """The instability of a patient's prediction, intervals for the weights, and how often each variable was chosen."""
    score, validation, parts = subject.score, subject.validation, list[Block | list[Figure]]()
    if validation.instability:
        parts += _instability(subject, validation.instability)
    if validation.weights and score.form != "linear":
        names = row_names(score)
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
            "These intervals take the terms as given, and so understate the uncertainty.",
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


def _instability(subject: Subject, found: Instability) -> list[Block | list[Figure]]:
    source = (
        "the error that sampling and noise leave in the study's model"
        if subject.private
        else "how far the folds' scores differ from this one"
    )
    what = "risk" if subject.has_events else "prediction"
    rows = [
        (subject.shown(each.predicted), f"{subject.shown(each.low)} to {subject.shown(each.high)}")
        for each in found.patients
    ]
    parts: list[Block | list[Figure]] = [
        f"{found.text(subject.has_events)} This is Riley and Collins's instability, estimated from {source}. The range "
        f"for one patient is wider than the interval of a {what}, which is about the average of all who are given it.",
        [_instability_figure(subject, found, what)],
        Table([(f"{what} by this score", "by another (95% range)"), *rows], ">>"),
    ]
    if found.crossing:
        shares = [(f"{100 * threshold:g}%", f"{share:.0%}") for threshold, share in found.crossing]
        parts.append(Table([("threshold", "patients who would change sides"), *shares], ">>"))
    return parts


def _instability_figure(subject: Subject, found: Instability, what: str) -> Figure:
    (axes,) = panels(3.0)
    predicted, lows, highs = np.array([(each.predicted, each.low, each.high) for each in found.patients]).T
    axes.plot(predicted, predicted, "o--", color=GREY, label="this score")
    axes.vlines(predicted, lows, highs, colors=BLUE, linewidths=2, label="another: 95% range")
    axes.set(xlabel=f"{what} by this score", ylabel=f"{what} for the same patient")
    if subject.has_events:
        as_percent(axes.xaxis)
        as_percent(axes.yaxis)
    legend_below(axes)
    caption = "What a score from other patients might predict, at the 5th, 25th, 50th, 75th and 95th centiles."
    return as_svg(axes, "instability", caption)
