"""Running an experiment."""

import hashlib
from collections.abc import Callable
from itertools import product
from pathlib import Path
from typing import Any

import pandas as pd

from fedscore.data.values.cells import ignore_note
from fedscore.errors import InputError
from fedscore.records import explained
from fedscore.storage import check_folder, write_files
from fedscore_simulations.experiments.comparing import Comparison
from fedscore_simulations.experiments.consortia import consortium, study_of
from fedscore_simulations.experiments.design import Experiment, Noise, load_experiment
from fedscore_simulations.experiments.plots import plots
from fedscore_simulations.results_file import ResultsFile

KEYS = ("design", "condition", "seed", "method", "site")


def run_experiment(
    experiment: str | Path | Experiment,
    out: str | Path,
    *,
    epsilon: float | None = None,
    delta: float | None = None,
    progress: Callable[[str], None] = ignore_note,
) -> pd.DataFrame:
    """Run an experiment, and write `results.csv` and the plots.

    Parameters
    ----------
    experiment : str, Path or Experiment
        The design, or its file.
    out : str or Path
        The folder for the results. Repeats that it holds are not run again.
    epsilon, delta : float, optional
        The federated study's guarantee of differential privacy, in place of the experiment's `privacy`.
    progress : callable, optional
        Called with a line of text as each repeat starts.

    Returns
    -------
    pandas.DataFrame
        A row for each `condition`, `seed`, `method`, `site` and `measure`, with its `value`.

    Examples
    --------
    >>> from fedscore_simulations.experiments import Experiment, run_experiment
    >>> experiment = Experiment(
    ...     seeds=1,
    ...     methods=["federated", "pooled"],
    ...     truth={"patients": 600, "test_patients": 600},
    ...     sites={"count": 3},
    ...     search={"max_terms": 3},
    ... )
    >>> results = run_experiment(experiment, "results")
    >>> results.query("site == '(within sites)' and measure == 'auc'")[["method", "value"]].round(1).values.tolist()
    [['federated', 0.8], ['pooled', 0.8], ['truth', 0.9]]
    """
    experiment, out = _with_privacy(load_experiment(experiment), epsilon, delta), Path(out)
    conditions = {name: (each, study_of(each)) for name, each in experiment.conditions().items()}
    check_folder(out)
    results_file, design = ResultsFile(out / "results.csv", KEYS), _digest(experiment)
    done = {job[:3] for job in results_file.jobs()}
    if any(job[0] != design for job in done):
        raise InputError(f"{results_file.path} is from other settings or data; name another folder, or remove it")

    seeds = list(map(str, range(experiment.seeds)))
    lacking = [(seed, name) for seed, name in product(seeds, conditions) if (design, name, seed) not in done]
    for count, (seed, name) in enumerate(lacking, start=1):
        progress(f"{count} of {len(lacking)}: seed {seed}" + (f", condition {name}" if name else ""))
        condition, study = conditions[name]
        measured = Comparison(study, consortium(condition, study, int(seed)), int(seed)).measure(condition.methods)
        results_file.record({(design, name, seed, *place): own for place, own in measured.items()})

    results = results_file.read().drop(columns="design")
    results = results[results["seed"].isin(seeds)].astype({"seed": int}).reset_index(drop=True)
    write_files({out / name: picture for name, picture in plots(experiment, results).items()})
    return results


def _with_privacy(experiment: Experiment, epsilon: float | None, delta: float | None) -> Experiment:
    given = {key: value for key, value in {"epsilon": epsilon, "delta": delta}.items() if value is not None}
    if varied := given.keys() & experiment.vary.get("privacy", {}).keys():
        raise InputError(f"`{min(varied)}` has no effect, since the experiment varies it")
    return experiment.model_copy(update={"privacy": experiment.privacy.model_copy(update=given)})


def _digest(experiment: Experiment) -> str:
    """Of all that a repeat's results depend on. More seeds, another name or moved files leave it the same."""
    ignored: dict[str, Any] = {"name": True, "seeds": True, "data": {"table", "study"}}
    settings = experiment.model_dump_json(
        exclude=ignored | ({"privacy": True} if experiment.privacy == Noise() else {})
    )
    digest = hashlib.sha256(settings.encode())
    for path in (experiment.data.table, experiment.data.study) if experiment.data else ():
        with explained(path):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:8]
