"""Sampling weights, against R's `survey` and `survival` and against the population that was sampled.

The values from R are for `sample(500, 1)`, saved without its index and read by

    d <- read.csv("sample.csv"); n <- nrow(d); s <- survey::svydesign(~1, weights = ~w, data = d)

The `survey` package multiplies a variance by n / (n - 1), which is taken off here, as `sandwich` and `coxph` have none.
"""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy.special import expit
from sklearn.metrics import r2_score, roc_auc_score

import fedscore
from fedscore.data.sites import read_sites
from fedscore.development.procedure import develop
from fedscore.errors import InputError
from fedscore.federation.local import SimulatedLocally
from fedscore.monitoring.outcome_windows import check_monitorable
from fedscore.planning.planned import Planned
from fedscore.scores.score import Z95
from fedscore.study.study import Study, load_study, save_study, with_privacy
from fedscore_client.snapshot import Snapshot

TIMED = {"time": "days", "event": 1, "non_event": 0, "horizon": 10}
OUTCOMES = {
    "binary": {"column": "died", "event": 1, "non_event": 0},
    "continuous": {"column": "stay"},
    "ordinal": {"column": "grade", "levels": [0, 1, 2, 3]},
    "survival": {"column": "ended", **TIMED},
    "competing": {"column": "cause", "competing": 2, **TIMED},
}


def population(count, seed):
    """Patients whose every outcome rests on 0.8 x + 0.5 z. Times are whole days, so that many are tied."""
    random = np.random.default_rng(seed)
    x, z = random.normal(size=count).round(2), 1 * (random.random(count) < 0.4)
    eta = 0.8 * x + 0.5 * z
    latent = eta + random.logistic(size=count)
    times = np.array(
        [random.uniform(0, 40, count), random.exponential(60 * np.exp(-eta)), random.exponential(50, count)]
    )
    cause = times.argmin(axis=0)
    outcomes = {"died": 1 * (latent > 2), "stay": latent.round(2), "grade": np.digitize(latent, [-1, 0.5, 2])}
    outcomes |= {"days": np.ceil(times.min(axis=0)), "cause": cause, "ended": 1 * (cause == 1)}
    return pd.DataFrame({"x": x, "z": z, "site": np.array(["a", "b", "c"])[np.arange(count) % 3], **outcomes})


def sample(count, seed):
    """About so many patients. The sick are sampled up to six times as often, so ignoring the weights biases all."""
    everyone, random = population(3 * count, seed), np.random.default_rng([seed, 1])
    weight = np.where((everyone["died"] == 1) | (everyone["ended"] == 1), 1, 4) * random.choice([1, 1.5], 3 * count)
    return everyone.assign(w=weight)[random.random(3 * count) < 1 / weight].reset_index(drop=True)


def study_of(kind, form="linear", *, search=None, **keys):
    search = {"forms": [form], "baseline": "common", "max_terms": 4} | (search or {})
    given = {"weight": "w", "outcome": {"kind": kind, **OUTCOMES[kind]}, "predictors": {"x": {}, "z": {}}} | keys
    return Study(name="sampled", search=search, **given)


def developed(study, table, seed=0, **options):
    return develop(SimulatedLocally(study, read_sites(study, table), seed), study, seed, **options)


def case_control(cases, seed, intercept=-5.3):
    """As many controls as cases, from a population in which about 1 in 100 has the event, and that population."""
    random = np.random.default_rng(seed)
    everyone = pd.DataFrame({"x": random.normal(size=50_000).round(2), "z": 1 * (random.random(50_000) < 0.4)})
    everyone["risk"] = risk = expit(intercept + everyone["x"] + 0.5 * everyone["z"])
    parts = (
        everyone.sample(cases, weights=chance, replace=True, random_state=random).assign(died=died, w=chance.mean())
        for died, chance in ((1, risk), (0, 1 - risk))
    )
    return pd.concat(parts, ignore_index=True), everyone


