"""The sections on discrimination, calibration and decisions."""

import numpy as np

from fedscore.federation.privacy.bounded import HELD_OUT_ONE_IN
from fedscore.report.drawing import (
    BLUE,
    GREY,
    ORANGE,
    as_percent,
    as_svg,
    ends,
    error_bars,
    legend_below,
    panels,
    wrapped,
)
from fedscore.report.sampling import on_scale
from fedscore.report.subject import Figure, Section, Subject, percent, sentence_case
from fedscore.scores.performance import Performance, metric_title
from fedscore.scores.printing.document import Block, Table
from fedscore.validation.findings import Calibration, Group
from fedscore.validation.text import net_benefit_rows


def figures_table(columns: dict[str, Performance], where: str) -> Table:
    """Every figure of some performances, side by side; those within sites first."""

    def cells(side: str) -> dict[str, list[str]]:
        sides = [getattr(each, side) for each in columns.values()]
        return {name: [own[name].text() if name in own else "" for own in sides] for each in sides for name in each}

    within, pooled = cells("within_site"), cells("pooled")
    rows = [("figure (95% interval)", *columns)]
    rows += [(metric_title(name) + (where and f", {where}"), *own) for name, own in within.items()]
    # A Cox slope is always within sites, and at one site every figure is.
    apart = {name: own for name, own in pooled.items() if name not in within or (where and own != within[name])}
    rows += [(metric_title(name) + ", pooled" * (name in within), *own) for name, own in apart.items()]
    return Table(rows, "<" + ">" * len(columns))


def performance_section(subject: Subject) -> Section | None:
    """The table of metrics, and the calibration plot."""
    validation = subject.validation
    if not (performance := validation.performance):
        return None
    about = _on_sites(subject)
    if subject.front is not None and subject.private:
        columns = {"held out": performance}
        about += (
            f" About {validation.measured or 0:,} patients, a random {1 / HELD_OUT_ONE_IN:.0%}, had no part in the "
            "search or the choice of score. They are predicted by the score as it was before its refit on everyone."
        )
    elif subject.front is not None:
        columns = {"out of fold": performance}
        about += f" Each patient is predicted by a search that did not see them, before calibration.{subject.shrinking}"
        if validation.leaving_sites_out:
            columns["leaving sites out"] = validation.leaving_sites_out
    else:
        columns = {subject.score.name: performance}
        if rival := validation.rival:
            columns[rival.name] = rival.external
    if subject.private:
        about += " A figure is not estimable where the noise, or too few events, would leave its interval too wide."
    if validation.horizon:
        span = "all but the last of follow-up" if subject.private else "all follow-up"
        if subject.study.outcome.is_delayed:
            about += (
                " C is over all follow-up; the risks' figures are at the horizon, and allow for entry and censoring."
            )
        else:
            about += f" C and the slope are over {span}; the rest, Uno's C too, are up"
            about += " to the horizon and weighted for censoring."
        about += f" {validation.projection}".rstrip()
    if "scaled_brier" in performance.pooled:
        about += " The scaled Brier score is the share of error saved against giving everyone the observed risk."
    if "calibration_intercept" in performance.pooled:
        scale = (
            "log odds" if subject.has_events else "linear predictor" if subject.score.link.scale_name else "predictions"
        )
        about += f" The calibration intercept is what to add to the {scale} to make the score right on average."
    if not subject.has_events:
        about += " An error is the observed value less the predicted one." + on_scale(subject)
        if within := validation.within_sites:
            about += f" {sentence_case(within)}, the differences between sites' average errors are taken off."
    if subject.study.outcome.levels:
        about += " C and the slope use every grade; for the rest, the event is to reach the grade in the title."
    parts: list[Block | list[Figure]] = [about.strip(), figures_table(columns, validation.within_sites)]
    if (calibration := validation.calibration) and _plotted(calibration):
        parts.append([_calibration(subject, calibration)])
    return Section("performance", "Discrimination and calibration", parts)


def _on_sites(subject: Subject) -> str:
    """How the figures treat the sites."""
    if subject.validation.sites < 2:
        return ""
    if not subject.private:
        return (
            "A figure within sites compares a patient only with others at the same site, so it gains nothing from "
            "telling hospitals apart."
        )
    if not subject.validation.site_adjusted:
        return "The figures are pooled over the sites, so they gain from any difference between hospitals."
    return (
        "A figure that is adjusted for site first takes each site's own level out of its patients' predictions. It "
        "comes near to comparing patients only within sites, as far as a site is large enough for its level to be "
        "known. The pooled figures have noise of their own."
    )


