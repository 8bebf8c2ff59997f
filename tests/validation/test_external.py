import json
import re
from pathlib import Path

import numpy as np
import pytest
import statsmodels.api as sm
from lifelines import AalenJohansenFitter, CoxPHFitter, KaplanMeierFitter
from lifelines.utils import concordance_index
from scipy.special import logit
from sklearn import metrics
from statsmodels.stats.proportion import proportion_confint

from fedscore.data.sites import read_sites
from fedscore.errors import InputError, RefusalError
from fedscore.federation.local import LocalConsortium
from fedscore.federation.privacy.policy import Policy
from fedscore.scores.score import Score
from fedscore.validation.external.validate import validate, validate_across
from fedscore_simulations.simulate import Simulation

HAZARDS = {"link": {"kind": "hazards", "horizons": [360], "event_free": [0.2]}}


def within_sites(frame, measure, pairs):
    sites = [own for _, own in frame.groupby("site")]
    return np.average([measure(own) for own in sites], weights=[pairs(own) for own in sites])


@pytest.fixture(scope="module")
def binary(draw, study, formula, card):
    frame = draw(3000, 1)
    frame["risk"] = formula().predict(frame)
    subgroups = {"smoking": [], "age": [65]}
    return frame, validate(formula(), study(subgroups=subgroups), frame, against=card()).validation


def test_the_figures_equal_those_of_val_prob(binary):
    # R: rms::val.prob(frame$risk, frame$died, pl = FALSE)
    reference = {"auc": 0.71526, "dxy": 0.43051, "nagelkerke_r2": 0.12482, "brier": 0.20853, "e_max": 0.09723}
    reference |= {"intercept_with_slope": 0.28936, "calibration_slope": 0.83223, "e_avg": 0.07934}
    reference |= {"spiegelhalter_z": 10.56433}
    found = {name: binary[1].external.pooled[name].value for name in reference}
    assert found == pytest.approx(reference, abs=0.002)


def test_discrimination_within_sites_counts_only_their_own_pairs(binary):
    frame, validation = binary
    auc = within_sites(
        frame, lambda own: metrics.roc_auc_score(own.died, own.risk), lambda own: own.died.var(ddof=0) * len(own) ** 2
    )
    assert validation.external.within_site["auc"].value == pytest.approx(auc, abs=1e-9)


def test_each_threshold_equals_the_pooled_rows(binary):
    frame, validation = binary
    assert len(validation.calibration.thresholds) > 8
    for row in validation.calibration.thresholds:
        flagged = frame.risk >= row.risk
        assert row.sensitivity.value == pytest.approx(metrics.recall_score(frame.died, flagged))
        assert row.specificity.value == pytest.approx(metrics.recall_score(1 - frame.died, ~flagged))
        assert row.positive_predictive_value.value == pytest.approx(metrics.precision_score(frame.died, flagged))
        assert row.f1 == pytest.approx(metrics.f1_score(frame.died, flagged))
        wilson = proportion_confint((1 - frame.died[~flagged]).sum(), (~flagged).sum(), method="wilson")
        assert (row.negative_predictive_value.low, row.negative_predictive_value.high) == pytest.approx(wilson)
    for risk, benefit in validation.calibration.net_benefit:
        gains = np.where(frame.died, 1, -risk / (1 - risk)) * (frame.risk >= risk)
        assert benefit == pytest.approx(gains.mean(), abs=1e-4)


def test_each_site_and_subgroup_equals_its_own_rows(binary):
    frame, validation = binary
    assert [site.label for site in validation.by_site.sites] == ["0", "1", "2"]
    for site in validation.by_site.sites:
        own = frame[frame.site == site.label]
        slope = sm.Logit(own.died, sm.add_constant(logit(own.risk))).fit(disp=0)
        expected = metrics.roc_auc_score(own.died, own.risk), own.died.sum() / own.risk.sum(), slope.params.iloc[1]
        assert [figure.value for figure in site.figures.values()] == pytest.approx(expected, abs=1e-4)
        assert site.figures["calibration_slope"].low == pytest.approx(slope.conf_int().iloc[1, 0], abs=1e-3)
    masks = {"<65": frame.age < 65, "≥65": frame.age >= 65} | {
        each: frame.smoking == each for each in frame.smoking.unique()
    }
    found = {
        each.label: each.figures["observed_to_expected"].value for own in validation.subgroups.values() for each in own
    }
    assert found == pytest.approx(
        {label: frame.died[mask].sum() / frame.risk[mask].sum() for label, mask in masks.items()}
    )


