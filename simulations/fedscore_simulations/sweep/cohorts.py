"""The cohorts of the sweep: subsamples of real data sets, and generated ones with heavy tails and outliers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np
import pandas as pd

from fedscore.arrays import Floats
from fedscore.study.outcome import OUTCOME_KINDS
from fedscore_simulations.benchmark.datasets import Dataset

_SIZES = (300, 500, 1000, 2000)
_SITES = (1, 3, 5)
_UNSEEN = 3000
"""Test patients for each cohort: enough to measure a concordance to about 0.01."""
_GRADES = 4


@dataclass(frozen=True)
class Patients:
    """Some patients. For a time to an event, `y` is 0 if censored, 1 for the event and 2 for a competing one."""

    x: pd.DataFrame
    y: Floats
    time: Floats | None
    sites: Floats

    def take(self, rows: slice) -> "Patients":
        """These of the patients."""
        return Patients(
            self.x.iloc[rows], self.y[rows], None if self.time is None else self.time[rows], self.sites[rows]
        )


Draw: TypeAlias = Callable[[np.random.Generator, int], Patients]
"""Gives up to this many patients, in random order."""

_TAILS: dict[str, Callable[[np.random.Generator, Floats], Floats]] = {
    "log-normal": lambda random, normal: np.exp(random.uniform(1, 2.5) * normal),
    "both tails": lambda random, normal: np.sinh(1.5 * normal),
    "mostly zero": lambda random, normal: np.expm1(2 * np.maximum(normal - random.uniform(0, 1.3), 0)),
    "outliers": lambda random, normal: (5 + normal) * np.where(random.random(len(normal)) < 0.01, 1000, 1),
}
"""How a measurement is recorded, given the normal value that acts on the outcome."""


def sources(folder: Mapping[str, Dataset]) -> dict[tuple[str, str], Draw]:
    """Every data set with its outcome, a measured outcome in grades too, and every shape of tail with every outcome."""
    found: dict[tuple[str, str], Draw] = {}
    for name, dataset in folder.items():
        task = dataset.about.task
        for kind in ("continuous", "ordinal") if task == "regression" else (task,):
            found[name, kind] = partial(_subsample, dataset, kind)
    return found | {(shape, kind): partial(_generate, shape, kind) for shape in _TAILS for kind in OUTCOME_KINDS}


def split(draw: Draw, random: np.random.Generator) -> tuple[Patients, Patients]:
    """A small cohort at a few sites, and at least a third as many patients whom no fit sees."""
    wanted = int(random.choice(_SIZES))
    drawn = draw(random, wanted + _UNSEEN)
    patients = Patients(drawn.x, drawn.y, drawn.time, drawn.sites % random.choice(_SITES))
    size = min(wanted, len(patients.y) * 3 // 4)
    return patients.take(slice(size)), patients.take(slice(size, None))


def _subsample(dataset: Dataset, kind: str, random: np.random.Generator, count: int) -> Patients:
    everyone = dataset.everyone
    some = everyone.take(everyone.y.index[random.permutation(len(everyone.y))[:count]])
    y, time = some.y.to_numpy(), None if some.time is None else some.time.to_numpy()
    sites = pd.factorize(some.sites)[0].astype(float)
    return Patients(some.x.reset_index(drop=True), _graded(y) if kind == "ordinal" else y, time, sites)


def _generate(shape: str, kind: str, random: np.random.Generator, count: int) -> Patients:
    normal = random.normal(size=(6, count)) + random.uniform(0, 0.8) * random.normal(size=count)
    normal /= normal.std(axis=1, keepdims=True)
    x = pd.DataFrame({f"lab_{place}": _TAILS[shape](random, normal[place]).round(3) for place in range(4)})
    x = x.assign(age=(65 + 12 * normal[4]).round(), frail=normal[5] > 1.2)
    eta = random.uniform([0.4, 0.2, -0.5, 0, 0.2], [1.2, 0.7, 0, 0, 0.6]) @ normal[:5] + 0.8 * x["frail"].to_numpy()
    sites, latent = random.integers(0, 15, count).astype(float), eta + random.logistic(size=count)
    if kind in ("survival", "competing"):
        hazards = [np.full(count, 0.6), np.exp(eta - 1), np.full(count, 0.3)][: 2 + (kind == "competing")]
        times = random.exponential(1 / np.array(hazards))
        return Patients(x, times.argmin(axis=0).astype(float), times.min(axis=0), sites)
    by_kind = {"binary": 1.0 * (latent > 1.5), "ordinal": _graded(latent), "continuous": np.exp(latent / 3)}
    return Patients(x, by_kind[kind], None, sites)


def _graded(values: Floats) -> Floats:
    return np.searchsorted(np.quantile(values, np.arange(1, _GRADES) / _GRADES), values).astype(float)
