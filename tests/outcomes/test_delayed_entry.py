"""Delayed entry and start-stop rows, against R, lifelines and known truth."""

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from lifelines.datasets import load_stanford_heart_transplants

from fedscore import ScoreSurvival, recalibrate, validate
from fedscore.binning.agreement import agree_binning
from fedscore.data.sites import read_site, read_sites
from fedscore.errors import InputError
from fedscore.federation.local import SimulatedLocally
from fedscore.monitoring.outcome_windows import check_monitorable
from fedscore.outcomes.interval_sums import between, covering
from fedscore.study.mapping import SiteMapping
from fedscore.study.study import Study, with_privacy

pytestmark = pytest.mark.filterwarnings("ignore::fedscore.errors.FedscoreWarning")

PREDICTORS, Y = ["age", "sex", "ph.ecog"], ["entry", "time", "event"]


@pytest.fixture
def late(lung):
    """e <- subset(transform(d, entry = age %% 7, id = seq_along(age), w = 1 + age %% 4), time > entry)"""
    return lung.assign(entry=lung["age"] % 7, w=1 + lung["age"] % 4).query("time > entry")


@pytest.fixture
def deaths(late):
    return late.assign(event=late["event"].clip(upper=1))


def fitted(table, horizon=12, sites=None, sample_weight=None, **settings):
    model = ScoreSurvival("linear", horizon=horizon, **settings)
    return model.fit(table[PREDICTORS], table[Y], sites=sites, sample_weight=sample_weight)


def assert_weights(model, weights, errors):
    np.testing.assert_allclose(model.coef_, weights, atol=1e-7)
    np.testing.assert_allclose(model.standard_errors_, errors, rtol=1e-5)


def study_of(predictors, patient=None, **declared):
    outcome = {"kind": "survival", "column": "event", "event": 1, "non_event": 0, "time": "time", "entry": "entry"}
    predictors = {name: {} for name in predictors}
    return Study(name="score", site="site", patient=patient, outcome=outcome | declared, predictors=predictors)


def test_sums_over_intervals_survive_one_huge_value():
    random = np.random.default_rng(0)
    for times in 0, 1, 2, 7, 16, 33:
        first, stop = random.integers(0, times + 1, (2, 60))
        inside = (first[:, None] <= np.arange(times)) & (np.arange(times) < stop[:, None])
        values, steps = np.exp(random.normal(0, 40, 60)), np.exp(random.normal(0, 40, times))
        np.testing.assert_allclose(covering(values, first, stop, times), values @ inside, rtol=1e-12)
        np.testing.assert_allclose(between(steps, first, stop), inside @ steps, rtol=1e-12)


def test_weights_and_errors_against_R_and_lifelines(deaths):
    model = fitted(deaths, sites=deaths["site"])
    # coxph(Surv(entry, time, event > 0) ~ age + sex + ph.ecog + strata(site), e, eps = 1e-11)
    assert_weights(model, [0.000394974432, -0.421726474, 0.496495678], [0.01101964937, 0.195167836, 0.143744194])
    # The same with weights = w, robust = TRUE, id = id
    weighted = fitted(deaths, sites=deaths["site"], sample_weight=deaths["w"])
    assert_weights(weighted, [0.00340097151, -0.404852019, 0.399899735], [0.01099063274, 0.20223516, 0.17061497])
    # Unlike R, lifelines counts a patient as at risk at the very time of entry.
    apart = deaths.assign(entry=deaths["entry"] + 0.5)[PREDICTORS + Y]
    reference = CoxPHFitter().fit(apart, "time", "event", entry_col="entry", fit_options={"precision": 1e-12})
    np.testing.assert_allclose(fitted(apart).coef_, reference.params_, atol=1e-5)


def test_risks_concordance_and_proportional_hazards_against_R(deaths):
    model, first = fitted(deaths, [6, 12]), deaths[:3]
    # f <- coxph(Surv(entry, time, event > 0) ~ age + sex + ph.ecog, e); concordance(f)
    assert model.score(deaths[PREDICTORS], deaths[Y]) == pytest.approx(0.607759083)
    # 1 - summary(survfit(f, e[1:3, ], ctype = 1), times = c(6, 12))$surv, and with start.time = 4.5
    np.testing.assert_allclose(model.predict_risk(first), [0.323709749, 0.222544595, 0.2164607], atol=2e-4)
    np.testing.assert_allclose(model.predict_risk(first, 12), [0.636505565, 0.478636004, 0.468014335], atol=2e-4)
    later = fitted(deaths, start=4.5)
    np.testing.assert_allclose(later.predict_risk(first), [0.567056502, 0.416540117, 0.406724236], atol=2e-4)
    assert later.model_.gives == "Risk of event by time 12 if event-free at time 4.5"

    found = validate(model.model_, study_of(PREDICTORS), deaths.assign(site=1)).validation
    assert found.external.headline[1].value == pytest.approx(0.607759083)
    # cox.zph(f, transform = function(t) t / (t + 10), terms = FALSE)
    chi_squares = [each.chi_square for each in found.proportional_hazards.terms.values()]
    np.testing.assert_allclose(chi_squares, [1.88389627, 0.22575685, 2.08797328], rtol=1e-5)


