"""The section that sets calibration with the shared baseline beside that with the hospitals' own."""

from collections.abc import Sequence

import numpy as np

from fedscore.report.drawing import (
    BLUE,
    GREY,
    ORANGE,
    PALE,
    as_percent,
    as_svg,
    ends,
    legend_below,
    panels,
    row_height,
    row_labels,
)
from fedscore.report.subject import Figure, Section, Subject, counts, without_empty_columns
from fedscore.scores.printing.document import Block, Table
from fedscore.validation.findings import OwnScores, OwnSite


def own_scores_section(subject: Subject) -> Section | None:
    """What each hospital holds after a development, and out of fold what that does for it."""
    if subject.front is None or subject.validation.sites < 2:
        return None
    parts: list[Block | list[Figure]] = [
        "The score above has one baseline for the whole consortium. Each hospital also holds its own score, which is "
        "fitted there and never sent. It has the hospital's own baseline, and other weights only where the data show "
        f"that they differ. {_spread(subject)}"
    ]
    if found := subject.validation.own_scores:
        parts.append(_errors(subject, found))
        if shown := [each for each in found.sites if each.own is not None]:
            parts += [[_plot(subject, shown)], _table(subject, shown)]
    elif subject.study.is_private:
        parts.append(
            "No figure here rests on those scores, since that would fall outside the privacy guarantee. Each hospital "
            "sees its own, beside its observed outcomes, with the command “fedscore client score”."
        )
    return Section("own-scores", "The hospitals' own scores", parts)


def _spread(subject: Subject) -> str:
    if not (spread := subject.score.spread):
        return "Each hospital judges that from its own patients."
    weights = (
        f"and that of their weights {spread.weights:g} for each standard deviation of a predictor"
        if spread.weights
        else "and their weights showed no difference"
    )
    intercepts = f"the standard deviation of the sites' intercepts is {spread.intercept:g}"
    return f"In the linear predictor, {intercepts}, {weights}."


def _errors(subject: Subject, found: OwnScores) -> str:
    shared, own = (f"{each:#.4g}" for each in (found.shared_error, found.own_error))
    return (
        f"Out of fold, the {'Brier score' if subject.has_events else 'mean squared error'} is {shared} with the shared "
        f"score and {own} with the hospitals' own. Neither saw the patients whom it predicted. Folds are balanced by "
        "outcome within each site, so a site's next patients will differ from its own score by chance too, about as "
        "far as the interval of what was observed."
    )


def _table(subject: Subject, sites: Sequence[OwnSite]) -> Table:
    def predicted(site: OwnSite, value: float | None) -> str:
        seen = site.group.observed.value
        text = "" if value is None else subject.shown(value)
        return f"{text} ({seen / value:.2f})" if subject.has_events and value and seen is not None else text

    ratio = " (observed/expected)" * subject.has_events
    header = "site", "patients", "events", "observed", f"shared score{ratio}", f"own score{ratio}"
    rows = [
        (
            each.group.label,
            *counts(each.group),
            subject.with_interval(each.group.observed),
            *(predicted(each, value) for value in (each.group.predicted, each.own)),
        )
        for each in sites
    ]
    return without_empty_columns([header, *rows], "<>>>>>")


def _plot(subject: Subject, sites: Sequence[OwnSite]) -> Figure:
    labels, places = row_labels([each.group.label for each in sites], 20), np.arange(len(sites))
    value, low, high = ends([each.group.observed for each in sites])
    (axes,) = panels(1.5 + len(sites) * row_height(labels, 0.19))
    axes.hlines(places, low, high, colors=PALE, linewidths=5, zorder=1)
    axes.plot(value, places, "|", color=GREY, markersize=9, label="Observed")
    shared, own = np.array([(each.group.predicted, each.own) for each in sites], float).T
    axes.plot(shared, places, "s", color=ORANGE, fillstyle="none", markersize=4.5, label="Shared score")
    axes.plot(own, places, "o", color=BLUE, markersize=3, label="Own score")
    if subject.has_events:
        as_percent(axes.xaxis)
    axes.set_yticks(places, labels)
    axes.set(ylim=(len(sites) - 0.4, -0.6), xlabel="Risk" if subject.has_events else "Mean outcome")
    axes.tick_params(axis="y", length=0, pad=6)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    legend_below(axes, 3)
    caption = "Each site's mean prediction out of fold, against what was observed with its 95% interval."
    return as_svg(axes, "forest-own-scores", caption)
