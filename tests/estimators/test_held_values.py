"""What the estimators make of narrow floats and of a unit of time."""

import numpy as np
import pandas as pd
import pytest

from fedscore import ScoreClassifier, ScoreSurvival
from fedscore.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::fedscore.errors.FedscoreWarning")


def test_an_array_of_narrow_floats_gives_the_same_card_and_risks():
    random = np.random.default_rng(0)
    ph = random.choice([7.25, 7.3, 7.35, 7.4], (400, 1))
    died = random.random(400) < np.where(ph[:, 0] >= 7.35, 0.1, 0.7)
    fitted = ScoreClassifier(max_size=1, predictors={"x0": {"cuts": [7.35]}}).fit(ph, died)
    risks = fitted.predict_proba(ph)
    assert len(np.unique(risks[:, 1])) == 2
    for held in (np.float32, np.float16):
        np.testing.assert_equal(fitted.predict_proba(ph.astype(held)), risks)
    np.testing.assert_equal(fitted.fit(ph.astype(np.float16), died).predict_proba(ph), risks)


def test_a_survival_score_names_its_unit():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"age": random.normal(size=200)})
    y = pd.DataFrame({"time": random.exponential(5 * np.exp(-X["age"])), "event": 1})
    assert ScoreSurvival("linear", horizon=5, unit="yrs").fit(X, y).model_.link.unit == "years"
    with pytest.raises(InputError, match="'cycles' is not a known unit of time"):
        ScoreSurvival(unit="cycles").fit(X, y)
