import numpy as np
import pytest
from scipy import optimize, stats
from statsmodels.nonparametric.smoothers_lowess import lowess

from fedscore.scores.performance import Estimate
from fedscore.validation.loess import loess
from fedscore.validation.meta_analysis import pool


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


def test_pooling_reaches_the_highest_of_several_maxima():
    generator, binning = np.random.default_rng(0), np.append(0, np.geomspace(1e-7, 100, 3000))
    cases = [(np.array([-0.284, 1.197, -0.27]), np.array([0.00397, 0.28368, 0.00045]))]
    for sites in generator.integers(2, 10, 400):
        variances = generator.lognormal(-4, 2, sites)
        cases.append((generator.standard_t(4, sites) * np.sqrt(variances + 0.01), variances))
    for values, variances in cases:
        found = pool("calibration_slope", list(map(Estimate.around, values, variances))).tau ** 2
        weights = 1 / np.add.outer(np.append(found, binning), variances)
        misses = values - (weights @ values / weights.sum(axis=1))[:, None]
        deviance = np.log(weights.sum(axis=1)) + np.sum(weights * misses**2 - np.log(weights), axis=1)
        assert deviance[0] <= deviance.min() + 1e-8
