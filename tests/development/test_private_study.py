"""Whole private studies, against the known truth that their patients are generated from."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import spearmanr

from fedscore.data.cohort import Cohort
from fedscore.development.procedure import develop
from fedscore.development.result import Result
from fedscore.federation.context import study_context
from fedscore.federation.local import LocalConsortium
from fedscore.federation.privacy.noise import simulated_source
from fedscore.study.study import Study
from fedscore.synthesis.patients import SyntheticPatients

TIMED = {"event": 1, "non_event": 0, "time": "years", "horizon": 1}
OUTCOMES = {
    "binary": {"event": 1, "non_event": 0},
    "continuous": {},
    "ordinal": {"levels": [0, 1, 2]},
    "survival": TIMED,
    "competing": TIMED | {"competing": 2},
}
PREDICTORS = {"age": {}, "urea": {}, "frail": {}, "ward": {"levels": ["medical", "surgical", "burns"]}, "height": {}}
WEIGHTS = {"age": 0.05, "urea": 0.12, "frail": 0.7, 'ward == "surgical"': 0, 'ward == "burns"': 0.8, "height": 0}


def patients(kind, count, seed, offset=0.0, followed=3.0, signal=1.0):
    """A cohort, with each patient's true risk or mean."""
    random = np.random.default_rng(seed)
    shared, own = random.normal(size=count), random.normal(size=(3, count))
    columns = {
        "age": np.round(65 + 7 * (shared + own[0])),
        "urea": np.round(10 + 2.5 * (shared + own[1]), 1),
        "frail": 1.0 * (shared + own[2] > 1),
        "ward": random.choice(3, count, p=[0.5, 0.3, 0.2]) * 1.0,
        "height": np.round(random.normal(170, 9, count)),
    }
    eta = 0.05 * (columns["age"] - 65) + 0.12 * (columns["urea"] - 10) + 0.7 * columns["frail"]
    eta = signal * (eta + 0.8 * (columns["ward"] == 2)) + offset - 1.5
    if kind == "continuous":
        return Cohort(columns, 20 + eta + random.normal(size=count)), 20 + eta
    if kind in ("binary", "ordinal"):
        return Cohort(
            columns, 1.0 * np.digitize(eta + random.logistic(size=count), [0, 1][: 1 + (kind == "ordinal")])
        ), expit(eta)
    share, ratio, drawn = 1.0 if kind == "survival" else 0.8, np.exp(eta), random.random(count)
    is_event = drawn < 1 - (1 - share) ** ratio
    time = -np.log1p(-np.minimum((1 - (1 - drawn) ** (1 / ratio)) / share, 1 - 1e-15))
    time, lost = np.where(is_event, time, random.exponential(2, count)), random.uniform(followed / 3, followed, count)
    status = np.where(lost < time, 0.0, np.where(is_event, 1, 2))
    return Cohort(columns, status, np.minimum(time, lost)), 1 - (1 - share * (1 - np.exp(-1))) ** ratio


def developed(kind, cohorts, seed=0, epsilon=4, predictors=PREDICTORS, compare=False, **search):
    outcome = {"kind": kind, "column": "y", **OUTCOMES[kind]}
    search = {"forms": ["card"], "max_nodes": 25} | search
    study = Study(name="private", outcome=outcome, predictors=predictors, search=search, privacy={"epsilon": epsilon})
    sites = {str(place): cohort for place, cohort in enumerate(cohorts)}
    return develop(LocalConsortium(study, sites, seed, source=simulated_source(seed)), study, seed, compare=compare)


