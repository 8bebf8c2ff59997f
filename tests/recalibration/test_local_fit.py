"""A site's intercept, against a general optimiser."""

import numpy as np
import pytest
from scipy.optimize import minimize_scalar

from fedscore.outcomes.families import BERNOULLI, NORMAL, POISSON
from fedscore.outcomes.streams import Stream
from fedscore.recalibration.local_fit import LocalFit


def fit_of(family, eta, observed):
    return LocalFit(lambda moved: Stream(family, moved, observed, np.ones(len(eta))), eta)


@pytest.mark.parametrize("spread", [0.15, 1, 4])
@pytest.mark.parametrize("risk", [0, 0.05, 0.9])
def test_the_intercept_is_the_posterior_mode(risk, spread):
    random = np.random.default_rng(0)
    eta, events = random.normal(-2, 1, 200), 1.0 * (random.random(200) < risk)
    best = minimize_scalar(lambda a: np.sum(np.logaddexp(0, eta + a) - events * (eta + a)) + (a / spread) ** 2 / 2)
    assert fit_of(BERNOULLI, eta, events).intercept(spread) == pytest.approx(best.x, abs=1e-5)


def test_a_measurement_s_intercept_is_found_however_far_out_it_lies():
    observed = np.random.default_rng(0).normal(500, 1, 200)
    fit = fit_of(NORMAL, np.zeros(200), observed)
    assert fit.unit * fit.intercept(4) == pytest.approx(observed.mean() * 200 / (200 + 1 / 16))
    assert fit.intercept(0) == 0


def test_a_fit_converges_in_a_few_steps_though_the_exposures_move_with_it():
    random, asked = np.random.default_rng(0), []
    eta, x = random.normal(-1, 0.5, (2, 500))
    events = 1.0 * (random.random(500) < 0.4 * np.exp(eta + 0.5 * x + 0.5))

    def stream_at(moved):
        asked.append(moved)
        return Stream(POISSON, moved, events, np.full(500, 0.4 * np.exp(-3 * np.std(moved - eta))))

    fit, columns = LocalFit(stream_at, eta), np.array([np.ones(500), x - x.mean()])
    found = fit.fit(columns, np.ones(2))
    assert len(asked) < 15
    assert columns @ fit.terms(found @ columns).residual == pytest.approx(found, abs=0.01)
