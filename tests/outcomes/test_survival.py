import numpy as np
import pytest
from lifelines import CoxPHFitter, KaplanMeierFitter
from lifelines.utils import concordance_index
from sklearn.metrics import roc_auc_score

from fedscore.data.cohort import Cohort
from fedscore.errors import FedscoreWarning
from fedscore.estimators.survival import ScoreSurvival
from fedscore.federation.subsets import EVERYONE
from fedscore.outcomes.follow_up import FollowUp
from fedscore.outcomes.outcome import Predicted
from fedscore.scores.score import Score
from fedscore.search.regression import regress
from fedscore.validation.proportional_hazards import proportional_hazards

PREDICTORS = ["age", "sex", "ph.ecog"]

# f <- coxph(Surv(time, event > 0) ~ age + sex + ph.ecog + strata(site), d, eps = 1e-11)
COX = [0.009307816784, -0.575351832930, 0.524747175414], [0.009477219349, 0.171817406143, 0.121357033479]
# w <- finegray(Surv(time + 1, factor(event)) ~ age + sex + ph.ecog + id + site + strata(site), d, etype = "1")
# coxph(Surv(fgstart, fgstop, fgstatus) ~ age + sex + ph.ecog + strata(site), w, weights = fgwt, cluster = id)
FINE_GRAY = [0.00574841215, -0.41396200532, 0.34345732613], [0.011599961917, 0.198100117316, 0.142671525353]
LOG_LIKELIHOODS = {"survival": [-578.0624956, -561.7563443], "competing": [-435.0971935, -429.5592010]}


def cohorts(lung, kind):
    for _, table in lung.groupby("site"):
        event = table["event"].clip(upper=1 if kind == "survival" else 2)
        columns = {name: table[name].to_numpy(float) for name in PREDICTORS}
        yield Cohort(columns, event.to_numpy(float), table["time"].to_numpy(float))


def figures(outcome, sites, eta_of, risk_of):
    lines = []
    for cohort in sites:
        rows = np.arange(len(cohort))
        lines.append(outcome.metric_sums(cohort, Predicted(rows, eta_of(cohort), risk_of(cohort), 0 * rows, 1)))
    return outcome.performance({name: sum(line[name] for line in lines) for name in lines[0]})


@pytest.mark.parametrize(("kind", "reference"), [("survival", COX), ("competing", FINE_GRAY)])
def test_the_partial_likelihood_and_its_maximum_against_R(agreed, lung, kind, reference):
    sites = list(cohorts(lung, kind))
    consortium, context = agreed(kind, *sites)
    for weights, expected in zip([np.zeros(3), np.array(reference[0])], LOG_LIKELIHOODS[kind], strict=True):
        losses = [
            context.outcome.likelihood(each, np.arange(len(each)), "site")(weights @ [*each.columns.values()], []).loss
            for each in sites
        ]
        assert -sum(losses) == pytest.approx(expected, abs=1e-6)
    terms = consortium.run(regress(context, EVERYONE), "", context.binning).fitted.score.terms
    np.testing.assert_allclose([each.weight for each in terms], reference[0], atol=1e-8)
    np.testing.assert_allclose([each.error for each in terms], reference[1], rtol=1e-5)


@pytest.mark.parametrize("sites", [1, 4, 36])
def test_tied_times_and_time_zero_against_lifelines(lung, sites):
    table = lung.assign(event=lung["event"] > 0, site=lung.index % sites)
    assert table.loc[table["time"] == 0, "event"].any()
    reference = CoxPHFitter().fit(
        table, "time", "event", strata="site", fit_options={"precision": 1e-14, "r_precision": 1e-15}
    )
    model = ScoreSurvival("linear", horizon=6).fit(table[PREDICTORS], table[["time", "event"]], sites=table["site"])
    np.testing.assert_allclose(model.coef_[PREDICTORS], reference.params_, atol=1e-6)
    np.testing.assert_allclose(model.standard_errors_[PREDICTORS], reference.standard_errors_, atol=1e-6)


def test_absolute_risks_against_breslow(lung):
    table = lung.assign(event=lung["event"] > 0).drop(columns="site")
    reference = 1 - CoxPHFitter().fit(table, "time", "event").predict_survival_function(table, [12, 3, 6])
    model = ScoreSurvival("linear", horizon=[12, 3, 6]).fit(table[PREDICTORS], table[["time", "event"]])
    for horizon, risks in reference.iterrows():
        np.testing.assert_allclose(model.predict_risk(table, horizon), risks, atol=0.01)


def test_cumulative_incidence_against_R(lung):
    # w <- finegray(Surv(time + 1, factor(event)) ~ age + sex + ph.ecog, d, etype = "1")
    # g <- coxph(Surv(fgstart, fgstop, fgstatus) ~ age + sex + ph.ecog, w, weights = fgwt)
    # 1 - summary(survfit(g, d[1:4, ]), times = c(7, 13))$surv
    model = ScoreSurvival("linear", horizon=[6, 12], competing=[2]).fit(lung[PREDICTORS], lung[["time", "event"]])
    np.testing.assert_allclose(model.predict_risk(lung[:4]), [0.27737, 0.20123, 0.19386, 0.26376], atol=0.01)
    np.testing.assert_allclose(model.predict_risk(lung[:4], 12), [0.51571, 0.39437, 0.38183, 0.49511], atol=0.01)


@pytest.mark.parametrize(("horizon", "incidence"), [(6, 0.2323432203), (12, 0.4418210295)])
def test_weighted_events_are_aalen_and_johansens_estimate(lung, horizon, incidence):
    # summary(survfit(Surv(time, factor(event)) ~ 1, d), times = c(6, 12))$pstate[, 2]
    events, weights = FollowUp(lung["time"].to_numpy(float), lung["event"].to_numpy()).by(horizon)
    assert weights.mean() == pytest.approx(1)
    assert (events * weights).mean() == pytest.approx(incidence, abs=1e-9)


