"""The section on the distribution of patients over the score, and their cumulative incidence."""

from itertools import pairwise

import numpy as np

from fedscore.report.drawing import (
    BLUE,
    GREEN,
    ORANGE,
    PALE,
    PURPLE,
    as_percent,
    as_svg,
    error_bars,
    legend_below,
    panels,
    wrapped,
)
from fedscore.report.subject import Figure, Section, Subject, counts, without_empty_columns

_AXIS_CHARACTERS = 76
"""Twice the characters of tick labels that fit along a figure, since labels are measured in neighbouring pairs."""


def distribution_section(subject: Subject) -> Section | None:
    """Patients by total or by prediction, and their events over time."""
    groups, validation = subject.validation.distribution, subject.validation
    if len(groups) < 2:
        return None
    header = _scale(subject).lower(), "patients", "events", "observed (95% interval)", "mean prediction"
    rows = [
        (
            each.label,
            *counts(each),
            subject.with_interval(each.observed),
            "" if each.predicted is None else subject.shown(each.predicted),
        )
        for each in groups
    ]
    about = "Neighbouring groups are joined until each "
    if subject.private:
        about += "stands out from the noise. The counts hold noise, and so need not add up to those elsewhere"
    else:
        about += "holds ten patients" + " with the event and ten without" * subject.has_events
    if subject.study.weight:
        about += ". The counts are of the sample, and what was observed and predicted is weighted to the population"
    fitted_here = " These are the patients that the score was fitted on, so the agreement flatters it."
    # The noise may leave only the start and the horizon, and a line between those would pass for a curve.
    has_curves = any(len(each.curve) > 1 + subject.private for each in validation.incidence)
    return Section(
        "spread",
        "Patients by score",
        [
            f"{about}.{fitted_here * (subject.front is not None)}",
            [_bars(subject), *([_incidence(subject)] if has_curves else [])],
            without_empty_columns([header, *rows], "<>>>>"),
            *([validation.proportional_hazards.text(subject.score)] if validation.proportional_hazards else []),
        ],
    )


def _scale(subject: Subject) -> str:
    return "Total points" if subject.score.has_points else "Predicted risk" if subject.has_events else "Prediction"


def _bars(subject: Subject) -> Figure:
    (top, bottom), groups = panels(2.2, 1.7), subject.validation.distribution
    places, patients = np.arange(len(groups)), np.array([each.patients for each in groups])
    if all(each.predicted is not None for each in groups):
        top.plot(places, np.array([each.predicted for each in groups]), color=BLUE, label="Predicted")
    if len(intervals := [each.interval for each in groups if each.interval]) == len(groups):
        top.fill_between(places, *np.transpose(intervals), color=BLUE, alpha=0.2, linewidth=0)
    error_bars(top, places, [each.observed for each in groups], label="Observed")
    top.set_ylabel("Risk" if subject.has_events else wrapped(subject.quantity, 26))
    top.grid(axis="y")
    if subject.has_events:
        events = np.array([each.events for each in groups])
        bottom.bar(places, events, color=ORANGE, label="With the event")
        bottom.bar(
            places,
            patients - events,
            bottom=events,
            color=PALE,
            label="Without, or censored" if subject.validation.horizon else "Without",
        )
        as_percent(top.yaxis)
        top.set_ylim(bottom=0)
    else:
        bottom.bar(places, patients, color=PALE)
    labels = [_short(each.label) for each in groups]
    if _crowded(labels):
        labels = [label.replace("–", "–\n") for label in labels]
    upright = _crowded(labels)
    bottom.set_xticks(
        places, [label.replace("\n", "") for label in labels] if upright else labels, rotation=90 * upright
    )
    bottom.set(xlabel=_scale(subject), ylabel="Patients")
    legend_below(bottom)
    return as_svg(
        top, "distribution", "What was predicted and observed, with 95% intervals, over the patients in each group."
    )


def _incidence(subject: Subject) -> Figure:
    (axes,), bands, declared = panels(3.6), subject.validation.incidence, subject.study.outcome
    unit = " points" if subject.score.has_points else ""
    named = declared.time_unit or (None if declared.is_delayed else declared.time)
    unit_of_time = f" ({named})" if named else ""
    styles = [(GREEN, "o"), (BLUE, "s"), (PURPLE, "^"), (ORANGE, "D")][-len(bands) :]
    for band, (colour, marker) in zip(bands, styles, strict=True):
        label = f"{_short(band.label)}{unit} (n = {band.patients:,})"
        axes.plot(*np.transpose(band.curve), color=colour, marker=marker, markersize=3, label=label, clip_on=False)
    axes.set(
        xlabel=wrapped(f"{declared.time if declared.is_delayed else 'Follow-up'}{unit_of_time}", 50),
        ylabel="Cumulative incidence",
        xlim=(bands[0].curve[0][0], subject.validation.horizon),
        ylim=(0, None),
    )
    as_percent(axes.yaxis)
    axes.grid(axis="y")
    legend_below(axes)
    points = "The points hold noise." if subject.private else "At least ten events lie between points."
    return as_svg(axes, "incidence", f"Cumulative incidence by band of risk, allowing for censoring. {points}")


def _crowded(labels: list[str]) -> bool:
    widths = (max(map(len, label.split("\n"))) for label in labels)
    return max(map(sum, pairwise(widths))) * len(labels) > _AXIS_CHARACTERS


def _short(label: str) -> str:
    return label if "-" in label else label.replace(" to <", "–").replace(" to ", "–")
