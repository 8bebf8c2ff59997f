"""Sites that differ in risk, and in how long they follow their patients, against the known risk by the horizon."""

import numpy as np
import pandas as pd
import pytest

from fedscore.binning.agreement import agree_binning
from fedscore.data.sites import read_sites
from fedscore.development.procedure import develop
from fedscore.estimators.survival import ScoreSurvival
from fedscore.federation.context import study_context
from fedscore.federation.local import LocalConsortium
from fedscore.federation.privacy.policy import Policy
from fedscore.federation.subsets import EVERYONE
from fedscore.fitting.intercept import fit_intercept
from fedscore.fitting.uncertainty import uncertainties
from fedscore.outcomes.survival import Survival
from fedscore.report.page import report_files
from fedscore.report.subject import Subject
from fedscore.report.summary import summary
from fedscore.scores.score import Score
from fedscore.study.study import Study
from fedscore.validation.external.validate import validate
from fedscore_simulations.simulate import simulate

LEVELS = 0.2, 0.2, 0.8, 0.8
DESIGNS = {
    "high risk stops early": {},
    "low risk stops early": {"ends": (2, 2, 9, 9)},
    "rising hazard": {"power": 1.8, "ends": (9, 9, 2, 3)},
    "falling hazard": {"power": 0.6},
    "staggered entry": {"ends": (12, 12, 3, 2), "staggered": True},
    "few reach the horizon": {"ends": (20, 20, 5.5, 5.5), "staggered": True},
}


def draw(seed, kind="survival", ends=(9, 9, 2, 2), power=1, staggered=False, size=1000, levels=LEVELS):
    """The baseline's cumulative hazard is 1 at the horizon of 5. With competing events it never passes 2."""
    random, site = np.random.default_rng(seed), np.repeat(np.arange(len(levels)), size)
    x = random.normal(size=len(site))
    ratio = np.array(levels)[site] * np.exp(0.8 * x)
    hazard, code = random.exponential(1 / ratio), np.ones(len(site), int)
    if kind == "competing":
        code += hazard >= 2
        hazard = np.where(code == 1, -np.log2(1 - hazard % 2 / 2), random.exponential(size=len(site)))
    time, end = 5 * hazard ** (1 / power), np.array(ends)[site] * (random.random(len(site)) if staggered else 1)
    columns = {"site": site.astype(str), "x": x, "time": np.minimum(time, end), "event": code * (time <= end)}
    return pd.DataFrame(columns | {"risk": -np.expm1(-ratio)})


def study_of(kind="survival", **changes):
    outcome = {"kind": kind, "column": "event", "event": 1, "non_event": 0, "time": "time", "horizon": 5}
    outcome |= {"competing": 2} if kind == "competing" else {}
    return Study.model_validate({"name": "t", "site": "site", "outcome": outcome, "predictors": {"x": {}}} | changes)


def fitted(frame, kind="survival", horizon=5):
    model = ScoreSurvival("linear", horizon=horizon, competing=[2] if kind == "competing" else [])
    return model.fit(frame[["x"]], frame[["time", "event"]], sites=frame.site)


def true_score(level, slope=0.8):
    link = {"kind": "hazards", "horizons": [5], "event_free": [np.exp(-level)]}
    given = {"name": "true", "outcome": "event", "form": "formula", "link": link, "predictors": {"x": {}}}
    return Score.model_validate(given | {"terms": [{"term": "x", "weight": slope}]})


@pytest.mark.parametrize("kind", ["survival", "competing"])
@pytest.mark.parametrize("design", DESIGNS)
def test_the_published_and_the_observed_risk_are_the_true_one(kind, design):
    errors = []
    for seed in range(4):
        frame = draw(seed, kind, **DESIGNS[design])
        score = fitted(frame, kind).model_
        found = validate(score, study_of(kind), frame).validation
        curves = sum(band.patients * band.curve[-1][1] for band in found.incidence) / len(frame)
        errors.append(np.array([score.predict(frame).mean(), found.overall.observed.value, curves]) - frame.risk.mean())
    assert np.abs(np.mean(errors, axis=0)).max() < 0.015


def test_each_horizon_is_right():
    frame = draw(0, size=3000)
    model = fitted(frame, horizon=[5, 1, 8])
    for horizon in (1, 5, 8):
        truth = 1 - (1 - frame.risk) ** (horizon / 5)
        assert model.predict_risk(frame[["x"]], horizon).mean() == pytest.approx(truth.mean(), abs=0.015)


def test_many_small_sites_are_nearly_right():
    errors = []
    for seed in range(4):
        frame = draw(seed, ends=(9, 9, 3, 3) * 8, levels=LEVELS * 8, size=20)
        found = validate(score := fitted(frame).model_, study_of(), frame).validation
        curves = sum(band.patients * band.curve[-1][1] for band in found.incidence) / len(frame)
        errors.append(np.array([score.predict(frame).mean(), found.overall.observed.value, curves]) - frame.risk.mean())
    assert np.abs(np.mean(errors, axis=0)).max() < 0.03