def test_fine_and_gray_against_R(late):
    # w <- finegray(Surv(entry, time, factor(event)) ~ age + sex + ph.ecog + id, e, id = id, etype = "1")
    # f <- coxph(Surv(fgstart, fgstop, fgstatus) ~ age + sex + ph.ecog, w, weights = fgwt, cluster = id)
    model = fitted(late, competing=[2])
    assert_weights(model, [-0.000537425713, -0.297491192, 0.231154362], [0.01419967148, 0.23003322, 0.17758168])
    # 1 - summary(survfit(f, e[1:3, ], ctype = 1), times = 12)$surv
    np.testing.assert_allclose(model.predict_risk(late[:3]), [0.443934944, 0.373279261, 0.375171046], atol=2e-4)


@pytest.mark.parametrize("competing", [None, [2]])
def test_entry_at_0_changes_no_weight_even_with_events_at_0(lung, competing):
    table = lung.assign(entry=0, event=lung["event"].clip(upper=2 if competing else 1))
    plain = ScoreSurvival("linear", horizon=12, competing=competing).fit(table[PREDICTORS], table[Y[1:]])
    assert_weights(fitted(table, competing=competing), plain.coef_, plain.standard_errors_)


@pytest.fixture
def heart():
    return load_stanford_heart_transplants().rename(columns={"start": "entry", "stop": "time"}).assign(site=1)


def test_start_stop_rows_against_R(heart):
    # coxph(Surv(start, stop, event) ~ age + surgery + transplant, heart)
    model = ScoreSurvival("linear", horizon=365).fit(heart[["age", "surgery", "transplant"]], heart[Y])
    assert_weights(model, [0.0305363149, -0.773327645, 0.0160956053], [0.0138927866, 0.359667988, 0.3085858042])


def test_rows_that_are_no_intervals_of_one_follow_up_are_refused(heart):
    study, second = study_of(["age"], "id"), heart["id"].duplicated().idxmax()
    assert len(read_sites(study, pd.concat([heart, heart.assign(site=2, age=1)]))) == 2
    for row, column, value, cause in [
        (second, "entry", 0.5, "before the same patient's last one has ended"),
        (second - 1, "event", 1, "after the same patient's event"),
        (0, "entry", 51, "after the row's time"),
        (0, "entry", 50, "never at risk"),
        (0, "entry", -1, "negative"),
        (0, "entry", np.nan, "'entry'.*empty"),
    ]:
        faulty = heart.copy()
        faulty.loc[row, column] = value
        with pytest.raises(InputError, match=cause):
            read_sites(study, faulty)
    with pytest.raises(InputError, match=r"start-stop rows.*exact = true"):
        read_sites(with_privacy(study, 4), heart)
    with pytest.raises(InputError, match="converts 'time' but not 'entry'"):
        read_site(study, heart, SiteMapping(columns={"time": {"factor": 7}}))


def by_age(patients, seed, sites=1):
    """Gompertz hazards from 50, and ten years of follow-up. Those who enter older have a higher x."""
    random = np.random.default_rng(seed)
    entry, site = random.uniform(50, 80, patients), np.arange(patients) % sites
    x = (random.normal(size=patients) + (entry - 65) / 15).round(2)
    passed = 0.06 * np.expm1(0.09 * (entry - 50)) + random.exponential(np.exp(-0.6 * x))
    time = 50 + np.log1p(passed / 0.06) / 0.09
    risk = -np.expm1(-0.06 * np.expm1(0.09 * 30) * np.exp(0.6 * x))
    outcome = {"entry": entry, "time": np.minimum(time, entry + 10), "event": 1 * (time < entry + 10)}
    return pd.DataFrame({"x": x, **outcome, "site": site, "risk": risk})