def test_concordance_within_sites_against_R(agreed, lung):
    sites = list(cohorts(lung, "survival"))
    outcome = agreed("survival", *sites)[1].outcome
    found = figures(outcome, sites, lambda each: COX[0] @ np.array([*each.columns.values()]), lambda each: each.outcome)
    name, estimate = found.headline
    # concordance(f)
    assert (name, estimate.value) == ("c_index", pytest.approx(0.6392361111, abs=1e-9))
    assert (estimate.high - estimate.low) / 3.92 == pytest.approx(0.02609428715, rel=0.01)


def test_weighted_figures_recover_those_without_censoring(agreed):
    random = np.random.default_rng(1)
    eta = random.normal(size=20_000)
    event, censoring = random.exponential(8 / np.exp(eta)), random.exponential(8, len(eta))
    cohort, risk = (
        Cohort({"a": eta}, 1.0 * (event < censoring), np.minimum(event, censoring)),
        -np.expm1(-0.75 * np.exp(eta)),
    )
    found = figures(agreed("survival", cohort)[1].outcome, [cohort], lambda _: eta, lambda _: risk)
    observed = 1 - KaplanMeierFitter().fit(cohort.time, cohort.outcome).predict(6)
    assert found.within_site["c_index"].value == pytest.approx(concordance_index(cohort.time, -eta, cohort.outcome))
    assert found.within_site["auc"].value == pytest.approx(roc_auc_score(event <= 6, eta), abs=0.01)
    assert found.pooled["brier"].value == pytest.approx(np.mean(((event <= 6) - risk) ** 2), abs=0.005)
    assert found.pooled["observed_to_expected"].value == pytest.approx(observed / risk.mean())


def test_a_site_that_stops_short_of_the_horizon_does_not_bias_calibration(agreed, drawn):
    long, other = drawn("survival"), drawn("survival", seed=1)
    short = Cohort(other.columns, other.outcome * (other.time < 2), np.minimum(other.time, 2))
    outcome = agreed("survival", long, short)[1].outcome
    alone, both = (
        figures(outcome, sites, lambda each: each.columns["a"], lambda each: np.full(len(each), 0.5))
        for sites in ([long], [long, short])
    )
    assert both.pooled == alone.pooled
    assert both.within_site["c_index"] != alone.within_site["c_index"]


def test_one_wild_patient_is_counted_in_the_baseline(agreed, drawn):
    cohort, rows = drawn("survival"), np.arange(300)
    outcome, eta = agreed("survival", cohort)[1].outcome, cohort.columns["a"]
    (shift, link), (far_shift, far_link) = (
        outcome.fit_intercept(outcome.intercept_sums(cohort, rows, eta + far)) for far in (0, 30)
    )
    assert far_link == link
    assert far_shift == pytest.approx(shift - 30)


def test_proportional_hazards_against_R(agreed, lung):
    consortium, context = agreed("survival", *cohorts(lung, "survival"))
    score = consortium.run(regress(context, EVERYONE), "", context.binning).fitted.score
    tested = consortium.run(proportional_hazards(context, score), "", context.binning)
    assert context.binning.timeline.median == 7
    # cox.zph(f, transform = function(t) t / (t + 7)), and the same for a fit on predict(f) alone
    chi_squares = [each.chi_square for each in tested.terms.values()]
    np.testing.assert_allclose(chi_squares, [2.1552305308, 2.3671927055, 0.8431857719], rtol=1e-6)
    assert (tested.score.chi_square, tested.score.p) == pytest.approx((3.401253007, 0.06514691427))
    assert "not shown to change" in tested.text(score)


@pytest.mark.parametrize("kind", ["survival", "competing"])
def test_an_effect_that_fades_is_named(agreed, kind):
    random = np.random.default_rng(0)
    a, b = random.normal(size=(2, 2000))
    early, late = random.exponential([8 / np.exp(a), np.full(2000, 8)])
    status = np.where(random.random(2000) < 0.1, 2.0 * (kind == "competing"), 1)
    consortium, context = agreed(kind, Cohort({"a": a, "b": b}, status, np.where(early < 2, early, 2 + late)))
    score = consortium.run(regress(context, EVERYONE), "", context.binning).fitted.score
    text = consortium.run(proportional_hazards(context, score), "", context.binning).text(score)
    assert text.startswith("The score's effect fades")
    assert text.endswith("Terms whose effect changes: a (fades).")
    labelled = {"terms": [{"term": "a >= 0", "weight": 1}], "predictors": {"a": {"label": "Albumin"}}}
    card = Score(outcome="y", form="card", link=score.link, **labelled)
    text = consortium.run(proportional_hazards(context, card), "", context.binning).text(card)
    assert text.endswith("Albumin: 0 or more (fades).")


def test_an_outcome_without_time_costs_no_round_of_testing(agreed, drawn):
    consortium, context = agreed("binary", drawn("binary"))
    score = consortium.run(regress(context, EVERYONE), "", context.binning).fitted.score
    before = consortium.rounds
    assert consortium.run(proportional_hazards(context, score), "", context.binning) is None
    assert consortium.rounds == before


def test_an_undeclared_horizon_is_stated(lung):
    with pytest.warns(FedscoreWarning, match="risks are by 'time' = 10"):
        model = ScoreSurvival("linear", competing=[2]).fit(lung[PREDICTORS], lung[["time", "event"]])
    assert str(model.model_).startswith("Probability that event = 1 by time 10, allowing for competing events")
