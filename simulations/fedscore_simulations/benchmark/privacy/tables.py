"""The privacy benchmark's results as Markdown."""

import math
from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from fedscore.planning.forecast import forecast
from fedscore_simulations.benchmark.datasets import FOLDS
from fedscore_simulations.benchmark.plan import Group, Plan
from fedscore_simulations.benchmark.privacy.forecasts import figure_of, fitted_constants, planned_of
from fedscore_simulations.benchmark.privacy.generated import EXACT, NAME, PRIVATE, REGRESSION
from fedscore_simulations.benchmark.privacy.targets import STUDIES
from fedscore_simulations.benchmark.tables import UNMEASURED, by_job, table, targets_table, verdicts_on
from fedscore_simulations.benchmark.targets import Verdict
from fedscore_simulations.metrics import HEADLINES

_LEAST_COVERAGE = 0.93
_INTERVALS = {"headline": "AUC, C-index or RMSE", "slope": "calibration slope", "ratio": "observed/expected"}
_FEWEST_FOR_CONSTANTS = 100


def privacy_markdown(plan: Plan, results: pd.DataFrame) -> str:
    """For each group of data sets, the targets and each set's figures; then the generated studies, and the forecast."""
    wide, parts, compared = by_job(results), [], []
    for group in plan.groups:
        parts += verdicts_on(group, wide)
        for method, own in _compared(group, wide):
            compared.append(own.assign(method=method))
            if not STUDIES[method].best:
                parts.append(_by_data_set(own))
        parts += _against_peers(group, wide)
    if plan.without_data:
        parts += ["### Generated studies", *_generated(wide)]
    if cards := [each for each in compared if STUDIES[each["method"].iloc[0]].form == "card"]:
        parts += ["### The forecasts of `fedscore plan`", _forecasts(pd.concat(cards))]
    return "\n\n".join(parts)


def _runs(wide: pd.DataFrame, dataset: str, digest: str, method: str) -> pd.DataFrame:
    """A row a run."""
    return wide[wide.droplevel("fold").index.isin([(dataset, digest, method)])].droplevel([0, 1, 2])


def _compared(group: Group, wide: pd.DataFrame) -> Iterator[tuple[str, pd.DataFrame]]:
    """For each private method, a row a data set: its means, the exact method's on the same runs, and the forecast."""
    jobs = [job for target in group.targets for job in group.jobs(target)]
    wide = wide[wide.index.isin(jobs)]
    for method in dict.fromkeys(job[2] for job in jobs):
        if not (study := STUDIES.get(method)) or not study.epsilon:
            continue
        rows = {}
        for dataset in group.datasets:
            both = (
                _runs(wide, dataset.name, dataset.digest, str(each)) for each in (study, replace(study, epsilon=None))
            )
            private, exact = next(both).align(next(both), "inner", 0)
            if private.empty:
                continue
            own, name = private.mean(), figure_of(private.iloc[0])
            lost = exact[name] - private[name]
            found = forecast(planned_of(own, exact[name].mean(), study.epsilon, study.delta, not study.best))
            rows[dataset.name] = {
                **dict(own),
                **dict(exact.mean().add_prefix("exact ")),
                "title": HEADLINES[name],
                "figure": own[name],
                "exact figure": exact[name].mean(),
                "runs": len(lost),
                "lost": lost.mean(),
                "error": lost.sem(),
                "forecast lost": found.loss,
                "forecast width": found.width or math.nan,
                "forecast failures": found.no_score * len(lost),
                "failures": (1 - private["useful"]).sum(),
                "unlucky": (lost > found.unlucky_loss).sum(),
            }
        if rows:
            yield method, pd.DataFrame.from_dict(rows, orient="index")


