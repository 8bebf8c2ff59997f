import json

import numpy as np
import pandas as pd
import pytest

from fedscore.scores.score import Score

TRAP = 'x\'); DROP TABLE patients; -- </script><b>\\ "${y}" %'

PREDICTORS = {
    "âge": {"unit": "years", "range": [0, 120], "typical": 67, "whole": True},
    "O2 sat (%)": {"missing": [-9], "typical": 96, "fitted": [80, 100]},
    "exp": {},
    "N": {"typical": 2, "fitted": [0, 20]},
    "class": {"levels": ["I", "it's II", TRAP], "other": "rest", "typical": "I"},
    "risk": {"levels": ["false", "true"], "typical": "false"},
    "total": {"levels": ["01", 2, 3], "missing": [9], "typical": "2"},
    "bmi": {"formula": "weight/height^2", "typical": 25, "fitted": [15, 45]},
}
ROWS = {
    "âge < 60": 0,
    "60 <= âge < 75": 2,
    "âge >= 75": 5,
    "`O2 sat (%)` < 92.5": 3,
    "exp >= 0.1 and exp < 0.3": 1,
    "exp >= 0.3": 2,
    "missing(exp)": 4,
    "class in [\"it's II\", 'rest']": 1,
    f"class == {json.dumps(TRAP)}": 3,
    "risk == 'true'": 2,
    "total == '3'": 1,
    "bmi >= 30": 1,
    "not (N >= 3 and risk == 'false')": 2,
}
TERMS = {
    "log(N + 1)": 0.41,
    "min(`O2 sat (%)`, 94) - âge": -0.0312,
    "1/bmi": 12.5,
    "square(bmi - 24)": 0.00231,
    "sqrt(N)*(class == 'rest')": -0.2,
    "(risk == 'true') + (total in ['01', '3'])": 0.55,
    "abs(N - 4)/(N + 2)^1.5 - -exp(-N)": 0.3,
    "max(N, 3)/2": 0.07,
    "not (exp >= 0.1) or missing(exp)": 0.5,
}
BANDS = [
    {"name": "low"},
    {"name": TRAP, "from_risk": 0.2, "action": "<i>Review</i> & repeat"},
    {"name": "high", "from_risk": 0.6},
]


def make(form, weights, **fields):
    terms = [{"term": term, "weight": weight} for term, weight in weights.items()]
    return Score.model_validate({"outcome": "death", "form": form, "terms": terms, "predictors": PREDICTORS} | fields)


IMPUTATION = {
    "terms": {
        "log(N + 1)": {
            "mean": 1.2,
            "within": [0.9, 1.6],
            "equations": [
                {"needs": ["âge", "bmi"], "intercept": 0.4, "slopes": {"âge": 0.02, "1/bmi": -11}},
                {"needs": ["âge"], "intercept": -0.1, "slopes": {"âge": 0.021, "risk == 'true'": 0.3}},
            ],
        },
        "âge": {"mean": 64.5, "equations": [{"intercept": 50, "slopes": {"log(N + 1)": 9, "1/bmi": 70}}]},
        "1/bmi": {"mean": 0.04},
        "risk == 'true'": {"mean": 0.3, "within": [0, 1], "equations": [{"intercept": -0.4, "slopes": {"âge": 0.013}}]},
        "sqrt(N)*(class == 'rest')": {"mean": 0.2, "equations": [{"intercept": 0.1, "slopes": {"âge": 0.002}}]},
    },
    "shifts": {"N": -0.21, "class": 0.13},
}
KNOWN = {"centre": -1, "at_centre": 0.1, "of_slope": 0.05}


def with_competing(score):
    """With cause-specific hazards, of which one period has no events and one no competing events."""
    link = {"kind": "cause-specific hazards", "horizons": [365, 90], "ends": [30, 60, 90, 365]}
    link |= {"hazards": [0.05, 0, 0.1, 0.4], "competing_hazards": [0.2, 0.1, 0, 0.3], "competing_scale": 0.4}
    weights = (place % 3 - 1 if score.has_points else -each.weight for place, each in enumerate(score.terms))
    terms = [dict(each) | {"competing": weight} for each, weight in zip(score.terms, weights, strict=True)]
    return Score.model_validate(dict(score) | {"link": link | {"competing_intercept": -0.3}, "terms": terms})


SCORES = {
    "card": make("card", ROWS, intercept=-3.9, scale=0.35, bands=BANDS, uncertainty=KNOWN),
    "formula": make("formula", TERMS, intercept=-1.83, bands=BANDS, uncertainty=KNOWN),
    "imputed": make("formula", TERMS, intercept=-1.83, bands=BANDS, imputation=IMPUTATION),
    "continuous": make(
        "card",
        ROWS,
        link={"kind": "identity"},
        intercept=0.7,
        scale=0.1,
        bands=[{"name": "low"}, {"name": "high", "from_prediction": 1.6}],
    ),
    "held": make("formula", TERMS, link={"kind": "identity", "range": [-0.25, 2.5]}, intercept=-1.5),
    "survival": make(
        "formula", TERMS, intercept=-1, link={"kind": "hazards", "horizons": [365, 90], "event_free": [0.6, 0.9]}
    ),
    "causes": with_competing(make("card", ROWS, intercept=-2, scale=0.2, bands=BANDS)),
    "causes formula": with_competing(make("formula", TERMS, intercept=-1, imputation=IMPUTATION)),
    "ordinal": make(
        "card",
        ROWS,
        intercept=-3,
        scale=0.3,
        link={"kind": "grades", "grades": ["a", "b", "c\"'"], "thresholds": [0, 1.5], "main": "b"},
    ),
    "table": make("card", ROWS, link={"kind": "table", "risks": {0: 0.01, 6: 0.1, 7: 0.15, 12: 0.5}}),
    "points": make("card", ROWS, bands=[{"name": "low"}, {"name": "high", "from_points": 9}]),
}


@pytest.fixture(params=SCORES)
def score(request):
    """Every form and link, on awkward names and levels."""
    return SCORES[request.param]


@pytest.fixture
def scores():
    return SCORES


@pytest.fixture
def trap():
    return TRAP


@pytest.fixture(scope="session")
def patients():
    """On every cut point and either side of it, with gaps, codes for gaps and other spellings."""
    choices = {
        "âge": [18, 59, 60, 61, 74, 75, 120, np.nan],
        "O2 sat (%)": [60, 92.4, 92.5, 94, 100, -9, np.nan],
        "exp": [0, 0.09, 0.1, 0.29, 0.3, 7, np.nan],
        "N": [0, 2, 3, 4, 35, np.nan],
        "class": ["I", " i ", "it's II", TRAP, "IV", "rest", "unknown", None],
        "risk": [True, False, None],
        "total": [1, 2, 3, 9, np.nan],
        "weight": [50, 119.9, 120, 200, np.nan],
        "height": [1.5, 2, 2, 2, np.nan],
    }
    generator = np.random.default_rng(0)
    drawn = {name: [values[at] for at in generator.integers(len(values), size=150)] for name, values in choices.items()}
    return pd.DataFrame(drawn)