def published(kind, intercept=-2.0):
    links = {
        "binary": {"kind": "logistic"},
        "continuous": {"kind": "identity"},
        "ordinal": {"kind": "grades", "grades": ["0", "1", "2", "3"], "thresholds": [-3, -1.5, 0], "main": "3"},
    }
    link = links.get(kind, {"kind": "hazards", "horizons": [10], "event_free": [0.3], "competing": kind == "competing"})
    terms = [{"term": "x", "weight": 1}, {"term": "z", "weight": 0.5}]
    given = {"form": "formula", "link": link, "intercept": intercept, "predictors": {"x": {}, "z": {}}}
    return fedscore.Score(outcome=OUTCOMES[kind]["column"], terms=terms, **given)


def error_of(estimate):
    return (estimate.high - estimate.low) / (2 * Z95)


REGRESSIONS = {
    # svyglm(died ~ x + z, s, family = quasibinomial(), control = glm.control(epsilon = 1e-12))
    "binary": (0.75373927, 0.36486337, 0.09603442, 0.18563931),
    # svyglm(stay ~ x + z, s)
    "continuous": (0.8350115, 0.3427135, 0.0713024, 0.1575042),
    # svyolr(factor(grade) ~ x + z, s, control = list(reltol = 1e-14))
    "ordinal": (0.86447146, 0.39551909, 0.08564481, 0.16185311),
    # coxph(Surv(days, ended) ~ x + z, d, weights = w, robust = TRUE)
    "survival": (0.94308097, 0.62236369, 0.06701797, 0.13861615),
    # `finegray` estimates censoring without the weights, so it is given each row 2w times:
    # d$id <- 1:n; r <- d[rep(d$id, 2 * d$w), ]; r$first <- !duplicated(r$id)
    # f <- subset(finegray(Surv(days, factor(cause)) ~ ., r, etype = "1"), first)
    # coxph(Surv(fgstart, fgstop, fgstatus) ~ x + z, f, weights = fgwt * w, cluster = id)
    "competing": (0.82427618, 0.60606057, 0.07245445, 0.14387865),
}


@pytest.mark.parametrize("kind", OUTCOMES)
def test_a_regression_and_its_errors_against_R(kind):
    terms = developed(study_of(kind, search={"select": "best"}), sample(500, 1), compare=False).score.terms
    found = [*(each.weight for each in terms), *(each.error for each in terms)]
    assert found == pytest.approx(REGRESSIONS[kind], abs=2e-6)