def test_two_scores_differ_as_delong_says(draw, study, formula, card):
    frame = draw(800, 2, sites=1)
    difference = validate(formula(), study(), frame, against=card()).validation.rival.difference["auc"]
    # R: pROC::roc.test(frame$died, frame$formula, frame$card)$conf.int
    assert (difference.low, difference.high) == pytest.approx((0.017155, 0.063145), abs=2e-4)


def test_a_card_of_points_alone_has_thresholds_and_no_calibration(draw, study, card):
    frame = draw(2000, 3)
    points, validation = card().predict(frame), validate(card(), study(), frame).validation
    assert validation.external.pooled.keys() == {"auc", "dxy"}
    assert validation.external.pooled["auc"].value == pytest.approx(metrics.roc_auc_score(frame.died, points))
    row = next(row for row in validation.calibration.thresholds if row.label == "total ≥2")
    assert row.sensitivity.value == pytest.approx(metrics.recall_score(frame.died, points >= 2))
    assert all(group.predicted is None for group in validation.distribution)


def test_a_formula_of_points_keeps_its_ranking_on_any_scale(draw, study, formula):
    frame, score = draw(1500, 3), formula(link={"kind": "points"}, scale=500)
    found = validate(score, study(), frame).validation.external.pooled["auc"].value
    assert found == pytest.approx(metrics.roc_auc_score(frame.died, score.predict(frame)), abs=0.002)


def test_a_table_of_risks_is_measured_as_it_stands(draw, study, card):
    frame = draw(2000, 4)
    score = card(link={"kind": "table", "risks": {"0": 0.05, "1": 0.1, "2": 0.2, "3": 0.3, "4": 0.5, "5": 0.45}})
    risk, pooled = score.predict(frame), validate(score, study(), frame).validation.external.pooled
    assert pooled["brier"].value == pytest.approx(metrics.brier_score_loss(frame.died, risk))
    slope = sm.Logit(frame.died, sm.add_constant(logit(risk))).fit(disp=0).params.iloc[1]
    assert pooled["calibration_slope"].value == pytest.approx(slope, abs=1e-4)


def test_a_measurement_equals_least_squares(draw, study, formula):
    frame, score = draw(1000, 5), formula(link={"kind": "identity"}, intercept=-3, scale=2)
    predicted, pooled = score.predict(frame), validate(score, study("continuous"), frame).validation.external.pooled
    line = sm.OLS(frame.stay, sm.add_constant(predicted)).fit()
    assert pooled["rmse"].value == pytest.approx(metrics.root_mean_squared_error(frame.stay, predicted))
    level = sm.OLS(frame.stay - predicted, np.ones(len(frame))).fit()
    for name, reference in (("intercept_with_slope", line), ("calibration_intercept", level)):
        assert (pooled[name].low, pooled[name].high) == pytest.approx(tuple(reference.conf_int().iloc[0]), abs=0.002)


def test_an_error_that_all_sites_share_counts_within_sites(draw, study, formula):
    frame, score = draw(1000, 5), formula(link={"kind": "identity"}, intercept=-3, scale=2)
    alone = validate(score, study("continuous"), frame.assign(site="one")).validation.external
    for name in "rmse", "r2":
        assert dict(alone.within_site[name]) == pytest.approx(dict(alone.pooled[name]))
    frame["stay"] += 4 * (frame.site == "0")
    errors = frame.stay - score.predict(frame)
    levelled = errors - errors.groupby(frame.site).transform("mean") + errors.mean()
    found = validate(score, study("continuous"), frame).validation.external.within_site["rmse"]
    assert found.value == pytest.approx(np.sqrt(np.mean(levelled**2)))


