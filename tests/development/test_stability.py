"""The recommended score under other seeds and other patients, and its intervals against a known truth."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from scipy.stats import multivariate_normal, norm

from fedscore.development.gain_smoothing import Gains, relevant_share, smoothed_gains
from fedscore.development.selection_error import with_selection_error
from fedscore.scores.performance import Estimate, Performance
from fedscore.search.budgets import Budget
from fedscore.validation.instability import instability
from fedscore_simulations.benchmark.studies import WholeStudy
from fedscore_simulations.reliability import coverage

OWN = [20, 33, 42, 49, 54, 57, 58, 58.5]


def patients(count, effects, seed=0):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(count, len(effects))).round(2)).add_prefix("x")
    return frame.assign(death=1 * (random.random(count) < expit(frame @ np.array(effects) - 1)))


def smoothed(unseen, relevant=1.0):
    gains = {Budget("card", size): Gains(*each, size, 1) for size, each in enumerate(zip(OWN, unseen, strict=True), 1)}
    return np.array(list(smoothed_gains(gains, relevant).values()))


def test_the_luck_of_the_folds_sets_the_level_of_the_gains_and_not_their_order():
    steady, lucky = smoothed([17, 27, 33, 38, 41, 42, 42, 41]), smoothed([17, 27, 42, 35, 37, 38, 37, 38])
    np.testing.assert_allclose(steady / steady.max(), lucky / lucky.max())
    assert (np.sort(steady)[-3:].mean(), np.sort(lucky)[-3:].mean()) == pytest.approx((125 / 3, 113 / 3))


def test_fewer_variables_are_best_where_few_predictors_matter_or_the_folds_are_plain():
    assert smoothed([17, 27, 33, 38, 41, 42, 42, 41], relevant=0.05).argmax() == 4
    assert smoothed([19, 32, 5, 4, 3, 2, 1, 1]).argmax() == 1


@pytest.mark.parametrize(("effects", "low", "high"), [([0.5] * 10, 0.9, 1), ([0.5] * 2 + [0] * 38, 0.02, 0.25)])
def test_the_share_of_predictors_that_matter_is_found(trial, effects, low, high):
    own = trial(patients(1500, effects))
    context = own.context()
    assert low <= own.consortium().run(relevant_share(context), "", context.binning) <= high


def test_the_seed_does_not_change_the_recommended_card(trial):
    own = trial(patients(800, 0.8 * 0.75 ** np.arange(8)), forms=["card"])
    results = [own.develop(seed) for seed in range(3)]
    assert len({each.score.terms for each in results}) == 1
    assert len({each.validation.cross_validation.headline[1].value for each in results}) == 3
    assert results[0].validation.instability.text(of_risks=True) in str(results[0])


def test_an_overfitted_score_gets_wider_intervals_that_stay_possible():
    figures = {"auc": Estimate(value=0.9, low=0.8, high=0.97), "observed_to_expected": Estimate.around(1, 0.01)}
    plain = Performance(within_site=figures, pooled={})
    assert with_selection_error(plain, 1.1) == plain
    widened = with_selection_error(plain, 0).within_site
    assert (widened["auc"].low, widened["auc"].high) == pytest.approx((0.7, 1))
    assert widened["observed_to_expected"] == figures["observed_to_expected"]


def test_instability_is_that_of_two_correlated_normal_scores(trial):
    own = trial(patients(200, [1]), forms=["card"], select="best")
    score, heights = own.develop().score.model_copy(update={"uncertainty": None}), np.linspace(-7, 3, 2001)
    found = instability(own.context().outcome, score, heights, norm.pdf(heights, -2, 1), 0.8)
    pair = multivariate_normal([-2, -2], [[1, 0.8], [0.8, 1]], seed=0).rvs(200_000)
    assert found.mean_change == pytest.approx(np.abs(np.diff(expit(pair))).mean(), rel=0.02)
    assert dict(found.crossing)[0.1] == pytest.approx(np.diff(pair >= logit(0.1)).mean(), abs=0.005)
    middle = found.patients[2]
    assert logit([middle.low, middle.high]) == pytest.approx([-2 - 1.96 * 0.6, -2 + 1.96 * 0.6], abs=0.01)


@pytest.mark.parametrize("epsilon", [None, 4])
def test_the_table_of_risks_and_the_instability_are_borne_out_by_new_patients(epsilon):
    pairs = (coverage.measure_pair(WholeStudy("card", epsilon), number, 1500) for number in (0, 2, 4))
    studies = pd.DataFrame([study for pair in pairs for study in pair]).assign(column="both").set_index("column")
    assert studies["patients"].mean() > 0.85
    assert studies["reported change"].mean() == pytest.approx(studies["change"].mean(), rel=0.35)
    assert "| studies with a score | 6 |" in coverage.markdown(studies)
