"""Sites whose true log odds, log hazard or mean is known, and the scores that are right for the usual one."""

import numpy as np
import pandas as pd
import pytest

from fedscore.data.sites import read_site
from fedscore.scores.score import Score
from fedscore.study.study import Study

TIMED = {"time": "days", "event": 1, "non_event": 0, "horizon": [10, 5]}
OUTCOMES = {
    "binary": {"column": "died", "event": 1, "non_event": 0},
    "continuous": {"column": "stay"},
    "ordinal": {"column": "grade", "levels": [0, 1, 2]},
    "survival": {"column": "ended", **TIMED},
    "competing": {"column": "cause", "competing": 2, **TIMED},
}
HAZARDS = {"kind": "hazards", "horizons": [10, 5], "event_free": [np.exp(-1), np.exp(-0.5)]}
LINKS = {
    "binary": {"kind": "logistic"},
    "continuous": {"kind": "identity"},
    "ordinal": {"kind": "grades", "grades": ["0", "1", "2"], "thresholds": [0, 1.5], "main": "1"},
    "survival": HAZARDS,
    "competing": HAZARDS | {"competing": True},
}
ROWS = {"age < 60": 0, "age >= 60 and age < 75": 1, "age >= 75": 2, "ward == 'medical'": 0, "ward == 'burns'": 2}


class Known:
    """One kind of outcome. At the usual site a point is worth 0.5, and a total of 0 has a linear predictor of −1.5."""

    def __init__(self, kind):
        self.kind = kind

    def study(self, age=None, **search):
        predictors = {"age": age or {}, "ward": {"levels": ["medical", "burns"]}, "urea": {}, "noise": {}}
        outcome = {"kind": self.kind, **OUTCOMES[self.kind]}
        return Study(name="known", site="site", outcome=outcome, predictors=predictors, search=search)

    def score(self, form="card", **keys):
        terms = [{"term": term, "weight": points} for term, points in ROWS.items() if points or form == "card"]
        predictors = {"age": {"typical": 65}, "ward": {"levels": ["medical", "burns"], "typical": "medical"}}
        stated = {"name": "known", "outcome": OUTCOMES[self.kind]["column"], "form": form, "link": LINKS[self.kind]}
        return Score(**stated | {"intercept": -1.5, "scale": 0.5, "terms": terms, "predictors": predictors} | keys)

    def table(self, count, seed=0, shift=0.0, age=0.5, burns=1.0, urea=0.0, followed=40):
        random = np.random.default_rng(seed)
        table = pd.DataFrame({"age": random.normal(67, 12, count).round(), "noise": random.normal(size=count).round(1)})
        table["ward"], table["urea"] = random.choice(["medical", "burns"], count), random.integers(2, 20, count)
        eta = shift - 1.5 + age * np.digitize(table["age"], [60, 75]) + burns * (table["ward"] == "burns")
        eta = (eta + urea * (table["urea"] >= 10)).to_numpy()
        latent, event = eta + random.logistic(size=count), random.exponential(10 * np.exp(-eta))
        lost, other = random.uniform(0, followed, count), random.uniform(0, 12, count)
        # Whoever is spared the event for 12 days has had a competing one, so that Fine and Gray's model holds.
        first = np.where(event < 12, event, other)
        days, ended = (first, np.where(event < 12, 1, 2)) if self.kind == "competing" else (event, 1)
        table = table.assign(died=1 * (latent > 0), stay=latent.round(2), grade=np.digitize(latent, [0, 1.5]), eta=eta)
        return table.assign(days=np.minimum(days, lost), ended=1 * (days <= lost), cause=ended * (days <= lost))

    def cohort(self, *args, **keys):
        return read_site(self.study(), self.table(*args, **keys))

    def sites(self, count, **differences):
        """A table of several sites. Each difference lists a value for each of them."""
        tables = (
            self.table(count, seed, **dict(zip(differences, own, strict=True))).assign(site=f"site {seed}")
            for seed, own in enumerate(zip(*differences.values(), strict=True))
        )
        return pd.concat(tables, ignore_index=True)


@pytest.fixture(params=OUTCOMES)
def known(request):
    return Known(request.param)


@pytest.fixture(scope="session")
def known_of():
    return Known


@pytest.fixture(scope="session")
def binary():
    return Known("binary")
