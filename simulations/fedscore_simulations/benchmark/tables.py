"""The benchmark's results as Markdown."""

from collections.abc import Iterable, Sequence

import pandas as pd

from fedscore_simulations.benchmark.datasets import FOLDS
from fedscore_simulations.benchmark.methods import POOLED
from fedscore_simulations.benchmark.plan import KEYS, Group, Plan, job_of
from fedscore_simulations.benchmark.targets import Target, Verdict
from fedscore_simulations.metrics import HEADLINES

UNMEASURED: Verdict = "not measured", None


def markdown(plan: Plan, results: pd.DataFrame) -> str:
    """For each group of data sets, the targets and then every method's figures; last, the targets at scale."""
    wide = by_job(results)
    parts = []
    for group in plan.groups:
        parts += [*verdicts_on(group, wide), *_methods(group, wide)]
    verdicts, measured = [], wide.to_dict("index")
    for target in plan.scale:
        costs = [measured[job] for job in map(job_of, target.loads) if job in measured]
        verdicts.append((target.aim, target.judge(*costs) if len(costs) == len(target.loads) else UNMEASURED))
    return "\n\n".join(parts + (["### Scale", targets_table(verdicts)] if verdicts else []))


def by_job(results: pd.DataFrame) -> pd.DataFrame:
    """A row a job, and a column a measure."""
    return results.pivot(index=list(KEYS), columns="measure", values="value")


def verdicts_on(group: Group, wide: pd.DataFrame) -> list[str]:
    """A group's heading, and the table of its targets."""
    verdicts = [(target.aim, _judged(group, target, wide)) for target in group.targets]
    return ["### " + ", ".join(f"`{each.name}`" for each in group.datasets), targets_table(verdicts)]


def _judged(group: Group, target: Target, wide: pd.DataFrame) -> Verdict:
    """The verdict on the folds that every one of the target's methods has finished."""
    jobs = group.jobs(target)
    found = wide[wide.index.isin(jobs)]
    shared = found.groupby(["dataset", "fold"]).filter(lambda methods: len(methods) == len(target.methods))
    if shared.empty:
        return UNMEASURED
    means = shared.groupby(["method", "dataset"]).mean()
    text, met = target.judge(*(means.loc[method] for method in target.methods))
    if len(shared) < len(jobs):
        text += f", on {len(shared) // len(target.methods)} of {len(jobs) // len(target.methods)} folds"
    return text, met


def targets_table(verdicts: Iterable[tuple[str, Verdict]]) -> str:
    """Aims and their verdicts, in Markdown."""
    lines = [(aim, text, "" if met is None else "yes" if met else "**no**") for aim, (text, met) in verdicts]
    return table(["target", "measured", "met"], lines)


def _methods(group: Group, wide: pd.DataFrame) -> list[str]:
    jobs = [job for target in group.targets for job in group.jobs(target)]
    found, names = wide[wide.index.isin(jobs)], [each.name for each in group.datasets]
    cells, shown = {}, {}
    for (method, name), folds in found.groupby(["method", "dataset"]):
        measure = next(each for each in HEADLINES if each in folds and folds[each].notna().any())
        shown[measure], few = HEADLINES[measure], f" [{len(folds)}]" * (len(folds) < len(FOLDS))
        cells[method, name] = f"{folds[measure].mean():.4f} ({folds['cpu_s'].mean():.2f}){few}"
    methods = [each for each in dict.fromkeys(job[2] for job in jobs) if not each.endswith(POOLED)]
    lines = [(method, *(cells.get((method, name), "") for name in names)) for method in methods]
    folds_note = " [folds, if not all]" * any("[" in cell for cell in cells.values())
    return [table([f"{' or '.join(shown.values())} (CPU s){folds_note}", *names], lines)] if cells else []


def table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    """A table in Markdown."""
    escaped = ([cell.replace("|", r"\|") for cell in line] for line in (header, ["---"] * len(header), *lines))
    return "\n".join(f"| {' | '.join(line)} |" for line in escaped)
