"""The replay's page."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator, NullLocator

from fedscore import report
from fedscore.report.drawing import BLUE, GREEN, GREY, ORANGE, PALE, as_svg, ends, legend_below, panels, styled
from fedscore.report.subject import Figure
from fedscore.scores.exports.documents import fragment, html_of, templates_in
from fedscore.scores.printing.document import Table, title
from fedscore.scores.printing.text import counted
from fedscore_simulations.replay.timeline import STRATEGIES, Timeline

PAGE_FILE = "replay.html"

_COLOURS = {"never": GREY, "scheduled": GREEN, "monitored": BLUE}
_INCHES = 8.5


def page(timeline: Timeline) -> str:
    """One file, with nothing from outside."""
    with styled():
        figure = _figure(timeline)
    inputs = [(time, text, ", ".join(sites)) for time, text, sites in timeline.input_changes]
    shown = [timeline.versions[0], *timeline.new_points, timeline.versions[-1]]
    folders = [Path(module).with_name("templates") for module in (__file__, report.__file__)]
    return (
        templates_in(*folders)
        .get_template(PAGE_FILE)
        .render(
            timeline=timeline,
            figure=figure,
            comparison=html_of([Table(timeline.comparison, "<>>>")]),
            history=html_of([Table(timeline.history, "<><<")]),
            inputs=html_of([Table([("first seen", "what", "where"), *inputs], "<<<")]) if inputs else None,
            versions=[(each, title(each.score), fragment(each.score)) for each in timeline.versions if each in shown],
            periods=html_of([_periods(timeline)]),
            counted=counted,
        )
    )


def _periods(timeline: Timeline) -> Table:
    rows = [("period", "patients", "version", *STRATEGIES.values())]
    for period in timeline.periods:
        figures = (getattr(period, strategy).calibration(timeline.family).text() for strategy in STRATEGIES)
        rows.append((period.label, f"{period.never.patients:,}", str(period.version), *figures))
    return Table(rows, "<>>>>>")


def _figure(timeline: Timeline) -> Figure:
    periods, (calibration, saving) = timeline.periods, panels(2.5, 2.1)
    labels, places = [period.label for period in periods], np.arange(len(periods))
    never = np.cumsum([period.never.loss for period in periods])
    for strategy, colour in _COLOURS.items():
        figures = [getattr(period, strategy) for period in periods]
        value, low, high = ends([each.calibration(timeline.family) for each in figures])
        style = {"color": colour, "linewidth": 1.8 if strategy == "monitored" else 1.1}
        calibration.plot(places, value, marker="o", markersize=2.5, label=STRATEGIES[strategy], **style)  # type: ignore[arg-type]
        saving.plot(places, never - np.cumsum([each.loss for each in figures]), **style)  # type: ignore[arg-type]
    calibration.fill_between(places, low, high, color=BLUE, alpha=0.12, linewidth=0)
    calibration.axhline(0 if timeline.family == "continuous" else 1, color=PALE, linewidth=1, zorder=0)
    if timeline.family != "continuous":
        calibration.set_yscale("log")
        calibration.set_yticks([tick for tick in (0.1, 0.25, 0.5, 0.7, 1, 1.4, 2, 4, 10) if _within(calibration, tick)])
        calibration.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        calibration.yaxis.set_minor_locator(NullLocator())
    calibration.set_ylabel(timeline.calibration_title)
    saving.set_ylabel(f"{timeline.loss_title} saved so far")
    saving.xaxis.set_major_locator(MaxNLocator(9, integer=True))
    saving.xaxis.set_major_formatter(FuncFormatter(lambda place, _: labels[int(place)] if place in places else ""))
    saving.set_xlim(-0.5, len(labels) - 0.3)
    _mark(timeline, labels, calibration, saving)
    if figure := saving.get_figure(root=True):
        figure.set_figwidth(_INCHES)
    legend_below(saving, 5)
    caption = (
        f"Above, {timeline.calibration_title} among each period's patients, with the 95% interval under monitoring "
        f"and updating. Below, the total {timeline.loss_title} saved against never updating; higher is better. Lines "
        "that coincide show as the blue one."
    )
    return as_svg(saving, "timeline", caption)


def _within(axes: Axes, value: float) -> bool:
    low, high = axes.get_ylim()
    return low <= value <= high


def _mark(timeline: Timeline, labels: list[str], top: Axes, bottom: Axes) -> None:
    """Each update, at the start of the first period in which it was in use."""
    along, new_points = top.get_xaxis_transform(), timeline.new_points
    places = {
        each.number: labels.index(time) - 0.5 for each, time in zip(timeline.versions, timeline.deployed, strict=True)
    }
    if tables := [places[each.number] for each in timeline.versions[1:] if each not in new_points]:
        top.plot(
            tables, [0.97] * len(tables), "v", color=ORANGE, markersize=5, transform=along, label="new table of risks"
        )
    for version in new_points:
        label = ("new points" if version.score.has_points else "new weights") if version is new_points[0] else None
        top.axvline(places[version.number], color=BLUE, linestyle=":", linewidth=1, label=label)
        bottom.axvline(places[version.number], color=BLUE, linestyle=":", linewidth=1)
        top.text(places[version.number], 1.02, f"v{version.number}", color=BLUE, ha="center", transform=along)
