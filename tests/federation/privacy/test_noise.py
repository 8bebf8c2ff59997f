"""The samplers against their distributions."""

import numpy as np
import pytest
from scipy.stats import chisquare, kstest

from fedscore.federation.privacy.noise import (
    discrete_gaussian,
    exponential_choice,
    simulated_source,
    system_source,
    uniform,
)


@pytest.mark.parametrize("sigma", [1, 2, 7])
def test_each_whole_number_has_its_gaussian_chance(sigma):
    drawn, values = discrete_gaussian(simulated_source(sigma), sigma, 200_000), np.arange(-20 * sigma, 20 * sigma + 1)
    chances = np.exp(-(values**2) / (2 * sigma**2))
    expected = np.bincount(values.clip(-3 * sigma, 3 * sigma) + 3 * sigma, chances / chances.sum()) * len(drawn)
    assert chisquare(np.bincount(drawn.clip(-3 * sigma, 3 * sigma) + 3 * sigma), expected).pvalue > 1e-3


def test_wide_noise_is_normal_and_its_low_bits_are_even():
    sigma = 2**44 + 12345
    drawn = discrete_gaussian(simulated_source("wide"), sigma, 100_000)
    assert kstest(drawn / sigma, "norm").pvalue > 1e-3
    assert chisquare(np.bincount(drawn % 64)).pvalue > 1e-3


def test_draws_do_not_rest_on_how_the_bytes_are_fetched():
    stream = simulated_source("stream")(8 * 2**21)

    def fetching(most):
        pieces = (stream[start : start + most] for start in range(0, len(stream), most))
        return lambda count: next(pieces)

    assert np.array_equal(discrete_gaussian(fetching(64), 5, 500), discrete_gaussian(fetching(2**20), 5, 500))


def test_uniform_draws_are_even():
    assert chisquare(np.bincount(uniform(simulated_source("uniform"), 5, 100_000), minlength=5)).pvalue > 1e-3


def test_a_choice_has_its_exponential_chance():
    source, merits = simulated_source("choice"), np.array([0, 250, 100, -30, 250])
    chosen = np.bincount([exponential_choice(source, merits, 100) for _ in range(8000)])
    chances = np.exp(merits / 100)
    assert chisquare(chosen, 8000 * chances / chances.sum()).pvalue > 1e-3


def test_only_simulated_noise_repeats():
    def drawn(source):
        return discrete_gaussian(source, 1000, 50).tolist()

    assert (
        drawn(simulated_source(1, "Leeds")) == drawn(simulated_source(1, "Leeds")) != drawn(simulated_source(1, "Oslo"))
    )
    assert drawn(system_source) != drawn(system_source)
