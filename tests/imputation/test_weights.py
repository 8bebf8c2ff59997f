"""A regression's weights, errors and calibration where values are missing, against the truth and against `mice`."""

import numpy as np
import pytest

TRUTH = np.array([1, 0.5, 0.3])
GAPS = ["at random", "in the well", "at a site"]

# mice 3.15.0, on `draw(kind, gaps)` without its columns `site` and `truth`:
#   if (kind == "survival") d$hazard <- nelsonaalen(d, time, y)
#   p <- make.predictorMatrix(d); if (kind == "survival") p[, "time"] <- 0
#   m <- mice(d, m = 40, method = "norm", maxit = 1, predictorMatrix = p, seed = 1)
#   summary(pool(with(m, glm(y ~ lab + sign + other, binomial))))    # or lm(...), or coxph(Surv(time, y) ~ ...)
MICE = {
    ("binary", "at random"): ((0.985, 0.505, 0.280), (0.0279, 0.0233, 0.0167)),
    ("binary", "in the well"): ((0.978, 0.531, 0.276), (0.0269, 0.0232, 0.0166)),
    ("binary", "at a site"): ((0.989, 0.510, 0.271), (0.0271, 0.0229, 0.0166)),
    ("continuous", "at random"): ((1.005, 0.500, 0.293), (0.0093, 0.0086, 0.0065)),
    ("continuous", "in the well"): ((1.000, 0.511, 0.301), (0.0089, 0.0092, 0.0065)),
    ("continuous", "at a site"): ((1.014, 0.491, 0.299), (0.0082, 0.0081, 0.0062)),
    ("survival", "at random"): ((0.863, 0.511, 0.263), (0.0149, 0.0126, 0.0094)),
    ("survival", "in the well"): ((0.971, 0.505, 0.277), (0.0148, 0.0121, 0.0090)),
    ("survival", "at a site"): ((0.884, 0.509, 0.262), (0.0146, 0.0128, 0.0095)),
}


def weights(score):
    return np.array([each.weight for each in score.terms])


def errors(score):
    return np.array([each.error for each in score.terms])


@pytest.mark.parametrize(("kind", "gaps"), MICE)
def test_against_mice(draw, developed, kind, gaps):
    score, (estimates, standard_errors) = developed(draw(kind, gaps), kind).score, MICE[kind, gaps]
    # mice's linear imputation model does not suit Cox's, and shrinks the weight of `lab` by up to a seventh.
    alike = slice(kind == "survival", None)
    np.testing.assert_allclose(weights(score)[alike], estimates[alike], atol=0.025)
    np.testing.assert_allclose(errors(score), standard_errors, rtol=0.25)
    np.testing.assert_allclose(weights(score), TRUTH, atol=0.05)


@pytest.mark.parametrize("gaps", ["in the well", *(pytest.param(each, marks=pytest.mark.slow) for each in GAPS[::2])])
@pytest.mark.parametrize("kind", ["binary", "continuous", "ordinal", "survival", "competing"])
def test_true_weights_and_calibration_in_both_groups(draw, developed, observed_over_expected, kind, gaps):
    table = draw(kind, gaps, 90_000, seed=1)
    score = developed(table, kind).score
    np.testing.assert_allclose(weights(score), TRUTH, atol=0.05)
    np.testing.assert_allclose(observed_over_expected(score, table), 1, atol=0.06)


def test_the_median_would_move_weight_to_a_correlate(draw, developed):
    lab, sign, _ = weights(developed(draw(), missing="typical").score)
    assert lab < 0.85
    assert sign > 0.7


def test_a_skewed_value(draw, developed, observed_over_expected):
    table = draw(gaps="in the well", count=90_000, skewed=True)
    score = developed(table).score
    np.testing.assert_allclose(weights(score), TRUTH, atol=0.05)
    np.testing.assert_allclose(observed_over_expected(score, table), 1, atol=0.06)


def test_several_gaps_in_one_row(draw, developed):
    table, random = draw("continuous"), np.random.default_rng(1)
    for name in "sign", "other":
        table[name] = table[name].mask(random.random(len(table)) < 0.3)
    np.testing.assert_allclose(weights(developed(table, "continuous").score), TRUTH, atol=0.03)


def test_gaps_in_a_category(draw, developed):
    table = draw("continuous", "none")
    grade = np.digitize(table["lab"], [-0.5, 0.5])
    table["y"] += grade - table["lab"]
    table["lab"] = np.where(table.index % 5 < 2, None, np.array(["low", "mid", "high"])[grade])
    np.testing.assert_allclose(weights(developed(table, "continuous").score), [1, 2, 0.5, 0.3], atol=0.05)


@pytest.mark.parametrize("gaps", ["in the well", "at a site"])
def test_a_private_regression(draw, developed, observed_over_expected, gaps):
    table = draw(gaps=gaps, count=90_000, seed=1)
    result = developed(table, epsilon=4)
    assert result.binning.predictors["lab"].gaps == ("by site" if gaps == "at a site" else "scattered")
    np.testing.assert_allclose(weights(result.score), TRUTH, atol=0.05)
    np.testing.assert_allclose(observed_over_expected(result.score, table), 1, atol=0.06)


def test_a_small_private_regression_does_not_move_weight_to_a_correlate(draw, developed):
    tables = (draw("continuous", "in the well", 3000, seed) for seed in range(4))
    found = [weights(developed(table, "continuous", epsilon=4).score) for table in tables]
    np.testing.assert_allclose(np.mean(found, axis=0), TRUTH, atol=0.05)


@pytest.mark.slow
@pytest.mark.parametrize("gaps", GAPS)
@pytest.mark.parametrize("kind", ["binary", "continuous", "survival"])
def test_intervals_cover(draw, developed, kind, gaps):
    scores = [developed(draw(kind, gaps, 1500, seed), kind).score for seed in range(200)]
    covered = np.mean([np.abs(weights(each) - TRUTH) < 1.96 * errors(each) for each in scores], axis=0)
    assert covered.min() > 0.9
    assert covered.mean() < 0.98


def test_a_private_cox_regression_is_not_flattened_by_imputation(draw, developed):
    scores = [developed(draw("survival", count=10_000, seed=seed), "survival", epsilon=4).score for seed in range(3)]
    np.testing.assert_allclose(np.mean(list(map(weights, scores)), axis=0), TRUTH, atol=0.04)
