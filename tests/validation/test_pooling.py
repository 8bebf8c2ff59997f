import numpy as np
import pytest
from scipy import optimize, stats
from statsmodels.nonparametric.smoothers_lowess import lowess

from fedscore.scores.performance import Estimate
from fedscore.validation.pooling import pool
from fedscore.validation.sample_size import sample_size
from fedscore.validation.smoothing import loess


def test_pooling_maximises_the_restricted_likelihood():
    values, variances = np.array([0.7, 1.3, 0.95, 1.1, 0.6, 1.0]), np.array([0.01, 0.02, 0.005, 0.04, 0.03, 0.01])

    def deviance(between):
        weights = 1 / (variances + between)
        return (
            -np.log(weights).sum()
            + np.log(weights.sum())
            + weights @ (values - np.average(values, weights=weights)) ** 2
        )

    between = optimize.minimize_scalar(deviance, bounds=(0, 1), options={"xatol": 1e-10}).x
    pooled = pool("calibration_slope", [*map(Estimate.around, values, variances), Estimate()])
    assert pooled.tau**2 == pytest.approx(between, abs=1e-7)
    assert pooled.mean.value == pytest.approx(np.average(values, weights=1 / (variances + between)))


def test_the_prediction_interval_covers_new_sites():
    generator, covered = np.random.default_rng(0), []
    for _ in range(300):
        estimates = [Estimate.around(value, 0.1**2) for value in generator.normal(1, np.hypot(0.3, 0.1), 10)]
        covered.append(np.diff(stats.norm(1, 0.3).cdf(pool("calibration_slope", estimates).new_site))[0])
    assert 0.92 < np.mean(covered) < 0.98


def test_too_few_sites_give_no_interval():
    assert pool("auc", [Estimate(value=0.7, low=0.6, high=0.8), Estimate(value=1)]) is None
    assert pool("auc", [Estimate(value=0.7, low=0.6, high=0.8)] * 2).new_site is None


def test_loess_on_counted_points_equals_lowess_on_the_rows():
    generator = np.random.default_rng(0)
    x, y, counts = np.sort(generator.random(30)), generator.random(30), generator.integers(1, 9, 30)
    expected = lowess(np.repeat(y, counts), np.repeat(x, counts), it=0, xvals=x)
    assert loess(x, y, counts, x) == pytest.approx(expected, abs=1e-5)


def test_the_sample_size_gives_the_shrinkage_and_precision_that_it_promises():
    needed = sample_size(24, 0.288, 0.174).needed
    chi_square = -needed["shrinkage"] * np.log(1 - 0.288 / 0.9)
    assert 1 - 24 / chi_square == pytest.approx(0.9, abs=3e-4)
    assert 1.96 * stats.binom(needed["overall_risk"], 0.174).std() / needed["overall_risk"] == pytest.approx(
        0.05, abs=2e-4
    )