@pytest.mark.parametrize(("sites", "epsilon"), [(1, None), (40, None), (3, 30)])
def test_age_as_the_time_scale_gives_the_true_risks(sites, epsilon):
    table = by_age(6000, 0, sites)
    model = ScoreSurvival("linear", horizon=80, select="best", epsilon=epsilon)
    model.fit(table[["x"]], table[Y], sites=table["site"])
    assert model.model_.link.start == 50
    assert model.coef_["x"] == pytest.approx(0.6, abs=0.08)
    assert np.abs(model.predict_risk(table) - table["risk"]).mean() < 0.035


@pytest.mark.parametrize("epsilon", [None, 30])
def test_validation_and_an_own_score_find_a_level_that_is_wrong(epsilon):
    table, study = by_age(6000, 1, 2), study_of(["x"])
    true = ScoreSurvival("linear", horizon=80, select="best").fit(table[["x"]], table[Y]).model_
    low = true.model_copy(update={"intercept": true.intercept - 0.5})
    found = validate(low, study, table, epsilon=epsilon).validation
    assert found.overall.observed.value == pytest.approx(table["risk"].mean(), abs=0.03)
    expected = table["risk"].mean() / low.predict(table).mean()
    assert found.external.pooled["observed_to_expected"].value == pytest.approx(expected, rel=0.07)
    cases, controls = (table["risk"] if side else 1 - table["risk"] for side in (True, False))
    auc = cases @ (table["x"].to_numpy()[:, None] > table["x"].to_numpy()) @ controls / cases.sum() / controls.sum()
    assert found.external.pooled["auc"].value == pytest.approx(auc, abs=0.025)
    assert found.incidence[0].curve[0] == (50, 0)
    own = recalibrate(low, study, table.assign(site=0))
    assert own.predict(table).mean() == pytest.approx(table["risk"].mean(), abs=0.03)


def test_a_private_census_finds_the_events_of_every_interval_beside_a_long_tail():
    random = np.random.default_rng(0)
    entry, time = random.uniform(0, 4, 4000), random.exponential(5 * np.exp(random.normal(size=4000)))
    table = pd.DataFrame({"x": entry, "entry": entry, "time": time, "event": 1, "site": 1}).query("time > entry")
    study = with_privacy(study_of(["x"], horizon=5), 4)
    for seed in range(10):
        sites = SimulatedLocally(study, read_sites(study, table), seed)
        curve = sites.run(agree_binning(study, allowance=sites.allowance(study) * 0.1), "").binning.curve
        np.testing.assert_allclose(curve.events, np.histogram(table["time"], curve.edges)[0], rtol=0.4, atol=25)


@pytest.mark.parametrize("status", [1, 2])
def test_one_patient_who_is_alone_at_risk_does_not_rule_the_risks(late, status):
    shifted = late.assign(entry=late["entry"] + 0.5)
    alone = pd.concat([shifted, shifted[:1].assign(entry=0.1, time=0.2, event=status)])
    with_them, without = (fitted(each, competing=[2], start=0).predict_risk(late) for each in (alone, shifted))
    np.testing.assert_allclose(with_them, without, atol=0.02)


def test_what_the_follow_up_cannot_tell_is_refused():
    table, study = by_age(1500, 2), study_of(["x"])
    with pytest.raises(InputError, match="horizon 10 is before follow-up, which starts at 50"):
        ScoreSurvival("linear", horizon=10).fit(table[["x"]], table[Y])
    score = ScoreSurvival("linear", horizon=80, select="best").fit(table[["x"]], table[Y]).model_
    with pytest.raises(InputError, match="count from 50, but hardly any patient's 'entry' is under 70"):
        validate(score, study, table.query("entry > 70"))
    with pytest.raises(InputError, match="declare `start = 50`"):
        validate(score, study_of(["x"], entry=None), table)
    with pytest.raises(InputError, match="`entry` or `start` cannot be monitored"):
        check_monitorable(study, score)


@pytest.mark.parametrize(
    "fields", [[("Status", "?"), ("Days", "f8")], [("time", "?"), ("event", "f8")], [("cens", "i8"), ("t", "f8")]]
)
def test_a_structured_array_is_read_by_position(deaths, fields):
    X, y = deaths[PREDICTORS], np.array(list(zip(deaths["event"], deaths["time"], strict=True)), fields)
    model, named = (ScoreSurvival("linear", horizon=12).fit(X, each) for each in (y, deaths[Y[1:]]))
    assert model.model_ == named.model_
    assert model.score(X, y) == named.score(X, deaths[Y[1:]].to_records(index=False))