def three_sites(kind, count, seed=0, **changes):
    return [patients(kind, count // 3, [seed, site], **changes)[0] for site in range(3)]


def predicted(score, cohort):
    return score.link.predict(score.linear_predictor(score.totals(cohort.columns, np.arange(len(cohort)))))


@pytest.mark.parametrize(("kind", "form"), [*((kind, "card") for kind in OUTCOMES), ("binary", "formula")])
def test_a_score_follows_the_true_risks_within_twenty_rounds(kind, form):
    result = developed(kind, three_sites(kind, 6000), forms=[form], compare=True)
    unseen, truth = patients(kind, 5000, 99)
    found = predicted(result.score, unseen)
    assert spearmanr(found, truth).statistic > (0.97 if form == "formula" else 0.9)
    assert found.mean() == pytest.approx(truth.mean(), abs=0.05 if kind == "continuous" else 0.02)
    assert np.polyfit(found, truth, 1)[0] == pytest.approx(1, abs=0.13)
    assert "height" not in result.score.variables
    assert result.validation.rounds <= 20
    assert (result.validation.privacy.epsilon, result.front.private) == (4, True)


def test_a_regressions_intervals_cover_its_true_weights():
    covered = []
    for seed in range(8):
        score = developed("binary", three_sites("binary", 1500, seed), seed, forms=["linear"], select="best").score
        covered += [abs(each.weight - WEIGHTS[each.term]) < 1.96 * each.error for each in score.terms]
        assert {each.term: each.error for each in score.terms}["age"] < 0.02
    assert np.mean(covered) >= 0.87


def test_with_little_noise_a_regression_is_nearly_the_exact_one():
    import statsmodels.api as sm

    cohort, _ = patients("binary", 4000, 0)
    score = developed("binary", [cohort], epsilon=1000, forms=["linear"], select="best").score
    columns = cohort.columns
    design = [columns["age"], columns["urea"], columns["frail"], columns["ward"] == 1, columns["ward"] == 2]
    exact = sm.Logit(cohort.outcome, sm.add_constant(np.column_stack([*design, columns["height"]]))).fit(disp=0)
    assert np.abs([each.weight for each in score.terms] - exact.params[1:]).max() < 0.03
    assert [each.error for each in score.terms] == pytest.approx(exact.bse[1:], rel=0.1)


def test_a_predictor_that_only_marks_a_site_gets_no_points():
    cohorts = [patients("binary", 2500, site, offset=offset)[0] for site, offset in enumerate([-1, 0, 1])]
    for site, cohort in enumerate(cohorts):
        cohort.columns["height"] += 8 * site
    assert "height" not in developed("binary", cohorts).score.variables
    assert "height" in developed("binary", cohorts, baseline="common").score.variables


def test_predictors_without_an_effect_give_no_score():
    useful = [developed("binary", three_sites("binary", 1500, seed, signal=0), seed).useful for seed in range(10)]
    assert sum(useful) <= 1


def test_a_study_that_is_too_small_for_its_noise_says_so():
    result = developed("binary", three_sites("binary", 30), epsilon=0.5, compare=True)
    assert not result.useful
    assert "noise" in str(result)


def test_a_declared_direction_is_kept_and_its_contradiction_is_noted():
    result = developed(
        "binary", three_sites("binary", 6000), predictors=PREDICTORS | {"age": {"direction": "decreasing"}}
    )
    assert "age" not in result.score.variables
    assert any("contradict the direction 'decreasing' of 'age'" in note for note in result.validation.notes)


def test_a_product_of_two_strong_predictors_is_bred():
    random = np.random.default_rng(0)
    first, second = random.normal(size=(2, 8000))
    columns = {"first": np.round(50 + 10 * first, 1), "second": np.round(50 + 10 * second, 1)}
    truth = first + second + 0.6 * first * second
    cohort = Cohort(columns, truth + random.normal(size=8000))
    score = developed("continuous", [cohort], predictors={"first": {}, "second": {}}, forms=["formula"]).score
    assert np.std(predicted(score, cohort) - truth) < 0.6 * np.std(0.6 * first * second)


def test_a_saved_result_draws_the_same_synthetic_patients_with_the_real_correlations(tmp_path):
    cohorts = three_sites("binary", 6000)
    result = developed("binary", cohorts, compare=True)
    result.save(tmp_path)
    first, second = (
        SyntheticPatients(study_context(each.study, each.binning), each.synthetic_model, 0).cohort
        for each in (result, Result.load(tmp_path))
    )
    assert first.digest == second.digest
    real, synthetic = (pd.DataFrame({**each.columns, "y": each.outcome}).corr() for each in (cohorts[0], first))
    assert np.abs(real - synthetic).drop(columns=["age", "urea"]).to_numpy().max() < 0.1
    # Two measurements have hundreds of pairs of shapes, whose noise takes up to half of their correlation.
    assert 0.4 < synthetic.loc["age", "urea"] / real.loc["age", "urea"] < 1.1


def test_one_predictor_that_determines_another_does_not_upset_a_study_with_little_noise():
    cohort, truth = patients("binary", 20_000, 0)
    columns = {**cohort.columns, "old": 1.0 * (cohort.columns["age"] >= 75), "age again": cohort.columns["age"]}
    cohort = Cohort(columns, cohort.outcome)
    score = developed("binary", [cohort], epsilon=500, predictors=PREDICTORS | {"old": {}, "age again": {}}).score
    assert spearmanr(predicted(score, cohort), truth).statistic > 0.92


@pytest.mark.parametrize("offsets", [(0.7, -0.7), (-0.7, 0.7)])
def test_risks_are_right_where_sites_of_unlike_risk_follow_their_patients_for_unlike_times(offsets):
    sites = [patients("survival", 6000, site, *own) for site, own in enumerate(zip(offsets, (0.3, 3), strict=True))]
    score = developed("survival", [cohort for cohort, _ in sites]).score
    found, truth = np.mean([(predicted(score, cohort).mean(), own.mean()) for cohort, own in sites], axis=0)
    assert found == pytest.approx(truth, rel=0.1)
