import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from fedscore.scores.score import Score
from fedscore.study.study import Study

PREDICTORS = {"age": {}, "lactate": {}, "smoking": {"levels": ["never", "ever", "current"]}}


@pytest.fixture(scope="session")
def draw():
    """Patients with every kind of outcome, whose log odds are 0.8 times those of `formula`, plus 0.3."""

    def patients(count, seed, sites=3):
        generator = np.random.default_rng(seed)
        frame = pd.DataFrame(
            {
                "site": generator.integers(sites, size=count).astype(str),
                "age": generator.normal(65, 12, count).round(),
                "lactate": generator.lognormal(0.6, 0.5, count).round(2),
                "smoking": generator.choice(["never", "ever", "current"], count),
            }
        )
        eta = 0.3 + 0.8 * (-6 + 0.06 * frame.age + 1.2 * np.log(frame.lactate) + 0.8 * (frame.smoking == "current"))
        due, lost = generator.exponential(400 * np.exp(-eta - 1)), generator.uniform(0, 1500, count)
        other, grade = generator.exponential(1200, count), eta + generator.logistic(size=count)
        ending = np.argmin([lost, due, other], axis=0)
        return frame.assign(
            died=1 * (generator.random(count) < expit(eta)),
            stay=10 + 3 * eta + generator.normal(0, 2, count),
            grade=np.searchsorted([-2, -0.5, 1], grade),
            days=np.minimum(due, lost).round(),
            relapse=1 * (due <= lost),
            first_days=np.min([lost, due, other], axis=0).round(),
            first=ending,
        )

    return patients


@pytest.fixture(scope="session")
def study():
    def of(kind="binary", **changes):
        codes = {"event": 1, "non_event": 0}
        outcome = {
            "binary": {"column": "died", **codes},
            "continuous": {"column": "stay"},
            "ordinal": {"column": "grade", "levels": [0, 1, 2, 3]},
            "survival": {"column": "relapse", "time": "days", "horizon": 360, **codes},
            "competing": {"column": "first", "time": "first_days", "horizon": 360, "competing": 2, **codes},
        }[kind]
        given = {"name": "trial", "site": "site", "outcome": {"kind": kind, **outcome}, "predictors": PREDICTORS}
        return Study.model_validate(given | changes)

    return of


@pytest.fixture(scope="session")
def formula():
    def of(**changes):
        terms = {"age": 0.06, "log(lactate)": 1.2, 'smoking == "current"': 0.8}
        given = {"name": "formula", "outcome": "died", "form": "formula", "intercept": -6, "predictors": PREDICTORS}
        return Score.model_validate(given | {"terms": [{"term": t, "weight": w} for t, w in terms.items()]} | changes)

    return of


@pytest.fixture(scope="session")
def card():
    def of(**changes):
        terms = {"age >= 60": 1, "age >= 75": 1, "lactate >= 2": 2, 'smoking == "current"': 1}
        given = {"name": "card", "outcome": "died", "form": "card", "predictors": PREDICTORS}
        return Score.model_validate(given | {"terms": [{"term": t, "weight": w} for t, w in terms.items()]} | changes)

    return of
