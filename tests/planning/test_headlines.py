"""From an expected AUC or C-index to the R² that Riley's criteria need, against fitted models."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from lifelines import CoxPHFitter
from sklearn.metrics import roc_auc_score

from fedscore.planning.headlines import HEADLINES

PATIENTS = 20_000


@pytest.mark.parametrize(("risk", "apart"), [(0.1, 0.8), (0.4, 1.8)])
def test_an_auc_gives_the_cox_snell_r2_of_a_logistic_regression(risk, apart):
    random = np.random.default_rng(0)
    y = random.random(PATIENTS) < risk
    x = random.normal(apart * y)
    fit = sm.Logit(y, sm.add_constant(x)).fit(disp=0)
    size = HEADLINES["binary"].sample_size(10, roc_auc_score(y, x), y.mean())
    assert size.r2 == pytest.approx(-np.expm1(-fit.llr / PATIENTS), rel=0.03)


@pytest.mark.parametrize("weight", [0.4, 0.9])
def test_a_c_index_gives_about_the_cox_snell_r2_of_a_cox_regression(weight):
    random = np.random.default_rng(0)
    x, ends = random.normal(size=4000), random.exponential(size=4000)
    times = random.exponential(np.exp(-weight * x))
    rows = pd.DataFrame({"x": x, "time": np.minimum(times, ends), "event": times < ends})
    fit = CoxPHFitter().fit(rows, "time", "event")
    size = HEADLINES["survival"].sample_size(10, fit.concordance_index_, rows["event"].mean())
    assert size.r2 == pytest.approx(-np.expm1(-fit.log_likelihood_ratio_test().test_statistic / 4000), rel=0.15)
