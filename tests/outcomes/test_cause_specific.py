"""Cause-specific hazards, against R and known truth; and Fine and Gray's errors against cmprsk."""

import numpy as np
import pandas as pd
import pytest

from fedscore import Score, ScoreSurvival, develop, validate
from fedscore.errors import InputError
from fedscore.study.study import Study

pytestmark = pytest.mark.filterwarnings("ignore::fedscore.errors.FedscoreWarning")

PREDICTORS = ["age", "sex", "ph.ecog"]
BY_CAUSE = {"competing": [2], "hazards": "cause-specific"}


@pytest.fixture
def untied(lung):
    """u <- transform(d, time = time + seq_along(age) / 1000)"""
    return lung.assign(time=lung["time"] + (lung.index + 1) / 1000)


def test_both_hazards_and_the_absolute_risks_against_riskRegression(untied):
    model = ScoreSurvival("linear", horizon=[12, 6], **BY_CAUSE).fit(untied[PREDICTORS], untied[["time", "event"]])
    # f <- CSC(Hist(time, event) ~ age + sex + ph.ecog, u)
    np.testing.assert_allclose(model.coef_, [0.00785651531, -0.58432092, 0.486743401], atol=1e-7)
    np.testing.assert_allclose(model.standard_errors_, [0.01102292144, 0.202845539, 0.137654683], rtol=1e-5)
    np.testing.assert_allclose(model.competing_coef_, [0.0190296692, -0.505395536, 0.45395911], atol=1e-7)
    np.testing.assert_allclose(model.competing_standard_errors_, [0.0169795462, 0.300398361, 0.209806572], rtol=1e-4)
    # predictRisk(f, u[1:3, ], times = c(12, 6), cause = 1)
    np.testing.assert_allclose(model.predict_risk(untied[:3]), [0.481719993, 0.349244824, 0.33037512], atol=0.005)
    np.testing.assert_allclose(model.predict_risk(untied[:3], 6), [0.236987337, 0.150111032, 0.1384203], atol=0.005)
    assert Score.model_validate_json(model.model_.to_json()) == model.model_


def test_delayed_entry_against_a_multi_state_model(lung, untied):
    # v <- subset(transform(u, entry = age %% 7, id = seq_along(age)), d$time > entry)
    table = untied.assign(entry=lung["age"] % 7)[lung["time"] > lung["age"] % 7]
    model = ScoreSurvival("linear", horizon=12, **BY_CAUSE).fit(table[PREDICTORS], table[["entry", "time", "event"]])
    # f <- coxph(Surv(entry, time, factor(event)) ~ age + sex + ph.ecog, v, id = id)
    np.testing.assert_allclose(model.coef_, [-0.000966339758, -0.482583280524, 0.401415008504], atol=1e-7)
    np.testing.assert_allclose(model.competing_coef_, [0.0093871304, -0.348361392168, 0.465750653538], atol=1e-7)
    # summary(survfit(f, v[1:3, ]), times = 12)$pstate[1, , 2]
    np.testing.assert_allclose(model.predict_risk(table[:3]), [0.397753315, 0.307469027, 0.312947823], atol=0.005)


def test_fine_and_gray_against_cmprsk(untied):
    model = ScoreSurvival("linear", horizon=12, competing=[2]).fit(untied[PREDICTORS], untied[["time", "event"]])
    # crr(u$time, u$event, u[c("age", "sex", "ph.ecog")]). Its errors allow also for estimating the censoring.
    np.testing.assert_allclose(model.coef_, [0.00347544374, -0.449084441, 0.347492351], atol=1e-7)
    np.testing.assert_allclose(model.standard_errors_, [0.01158579386, 0.199300813, 0.145584779], rtol=0.01)
    assert not hasattr(model, "competing_coef_")


def two_causes(patients=4000):
    """Smokers and the old have the same hazard of the event, but the old are far likelier to die first."""
    random = np.random.default_rng(0)
    smoker, old = random.integers(0, 2, (2, patients))
    own, competing = 0.05 * 2.0 ** (smoker + old), 0.04 * 8.0**old
    times = np.array([random.uniform(2, 20, patients), random.exponential(1 / own), random.exponential(1 / competing)])
    risk = own / (own + competing) * -np.expm1(-8 * (own + competing))
    outcome = {"time": times.min(axis=0), "event": times.argmin(axis=0), "risk": risk}
    return pd.DataFrame({"smoker": smoker, "old": old, **outcome, "site": np.arange(patients) % 2})


def study_of(**declared):
    outcome = {"kind": "competing", "column": "event", "event": 1, "non_event": 0, "time": "time", "horizon": 8}
    predictors = {"smoker": {}, "old": {}}
    return Study(name="score", site="site", outcome=outcome | BY_CAUSE | declared, predictors=predictors)


@pytest.mark.parametrize("epsilon", [None, 30])
def test_a_card_tells_apart_patients_of_equal_points_and_unlike_competing_hazards(epsilon):
    table = two_causes()
    result = develop(study_of(), table, form="card", epsilon=epsilon, note=lambda text: None)
    given = result.score.tabulate(table)
    np.testing.assert_allclose(given["risk"], table["risk"], atol=0.05)
    assert result.validation.cross_validation.pooled["observed_to_expected"].value == pytest.approx(1, abs=0.12)

    # The printed table, read by hand, gives what `predict` does.
    lines = [line.split() for line in str(result.score).split("(columns):")[1].strip().splitlines()]
    printed = pd.DataFrame(lines[1:], columns=lines[0]).set_index("total")
    for each in given.drop_duplicates().itertuples():
        assert printed.loc[str(each.points), str(each.competing_points)] == f"{each.risk:.1%}"


def test_each_site_gets_its_own_level_of_each_cause():
    table = two_causes()
    # At one site the competing events are lost to follow-up, so there the event's own risk is all that is left.
    table["event"] = table["event"].mask((table["site"] == 1) & (table["event"] == 2), 0)
    model = ScoreSurvival("linear", horizon=8, select="best", **BY_CAUSE)
    model.fit(table[["smoker", "old"]], table[["time", "event"]], sites=table["site"])
    truth = table["risk"].mask(table["site"] == 1, -np.expm1(-0.4 * 2.0 ** (table["smoker"] + table["old"])))
    np.testing.assert_allclose(model.predict_risk(table, sites=table["site"]), truth, atol=0.05)


def test_no_risk_is_given_from_one_of_the_two_totals():
    table = two_causes(500)
    score = ScoreSurvival("linear", horizon=8, **BY_CAUSE).fit(table[["old"]], table[["time", "event"]]).model_
    with pytest.raises(InputError, match="rests on two totals"):
        score.results(np.zeros(1))
    with pytest.raises(InputError, match='the study needs `kind = "competing"` and `hazards = "cause-specific"`'):
        validate(score, study_of(hazards=None), table)
    with pytest.raises(InputError, match="takes no 'hazards'"):
        ScoreSurvival(hazards="cause-specific").fit(table[["old"]], table[["time", "event"]])
