import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit, logit

from fedscore.errors import FedscoreError
from fedscore_simulations.benchmark.datasets import Sample
from fedscore_simulations.benchmark.methods import peers
from fedscore_simulations.benchmark.peers import cards, full
from fedscore_simulations.benchmark.peers.operon import operon
from fedscore_simulations.benchmark.peers.preparing import numeric, with_site_intercepts
from fedscore_simulations.benchmark.trial import trial


@pytest.mark.parametrize("name", ["linear", "splines", "AutoScore"])
def test_a_peer_learns_from_the_training_rows_alone(datasets, name):
    train, test = datasets["deaths"].split(0)
    method = peers(None)[name]
    few = replace(test.take(test.y.index[:7]), y=test.y[:7] * 0)
    np.testing.assert_allclose(method(train, few).predictions, method(train, test).predictions[:7])
    assert trial(method, train, test)["auc"] > 0.78


def test_the_linear_peer_is_nearly_an_ordinary_logistic_regression(datasets):
    train, test = datasets["deaths"].split(1)
    x, new = (sm.add_constant(rows.to_numpy(), has_constant="add") for rows in numeric(train, test, reference=True))
    expected = expit(new @ sm.Logit(train.y.to_numpy(), x).fit(disp=0).params)
    np.testing.assert_allclose(full.regression(train, test).predictions, expected, atol=0.02)


@pytest.mark.parametrize(("shifts", "tolerance"), [((-1, 0, 0.5, 1), 0.12), ((0.3,) * 4, 0.06)])
def test_a_peer_is_given_the_true_intercept_of_each_site(shifts, tolerance):
    random, sites = np.random.default_rng(0), pd.Series(np.arange(8000) % 4)
    eta = random.normal(size=8000)
    y = pd.Series(random.random(8000) < expit(eta + np.take(shifts, sites)), dtype=float)
    sample = Sample("binary", pd.DataFrame(index=y.index), y, None, sites.astype(str))
    risks = with_site_intercepts(sample, expit(eta), sample.take(y.index[:4]), np.full(4, 0.5))
    np.testing.assert_allclose(logit(risks), shifts, atol=tolerance)


def test_cox_rises_with_risk_and_boosting_predicts_a_measurement(datasets):
    assert trial(full.regression, *datasets["times"].split(0))["c_index"] > 0.7
    assert trial(full.gradient_boosting, *datasets["levels"].split(0))["r2"] > 0.7


def test_the_lasso_counts_predictors_and_not_levels(datasets):
    train, test = datasets["levels"].split(0)
    shrunk, refitted = (trial(lambda *both, r=r: full.lasso(*both, variables=2, refit=r), train, test) for r in (0, 1))
    assert shrunk["variables"] == 2
    assert 0 < shrunk["r2"] < refitted["r2"]


def test_an_interpreter_without_fasterrisk_is_named(datasets):
    with pytest.raises(FedscoreError, match="No module named 'fasterrisk'"):
        cards.fasterrisk(*datasets["deaths"].split(0), terms=3, python=Path(sys.executable))


@pytest.mark.parametrize("taught", [False, True])
def test_operon_gives_risks(datasets, taught):
    pytest.importorskip("pyoperon")
    assert trial(lambda *both: operon(*both, taught=taught, seconds=1), *datasets["deaths"].split(0))["auc"] > 0.75
