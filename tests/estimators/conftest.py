import numpy as np
import pandas as pd
import pytest

from fedscore.estimators.classifier import ScoreClassifier
from fedscore.estimators.ordinal import ScoreOrdinal
from fedscore.estimators.regressor import ScoreRegressor
from fedscore.estimators.survival import ScoreSurvival


@pytest.fixture
def patients():
    """Predictors, and the linear predictor that they truly give."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "age": random.normal(67, 10, 900).round(),
            "lactate": random.lognormal(0.5, 0.5, 900).round(1),
            "smoking": random.choice(["current", "ever", "never"], 900),
            "male": random.random(900) < 0.6,
        }
    )
    eta = 0.06 * (X["age"] - 67) + 0.5 * (X["lactate"] - 2) + (X["smoking"] == "current") + 0.7 * X["male"] - 1
    return X, eta.to_numpy()


@pytest.fixture(params=["binary", "continuous", "ordinal", "survival", "competing"])
def kind(request):
    """Makes an estimator of one kind, and draws its outcome from a linear predictor."""

    def make(eta, form="card", **parameters):
        random = np.random.default_rng(1)
        latent = eta + random.logistic(size=len(eta))
        if request.param == "binary":
            return ScoreClassifier(form, **parameters), latent > 0
        if request.param == "continuous":
            return ScoreRegressor(form, **parameters), latent
        if request.param == "ordinal":
            return ScoreOrdinal(form, **parameters), np.digitize(latent, [-1.5, 0, 1.5])
        competing = [2] if request.param == "competing" else []
        times = random.exponential([20 + 0 * eta, 10 / np.exp(eta), 20 + 0 * eta][: 2 + len(competing)])
        y = pd.DataFrame({"time": times.min(axis=0).round(1), "event": times.argmin(axis=0)})
        return ScoreSurvival(form, horizon=5, competing=competing, **parameters), y

    return make
