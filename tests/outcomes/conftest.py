import numpy as np
import pytest
from lifelines.datasets import load_lung

from fedscore.binning.agreement import agree_binning
from fedscore.data.cohort import Cohort
from fedscore.federation.context import study_context
from fedscore.federation.local import LocalConsortium
from fedscore.study.study import Study

DECLARED = {
    "binary": {"event": 1, "non_event": 0},
    "continuous": {},
    "ordinal": {"levels": [0, 1, 2, 3, 4]},
    "survival": {"event": 1, "non_event": 0, "time": "t", "horizon": 6},
    "competing": {"event": 1, "non_event": 0, "competing": 2, "time": "t", "horizon": 6},
}


@pytest.fixture
def agreed():
    """Makes a consortium of some cohorts, and the setting that it agrees on."""

    def agree(kind, *cohorts, **declared):
        outcome = {"kind": kind, "column": "y", **DECLARED[kind], **declared}
        predictors = {name: {} for name in cohorts[0].columns}
        study = Study.model_validate({"name": "test", "outcome": outcome, "predictors": predictors})
        consortium = LocalConsortium(study, {f"site {index}": each for index, each in enumerate(cohorts)}, 0)
        return consortium, study_context(study, consortium.run(agree_binning(study), "").binning)

    return agree


@pytest.fixture
def drawn():
    """Draws a cohort whose outcome rises with `a` and falls with `b`. Times are tied, and some are 0."""

    def draw(kind, patients=300, seed=0):
        random = np.random.default_rng(seed)
        a, b = random.normal(size=(2, patients))
        eta, noise = 0.8 * a - 0.5 * b, random.logistic(size=patients)
        if "time" not in DECLARED[kind]:
            cuts = {"binary": [0.5], "ordinal": [-2, -0.5, 0.5, 2]}.get(kind)
            return Cohort({"a": a, "b": b}, np.digitize(eta + noise, cuts) * 1.0 if cuts else eta + noise)
        scales = [np.full(patients, 15), 8 / np.exp(eta), np.full(patients, 12)]
        times = random.exponential(scales[: 2 + (kind == "competing")])
        return Cohort({"a": a, "b": b}, times.argmin(axis=0) * 1.0, np.floor(times.min(axis=0)))

    return draw


@pytest.fixture
def lung():
    """In R:

    d <- subset(survival::lung, !is.na(inst) & !is.na(ph.ecog))
    d <- transform(d, time = time %/% 30, site = inst %% 3, event = ifelse(status == 2, 1 + (age %% 3 == 0), 0))
    """
    table = load_lung().dropna(subset=["inst", "ph.ecog"]).reset_index(drop=True)
    event = table["status"] * (1 + (table["age"] % 3 == 0))
    return table[["age", "sex", "ph.ecog"]].assign(time=table["time"] // 30, site=table["inst"] % 3, event=event)
