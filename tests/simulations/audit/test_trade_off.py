"""The audit's statistics, against scipy's intervals and mechanisms whose truth is known."""

import numpy as np
import pytest
from scipy.stats import binomtest

from fedscore_simulations.audit.trade_off import Finding, Guesses, bounded_rates


def gaussian(mu, trials, seed=0, secret="membership"):
    random = np.random.default_rng(seed)
    coins = random.random(trials) < 0.5
    return Guesses(secret, coins, mu * (coins - 0.5) + random.normal(size=trials))


def test_the_rates_are_bounded_as_by_clopper_and_pearson():
    coins = np.arange(200) < 100
    scores = np.r_[np.ones(70), -np.ones(30), np.full(10, 2), np.zeros(90)]
    found, mistaken = bounded_rates(coins, scores)
    level = 1 - 0.01 / 12
    assert found[0] == pytest.approx(binomtest(70, 100, alternative="greater").proportion_ci(level).low)
    assert mistaken[0] == pytest.approx(binomtest(10, 100, alternative="less").proportion_ci(level).high)


@pytest.mark.parametrize(("secret", "steps"), [("membership", 1), ("outcome", 2)])
def test_a_gaussian_mechanism_lies_on_its_curve(secret, steps):
    found = Finding.of("test", gaussian(steps, 200_000, secret=secret), rho=0.5, delta=1e-6)
    assert 0.95 < found.least_mu <= found.allowed_mu == 1
    assert found.right / found.trials == pytest.approx(found.most_right, abs=0.004)


def test_a_sound_mechanism_is_seldom_accused():
    accused = [Finding.of("test", gaussian(1, 500, seed), 0.5, 1e-6).beats_guarantee for seed in range(500)]
    assert np.mean(accused) <= 0.01


@pytest.mark.parametrize(("secret", "steps"), [("membership", 1), ("row", 2)])
def test_randomised_response_gives_its_epsilon(secret, steps):
    random = np.random.default_rng(0)
    coins, truthful = random.random((2, 200_000)) < [[0.5], [1 / (1 + np.exp(-steps))]]
    found = Finding.of("test", Guesses(secret, coins, (coins == truthful) - 0.5), 0.5, 1e-6)
    assert 0.96 < found.least_epsilon <= 1


@pytest.mark.parametrize("coins", [np.ones(9, bool), np.arange(900) % 2 == 0])
def test_one_sided_coins_or_equal_scores_show_nothing(coins):
    found = Finding.of("test", Guesses("row", coins, np.ones(len(coins))), 0.5, 1e-6)
    assert (found.least_mu, found.least_epsilon) == (0, 0)
