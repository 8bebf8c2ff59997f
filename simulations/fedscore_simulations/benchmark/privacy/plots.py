"""The privacy benchmark's plots: quality against ε, and against events."""

import io
from collections.abc import Sequence
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from fedscore.report.drawing import BLUE, GREEN, GREY, ORANGE, legend_below, styled
from fedscore_simulations.benchmark.datasets import Dataset
from fedscore_simulations.benchmark.plan import Plan
from fedscore_simulations.benchmark.privacy.targets import EPSILONS, EVENTS, PEERS_EPSILON, at_point
from fedscore_simulations.benchmark.tables import by_job

_STYLES: tuple[dict[str, Any], ...] = (
    {"color": BLUE, "marker": "o", "label": "Private card, over the sites"},
    {"color": GREY, "linestyle": "--", "label": "Exact card"},
    {"color": ORANGE, "marker": "^", "label": "DP-EBM, pooled"},
    {"color": GREEN, "marker": "s", "label": "diffprivlib's regression, pooled"},
)
"""In the order of a point's methods."""
_MEASURES = {"auc": "Test AUC", "log_loss": "Test log loss"}


def plots(plan: Plan, results: pd.DataFrame) -> dict[str, bytes]:
    """Pictures by file name, with means over the folds that have the most methods finished."""
    plotted = [(group, target) for group in plan.groups for target in group.targets if target.row == "plots"]
    wide = by_job(results)
    found = wide[wide.index.isin([job for group, target in plotted for job in group.jobs(target)])]
    if found.empty:
        return {}
    methods = found.groupby(["dataset", "fold"])["auc"].transform("size")
    found = found[methods == methods.groupby("dataset").transform("max")]
    means, datasets = found.groupby(["dataset", "method"]).mean(), plotted[0][0].datasets_for(plotted[0][1])
    by_epsilon = [(epsilon, None) for epsilon in EPSILONS]
    by_events = [(PEERS_EPSILON, events) for events in (*EVENTS, None)]
    with styled():
        return {
            "privacy-epsilon.png": _grid(means, datasets, by_epsilon, "ε"),
            "privacy-events.png": _grid(means, datasets, by_events, f"Events in training, at ε = {PEERS_EPSILON:g}"),
        }


def _grid(
    means: pd.DataFrame, datasets: Sequence[Dataset], points: Sequence[tuple[float, int | None]], label: str
) -> bytes:
    """A column a data set, and a row a measure."""
    figure = Figure((max(2.7 * len(datasets), 4), 4.6), layout="constrained")
    grid = figure.subplots(len(_MEASURES), len(datasets), sharex="col", squeeze=False)
    for column, dataset in zip(grid.T, datasets, strict=True):
        everyone = round((dataset.split(0)[0].y == 1).sum(), -1)
        places = [min(events or everyone, everyone) if points[0][1] else epsilon for epsilon, events in points]
        for axes, measure in zip(column, _MEASURES, strict=True):
            for style, *methods in zip(_STYLES, *(at_point(*point) for point in points), strict=True):
                values = [means[measure].get((dataset.name, method), float("nan")) for method in methods]
                axes.plot(places, values, **style | ({} if axes is grid[0, 0] else {"label": None}))
            axes.set_xscale("log")
            axes.set_xticks(places, [f"{place:,g}" for place in places])
            axes.minorticks_off()
            axes.yaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
            axes.grid(axis="y")
        column[0].set_title(dataset.name)
        column[-1].set_xlabel(label)
    for axes, title in zip(grid[:, 0], _MEASURES.values(), strict=True):
        axes.set_ylabel(title)
    legend_below(grid[0, 0], 4 if len(datasets) > 2 else 2)
    figure.savefig(picture := io.BytesIO(), format="png", dpi=130)
    return picture.getvalue()