def _by_data_set(compared: pd.DataFrame) -> str:
    def beside(row: pd.Series, measure: str, decimals: int) -> str:
        return f"{row[measure]:.{decimals}f} ({row[f'exact {measure}']:.{decimals}f})"

    shown = {"size": 1, "slope": 2, "width": 3, "rounds": 0, "cpu_s": 1}
    lines = [
        (
            f"`{name}`",
            f"{row['events']:,.0f}",
            str(row["runs"]),
            beside(row, "figure", 4),
            f"{row['lost']:z.4f}" + f" ± {row['error']:.4f}" * (row["runs"] > 1),
            *(beside(row, measure, decimals) for measure, decimals in shown.items()),
        )
        for name, row in compared.iterrows()
    ]
    title = compared["title"].iloc[0]
    header = [
        "private (exact)",
        "events",
        "runs",
        title,
        "lost",
        "size",
        "slope",
        "interval's width",
        "rounds",
        "CPU s",
    ]
    return table(header, lines)


def _against_peers(group: Group, wide: pd.DataFrame) -> list[str]:
    lines = []
    for method in dict.fromkeys(each for target in group.targets if target.row == "peers" for each in target.methods):
        runs = [_runs(wide, each.name, each.digest, method) for each in group.datasets]
        cells = [
            f"{own['auc'].mean():.4f} ({own['log_loss'].mean():.4f})" + f" [{len(own)}]" * (len(own) < len(FOLDS))
            if len(own)
            else ""
            for own in runs
        ]
        lines.append((method, *cells))
    return [table(["AUC (log loss)", *(f"`{each.name}`" for each in group.datasets)], lines)] if lines else []


def _generated(wide: pd.DataFrame) -> list[str]:
    private, exact, regression = (_runs(wide, NAME, "", method) for method in (PRIVATE, EXACT, REGRESSION))
    verdicts = []
    for which, score in (("measured", "the card that was measured"), ("published", "the refitted card")):
        for key, title in _INTERVALS.items():
            held = private.get(f"{which} {key} covered", pd.Series())
            verdicts.append((f"The interval of the {title} holds that of {score}", _coverage(held.sum(), held.count())))
    counts = regression.reindex(columns=["weights covered", "weights"]).sum()
    verdicts.append(("The interval of a regression's weight holds the true weight", _coverage(*counts)))
    parts = [targets_table((f"{aim}: {_LEAST_COVERAGE:.0%} or more", verdict) for aim, verdict in verdicts)]
    private, exact = private.align(exact, "inner", 0)
    if len(private) >= _FEWEST_FOR_CONSTANTS:
        lines = [
            (f"`{name}`", ", ".join(f"{key} {value:.2f}" for key, value in constants.items()))
            for name, constants in fitted_constants(private, exact).items()
        ]
        parts.append(table(["forecast", f"constants fitted to these {len(private)} studies"], lines))
    return parts


def _coverage(held: float, intervals: float) -> Verdict:
    if not intervals:
        return UNMEASURED
    return f"{held / intervals:.1%} of {intervals:,.0f}", held / intervals >= _LEAST_COVERAGE


def _forecasts(compared: pd.DataFrame) -> str:
    """Means over the data sets, for each method and kind of figure."""
    lines = []
    for (method, title), own in compared.groupby(["method", "title"], sort=False):
        widths = own[["forecast width", "width"]].dropna().mean()
        lines.append(
            (
                f"{method}: {title}",
                str(len(own)),
                f"{own['forecast lost'].mean():.4f} ({own['lost'].mean():z.4f})",
                f"{(own['forecast lost'] - own['lost']).abs().max():.4f}",
                f"{own['unlucky'].sum()} of {own['runs'].sum()}",
                "{:.3f} ({:.3f})".format(*widths) if widths.notna().all() else "",
                f"{own['forecast failures'].sum():.1f} ({own['failures'].sum():.0f})",
            )
        )
    header = ["data sets", "lost", "worst error", "past the one-in-ten loss", "interval's width", "runs with no score"]
    return table(["forecast (measured)", *header], lines)
