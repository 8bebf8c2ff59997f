"""The generalised linear families against scipy's distributions, and monitored exposure against its definition."""

import numpy as np
import pytest
from lifelines import KaplanMeierFitter
from scipy import stats
from scipy.optimize import minimize_scalar
from scipy.special import expit

from fedscore.outcomes.families import BERNOULLI, FAMILIES, NORMAL, POISSON, log_likelihood_ratio, transformed_eta
from fedscore.outcomes.follow_up import FollowUp

DISTRIBUTIONS = {
    BERNOULLI: lambda eta, exposure: stats.bernoulli(expit(eta)),
    NORMAL: lambda eta, exposure: stats.norm(eta),
    POISSON: lambda eta, exposure: stats.poisson(np.exp(eta) * exposure),
}
each_family = pytest.mark.parametrize("family", FAMILIES.values(), ids=list(FAMILIES))


def drawn(family):
    random = np.random.default_rng(0)
    eta, exposure = random.normal(size=99), random.uniform(0.1, 1, 99) if family.takes_exposure else np.ones(99)
    observed = DISTRIBUTIONS[family](eta + 0.6, exposure).rvs(random_state=random) * 1.0

    def log_likelihoods(shift):
        distribution = DISTRIBUTIONS[family](eta + shift, exposure)
        return (distribution.logpdf if family is NORMAL else distribution.logpmf)(observed)

    return eta, observed, exposure, log_likelihoods


@each_family
def test_moments_and_likelihood_ratios_are_those_of_scipy(family):
    eta, observed, exposure, log_likelihoods = drawn(family)
    reference, terms = DISTRIBUTIONS[family](eta, exposure), family.terms(eta, observed, exposure)
    np.testing.assert_allclose(family.means(eta, exposure), reference.mean())
    np.testing.assert_allclose(terms.residual, observed - reference.mean())
    np.testing.assert_allclose(terms.weight, reference.var())
    losses, ratios = family.losses(eta, observed, exposure), log_likelihoods(0.4) - log_likelihoods(0)
    assert terms.loss == pytest.approx(losses.sum())
    np.testing.assert_allclose(losses - family.losses(eta + 0.4, observed, exposure), ratios)
    level = transformed_eta(family.code, eta[0], exposure[0])
    assert log_likelihood_ratio(family.code, level, observed[0], 0.4) == pytest.approx(ratios[0])


@each_family
@pytest.mark.parametrize("miss", [0, -20, 20])
def test_a_sites_intercept_is_the_posterior_mode(family, miss):
    eta, observed, exposure, log_likelihoods = drawn(family)
    best = minimize_scalar(lambda shift: 0.5 * (shift - miss - 0.3) ** 2 / 2 - log_likelihoods(shift).sum(), (0, 1)).x
    shift, precision = family.site_intercept(eta + miss, observed, exposure, 0.3, 0.5, None)
    assert shift == pytest.approx(best - miss, abs=1e-6)
    assert precision == pytest.approx(0.5 + DISTRIBUTIONS[family](eta + best, exposure).var().sum(), rel=1e-5)


def test_after_a_competing_event_a_patient_is_exposed_while_they_would_be_uncensored():
    times = np.random.default_rng(0).exponential([[1], [2], [2]], (3, 400))
    time, status = times.min(axis=0), times.argmin(axis=0)
    shares = FollowUp(time, status).hazard_shares(np.ones(400))
    # The others' shares trace the cumulative baseline hazard.
    order = np.argsort(np.where(status == 2, np.inf, time))[: np.sum(status != 2)]
    steps, uncensored = np.linspace(0, 1, 5001), KaplanMeierFitter().fit(time, status == 0)
    hazard = np.diff(np.interp(steps, np.append(0, time[order]), np.append(0, shares[order])))
    for row in np.flatnonzero(status == 2)[:10]:
        weights = np.minimum(uncensored.predict(steps[1:]).to_numpy() / uncensored.predict(time[row]), 1)
        assert shares[row] == pytest.approx(hazard @ weights, abs=0.005)