def test_the_interval_of_a_weak_r2_equals_the_bootstraps(draw, study, formula):
    frame, score = draw(1000, 5), formula(link={"kind": "identity"}, intercept=5.5, scale=0.4)
    found = validate(score, study("continuous"), frame).validation.external.pooled["r2"]
    rows = np.random.default_rng(0).integers(1000, size=(2000, 1000))
    observed, predicted = frame.stay.to_numpy()[rows], score.predict(frame)[rows]
    resampled = 1 - np.mean((observed - predicted) ** 2, axis=1) / observed.var(axis=1)
    assert (found.low, found.high) == pytest.approx(np.quantile(resampled, [0.025, 0.975]).tolist(), abs=0.005)


def test_the_pooled_auc_of_one_small_site_is_exact(draw, study, formula):
    frame = draw(60, 5, sites=1)
    pooled = validate(formula(), study(), frame).validation.external.pooled
    assert pooled["auc"].value == pytest.approx(metrics.roc_auc_score(frame.died, formula().predict(frame)))


def test_survival_equals_lifelines(draw, study, formula, card):
    frame = draw(2500, 6, sites=1)
    frame["x"] = logit(formula().predict(frame))
    validation = validate(formula(**HAZARDS), study("survival"), frame, against=card()).validation
    figures, harrell = validation.external.within_site, concordance_index(frame.days, -frame.x, frame.relapse)
    assert figures["c_index"].value == pytest.approx(harrell, abs=1e-6)
    cox = CoxPHFitter().fit(frame[["x", "days", "relapse"]], "days", "relapse")
    assert figures["calibration_slope"].value == pytest.approx(cox.params_.x, abs=1e-3)
    assert validation.overall.observed.value == pytest.approx(
        1 - KaplanMeierFitter().fit(frame.days, frame.relapse).predict(360)
    )
    rival = concordance_index(frame.days, -card().predict(frame), frame.relapse)
    assert validation.rival.difference["c_index"].value == pytest.approx(harrell - rival, abs=1e-6)


@pytest.mark.parametrize("sites", [1, 3])
def test_incidence_by_band_is_the_mean_of_the_sites_aalen_johansen_estimates(draw, study, card, sites):
    frame = draw(6000, 7, sites)
    frame["first_days"] += np.random.default_rng(0).uniform(0, 0.5, len(frame))
    points, bands = card().predict(frame), validate(card(), study("competing"), frame).validation.incidence
    assert len(bands) >= 3
    for band in bands:
        ends = [int(end) for end in band.label.split(" to ")]
        times, risks = np.transpose(band.curve[1:])
        expected = 0
        for _, own in frame[(points >= ends[0]) & (points <= ends[-1])].groupby("site"):
            fitted = AalenJohansenFitter(calculate_variance=False).fit(own.first_days, own["first"], 1)
            expected += fitted.predict(times).to_numpy() * len(own) / band.patients
        assert risks == pytest.approx(expected, abs=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["binary", "survival", "continuous"])
def test_intervals_cover_the_truth(draw, study, formula, card, kind):
    scores = {
        "binary": [formula(), card(intercept=-2.5, scale=0.5)],
        "survival": [formula(**HAZARDS), card()],
        "continuous": [formula(link={"kind": "identity"}, intercept=-3, scale=2)],
    }[kind]

    def figures(frame):
        sites = LocalConsortium(study(kind), read_sites(study(kind), frame), 0)
        found = validate_across(sites, study(kind), scores, site_level=False).validation
        sides = dict(found.external) | {"difference": found.rival.difference if found.rival else {}}
        return {(side, name): each for side, own in sides.items() for name, each in own.items() if each.low is not None}

    truth, runs = figures(draw(400_000, 0, sites=1)), [figures(draw(1000, seed, sites=4)) for seed in range(1, 501)]
    covered = {key: np.mean([run[key].low <= truth[key].value <= run[key].high for run in runs]) for key in truth}
    assert all(0.92 <= share <= 0.98 for share in covered.values()), covered


