from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from fedscore.data.sites import read_site
from fedscore.scores.score import Score
from fedscore.study.study import Study

OUTCOMES = {
    "binary": {"event": 1, "non_event": 0, "window_days": 14},
    "continuous": {},
    "survival": {"event": 1, "non_event": 0, "time": "days", "horizon": 100},
    "competing": {"event": 1, "non_event": 0, "competing": 2, "time": "days", "horizon": 100},
    "ordinal": {"levels": [0, 1, 2]},
}

LINKS = {
    "binary": {"kind": "logistic"},
    "continuous": {"kind": "identity"},
    "survival": {"kind": "hazards", "horizons": [100], "event_free": [np.exp(-1)]},
    "competing": {"kind": "hazards", "horizons": [100], "event_free": [np.exp(-1)], "competing": True},
    "ordinal": {"kind": "grades", "grades": ["0", "1", "2"], "thresholds": [0, 1], "main": "1"},
}


@dataclass
class Truth:
    """Patients whose linear predictor is -1.5 + a + 0.7 b, and the score that says so. `c` has no bearing."""

    kind: str

    def study(self, **monitoring):
        return Study(
            name="drift",
            patient="id",
            date="admitted",
            outcome={"kind": self.kind, "column": "y", **OUTCOMES[self.kind]},
            predictors={"a": {}, "b": {}, "c": {}},
            search={"forms": ["linear"]},
            monitoring=monitoring,
        )

    @property
    def score(self):
        return Score(
            outcome="y",
            form="linear",
            link=LINKS[self.kind],
            intercept=-1.5,
            terms=[{"term": "a", "weight": 1}, {"term": "b", "weight": 0.7}],
            predictors={"a": {"typical": 0}, "b": {"typical": 0}},
        )

    def table(self, count, seed, change=lambda table: 0, start="2020-01-01"):
        random = np.random.default_rng(seed)
        table = pd.DataFrame(random.normal(size=(count, 3)).round(1), columns=list("abc"))
        table["id"] = [f"P{seed}-{row}" for row in range(count)]
        table["admitted"] = pd.Timestamp(start) + pd.to_timedelta(np.arange(count) // 20, "D")
        eta = (-1.5 + table["a"] + 0.7 * table["b"] + change(table)).to_numpy()
        if self.kind == "continuous":
            return table.assign(y=eta + 2 * random.normal(size=count))
        if self.kind in ("binary", "ordinal"):
            latent = eta + random.logistic(size=count)
            return table.assign(y=(latent > 0) * 1 + (latent > 1) * (self.kind == "ordinal"))
        # Most events come early, and half of the patients would be lost before the horizon.
        time, ends = 100 * (random.exponential(size=count) / np.exp(eta)) ** 2, np.ones(count, int)
        if self.kind == "competing":
            other = (time > 100) & (random.random(count) < 0.5)
            time, ends = np.where(other, random.uniform(0, 100, count), time), 1 + other
        lost = random.uniform(0, 200, count)
        return table.assign(y=ends * (time <= lost), days=np.minimum(time, lost).round(3))

    def cohort(self, *tables):
        return read_site(self.study(), pd.concat(tables, ignore_index=True))


@pytest.fixture
def truth(request):
    return Truth(getattr(request, "param", "binary"))
