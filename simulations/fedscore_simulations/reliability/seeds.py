"""Exact studies of the same patients under different seeds, which change the folds and a formula's search."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from fedscore.development.procedure import develop
from fedscore_simulations.benchmark.datasets import Dataset
from fedscore_simulations.benchmark.studies import WholeStudy, cohort_of, consortium_of, linear_predictor
from fedscore_simulations.benchmark.tables import table
from fedscore_simulations.results_file import Measures, ResultsFile

_KEYS = ("form", "dataset", "sample")
_PATIENTS, _SAMPLES, _SEEDS, _THRESHOLD = 2000, 3, 8, 0.1

_COLUMNS = {
    "sizes": ("largest size less smallest", "{:.1f}"),
    "size": ("mean size", "{:.1f}"),
    "change": ("change in a patient's risk between two seeds", "{:.2%}"),
    "crossing": (f"patients on both sides of {_THRESHOLD:.0%} over the seeds", "{:.1%}"),
    "auc": ("AUC on the other patients", "{:.4f}"),
}


def measure_all(out: Path, datasets: Sequence[Dataset], form: str) -> pd.DataFrame:
    """Measure whatever `out` lacks. There is a row for each data set, with the means over its samples."""
    results_file = ResultsFile(out / "seeds.csv", _KEYS)
    done = results_file.jobs()
    for dataset, sample in product(datasets, range(_SAMPLES)):
        if (job := (form, dataset.name, str(sample))) not in done:
            results_file.record({job: measure(dataset, sample, form)})
    return results_file.read().query("form == @form").pivot_table(index="dataset", columns="measure", values="value")


def measure(dataset: Dataset, sample: int, form: str) -> Measures:
    """One random sample of the patients, under each seed."""
    everyone = dataset.everyone
    order = everyone.y.index[np.random.default_rng(sample).permutation(len(everyone.y))]
    train, test = everyone.take(order[:_PATIENTS]), everyone.take(order[_PATIENTS:])
    study = WholeStudy(form).study(everyone)
    consortia = (consortium_of(study, replace(train, seed=seed)) for seed in range(_SEEDS))
    scores = [develop(each, study, seed, site_level=False, compare=False).score for seed, each in enumerate(consortia)]
    cohort, sizes = cohort_of(study, test), [each.size for each in scores]
    risks = np.array([each.link.predict(linear_predictor(each, cohort)) for each in scores])
    return {
        "sizes": max(sizes) - min(sizes),
        "size": float(np.mean(sizes)),
        "change": float(np.mean([np.abs(one - other).mean() for one, other in combinations(risks, 2)])),
        "crossing": np.mean((risks.min(axis=0) < _THRESHOLD) & (risks.max(axis=0) >= _THRESHOLD)),
        "auc": float(np.mean([roc_auc_score(test.y, own) for own in risks])),
    }


def markdown(means: pd.DataFrame) -> str:
    """A row for each data set."""
    rows = [
        [f"`{name}`", *(shown.format(row[measure]) for measure, (_, shown) in _COLUMNS.items())]
        for name, row in means.iterrows()
    ]
    return table(["data set", *(title for title, _ in _COLUMNS.values())], rows)
