"""What every figure shares: its size, its style, and how it is written as SVG."""

import io
import re
import textwrap
import threading
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib.figure
import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter

from fedscore.arrays import Floats
from fedscore.report.subject import Figure
from fedscore.scores.performance import Estimate
from fedscore.scores.printing.text import visible

BLUE, ORANGE, GREEN, PURPLE, GREY, PALE = "#0b5fa5", "#c8500a", "#00795a", "#8a3d8f", "#5c6670", "#c3ccd4"
WIDTH = 3.7
"""Inches: a journal's column, and about a phone's screen."""
_LABEL_LINES = 4
"""Room for the full name of nearly any hospital."""
_LINE_INCHES = 0.14
"""A line of a tick's label, with a share of the space between rows."""

_DRAWING = threading.RLock()
"""Matplotlib's settings are global, and the review draws from several threads."""


@contextmanager
def styled() -> Iterator[None]:
    """The context in which figures are drawn, whatever the user's own matplotlib settings."""
    style = Path(__file__).with_name("figures.mplstyle")
    with _DRAWING, matplotlib.style.context(["default", style]), warnings.catch_warnings():
        # Text stays text, so a letter that matplotlib's font lacks is drawn by the reader's.
        warnings.filterwarnings("ignore", r"Glyph \d+ .* missing from|Matplotlib currently does not support")
        yield


def panels(*heights: float) -> list[Axes]:
    """A new figure with a panel of each height, in inches, over one horizontal axis."""
    figure = matplotlib.figure.Figure((WIDTH, sum(heights)), layout="constrained")
    return list(figure.subplots(len(heights), sharex=True, squeeze=False, height_ratios=heights)[:, 0])


def as_svg(axes: Axes, name: str, caption: str) -> Figure:
    """The figure that holds these axes, as SVG. Its bytes depend on nothing but what is drawn."""
    out, figure = io.StringIO(), axes.get_figure(root=True)
    assert figure is not None
    with matplotlib.rc_context({"svg.hashsalt": name}):
        figure.savefig(out, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    svg = out.getvalue()
    # Matplotlib numbers its groups alike in every figure, and on one page an id must be unique.
    return Figure(name, re.sub(r'<g id="[\w.]+_\d+"', "<g", svg[svg.index("<svg") :]), caption)


def legend_below(axes: Axes, columns: int = 2) -> None:
    """A legend for every panel of the figure, where it can hide nothing."""
    if figure := axes.get_figure(root=True):
        figure.legend(loc="outside lower center", ncols=columns)


def as_percent(axis: Axis) -> None:
    """Print shares as percentages."""
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{round(100 * value, 6):g}%"))


def wrapped(text: str, width: int, lines: int = 2) -> str:
    """A user's text, wrapped and if need be cut short."""
    rows = textwrap.wrap(visible(text), width)
    return "\n".join(rows[:lines]) + ("…" if len(rows) > lines else "")


def row_labels(names: Sequence[str], width: int) -> list[str]:
    """Names for the rows of a plot, wrapped. Very long ones are cut short, but never so that two read alike."""
    for lines in range(_LABEL_LINES, max([_LABEL_LINES, *map(len, names)]) + 1):
        if len(set(labels := [wrapped(name, width, lines) for name in names])) == len(set(names)):
            break
    return labels


def row_height(labels: Sequence[str], least: float) -> float:
    """The inches that each row needs for these labels."""
    return max([least, *(_LINE_INCHES * (label.count("\n") + 1) for label in labels)])


def ends(estimates: Sequence[Estimate]) -> Floats:
    """A line each of values, lows and highs, with NaN for what is not estimable."""
    return np.array([[each.value, each.low, each.high] for each in estimates], float).reshape(-1, 3).T


def error_bars(axes: Axes, places: Any, estimates: Sequence[Estimate], colour: str = "black", **style: Any) -> None:
    """Draw estimates as points with vertical error bars."""
    value, low, high = ends(estimates)
    axes.vlines(places, low, high, colors=colour, linewidths=0.8)
    axes.plot(places, value, "o", color=colour, **style)
