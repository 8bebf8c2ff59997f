"""A continuous outcome on a log or a square-root scale, against statsmodels and known truth."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.metrics import mean_absolute_error, r2_score, root_mean_squared_error

import fedscore
from fedscore.data.sites import read_sites
from fedscore.data.summary import summarise_site
from fedscore.development.procedure import develop
from fedscore.errors import InputError
from fedscore.federation.local import SimulatedLocally
from fedscore.outcomes.continuous import Continuous
from fedscore.study.study import Study, with_privacy

THERE = {"log": np.log, "sqrt": np.sqrt}
BACK = {"log": lambda eta: np.exp(eta / 2), "sqrt": np.square}


@pytest.fixture(params=THERE)
def scale(request):
    return request.param


def patients(scale, count, seed):
    random = np.random.default_rng(seed)
    x, z = random.normal(size=count).round(2), 1 * (random.random(count) < 0.4)
    eta = 7 + x + 0.6 * z
    dose = BACK[scale](eta + random.normal(size=count)).round(3)
    return pd.DataFrame({"x": x, "z": z, "site": np.arange(count) % 3, "dose": dose, "median": BACK[scale](eta)})


def study_of(scale, form="linear"):
    outcome = {"kind": "continuous", "column": "dose", "scale": scale}
    search = {"forms": [form], "baseline": "common", "max_terms": 6}
    return Study(name="dosing", site="site", outcome=outcome, predictors={"x": {}, "z": {}}, search=search)


def developed(study, table):
    return develop(SimulatedLocally(study, read_sites(study, table), 0), study, 0, compare=False).score


def test_a_regression_against_statsmodels(scale):
    table = patients(scale, 400, 0)
    score = developed(study_of(scale), table)
    fit = sm.OLS(THERE[scale](table["dose"]), sm.add_constant(table[["x", "z"]])).fit()
    assert [score.intercept, *(each.weight for each in score.terms)] == pytest.approx(fit.params.tolist())
    assert [score.intercept_error, *(each.error for each in score.terms)] == pytest.approx(fit.bse.tolist())
    np.testing.assert_allclose(THERE[scale](score.predict(table)), fit.fittedvalues)


@pytest.mark.parametrize(("form", "epsilon"), [("card", None), ("linear", 4)])
def test_half_lie_above_the_prediction_and_most_within_its_interval(scale, form, epsilon):
    score = developed(with_privacy(study_of(scale, form), epsilon), patients(scale, 3000, 1))
    new = patients(scale, 20_000, 2)
    predicted = score.predict(new)
    low, high = score.link.patient_interval(THERE[scale](predicted), None)
    assert (new["dose"] > predicted).mean() == pytest.approx(0.5, abs=0.03)
    assert new["dose"].between(low, high).mean() == pytest.approx(0.95, abs=0.015)
    assert mean_absolute_error(new["dose"], predicted) < 1.07 * mean_absolute_error(new["dose"], new["median"])


def test_scores_on_different_scales_are_compared_in_the_outcomes_own_units(scale):
    table, new = patients(scale, 400, 0), patients(scale, 600, 3)
    scores = [developed(study_of(each), table) for each in (scale, None)]
    for first, second in scores, scores[::-1]:
        validation = fedscore.validate(first, study_of(None), new, against=second).validation
        squares = []
        for score, figures in (first, validation.external.pooled), (second, validation.rival.external.pooled):
            for name, metric in {"rmse": root_mean_squared_error, "mae": mean_absolute_error, "r2": r2_score}.items():
                assert figures[name].value == pytest.approx(metric(new["dose"], score.predict(new)))
            squares.append(figures["rmse"].value ** 2)
        assert validation.rival.difference["mean_squared_error"].value == pytest.approx(squares[0] - squares[1])


def test_calibration_is_that_of_a_median(scale):
    score, new = developed(study_of(scale), patients(scale, 3000, 0)), patients(scale, 3000, 3)
    validation = fedscore.validate(score, study_of(None), new).validation
    figures = validation.external.pooled
    assert figures["above_prediction"].value == pytest.approx((new["dose"] > score.predict(new)).mean())
    assert figures["mean_error"].low < 0 < figures["mean_error"].high
    assert THERE[scale](validation.overall.observed.value) == pytest.approx(THERE[scale](new["dose"]).mean())
    large = [each for each in validation.calibration.groups if each.patients >= 200]
    assert len(large) > 3
    assert [each.observed.value for each in large] == pytest.approx([each.predicted for each in large], rel=0.08)


def test_a_hospital_is_recalibrated_and_monitored_on_the_scores_scale(scale):
    study, own = study_of(None), patients(scale, 800, 4).assign(site=0)
    score = developed(study_of(scale), patients(scale, 3000, 0))
    own["dose"] = score.link.off_scale(THERE[scale](own["dose"]) + 0.5)
    assert fedscore.recalibrate(score, study, own).intercept - score.intercept == pytest.approx(0.5, abs=0.12)
    own.loc[0, "dose"] = 0
    (cohort,) = read_sites(study, own).values()
    stream = Continuous.stream(score, cohort)
    assert np.mean(stream.observed - stream.expected) == pytest.approx(0.5, abs=0.12)


@pytest.mark.parametrize(("scale", "dose", "cause"), [("log", 0, "no logarithm"), ("sqrt", -0.5, "is negative")])
def test_an_outcome_that_the_scale_cannot_take_is_refused(scale, dose, cause):
    table = patients(scale, 400, 0)
    score = developed(study_of(scale), table)
    table.loc[0, "dose"] = dose
    with pytest.raises(InputError, match=cause):
        read_sites(study_of(scale), table)
    with pytest.raises(InputError, match="no place on a"):
        fedscore.validate(score, study_of(None), table)


def test_check_suggests_a_scale_only_for_a_skewed_outcome():
    study, skewed = study_of(None), patients("log", 900, 0)
    for table, is_suggested in (skewed, True), (skewed.assign(dose=np.log(skewed["dose"])), False):
        assert ("set `scale`" in summarise_site(study, "0", read_sites(study, table)["0"])) == is_suggested
