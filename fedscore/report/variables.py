"""The section that sets each of the score's variables against the outcome."""

import numpy as np

from fedscore.report.drawing import (
    BLUE,
    ORANGE,
    as_percent,
    as_svg,
    ends,
    error_bars,
    panels,
    row_height,
    row_labels,
    wrapped,
)
from fedscore.report.subject import Figure, Section, Subject, in_words
from fedscore.terms.grammar import digits
from fedscore.validation.external.adapting import name_in
from fedscore.validation.findings import Profile

_CUT_OFFSETS = {">=": -0.5, "<": -0.5, ">": 0.5, "<=": 0.5, "min": 0.0, "max": 0.0}
"""How far to one side of a whole number a cut is drawn, by its operator."""
_MOST_LINEAR_GROUPS = 5
_SKEWED = 10
"""With more groups than that, the axis is logarithmic if the highest lies so many times above the median."""


def variables_section(subject: Subject) -> Section | None:
    """A figure for each variable."""
    if not (profiles := subject.validation.profiles):
        return None
    numbers_first = sorted(profiles, key=lambda each: not each.places)
    figures = [_plot(subject, each, f"variable-{place}") for place, each in enumerate(numbers_first, 1)]
    about = (
        "The outcome against each variable, with no adjustment for the others or for the site. Points are groups of "
        "patients with 95% intervals, any curves are LOESS fits to those groups, and dashed lines are the score's cut "
        "points."
    )
    return Section("variables", "The variables", [about, figures])


def _plot(subject: Subject, profile: Profile, name: str) -> Figure:
    own = name_in(subject.score.predictors, profile.name) or profile.name
    title = subject.heading(profile.name)
    quantity = wrapped(f"Observed {subject.quantity}" if subject.has_events else f"Mean {subject.quantity}", 30)
    caption = f"{'Observed' if subject.has_events else 'Mean'} {subject.quantity} by {title}."
    if profile.places:
        (axes,) = panels(2.3)
        error_bars(axes, profile.places, profile.observed[: len(profile.places)])
        if len(profile.places) < 4 and all(place.is_integer() for place in profile.places[:1]):
            axes.locator_params("x", integer=True)
        if (
            len(profile.places) > _MOST_LINEAR_GROUPS
            and 0 <= profile.places[0] <= np.median(profile.places) < profile.places[-1] / _SKEWED
        ):
            axes.set_xscale(
                "symlog", linthresh=10 ** np.ceil(np.log10(min(filter(None, profile.places)))), linscale=0.5
            )
            axes.xaxis.set_major_formatter("{x:g}")
            caption += " The axis is logarithmic."
        if profile.curve:
            axes.plot(*np.transpose(profile.curve), color=BLUE)
        if cuts := _cuts(subject, own):
            for cut, offset in cuts.items():
                axes.axvline(cut + offset, color=ORANGE, linestyle="--", linewidth=1)
            caption += f" Cut at {in_words([*map(digits, cuts)])}."
        if len(profile.observed) > len(profile.places):
            caption += f" Among patients with no value it is {_observed_when_missing(subject, profile)}."
        axes.set(xlabel=wrapped(title, 50), ylabel=quantity)
        scale, from_zero = axes.yaxis, axes.set_ylim
    else:
        labels = row_labels(profile.labels, 20)
        (axes,) = panels(max(1.7, 0.9 + row_height(labels, 0.3) * len(labels)))
        (value, low, high), places = ends(profile.observed), np.arange(len(profile.labels))
        axes.hlines(places, low, high, colors="black", linewidths=0.8)
        axes.plot(value, places, "o", color="black")
        axes.set_yticks(places, labels)
        axes.set(xlabel=quantity, ylim=(len(places) - 0.5, -0.5))
        axes.set_title(wrapped(title, 30), loc="left", fontsize="medium")
        scale, from_zero = axes.xaxis, axes.set_xlim  # type: ignore[assignment]
    scale.grid(True)
    if subject.has_events:
        as_percent(scale)
        from_zero(0, None)
    return as_svg(axes, name, caption)


def _observed_when_missing(subject: Subject, profile: Profile) -> str:
    value = profile.observed[-1].value
    return "not estimable" if value is None else f"{100 * value:.2g}%" if subject.has_events else f"{value:.3g}"


def _cuts(subject: Subject, name: str) -> dict[float, float]:
    """Each cut, and how far to one side it is drawn: between whole numbers, so that it passes through no point."""
    whole = subject.score.predictors[name].whole
    parts = (part for each in subject.score.terms for part in each.term.walk())
    tests = (
        part for part in parts if part.op in _CUT_OFFSETS and part.args[0].name == name and part.args[1].op == "number"
    )
    return dict(sorted((test.args[1].value, whole * _CUT_OFFSETS[test.op]) for test in tests))
