"""Large made-up consortia. Each is fitted in a process of its own, so that the peak memory is its own."""

import multiprocessing
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.csv
from scipy.special import expit

from fedscore.estimators.classifier import ScoreClassifier
from fedscore.study.privacy import DEFAULT_EPSILON
from fedscore_simulations.benchmark.methods import PEER_SETTINGS
from fedscore_simulations.results_file import Measures

_UNTIMED_ROWS = 2000
"""The rows of a first fit, which loads the compiled code."""


@dataclass(frozen=True)
class Load:
    """A job at scale: fitting a "card" or a "formula" of the default size, or running "predict" with a card.

    A "private card" has the default settings, and so imputes. The others have the peers'.
    """

    work: str
    rows: int
    predictors: int
    sites: int

    def __str__(self) -> str:
        return f"{self.rows:,} rows × {self.predictors} predictors" + f" over {self.sites} sites" * (self.sites > 1)

    def measure(self) -> Measures:
        """Its cost."""
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as apart:
            return apart.submit(_predict if self.work == "predict" else _fit, self).result()


def draw(rows: int, predictors: int, sites: int) -> tuple[pd.DataFrame, pd.Series, pd.Series]:
    """Correlated predictors, the outcome and the site. The first 20 predictors matter, a third of them not linearly.

    Of every ten, six are measurements (one 10% missing), three are yes/no and one is a category.
    """
    generator = np.random.default_rng(0)
    site, frailty = generator.integers(sites, size=rows), generator.normal(size=rows)
    log_odds, columns = generator.normal(-2, 0.3, sites)[site], dict[str, object]()
    for place in range(predictors):
        latent, kind = 0.4 * frailty + generator.normal(size=rows), place % 10
        if kind < 6:
            missing = generator.random(rows) < (0.1 if kind == 5 else 0)
            columns[f"x{place}"] = np.where(missing, np.nan, np.round(100 + 15 * latent, kind % 2))
            effect = latent if kind % 2 else np.abs(latent) - 0.9
        elif kind < 9:
            columns[f"x{place}"] = effect = (latent > 0.8).astype(np.int8)
        else:
            grades = np.digitize(latent, [-0.5, 0.5, 1.2])
            effect = grades.astype(float)
            columns[f"x{place}"] = pd.Categorical.from_codes(grades, pd.Index(["none", "mild", "marked", "severe"]))
        log_odds += (place < 20) * (-1) ** (place // 3) * 0.8 * 0.87**place * effect
    return pd.DataFrame(columns, copy=False), pd.Series(generator.random(rows) < expit(log_odds)), pd.Series(site)


def _fit(load: Load) -> Measures:
    import resource

    if load.work == "private card":
        model = ScoreClassifier(epsilon=DEFAULT_EPSILON)
    else:
        model = ScoreClassifier(load.work).set_params(**PEER_SETTINGS)
    model.fit(*draw(_UNTIMED_ROWS, 10, 3))
    table = draw(load.rows, load.predictors, load.sites)
    cpu, wall = time.process_time(), time.perf_counter()
    model.fit(*table)
    cost = {"cpu_s": time.process_time() - cpu, "wall_s": time.perf_counter() - wall}
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return cost | {"peak_gb": peak / 1e9, "rounds": model.n_rounds_, "size": model.model_.size}


def _predict(load: Load) -> Measures:
    import resource

    x, y, _ = draw(load.rows, load.predictors, load.sites)
    model = ScoreClassifier().set_params(**PEER_SETTINGS).fit(x[: 5 * _UNTIMED_ROWS], y[: 5 * _UNTIMED_ROWS])
    with TemporaryDirectory() as folder, Path(folder, "risks.csv").open("wb") as risks:
        model.model_.save(score := Path(folder, "score.json"))
        pyarrow.csv.write_csv(pyarrow.Table.from_pandas(x), table := Path(folder, "patients.csv"))
        start = time.perf_counter()
        command = [sys.executable, "-m", "fedscore", "predict", str(score), str(table)]
        subprocess.run(command, stdout=risks, stderr=subprocess.DEVNULL, check=True)
        wall, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return {"cpu_s": used.ru_utime + used.ru_stime, "wall_s": wall}