@pytest.mark.parametrize("slope", [0.8, 0.3, 2])
def test_each_sites_observed_risk_is_its_own_whatever_the_scores_slope(slope):
    frame, score = draw(1, size=4000), true_score(0.3, slope)
    found, truth = validate(score, study_of(), frame).validation, frame.groupby("site").risk.mean()
    expected = pd.Series(score.predict(frame)).groupby(frame.site).mean()
    assert found.short_sites == 2
    assert [each.group.observed.value for each in found.cohort] == pytest.approx(truth.tolist(), abs=0.025)
    ratios = [each.figures["observed_to_expected"].value for each in found.by_site.sites]
    assert (ratios * expected).tolist() == pytest.approx(truth.tolist(), abs=0.025)
    assert found.overall.events == ((frame.event == 1) & (frame.time <= 5)).sum()


def test_figures_at_the_horizon_are_those_of_full_follow_up():
    short, full = (
        validate(true_score(0.4), study_of(), draw(2, size=4000, ends=ends)).validation
        for ends in ((9, 9, 2, 2), (9, 9, 9, 9))
    )
    for name in ("auc", "brier", "observed_to_expected", "e_avg"):
        assert short.external.pooled[name].value == pytest.approx(full.external.pooled[name].value, rel=0.03, abs=0.01)


def test_a_site_with_next_to_no_follow_up_is_left_out_of_both_sides():
    frame = draw(3, ends=(9, 9, 9, 0.01), levels=(0.4,) * 4)
    found = validate(true_score(0.4), study_of(), frame).validation
    assert found.cohort[-1].sites[-1] == "3"
    assert found.external.pooled["observed_to_expected"].value == pytest.approx(1, abs=0.05)


@pytest.mark.parametrize("kind", ["survival", "competing"])
def test_a_developed_card_is_right_and_is_called_so(kind):
    frame, study = draw(4, kind), study_of(kind, search={"forms": ["card"], "max_terms": 3})
    result = develop(LocalConsortium(study, read_sites(study, frame), 0), study, 0)
    subject = Subject(result.score, result.validation, study, result.front)
    assert result.score.predict(frame).mean() == pytest.approx(frame.risk.mean(), abs=0.025)
    assert "showed no clear bias" in summary(subject)[2]
    assert "at 2 of the 4 sites stops short of the horizon" in report_files(subject)["report.html"]


def test_a_scores_own_intervals_allow_for_the_projection():
    study, levels, errors = study_of(search={"forms": ["linear"]}), [], []
    for seed in range(60):
        frame = draw(seed, size=400)
        consortium = LocalConsortium(study, read_sites(study, frame), 0)
        context = study_context(study, consortium.run(agree_binning(study), "").binning)
        (score,) = consortium.run(fit_intercept(context, EVERYONE, [true_score(0.4)]), "", context.binning)
        levels.append(score.intercept + np.log(-np.log(score.link.event_free[0])))
        errors.append(consortium.run(uncertainties(context, [score]), "", context.binning)[0].at_centre)
    assert np.mean(errors) == pytest.approx(np.std(levels), rel=0.25)


def test_masked_sums_give_the_same_baseline():
    frame, study = draw(5, size=150), study_of(search={"forms": ["linear"]})
    masked = simulate(study, read_sites(study, frame), policy=Policy())
    plain = develop(LocalConsortium(study, read_sites(study, frame), 0), study, 0)
    assert masked.score.link == plain.score.link
    assert masked.validation.overall.observed.value == pytest.approx(plain.validation.overall.observed.value, abs=1e-5)


def test_monitoring_expects_fewer_events_of_a_site_that_stops_early():
    frame = draw(6, size=5000, levels=(0.8,), ends=(2,))
    stream = Survival.stream(true_score(0.8), read_sites(study_of(), frame)["0"])
    assert stream.observed.sum() / stream.expected.sum() == pytest.approx(1, abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("design", DESIGNS)
def test_intervals_cover_the_truth(design):
    covered = []
    for seed in range(200):
        frame, score = draw(seed, size=400, **DESIGNS[design]), true_score(0.4)
        found, truth = validate(score, study_of(), frame).validation, frame.risk.mean()
        risk, ratio = found.overall.observed, found.external.pooled["observed_to_expected"]
        covered.append([risk.low < truth < risk.high, ratio.low < truth / score.predict(frame).mean() < ratio.high])
    assert np.mean(covered, axis=0).min() > 0.91


def test_sites_that_see_only_the_start_of_a_rising_hazard_still_count():
    frames = [draw(seed, power=2, ends=(9, 9, 1, 1)) for seed in range(20)]
    errors = [fitted(frame).predict_risk(frame[["x"]]).mean() - frame.risk.mean() for frame in frames]
    assert abs(np.mean(errors)) < 0.03