def decisions_section(subject: Subject) -> Section | None:
    """Sensitivity, specificity and predictive values at each threshold, and the decision curve."""
    validation, calibration, parts = subject.validation, subject.validation.calibration, list[Block | list[Figure]]()
    if calibration and calibration.thresholds:
        about = (
            f"{subject.basis}: flagging everyone at or above a threshold, with 95% intervals. A threshold is left out "
        )
        if subject.private:
            about += "where too few patients lie between it and the next to stand out from the noise."
        else:
            about += "where it would set apart fewer than ten patients with the event, or ten without."
        curves = [_decision_curve(subject, calibration)] if len(calibration.net_benefit) > 1 else []
        parts += [about, thresholds_table(calibration), curves]
    if benefits := validation.net_benefit:
        about = (
            "Net benefit at the study's thresholds, with 95% intervals: the true positives for each patient, less the "
            "false positives times the threshold's odds. Treating none gives 0."
        )
        if not subject.private and any(each.score.value is None for each in benefits):
            about += " It is not estimable where one to nine patients lie on one side of the threshold."
        rows = net_benefit_rows(subject.short_name, benefits, validation.rival)
        parts += [about, Table(rows, "<" + ">" * len(benefits))]
    return Section("decisions", "Decisions", parts) if parts else None


def thresholds_table(calibration: Calibration) -> Table:
    """What follows from flagging everyone at or above each threshold."""
    rows = [
        (
            each.label,
            f"{each.flagged:.1%}",
            *map(
                percent,
                (each.sensitivity, each.specificity, each.positive_predictive_value, each.negative_predictive_value),
            ),
            f"{each.f1:.2f}",
        )
        for each in calibration.thresholds
    ]
    header = (
        "threshold",
        "flagged",
        "sensitivity",
        "specificity",
        "positive predictive value",
        "negative predictive value",
        "F1",
    )
    return Table([header, *rows], "<>>>>>>")


def _own_name(subject: Subject) -> str:
    return wrapped(subject.score.name, 22, 1) if subject.front is None else sentence_case(subject.short_name)


def _rival(subject: Subject) -> tuple[str, Calibration]:
    rival = subject.validation.rival
    return (wrapped(rival.name, 22, 1), rival.calibration or Calibration()) if rival else ("", Calibration())


def _plotted(calibration: Calibration) -> list[Group]:
    return [each for each in calibration.groups if each.predicted is not None and each.observed.value is not None]


def _calibration(subject: Subject, calibration: Calibration) -> Figure:
    (axes,), groups = panels(3.9), _plotted(calibration)
    predicted, observed = np.array([each.predicted for each in groups]), [each.observed for each in groups]
    name, rival = _rival(subject)
    drawn = np.concatenate([predicted, ends(observed).ravel(), np.ravel(calibration.curve), np.ravel(rival.curve)])
    low, high = np.nanmin(drawn), np.nanmax(drawn)
    margin = 0.04 * (high - low) or 0.01
    limits = (0, min(1, high + margin)) if subject.has_events else (low - margin, high + margin)
    axes.plot(limits, limits, color=GREY, linestyle="--", linewidth=0.9, label="Perfect")
    if calibration.curve:
        axes.plot(
            *np.transpose(calibration.curve),
            color=BLUE,
            label=_own_name(subject) if name else "LOESS",
        )
    if rival.curve:
        axes.plot(*np.transpose(rival.curve), color=ORANGE, linestyle="-.", label=name)
    error_bars(axes, predicted, observed, label="Groups")
    axes.set(
        xlim=limits,
        ylim=limits,
        xlabel=wrapped(f"Predicted {subject.quantity}", 50),
        ylabel=wrapped(f"Observed {subject.quantity}", 45),
    )
    if subject.has_events:
        as_percent(axes.xaxis)
        as_percent(axes.yaxis)
    axes.grid(True)
    legend_below(axes, 2 if name else 3)
    return as_svg(
        axes, "calibration", f"Calibration {subject.basis.lower()}, with 95% intervals for groups of like predictions."
    )


def _overall_risk(subject: Subject, calibration: Calibration) -> float:
    """Among the patients of the decision curve. In a private development those are not all the patients."""
    if calibration.risk is not None:
        return calibration.risk
    overall = subject.validation.overall
    return (overall and overall.observed.value) or 0


def _decision_curve(subject: Subject, calibration: Calibration) -> Figure:
    (axes,), risk, (name, rival) = panels(3.1), _overall_risk(subject, calibration), _rival(subject)
    highest = min(1.0, max(each.risk or 0 for each in calibration.thresholds) * 1.05) or 1
    curve = np.transpose([(0, risk), *calibration.net_benefit])
    axes.plot(
        *curve,
        color=BLUE,
        marker="o",
        markersize=2.5,
        markevery=slice(1, None),
        label=_own_name(subject) if name else "The score",
    )
    if rival.net_benefit:
        axes.plot(*np.transpose([(0, risk), *rival.net_benefit]), color=ORANGE, linestyle="-.", label=name)
    places = np.linspace(0, min(highest, 0.99), 200)
    axes.plot(
        places, risk - (1 - risk) * places / (1 - places), color=GREY, linestyle="--", linewidth=1, label="Treat all"
    )
    axes.axhline(0, color="black", linewidth=0.8, label="Treat none")
    axes.set(xlim=(0, highest), ylim=(-0.15 * risk - 1e-6, 1.05 * risk), xlabel="Threshold risk", ylabel="Net benefit")
    as_percent(axes.xaxis)
    axes.grid(True)
    legend_below(axes, 2 if name else 3)
    return as_svg(
        axes, "decision-curve", "Decision curve. The score helps at thresholds where it lies above both other policies."
    )
