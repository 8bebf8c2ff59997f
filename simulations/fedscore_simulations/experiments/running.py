"""Running an experiment."""

import hashlib
from collections.abc import Callable
from itertools import product
from pathlib import Path

import pandas as pd

from fedscore.data.values.cells import ignore_note
from fedscore.errors import InputError
from fedscore.records import explained
from fedscore.storage import check_folder, write_files
from fedscore_simulations.experiments.comparing import Comparison
from fedscore_simulations.experiments.consortia import consortium, study_of
from fedscore_simulations.experiments.design import Experiment, load_experiment
from fedscore_simulations.experiments.plots import plots
from fedscore_simulations.results_file import ResultsFile

KEYS = ("design", "condition", "seed", "method", "site")


def run_experiment(
    experiment: str | Path | Experiment, out: str | Path, *, progress: Callable[[str], None] = ignore_note
) -> pd.DataFrame:
    """Run an experiment, and write `results.csv` and the plots.

    Parameters
    ----------
    experiment : str, Path or Experiment
        The design, or its file.
    out : str or Path
        The folder for the results. Repeats that it holds are not run again.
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
    experiment, out = load_experiment(experiment), Path(out)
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


def _digest(experiment: Experiment) -> str:
    """Of all that a repeat's results depend on. More seeds, another name or moved files leave it the same."""
    settings = experiment.model_dump_json(exclude={"name": True, "seeds": True, "data": {"table", "study"}})
    digest = hashlib.sha256(settings.encode())
    for path in (experiment.data.table, experiment.data.study) if experiment.data else ():
        with explained(path):
            digest.update(path.read_bytes())
    return digest.hexdigest()[:8]
