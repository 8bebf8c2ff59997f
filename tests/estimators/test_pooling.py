"""A fit from the sites' sums is the fit on the pooled rows."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from statsmodels.miscmodels.ordinal_model import OrderedModel

from fedscore.errors import FedscoreWarning
from fedscore.estimators.classifier import ScoreClassifier
from fedscore.estimators.ordinal import ScoreOrdinal
from fedscore.estimators.regressor import ScoreRegressor

NOISE = np.random.default_rng(1).logistic(size=900)
each_split = pytest.mark.parametrize("sites", [1, 4, 36])


def split(X, sites):
    """Sites of unlike size and case mix."""
    return (X["age"].rank(method="first", pct=True) ** 1.5 * (sites - 1e-9)).astype(int)


def design(X):
    return pd.get_dummies(X, prefix_sep="=", drop_first=True).astype(float)


@each_split
@pytest.mark.parametrize("binary", [True, False])
def test_a_regression_against_statsmodels(patients, sites, binary):
    X, eta = patients
    y, columns = eta + NOISE > 0 if binary else 1000 + 30 * (eta + NOISE), sm.add_constant(design(X))
    reference = sm.Logit(y, columns).fit(disp=0, tol=1e-13) if binary else sm.OLS(y, columns).fit()
    model = (ScoreClassifier if binary else ScoreRegressor)("linear", baseline="common").fit(X, y, split(X, sites))
    names = columns.columns[1:]
    np.testing.assert_allclose([model.intercept_, *model.coef_[names]], reference.params, rtol=0, atol=1e-8)
    errors = [model.model_.intercept_error, *model.standard_errors_[names]]
    np.testing.assert_allclose(errors, reference.bse, rtol=0, atol=1e-8)


@each_split
def test_proportional_odds_against_statsmodels(patients, sites):
    X, eta = patients
    y, columns = np.digitize(eta + NOISE, [-3, -1.5, 0, 1, 3]), design(X) - [67, 0, 0, 0, 0]
    ordered = OrderedModel(y, columns, distr="logit")
    reference = ordered.fit(method="newton", disp=0)
    model = ScoreOrdinal("linear", baseline="common").fit(X, y, split(X, sites))
    np.testing.assert_allclose(model.coef_[columns.columns], reference.params[:5], atol=1e-6)
    np.testing.assert_allclose(model.standard_errors_[columns.columns], reference.bse[:5], atol=1e-5)
    np.testing.assert_allclose(model.predict_proba(X), reference.predict(), atol=1e-6)
    thresholds = ordered.transform_threshold_params(reference.params)[1:-1]
    np.testing.assert_allclose(model.thresholds_ - 67 * model.coef_["age"], thresholds, atol=1e-5)


@pytest.mark.parametrize("estimator", [ScoreClassifier, ScoreRegressor, ScoreOrdinal])
def test_the_best_card_is_the_same_however_rows_are_split(patients, estimator):
    X, eta = patients
    y = np.digitize(eta + NOISE, [0] if estimator is ScoreClassifier else [-2, -1, 0, 1, 2])
    cards = [estimator(baseline="common", select="best").fit(X, y, split(X, sites)).model_ for sites in (1, 4, 36)]
    assert cards[0].size >= 5
    assert cards[0].to_json() == cards[1].to_json() == cards[2].to_json()


def test_a_column_that_one_site_lacks_is_imputed_as_in_the_pooled_rows(patients):
    X, eta = patients
    X.loc[X.index % 3 == 2, "lactate"] = np.nan
    with pytest.warns(FedscoreWarning, match="'lactate' is mostly missing at 1 of 3 sites"):
        apart = ScoreClassifier("linear", baseline="common").fit(X, eta + NOISE > 0, X.index % 3)
    pooled = ScoreClassifier("linear").fit(X, eta + NOISE > 0)
    np.testing.assert_allclose(apart.predict_proba(X), pooled.predict_proba(X), atol=1e-8)


def test_a_level_or_a_column_that_one_site_lacks(patients):
    X, eta = patients
    sites = np.where(X["smoking"] == "ever", 0, X.index % 3)
    X.loc[sites == 2, "lactate"] = np.nan
    with pytest.warns(FedscoreWarning, match="'lactate' is mostly missing at 1 of 3 sites"):
        model = ScoreClassifier("linear", baseline="common", missing="typical").fit(X, eta + NOISE > 0, sites)
    typical = model.model_.predictors["lactate"].typical
    assert typical == pytest.approx(X["lactate"].median(), abs=0.05)
    reference = sm.Logit(eta + NOISE > 0, sm.add_constant(design(X.fillna(typical)))).fit(disp=0)
    np.testing.assert_allclose(model.predict_proba(X)[:, 1], reference.predict(), atol=1e-8)


def test_site_baselines_keep_a_predictor_from_standing_in_for_the_hospital():
    random = np.random.default_rng(0)
    sites = np.arange(3000) % 3
    X, y = pd.DataFrame({"habit": random.normal(2 * sites)}), 1.5 * sites - 1.5 > random.logistic(size=3000)
    within, pooled = (ScoreClassifier("linear", baseline=each).fit(X, y, sites) for each in ("site", "common"))
    assert abs(within.coef_["habit"]) < 0.1 < 0.4 < pooled.coef_["habit"]
    assert within.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=1e-3)


@pytest.mark.parametrize("wild", [1e3, 1e5])
def test_an_outlier_is_not_taken_for_separation(patients, wild):
    X, eta = patients
    y = eta + NOISE > 0
    reference = sm.Logit(y[1:], sm.add_constant(design(X)[1:])).fit(disp=0).params
    # The patient's outcome is then foretold for certain, so they add nothing to the fit.
    X.loc[0, "lactate"] = wild if y[0] else -wild
    coefficients = ScoreClassifier("linear").fit(X, y).coef_
    np.testing.assert_allclose(coefficients, reference[coefficients.index], atol=1e-8)