@pytest.mark.parametrize("kind", ["binary", "survival", "competing"])
def test_no_events_is_not_estimable(draw, study, formula, tmp_path, kind):
    notes, frame = [], draw(200, 8).assign(died=0, relapse=0, first=[0, 2] * 100)
    validate(formula(), study(kind), frame, note=notes.append).save(tmp_path)
    stored = json.loads((tmp_path / "validation.json").read_text())
    assert stored["external"]["pooled"]["auc"] == {"value": None, "low": None, "high": None}
    assert "not estimable" in (tmp_path / "report.html").read_text("utf-8")
    assert "fewer than 10" in notes[-1]


def test_what_a_score_cannot_take_is_refused_by_name(draw, study, formula):
    frame = draw(200, 9)
    with pytest.raises(RefusalError, match="'age' has missing values"):
        validate(formula(), study(), frame.assign(age=frame.age.mask(frame.index < 3)))
    with pytest.raises(RefusalError, match="no finite value"):
        validate(formula(), study(), frame.assign(lactate=frame.lactate.round()))
    with pytest.raises(RefusalError, match="absurd predictions"):
        validate(formula(scale=10), study(), frame)
    with pytest.raises(InputError, match="cannot be validated on a continuous outcome"):
        validate(formula(), study("continuous"), frame)


def test_a_developed_result_is_not_overwritten(draw, study, card, tmp_path):
    (tmp_path / "front.json").write_text("{}")
    with pytest.raises(InputError, match="would overwrite"):
        validate(card(), study(), draw(200, 10)).save(tmp_path)


def test_masked_sums_at_the_scores_horizon_give_the_same_figures_without_single_sites(draw, study, formula):
    frame, declared = draw(600, 11), study(outcome=dict(study("survival").outcome) | {"horizon": ()})
    score = formula(link={"kind": "hazards", "horizons": [250], "event_free": [0.3]})
    simulation = Simulation(declared, read_sites(declared, frame), policy=Policy(typed_terms=True, site_level=False))
    masked = simulation.run(lambda sites: validate_across(sites, declared, [score], site_level=False)).validation
    with pytest.warns(UserWarning, match="horizon is the score's, 250"):
        plain = validate(score, study("survival"), frame).validation
    assert masked.overall.events == ((frame.days <= 250) & (frame.relapse == 1)).sum()
    assert (masked.by_site, masked.cohort) == (None, ())
    for name, figure in masked.external.pooled.items():
        assert figure.value == pytest.approx(plain.external.pooled[name].value, abs=1e-6)


def test_the_documented_card_can_be_validated(draw, study):
    text = (Path(__file__).parents[2] / "docs" / "validation.md").read_text("utf-8")
    score = Score.model_validate_json(re.search(r"```json\n(.*?)```", text, re.DOTALL)[1])
    frame, generator = draw(500, 12), np.random.default_rng(0)
    frame = frame.assign(
        respiratory_rate=frame.age // 3,
        systolic_bp=generator.integers(70, 150, 500),
        gcs=generator.integers(12, 16, 500),
    )
    points = 1 * (frame.respiratory_rate >= 22) + (frame.systolic_bp <= 100) + (frame.gcs < 15)
    found = validate(score, study(), frame).validation.external.pooled["auc"].value
    assert found == pytest.approx(metrics.roc_auc_score(frame.died, points))


@pytest.mark.parametrize("miss", [0, -4, 3])
@pytest.mark.parametrize("kind", ["binary", "ordinal"])
def test_the_calibration_intercept_is_that_of_statsmodels_with_an_offset(draw, study, formula, kind, miss):
    frame, declared, score = draw(1500, 13), study(), formula(intercept=-6 + miss)
    eta = logit(score.predict(frame))
    if kind == "ordinal":
        declared = study(outcome={"kind": kind, "column": "died", "levels": [0, 1]})
        link = {"kind": "grades", "grades": ["0", "1"], "thresholds": [0], "main": "1"}
        score = formula(intercept=-6 + miss, link=link)
    found = validate(score, declared, frame).validation.external.pooled["calibration_intercept"]
    reference = sm.GLM(frame.died, np.ones(len(frame)), sm.families.Binomial(), offset=eta).fit()
    expected = reference.params.iloc[0], *reference.conf_int().iloc[0]
    assert (found.value, found.low, found.high) == pytest.approx(expected, abs=1e-3)
