"""An experiment's plots."""

import io
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from fedscore.report.drawing import (
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    legend_below,
    panels,
    row_height,
    row_labels,
    styled,
    wrapped,
)
from fedscore_simulations.experiments.comparing import EVERYONE, TRUTH, WITHIN
from fedscore_simulations.experiments.design import Experiment
from fedscore_simulations.experiments.summary import headline, over_seeds
from fedscore_simulations.metrics import HEADLINES

_STYLES: dict[str, dict[str, Any]] = {
    "federated": {"color": BLUE, "marker": "o", "label": "Federated"},
    "own": {"color": "black", "marker": "*", "label": "Federated, own scores"},
    "pooled": {"color": GREEN, "marker": "s", "label": "Pooled rows"},
    "alone": {"color": ORANGE, "marker": "^", "label": "Each site alone"},
    "averaged": {"color": PURPLE, "marker": "D", "label": "Sites' scores averaged"},
    TRUTH: {"color": GREY, "marker": "x", "label": "True risks"},
}
_COSTS = {"rounds": "Rounds", "bytes_from_sites": "Bytes from the sites", "bytes_to_sites": "Bytes to the sites"}
_MOST_SITES_SHOWN = 20
"""More rows than this make the plot by site too tall to read."""


def plots(experiment: Experiment, results: pd.DataFrame) -> dict[str, bytes]:
    """Pictures by file name, with means over the seeds and their standard errors."""
    lead, means = headline(results), over_seeds(results)
    varied = next((key.replace("_", " ").capitalize() for _, key in experiment.varied), "")
    with styled():
        accuracy = {lead: f"{HEADLINES[lead]} within sites", "log_loss": "Log loss"}
        drawn = {
            "accuracy": _by_condition(means[means["site"] == WITHIN], accuracy, varied),
            "sites": _by_site(means[means["condition"] == means["condition"].iloc[-1]], lead, varied),
        }
        if (means["measure"] == "rounds").any():
            drawn["cost"] = _by_condition(means[means["site"] == EVERYONE], _COSTS, varied)
        pictures = {}
        for name, axes in drawn.items():
            axes.figure.suptitle(wrapped(experiment.name, 45))
            legend_below(axes)
            axes.figure.figure.savefig(picture := io.BytesIO(), format="png", dpi=250)
            pictures[f"{name}.png"] = picture.getvalue()
    return pictures


def _by_condition(means: pd.DataFrame, titles: dict[str, str], varied: str) -> Axes:
    shown = {measure: title for measure, title in titles.items() if (means["measure"] == measure).any()}
    conditions, stack = list(means["condition"].unique()), panels(*[1.2 + 2 / len(shown)] * len(shown))
    for axes, (measure, title) in zip(stack, shown.items(), strict=True):
        for style, places, own in _series(means[means["measure"] == measure], "condition", conditions, 0.06):
            labelled: dict[str, Any] = style | ({} if axes is stack[0] else {"label": None})
            axes.errorbar(places, own["mean"], own["error"], linewidth=1.1, elinewidth=0.7, clip_on=False, **labelled)
        axes.set_ylabel(title)
        if measure in _COSTS:
            axes.set_ylim(0, 1.1 * axes.get_ylim()[1])
            axes.yaxis.set_major_formatter(EngFormatter())
        axes.grid(axis="y")
    stack[-1].set_xticks(range(len(conditions)) if varied else [], conditions if varied else [])
    stack[-1].set(xlabel=varied, xlim=(-0.25, len(conditions) - 0.75))
    return stack[0]


def _by_site(means: pd.DataFrame, lead: str, varied: str) -> Axes:
    """From the largest site to the smallest, skipping some if there are many."""
    sizes = means[means["measure"] == "patients"].groupby("site")["mean"].first().sort_values(ascending=False)
    sizes = sizes.iloc[np.unique(np.linspace(0, len(sizes) - 1, _MOST_SITES_SHOWN).round().astype(int))]
    names = row_labels(list(map(str, sizes.index)), 20)
    labels = [f"{name}\n{size:,.0f} patients" for name, size in zip(names, sizes, strict=True)]
    (axes,) = panels(1.6 + row_height(labels, 0.5) * len(sizes))
    for style, places, own in _series(means[means["measure"] == lead], "site", list(sizes.index), 0.14):
        axes.errorbar(own["mean"], places, xerr=own["error"], linestyle="", elinewidth=0.7, **style)
    axes.set_yticks(range(len(sizes)), labels)
    axes.set_yticks(np.arange(len(sizes) - 1) + 0.5, minor=True)
    axes.tick_params(axis="y", which="both", length=0)
    axes.grid(axis="y", which="minor")
    condition = f"\n({varied.lower()} {means['condition'].iloc[0]})" if varied else ""
    axes.set(xlabel=f"{HEADLINES[lead]} on the site's test patients{condition}", ylim=(len(sizes) - 0.5, -0.5))
    return axes


def _series(
    means: pd.DataFrame, column: str, order: list[str], apart: float
) -> list[tuple[dict[str, Any], pd.Series, pd.DataFrame]]:
    """For each method: its style, its places along `order`, set a little apart from the others', and its figures."""
    methods, series = list(means["method"].unique()), []
    for step, method in enumerate(methods):
        own = means[means["method"] == method].set_index(column).reindex(order)
        series.append((_STYLES[method], pd.Series(range(len(order))) + apart * (step - (len(methods) - 1) / 2), own))
    return series
