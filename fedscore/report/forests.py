"""The sections on how the score does at each site, in each subgroup, and where values are missing."""

from collections.abc import Sequence

import numpy as np

from fedscore.report.drawing import BLUE, GREY, ORANGE, as_svg, ends, panels, row_height, row_labels
from fedscore.report.subject import Figure, Section, Subject, counts, sentence_case, without_empty_columns
from fedscore.scores.performance import Estimate, metric_title
from fedscore.scores.printing.document import Block, Table
from fedscore.validation.findings import Forest, Pooling, Stratum

_IDEALS = {"observed_to_expected": 1, "calibration_slope": 1, "mean_error": 0}
_RATIOS = (
    np.arange(1, 41) / 10,
    np.array([0.1, 0.2, 0.3, 0.5, 0.7, 1, 1.5, 2, 3, 5, 10]),
    2.0 ** np.arange(-8, 9),
    10.0 ** np.arange(-8, 9),
)
"""Ticks for a logarithmic axis, from the finest."""
_MOST_TICKS = 7
"""Labels that fit along that axis."""
_SUMMARY_ROWS = 3
"""Below the sites: the pooled figure, that for a new hospital, and the space around them."""
_FEW_SITES = 4
"""From so few, the prediction interval is so wide that it would squeeze the rest out of sight, so it is cut off."""


def sites_section(subject: Subject) -> Section | None:
    """Forest plots of the sites' metrics, with their random-effects meta-analysis."""
    if not (forest := subject.validation.by_site):
        return None
    if subject.validation.leaving_sites_out:
        title = "Leaving sites out"
        about = (
            "The whole search was repeated without each site, or group of sites, and what it found was measured there. "
            "This never changes the recommended score."
        )
    else:
        title = "Site by site"
        about = (
            "The score at each site."
            if subject.front is None
            else (
                "Sites were not left out, so these are out-of-fold figures from searches that each site took part in. "
                "They flatter how the score will travel."
            )
        )
    about += (
        " Pooling is by random effects (REML, with Hartung–Knapp intervals). The prediction interval says what to "
        "expect at a new hospital; it needs three sites, and is wide with few."
    )
    pooled = [
        (metric_title(name), each.mean.text(), _new_site(each), f"{each.i_squared:.0%}")
        for name, each in forest.pooled.items()
    ]
    tables = (
        [without_empty_columns([("figure", "pooled (95% interval)", "at a new hospital", "I²"), *pooled], "<>>>")]
        if pooled
        else []
    )
    figures = [_plot(forest, name) for name in forest.sites[0].figures]
    return Section("sites", title, [about, figures, *tables, _table("site", forest.sites)])


def subgroups_section(subject: Subject) -> Section | None:
    """A table for each subgroup that the study names."""
    enough = "stand out from the noise" if subject.private else "are large enough"
    parts: list[Block | list[Figure]] = [
        _table(subject.label(name), strata)
        if strata
        else f"{subject.label(name)}: not estimable, since no two of its groups {enough}."
        for name, strata in subject.validation.subgroups.items()
    ]
    where = ", pooled over the sites" * (subject.validation.sites > 1) if subject.private else subject.within_sites
    about = f"{subject.basis}{where}, with 95% intervals. Groups that are too small to show are joined."
    return Section("subgroups", "Subgroups", [about, *parts]) if parts else None


def missing_values_section(subject: Subject) -> Section | None:
    """The patients who have all of the score's variables, beside those who lack some."""
    strata, validation = subject.validation.by_missing, subject.validation
    if strata is None:
        return None
    parts: list[Block | list[Figure]]
    if strata:
        basis = "In all patients" if subject.private and subject.front is not None else subject.basis
        where = ", pooled over the sites" * (validation.sites > 1) if subject.private else subject.within_sites
        parts = [f"{basis}{where}, with 95% intervals.", _table("the score's variables", strata)]
        if validation.sites > 1:
            parts.append(
                "Where missing values gather at some sites, a difference between the two may be one between the sites."
            )
    else:
        too_few = "hidden by the noise" if subject.private else "too small to show"
        parts = [f"Some patients lack a variable of the score. Either their group or that of the others is {too_few}."]
    return Section("missing", "With and without missing values", parts)


def _new_site(pooling: Pooling) -> str:
    interval = pooling.new_site
    return Estimate(value=pooling.mean.value, low=interval[0], high=interval[1]).ends() if interval else ""


def _table(title: str, strata: Sequence[Stratum]) -> Table:
    header = title, "patients", "events", *map(metric_title, strata[0].figures)
    rows = [(each.label, *counts(each), *(figure.text() for figure in each.figures.values())) for each in strata]
    return without_empty_columns([header, *rows], "<" + ">" * (len(header) - 1))


def _plot(forest: Forest, name: str) -> Figure:
    sites, pooling, title = forest.sites, forest.pooled.get(name), sentence_case(metric_title(name))
    (value, low, high), places = ends([site.figures[name] for site in sites]), [*map(float, range(len(sites)))]
    labels, patients = row_labels([site.label for site in sites], 20), np.array([site.patients for site in sites])
    (axes,) = panels(0.8 + (len(sites) + _SUMMARY_ROWS) * row_height(labels, 0.17))
    axes.hlines(places, low, high, colors="black", linewidths=0.8)
    axes.scatter(value, places, 6 + 30 * patients / patients.max(), "black", marker="s", linewidths=0)
    for place in np.flatnonzero(np.isnan(value)).tolist():
        axes.text(0.02, place, "not estimable", transform=axes.get_yaxis_transform(), va="center", size=7, color=GREY)
    if name in _IDEALS:
        axes.axvline(_IDEALS[name], color=GREY, linestyle="--", linewidth=0.8)
    if name == "observed_to_expected" and np.isfinite(value).any():
        axes.set_xscale("log")
    if pooling:
        (middle,), (left,), (right,) = ends([pooling.mean])
        places, labels = [*places, len(sites) + 0.5], [*labels, "Pooled"]
        axes.fill([left, middle, right, middle], places[-1] + np.array([0, 0.38, 0, -0.38]), color=BLUE, linewidth=0)
    (first, last), arrows = axes.get_xlim(), []
    if pooling and pooling.new_site:
        places, labels = [*places, places[-1] + 1], [*labels, "New hospital"]
        axes.hlines(places[-1], *pooling.new_site, colors=ORANGE, linewidths=2.5)
        first, last = axes.get_xlim() if len(sites) > _FEW_SITES else (first, last)
        beyond = (first, "<", pooling.new_site[0] < first), (last, ">", pooling.new_site[1] > last)
        arrows = [
            axes.plot(end, places[-1], mark, color=ORANGE, ms=6, clip_on=False) for end, mark, cut in beyond if cut
        ]
    if axes.get_xscale() == "log":
        ticks = next(
            (
                own
                for own in _RATIOS
                if own[0] <= first and last <= own[-1] and np.sum((own >= first) & (own <= last)) <= _MOST_TICKS
            ),
            _RATIOS[-1],
        )
        axes.set_xticks(ticks, [f"{tick:.3g}" for tick in ticks])
        axes.minorticks_off()
    axes.set_yticks(places, labels)
    axes.set(xlim=(first, last), ylim=(places[-1] + 0.8, -0.8), xlabel=title)
    axes.tick_params(axis="y", length=0, pad=6)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x")
    arrow = " An arrow marks an interval that runs on." if arrows else ""
    return as_svg(axes, f"forest-{name.replace('_', '-')}", f"{title} by site, with 95% intervals.{arrow}")
