"""`sample_weight` and an outcome's scale, through the estimators."""

import numpy as np
import pandas as pd
import pytest
import sklearn
import statsmodels.api as sm
from sklearn.model_selection import cross_val_score

from fedscore import ScoreClassifier, ScoreOrdinal, ScoreRegressor, ScoreSurvival
from fedscore.errors import FedscoreWarning, InputError

RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(300, 3)), columns=["a", "b", "c"])
LATENT = X["a"] - X["b"] / 2 + RANDOM.logistic(size=300)
WEIGHTS = RANDOM.integers(0, 4, 300)


def test_a_regression_and_its_errors_against_statsmodels():
    model = ScoreClassifier("linear").fit(X, LATENT > 0, sample_weight=pd.Series(WEIGHTS / 7))
    kept = WEIGHTS > 0
    glm = sm.GLM(1 * (LATENT > 0)[kept], sm.add_constant(X[kept]), sm.families.Binomial(), var_weights=WEIGHTS[kept])
    fit = glm.fit(cov_type="HC0")
    np.testing.assert_allclose(model.coef_, fit.params[1:], rtol=1e-6)
    np.testing.assert_allclose(model.standard_errors_, fit.bse[1:], rtol=1e-5)
    assert model.validation_.patients == kept.sum()


def test_a_weighted_concordance_is_that_of_repeated_rows():
    y = pd.DataFrame({"time": np.exp(-LATENT / 3), "event": 1 * (X["c"] < 1)})
    model, rows = ScoreSurvival("linear", horizon=1).fit(X, y, sample_weight=WEIGHTS), np.repeat(X.index, WEIGHTS)
    assert model.score(X, y, WEIGHTS) == pytest.approx(model.score(X.loc[rows], y.loc[rows]))


def test_a_grade_or_a_site_of_weight_zero_is_left_out():
    grades, sites = np.digitize(LATENT, [-1, 0, 1]), np.arange(300) % 3
    model = ScoreOrdinal("linear").fit(X, grades, sites, 1.0 * ((grades != 1) & (sites != 0)))
    assert list(model.own_scores_) == [1, 2]
    assert (model.predict_proba(X).mean(axis=0) > 0).tolist() == [True, False, True, True]


def test_weights_are_routed_through_cross_validation():
    with sklearn.config_context(enable_metadata_routing=True):
        model = ScoreRegressor("linear").set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        assert cross_val_score(model, X, LATENT, cv=2, params={"sample_weight": WEIGHTS}).min() > 0.05


def test_copies_of_a_patient_do_not_pass_noise_for_a_score():
    rows, noise = np.repeat(np.arange(60), 6), np.arange(60) % 2
    with pytest.warns(FedscoreWarning) as caught:
        model = ScoreClassifier().fit(X.iloc[rows], noise[rows])
    assert "300 rows are copies" in str(caught[0].message)
    assert (model.validation_.patients, model.model_.terms) == (60, ())


@pytest.mark.parametrize(("table", "seed"), [(X.round(1), None), (X, 1)], ids=["rounded", "other outcomes"])
def test_patients_who_may_only_be_alike_are_not_taken_for_copies(table, seed):
    rows = np.repeat(np.arange(60), 3)
    y = LATENT[rows] + (0 if seed is None else np.random.default_rng(seed).normal(size=180))
    assert ScoreRegressor("linear").fit(table.iloc[rows], y).validation_.patients == 180


@pytest.mark.parametrize(
    ("parameters", "weights", "cause"),
    [({}, -WEIGHTS, "negative"), ({}, WEIGHTS[:5], "one number for each"), ({"epsilon": 4}, WEIGHTS, "max_weight")],
)
def test_weights_that_cannot_be_used_are_refused(parameters, weights, cause):
    with pytest.raises(InputError, match=cause):
        ScoreRegressor(**parameters).fit(X, LATENT, sample_weight=weights)


def test_a_bound_trims_the_weights_with_a_warning():
    with pytest.warns(FedscoreWarning, match="trims"):
        trimmed = ScoreRegressor("linear", max_weight=2).fit(X, LATENT, sample_weight=WEIGHTS)
    np.testing.assert_allclose(trimmed.coef_, ScoreRegressor("linear").fit(X, LATENT, None, WEIGHTS.clip(0, 2)).coef_)


def test_a_scale_with_weights_against_statsmodels():
    model = ScoreRegressor("linear", outcome={"scale": "log"})
    fit = sm.WLS(LATENT, sm.add_constant(X), WEIGHTS).fit()
    np.testing.assert_allclose(model.fit(X, np.exp(LATENT), sample_weight=WEIGHTS).predict(X), np.exp(fit.fittedvalues))
    with pytest.raises(InputError, match="no place on the scale"):
        model.fit(X, LATENT)
