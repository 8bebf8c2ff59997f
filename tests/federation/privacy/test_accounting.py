"""The accountant, against OpenDP's and against the exact privacy curve of Gaussian noise."""

import math

import opendp.prelude as dp
import pytest
from scipy.stats import norm

from fedscore.federation.privacy.accounting import epsilon_of, rho_of
from fedscore.federation.privacy.bounded import noise_share
from fedscore.federation.privacy.contributions import SCALE

dp.enable_features("contrib")


def gaussian(sigma):
    """OpenDP's discrete Gaussian mechanism on whole numbers."""
    return dp.m.make_gaussian(dp.vector_domain(dp.atom_domain(T="i64")), dp.l2_distance(T="i64"), float(sigma))


def opendp_epsilon(mechanism, delta):
    return dp.c.make_zCDP_to_approxDP(mechanism).map(SCALE).epsilon(delta)


@pytest.mark.parametrize("delta", [1e-3, 1e-6, 1e-12])
@pytest.mark.parametrize("epsilon", [0.05, 1, 4, 10, 100])
def test_a_budget_s_noise_has_the_stated_epsilon_by_opendp_s_account(epsilon, delta):
    found = opendp_epsilon(gaussian(noise_share(rho_of(epsilon, delta), 1)), delta)
    assert epsilon * 0.9999 < found <= epsilon


def test_charges_add_up_as_opendp_composes_them():
    charges = [0.2, 0.05, 1e-6, 0.31]
    composed = dp.c.make_composition([gaussian(noise_share(rho, 1)) for rho in charges])
    assert sum(charges) * 0.9999 < composed.map(SCALE) <= sum(charges)
    assert epsilon_of(sum(charges), 1e-6) == pytest.approx(opendp_epsilon(composed, 1e-6), rel=1e-5)


@pytest.mark.parametrize("epsilon", [0.5, 4, 10])
def test_gaussian_noise_keeps_within_delta(epsilon):
    """Balle and Wang, ICML 2018, theorem 8."""
    shift = (2 * rho_of(epsilon, 1e-6)) ** 0.5
    exact = norm.cdf(shift / 2 - epsilon / shift) - math.exp(epsilon) * norm.cdf(-shift / 2 - epsilon / shift)
    assert 1e-8 < exact < 1e-6
