"""A card, a formula and a regression for each cohort, and how far either search ends behind the best of the three."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from fedscore.errors import FedscoreWarning
from fedscore.estimators.classifier import ScoreClassifier
from fedscore.estimators.ordinal import ScoreOrdinal
from fedscore.estimators.regressor import ScoreRegressor
from fedscore.estimators.survival import ScoreSurvival
from fedscore.scores.links import Identity
from fedscore_simulations.benchmark.datasets import Dataset
from fedscore_simulations.metrics import held_out_metrics
from fedscore_simulations.results_file import Measures, ResultsFile
from fedscore_simulations.sweep.cohorts import Patients, sources, split

SEARCHED = ("card", "formula")
KEYS = ("source", "kind", "seed", "form")

PLAIN_DEFICIT = 0.05
"""In concordance. A search is plainly behind a form that leads it by this much on its own and on unseen patients."""

_ESTIMATORS: dict[str, Callable[[str], Any]] = {
    "binary": ScoreClassifier,
    "continuous": ScoreRegressor,
    "ordinal": ScoreOrdinal,
    "survival": ScoreSurvival,
    "competing": lambda form: ScoreSurvival(form, competing=[2]),
}


def sweep(folder: Mapping[str, Dataset], out: Path, searches: int, seed: int = 0) -> Iterator[str]:
    """Measure whatever `out` lacks, taking the sources in turn, and name each cohort as it is done."""
    results_file = ResultsFile(out / "sweep.csv", KEYS)
    done, turns = results_file.jobs(), list(sources(folder).items())
    for own_seed in range(seed, seed + searches // len(SEARCHED)):
        (name, kind), draw = turns[own_seed % len(turns)]
        jobs = {(name, kind, str(own_seed), form): form for form in (*SEARCHED, "linear")}
        if not jobs.keys() <= done:
            train, test = split(draw, np.random.default_rng(own_seed))
            results_file.record({job: measure(kind, form, train, test) for job, form in jobs.items()})
            yield f"{name}, {kind}, seed {own_seed}"


def measure(kind: str, form: str, train: Patients, test: Patients) -> Measures:
    """A default fit's concordance on its own patients and on unseen ones."""
    y = train.y if train.time is None else pd.DataFrame({"time": train.time, "event": train.y})
    with warnings.catch_warnings(action="ignore", category=FedscoreWarning):
        model = _ESTIMATORS[kind](form).fit(train.x, y, sites=train.sites)
    score = model.model_.model_copy(update={"link": Identity()})

    def concordance(patients: Patients) -> float:
        # A level that the cohort lacked has no prediction, and so counts as the average.
        known = patients.x.where(patients.x.apply(lambda column: _was_seen(column, train.x[column.name])))
        with warnings.catch_warnings(action="ignore", category=FedscoreWarning):
            predicted = np.nan_to_num(score.predict(known), nan=float(np.nanmedian(score.predict(train.x))))
        return held_out_metrics("ordinal" if patients.time is None else kind, patients.y, patients.time, predicted)[
            "c_index"
        ]

    about = {"patients": len(train.y), "size": score.size, "terms": len(score.terms), "rounds": model.n_rounds_}
    return {"own": concordance(train), "unseen": concordance(test)} | about


def _was_seen(column: "pd.Series[Any]", earlier: "pd.Series[Any]") -> "pd.Series[bool]":
    return column.notna() if pd.api.types.is_numeric_dtype(column) else column.isin(earlier)


def deficits(out: Path) -> pd.DataFrame:
    """For each search: how far the form that leads it most does so on both sets of patients, and on the unseen."""
    rows = (
        ResultsFile(out / "sweep.csv", KEYS)
        .read()
        .pivot(index=list(KEYS[:3]), columns=["measure", "form"], values="value")
    )
    tables = {}
    for form in SEARCHED:
        own, unseen = (pd.DataFrame(rows[each]).sub(rows[each, form], axis=0) for each in ("own", "unseen"))
        both = own.clip(upper=unseen).max(axis=1)
        tables[form] = pd.DataFrame({"both": both, "unseen": unseen.max(axis=1), "terms": rows["terms", form]})
    return pd.concat(tables, names=["form"])


def summary(behind: pd.DataFrame) -> str:
    """A table by form and kind of outcome, and then every search that is plainly behind."""
    by_kind = behind.groupby(["form", "kind"]).agg(
        searches=("both", "size"),
        mean_behind=("unseen", "mean"),
        most_behind=("both", "max"),
        no_useful_score=("terms", lambda terms: (terms == 0).sum()),
        plainly_behind=("both", lambda both: (both > PLAIN_DEFICIT).sum()),
    )
    plainly = behind[behind["both"] > PLAIN_DEFICIT]
    count = f"{len(plainly)} of {len(behind)} searches are plainly behind."
    return "\n\n".join([by_kind.round(3).to_string(), count, *[plainly.round(3).to_string()] * bool(len(plainly))])
