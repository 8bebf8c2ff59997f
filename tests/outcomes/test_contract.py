"""What every kind of outcome must do."""

import numpy as np
import pytest
import statsmodels.api as sm
from scipy.optimize import minimize_scalar
from statsmodels.miscmodels.ordinal_model import OrderedModel

from fedscore.binning.agreement import agree_binning
from fedscore.federation.context import study_context
from fedscore.outcomes.outcome import Predicted
from fedscore.study.outcome import OUTCOME_KINDS

ROWS = np.arange(300)
WEIGHTS = np.array([0.6, -0.2])
each_kind = pytest.mark.parametrize("kind", OUTCOME_KINDS)
each_baseline = pytest.mark.parametrize("baseline", ["site", "common"])


@pytest.fixture
def fit(agreed, drawn):
    def make(kind, baseline):
        cohort = drawn(kind)
        outcome, columns = agreed(kind, cohort)[1].outcome, np.array(list(cohort.columns.values()))
        likelihood = outcome.likelihood(cohort, ROWS, baseline)

        def at(parameters):
            terms = likelihood(parameters[-2:] @ columns, parameters[:-2])
            return terms.loss, *terms.derivatives(columns)

        return at, np.append(outcome.start + 0.1, WEIGHTS)

    return make


def slopes(function, parameters):
    nudges = 1e-5 * np.eye(len(parameters))
    return np.array([(function(parameters + nudge) - function(parameters - nudge)) / 2e-5 for nudge in nudges])


@each_kind
@each_baseline
def test_the_gradient_is_the_slope_of_the_loss(fit, kind, baseline):
    at, parameters = fit(kind, baseline)
    np.testing.assert_allclose(at(parameters)[1], -slopes(lambda each: at(each)[0], parameters), atol=1e-6)


@each_kind
@each_baseline
def test_the_hessian_is_the_slope_of_the_gradient_at_the_best_fit(fit, kind, baseline):
    at, parameters = fit(kind, baseline)
    for _ in range(12):
        _, gradient, hessian = at(parameters)
        parameters = parameters + np.linalg.solve(hessian, gradient)
    assert np.abs(gradient).max() < 1e-8
    np.testing.assert_allclose(hessian, -slopes(lambda each: at(each)[1], parameters), atol=1e-5)


def test_the_log_loss_is_that_of_statsmodels(agreed, drawn):
    cohort = drawn("binary")
    outcome, a = agreed("binary", cohort)[1].outcome, cohort.columns["a"]
    reference = sm.Logit(cohort.outcome, sm.add_constant(a))
    common, own = (outcome.likelihood(cohort, ROWS, each)(0.7 * a, np.array([2.0])).loss for each in ("common", "site"))
    assert common == pytest.approx(-reference.loglike([2, 0.7]), abs=1e-9)
    assert own == pytest.approx(minimize_scalar(lambda shift: shift**2 / 2 - reference.loglike([2 + shift, 0.7])).fun)


def test_the_ordinal_loss_is_that_of_statsmodels(agreed, drawn):
    cohort = drawn("ordinal")
    outcome, a = agreed("ordinal", cohort)[1].outcome, cohort.columns["a"]
    nuisance = np.array([0.3, 0.1, -0.4, 0.5])
    lowest = outcome.link(nuisance).thresholds[0] - nuisance[0]
    reference = OrderedModel(cohort.outcome, a[:, None], distr="logit").loglike(np.array([0.7, lowest, *nuisance[1:]]))
    assert outcome.likelihood(cohort, ROWS, "common")(0.7 * a, nuisance).loss == pytest.approx(-reference, abs=1e-9)
    np.testing.assert_allclose(outcome.nuisance(outcome.link(nuisance))[1:], nuisance[1:])


@each_kind
@pytest.mark.parametrize("patients", [0, 1, 2, 300])
def test_sums_fit_in_a_message_whatever_the_score(agreed, drawn, kind, patients):
    cohort, rows = drawn(kind), ROWS[:patients]
    outcome, eta = agreed(kind, cohort)[1].outcome, 40 * np.sign(cohort.columns["b"][rows])
    value = outcome.link(outcome.start).predict(outcome.centre + outcome.unit * eta)
    sums = [
        outcome.intercept_sums(cohort, rows, eta),
        outcome.metric_sums(cohort, Predicted(rows, eta, value, np.zeros(patients, int), 1)),
    ]
    shift, link = outcome.fit_intercept(sums[0])
    assert np.isfinite(link.predict(eta + shift)).all()
    assert outcome.performance(sums[1]).headline[0] in ("auc", "rmse", "c_index")
    sums = [each for named in sums for each in named.values()]
    if patients:
        likelihood = outcome.likelihood(cohort, rows, "site")(eta, outcome.start)
        sums += [likelihood.loss, *likelihood.derivatives(eta[None])]
    assert all(np.abs(each).max() <= 2000 * len(cohort) for each in sums)


@each_kind
@pytest.mark.parametrize("offset", [-1.5, 0, 2])
def test_a_score_with_its_intercept_fitted_is_right_on_average(agreed, drawn, kind, offset):
    cohort, rows = drawn(kind, 5000), np.arange(5000)
    outcome = agreed(kind, cohort)[1].outcome
    eta = (0.8 * cohort.columns["a"] - 0.5 * cohort.columns["b"]) / outcome.unit + offset
    shift, link = outcome.fit_intercept(outcome.intercept_sums(cohort, rows, eta))
    observed, weights = outcome.observed(cohort, rows) or (cohort.outcome, None)
    predicted = link.predict(outcome.centre + outcome.unit * (eta + shift))
    assert predicted.mean() == pytest.approx(
        np.average(observed, weights=weights), abs=0.02 if outcome.horizon else 1e-3
    )


def test_ordinal_concordance_counts_pairs_of_unlike_grades(agreed, drawn):
    cohort = drawn("ordinal")
    eta, higher = cohort.columns["a"].round(1), cohort.outcome[:, None] > cohort.outcome
    agreeing, pairs = agreed("ordinal", cohort)[1].outcome.placements(cohort, ROWS, eta)
    right = higher * (np.sign(eta[:, None] - eta) + 1) / 2
    np.testing.assert_array_equal(agreeing, right.sum(axis=0) + right.sum(axis=1))
    np.testing.assert_array_equal(pairs, higher.sum(axis=0) + higher.sum(axis=1))


def test_a_declared_grade_that_nobody_has_is_dropped(agreed, drawn):
    cohort = drawn("ordinal")
    cohort.outcome[cohort.outcome == 1] = 0
    outcome = agreed("ordinal", cohort)[1].outcome
    assert outcome.link(outcome.start).grades == ("0", "2", "3", "4")


@pytest.mark.parametrize(("kind", "change"), [("survival", {"horizon": (7.5,)}), ("ordinal", {"main": "4"})])
def test_the_binning_tells_sites_of_a_horizon_or_grade_that_their_study_lacks(agreed, drawn, kind, change):
    cohort = drawn(kind)
    (consortium, usual), (_, wanted) = agreed(kind, cohort), agreed(kind, cohort, **change)
    binning = consortium.run(agree_binning(wanted.study), "").binning
    assert binning == wanted.binning
    at_site, asked, before = (
        each.outcome.observed(cohort, ROWS).events for each in (study_context(usual.study, binning), wanted, usual)
    )
    assert at_site.tolist() == asked.tolist() != before.tolist()
