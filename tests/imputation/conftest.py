"""Patients with known weights, of whose laboratory values some 40% are missing."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from fedscore.data.sites import read_sites
from fedscore.development.procedure import develop
from fedscore.federation.local import SimulatedLocally
from fedscore.study.study import Study

TIMED = {"column": "y", "time": "time", "event": 1, "non_event": 0, "horizon": 1}
OUTCOMES = {
    "binary": {"column": "y", "event": 1, "non_event": 0},
    "continuous": {"column": "y"},
    "ordinal": {"column": "y", "levels": [0, 1, 2], "main": 2},
    "survival": TIMED,
    "competing": TIMED | {"competing": 2},
}


def draw(kind="binary", gaps="at random", count=30_000, seed=0, *, skewed=False, site_effect=0.0):
    """The weights are 1 for `lab`, 0.5 for `sign`, which it correlates with, and 0.3 for `other`.

    `truth` is what a score should predict on average: the outcome, or the event by time 1 without censoring.
    """
    random = np.random.default_rng(seed)
    sign, own, other = random.normal(size=(3, count))
    lab, site = 0.65 * sign + 0.76 * own, np.arange(count) % 3
    lab = np.exp(0.7 * lab) - 1.28 if skewed else lab
    eta = lab + 0.5 * sign + 0.3 * other + site_effect * (site == 2)
    table = pd.DataFrame({"lab": lab, "sign": sign, "other": other, "site": np.array([*"abc"])[site]})
    if kind == "continuous":
        table["y"] = table["truth"] = 10 + eta + random.normal(size=count)
    elif kind in ("binary", "ordinal"):
        grade = np.digitize(eta + random.logistic(size=count), [0, 1.8])
        table["y"], table["truth"] = grade if kind == "ordinal" else grade // 2, grade == 2
    else:
        # Fine and Gray's model, which is Cox's when the event comes to everyone in the end.
        reach, rate, uniform = (1 if kind == "survival" else 0.3), np.exp(eta - 1), random.random(count)
        shares = -np.expm1(np.log(uniform) / rate) / reach
        is_event = shares <= 1
        time = np.where(is_event, -np.log1p(-shares.clip(0, 1 - 1e-12)), random.exponential(size=count))
        lost = random.uniform(0.5, 3, count)
        table["y"], table["time"] = np.where(time < lost, 2 - is_event, 0), np.minimum(time, lost) + 1e-6
        table["truth"] = is_event & (time < 1)
    chances = {"at random": 0.4, "in the well": expit(-0.5 - 1.5 * sign), "at a site": site == 2, "none": 0}
    return table.assign(lab=table["lab"].mask(random.random(count) < chances[gaps]))


def developed(table, kind="binary", form="linear", epsilon=None, compare=False, **search):
    names = table.columns.difference(["site", "y", "time", "truth"], sort=False)
    study = Study(
        name="gaps",
        site="site",
        outcome={"kind": kind} | OUTCOMES[kind],
        predictors={name: {} if table[name].dtype == float else {"levels": ["low", "mid", "high"]} for name in names},
        search={"forms": [form], "select": "best"} | search,
        privacy=epsilon and {"epsilon": epsilon},
    )
    return develop(SimulatedLocally(study, read_sites(study, table), 0), study, 0, compare=compare)


@pytest.fixture(name="draw", scope="session")
def draw_fixture():
    return draw


@pytest.fixture(name="developed", scope="session")
def developed_fixture():
    return developed


@pytest.fixture(scope="session")
def observed_over_expected():
    def ratios(score, table):
        """For the patients who lack `lab`, and for the others."""
        predicted, lacks = score.predict(table), table["lab"].isna()
        return [table["truth"][group].mean() / predicted[group].mean() for group in (lacks, ~lacks)]

    return ratios