def test_a_patients_rows_are_one_cluster_and_sites_add_up_against_statsmodels():
    table = sample(500, 1).assign(id=lambda rows: rows.index // 2, site=lambda rows: rows.index // 2 % 3)
    study = study_of("continuous", search={"select": "best"}, patient="id", site="site")
    score = developed(study, table, compare=False).score
    model = sm.WLS(table["stay"], sm.add_constant(table[["x", "z"]]), table["w"])
    fit = model.fit(cov_type="cluster", cov_kwds={"groups": table["id"], "use_correction": False})
    assert [score.intercept, *(each.weight for each in score.terms)] == pytest.approx(fit.params.tolist())
    assert [score.intercept_error, *(each.error for each in score.terms)] == pytest.approx(fit.bse.tolist())


def test_the_figures_of_a_risk_against_R():
    table = sample(500, 1)
    validation = fedscore.validate(published("binary"), study_of("binary"), table).validation
    # s <- update(s, eta = -2 + x + 0.5 * z, risk = plogis(-2 + x + 0.5 * z))
    expected = {
        "observed_to_expected": (1.02591277, 0.07193),  # svyratio(~died, ~risk, s)
        "brier": (0.1331673, 0.00817),  # svymean(~I((died - risk)^2), s)
        "calibration_slope": (0.7521724, 0.09397),  # svyglm(died ~ eta, s, family = quasibinomial())
    }
    for name, (value, error) in expected.items():
        assert validation.external.pooled[name].value == pytest.approx(value, abs=1e-6)
        assert error_of(validation.external.pooled[name]) == pytest.approx(error, rel=0.005)
    eta = (table["x"] + 0.5 * table["z"]).round(9)
    assert validation.external.pooled["auc"].value == pytest.approx(
        roc_auc_score(table["died"], eta, sample_weight=table["w"])
    )
    for row in validation.calibration.thresholds:
        cases = table[table["died"] == 1]
        flagged = expit(eta[cases.index] - 2) >= row.risk
        assert row.sensitivity.value == pytest.approx(np.average(flagged, weights=cases["w"]))
    assert (validation.overall.patients, validation.overall.events) == (len(table), table["died"].sum())


@pytest.mark.parametrize(
    ("kind", "risk", "concordance"),
    [
        # svymean(~died, s); concordance(died ~ I(x + 0.5 * z), d, weights = w), and likewise for the others
        ("binary", 0.1764706, (0.695398, 0.022913)),
        ("ordinal", 0.1764706, (0.686704, 0.017310)),
        # summary(survfit(Surv(days, ended) ~ 1, d, weights = w), times = 10), and with factor(cause)
        ("survival", 0.2161707, (0.745173, 0.017354)),
        ("competing", 0.1983987, None),
    ],
)
def test_the_observed_risk_and_concordance_against_R(kind, risk, concordance):
    validation = fedscore.validate(published(kind), study_of(kind), sample(500, 1)).validation
    assert validation.overall.observed.value == pytest.approx(risk, abs=1e-7)
    if concordance:
        figure = validation.external.headline[1]
        assert (figure.value, error_of(figure)) == pytest.approx(concordance, abs=1e-4)


def test_the_figures_of_a_measurement_against_scikit_learn():
    table, score = sample(500, 1), published("continuous", 0)
    figures = fedscore.validate(score, study_of("continuous"), table).validation.external.pooled
    errors = table["stay"] - score.predict(table)
    assert figures["r2"].value == pytest.approx(r2_score(table["stay"], score.predict(table), sample_weight=table["w"]))
    assert figures["mae"].value == pytest.approx(np.average(errors.abs(), weights=table["w"]))
    fit = sm.WLS(errors, np.ones(len(table)), table["w"]).fit(cov_type="HC1")
    assert (figures["mean_error"].value, error_of(figures["mean_error"])) == pytest.approx((*fit.params, *fit.bse))


@pytest.mark.parametrize("kind", OUTCOMES)
def test_a_card_is_right_for_the_population_whatever_the_unit_of_the_weights(kind):
    table, study = sample(1500, 2), study_of(kind, "card", site="site", search={"baseline": "site"})
    result = developed(study, table, compare=False)
    assert str(developed(study, table.assign(w=table["w"] * 1e-17), compare=False).score) == str(result.score)
    everyone = population(30_000, 3)
    if kind == "continuous":
        eta = result.score.predict(everyone)
        low, high = result.score.link.patient_interval(eta, None)
        assert everyone["stay"].between(low, high).mean() == pytest.approx(0.95, abs=0.015)
        assert eta.mean() == pytest.approx(everyone["stay"].mean(), abs=0.15)
    else:
        figures = fedscore.validate(result.score, study_of(kind, weight=None), everyone).validation.external.pooled
        assert figures["observed_to_expected"].value == pytest.approx(1, abs=0.1)


def test_a_case_control_study_of_a_rare_outcome_finds_a_calibrated_card():
    table, everyone = case_control(600, 0)
    result = developed(study_of("binary", "card"), table, compare=False)
    risk = result.score.predict(everyone)
    assert everyone["risk"].mean() / risk.mean() == pytest.approx(1, abs=0.15)
    assert np.corrcoef(np.log(risk), np.log(everyone["risk"]))[0, 1] > 0.85


def test_uneven_weights_do_not_pass_noise_for_a_score():
    for seed in range(3):
        random = np.random.default_rng(seed)
        table = population(600, seed).assign(died=1 * (random.random(600) < 0.3), w=random.lognormal(0, 1.5, 600))
        assert not developed(study_of("binary", "card"), table, compare=False).useful


def test_a_weight_that_dwarfs_the_others_is_noted_and_can_be_trimmed():
    table = sample(500, 1)
    table.loc[0, "w"] = 1e12
    assert any("so uneven" in note for note in developed(study_of("binary", "card"), table).validation.notes)
    notes = []
    (cohort,) = read_sites(study_of("binary", max_weight=6), table, note=notes.append).values()
    assert cohort.weight.max() == 6
    assert "trims 1 of the weights" in notes[0]


def test_rows_of_weight_zero_are_no_patients():
    table, study = sample(500, 1), study_of("binary", "card", site="site")
    padded = pd.concat([table, population(300, 5).assign(w=0, site=["a", "empty"] * 150)])
    first, second = (developed(study, each, compare=False) for each in (table, padded))
    assert (first.score, first.validation) == (second.score, second.validation)


@pytest.mark.parametrize(("weight", "cause"), [(-1, "negative weight"), (np.nan, "missing"), (0, "is zero")])
def test_faulty_weights_are_refused(weight, cause):
    with pytest.raises(InputError, match=cause):
        read_sites(study_of("binary"), sample(50, 1).assign(w=weight))


def test_a_hospitals_snapshot_keeps_the_weights_and_notices_a_change(tmp_path):
    study, table = study_of("binary"), sample(50, 1)
    (cohort,), (changed,) = (read_sites(study, each).values() for each in (table, table.assign(w=table["w"] + 1)))
    Snapshot(cohort).save(tmp_path / "snapshot.npz")
    snapshot = Snapshot.load(tmp_path / "snapshot.npz", study)
    assert (snapshot.holds(cohort), snapshot.holds(changed)) == (True, False)


def test_a_hospitals_own_score_is_for_its_population():
    table, _ = case_control(500, 1, intercept=-4.5)
    study = study_of("binary")
    own = fedscore.recalibrate(published("binary", -5.3), study, table)
    assert own == fedscore.recalibrate(published("binary", -5.3), study, table.assign(w=1000 * table["w"]))
    assert own.own.changed == "intercept"
    # Without weights, the log odds ratio of a case-control sample of this size has an error of about 0.07.
    assert own.intercept == pytest.approx(-4.5, abs=0.15)
    assert 0.05 < own.uncertainty.at_centre < 0.12


@pytest.mark.parametrize("kind", OUTCOMES)
def test_a_private_study_is_right_for_the_population(kind):
    study = with_privacy(study_of(kind, max_weight=6, site="site", search={"select": "best"}), 8)
    score, everyone = developed(study, sample(6000, 4), compare=False).score, population(30_000, 3)
    if kind == "continuous":
        assert score.predict(everyone).mean() == pytest.approx(everyone["stay"].mean(), abs=0.15)
    else:
        figures = fedscore.validate(score, study_of(kind, weight=None), everyone).validation.external.pooled
        assert figures["observed_to_expected"].value == pytest.approx(1, abs=0.12)


def test_a_private_case_control_study_bounds_each_class_apart(tmp_path):
    table, everyone = case_control(2000, 2)
    bounds = {"event": table["w"].min(), "non_event": table["w"].max()}
    study = with_privacy(study_of("binary", "card", max_weight=bounds), 4)
    save_study(study, tmp_path / "study.toml")
    assert load_study(tmp_path / "study.toml") == study
    result, prevalence = developed(study, table), everyone["risk"].mean()
    assert result.score.predict(everyone).mean() == pytest.approx(prevalence, rel=0.12)
    overall = result.validation.overall
    assert overall.observed.low < prevalence < overall.observed.high < 1.3 * prevalence
    assert (overall.patients, overall.events) == pytest.approx((4000, 2000), rel=0.05)
    figures = fedscore.validate(published("binary", -6), study, table).validation.external.pooled
    assert figures["observed_to_expected"].value == pytest.approx(np.exp(0.7), rel=0.2)


@pytest.mark.parametrize(
    ("refused", "cause"),
    [
        (lambda study: with_privacy(study, 4), "needs `max_weight`"),
        (lambda study: check_monitorable(study, published("binary")), "cannot be monitored"),
        (lambda study: Planned.of(study, 1000, 100, None, None), "leave `weight` out"),
    ],
)
def test_what_cannot_honour_weights_refuses_them(refused, cause):
    with pytest.raises(InputError, match=cause):
        refused(study_of("binary"))
