"""The figures of a private study, against exact answers as the noise vanishes, and under heavy noise."""

import numpy as np
import pytest
import statsmodels.api as sm
from lifelines import AalenJohansenFitter, CoxPHFitter, KaplanMeierFitter
from lifelines.utils import concordance_index
from sklearn import metrics

from fedscore.binning.agreement import agree_binning
from fedscore.data.sites import read_sites
from fedscore.federation.context import StudyContext
from fedscore.federation.local import LocalConsortium
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.privacy.noise import simulated_source
from fedscore.validation.distribution import on_everyone
from fedscore.validation.findings import Validation
from fedscore.validation.measuring import measure
from fedscore.validation.private.bands import from_each
from fedscore.validation.private.front import measure_front
from fedscore.validation.private.patients import describe_patients
from fedscore.validation.private.planning import plan_table
from fedscore.validation.private.score import measure_score

KINDS = "binary", "continuous", "ordinal", "survival", "competing"
HAZARDS = {"link": {"kind": "hazards", "horizons": [360], "event_free": [0.7]}}
LINKS = {
    "binary": {},
    "continuous": {"link": {"kind": "identity"}, "intercept": -4, "scale": 2.5},
    "ordinal": {"link": {"kind": "grades", "grades": list("0123"), "thresholds": [-2, -0.5, 1], "main": "2"}},
    "survival": HAZARDS,
    "competing": HAZARDS,
}
NOISELESS, HELD_OUT = Allowance(1e4), Allowance(0.09, 4 / 3)


class Sites:
    """A private study on an exact binning, with synthetic patients who are younger than the real ones."""

    def __init__(self, study, draw, kind, patients, sites=1, frame=None, **changes):
        self.study = study(kind, privacy={"epsilon": 4}, **changes)
        self.frame = draw(patients, 1, sites) if frame is None else frame
        self.cohorts = read_sites(self.study, self.frame)
        binning = LocalConsortium(self.study, self.cohorts, 0).run(agree_binning(self.study), "").binning
        self.context = StudyContext(self.study, binning.model_copy(update={"main_grade": "2" * (kind == "ordinal")}))
        like = draw(2000, 2, 1)
        (self.synthetic,) = read_sites(self.study, like.assign(age=0.9 * like.age + 4)).values()

    def run(self, procedure, allowance, *given, seed=0, frame=None, **options):
        cohorts = self.cohorts if frame is None else read_sites(self.study, frame)
        self.consortium = consortium = LocalConsortium(self.study, cohorts, 0, source=simulated_source(seed))
        self.asked, totals = [], consortium.totals
        consortium.totals = lambda queries, binning: self.asked.extend(queries) or totals(queries, binning)
        asking = procedure(self.context, allowance, self.synthetic, *given, **options)
        return consortium.run(asking, "", self.context.binning)

    def measured(self, score, allowance=NOISELESS, **options):
        return self.run(measure_score, allowance, score, part="all", adjusted=False, **options)

    def exact(self, score, frame=None):
        cohorts = self.cohorts if frame is None else read_sites(self.study, frame)
        measuring = measure(self.context, on_everyone(score), 10)
        return LocalConsortium(self.study, cohorts, 0).run(measuring, "", self.context.binning)


@pytest.fixture(scope="module")
def sites(study, draw):
    return lambda *given, **changes: Sites(study, draw, *given, **changes)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("form", ["formula", "card"])
def test_without_noise_the_figures_and_their_intervals_are_the_exact_ones(sites, formula, card, kind, form):
    score = formula(**LINKS[kind])
    if form == "card":
        score = card(
            **LINKS[kind]
            | ({"intercept": 5, "scale": 1.3} if kind == "continuous" else {"intercept": -2.5, "scale": 0.6})
        )
    own = sites(kind, 3000)
    found, exact = own.measured(score)["cross_validation"], own.exact(score)
    assert list(found.within_site) == list(exact.within_site)
    for name, figure in (exact.within_site | exact.pooled).items():
        if figure.low is not None:
            width = figure.high - figure.low
            assert found.pooled[name].value == pytest.approx(figure.value, abs=0.25 * width), name
            assert found.pooled[name].high - found.pooled[name].low == pytest.approx(width, rel=0.4), name


def test_a_yes_or_no_outcome_against_scikit_learn_and_statsmodels(sites, formula):
    own, score = sites("binary", 3000), formula()
    fields, died, risk = own.measured(score), own.frame.died, score.predict(own.frame)
    figures = {name: each.value for name, each in fields["cross_validation"].pooled.items()}
    assert figures["auc"] == pytest.approx(metrics.roc_auc_score(died, risk), abs=1e-3)
    assert figures["brier"] == pytest.approx(metrics.brier_score_loss(died, risk), abs=5e-4)
    assert figures["log_loss"] == pytest.approx(metrics.log_loss(died, risk), abs=1e-3)
    assert figures["observed_to_expected"] == pytest.approx(died.sum() / risk.sum(), abs=1e-3)
    line = sm.Logit(died.to_numpy(), sm.add_constant(np.log(risk / (1 - risk)))).fit(disp=False).params
    assert [figures["intercept_with_slope"], figures["calibration_slope"]] == pytest.approx(line, abs=0.01)
    calibration = fields["calibration"]
    assert len(calibration.thresholds) > 8
    for row, (threshold, benefit) in zip(calibration.thresholds, calibration.net_benefit, strict=True):
        flagged = risk >= row.risk
        assert row.sensitivity.value == pytest.approx(metrics.recall_score(died, flagged), abs=2e-3)
        assert row.positive_predictive_value.value == pytest.approx(died[flagged].mean(), abs=2e-3)
        assert benefit == pytest.approx(np.mean(flagged * (died - threshold)) / (1 - threshold), abs=2e-3)


def test_a_time_to_an_event_against_lifelines(sites, formula):
    own, score = sites("survival", 3000), formula(**HAZARDS)
    frame = own.frame[["days", "relapse"]].assign(eta=np.log(-np.log1p(-score.predict(own.frame))))
    figures = own.measured(score)["cross_validation"].within_site
    assert figures["c_index"].value == pytest.approx(concordance_index(frame.days, -frame.eta, frame.relapse), abs=3e-3)
    slope = CoxPHFitter().fit(frame, "days", "relapse").params_["eta"]
    assert figures["calibration_slope"].value == pytest.approx(slope, abs=0.02)


@pytest.mark.filterwarnings("ignore:Tied event times")
@pytest.mark.parametrize("kind", ["survival", "competing"])
def test_a_cards_totals_and_their_incidence_against_lifelines(sites, card, kind):
    own, score = sites(kind, 3000), card(**HAZARDS, intercept=-2, scale=0.5)
    _, fields = own.run(describe_patients, NOISELESS, score)
    totals = score.tabulate(own.frame)["points"]
    assert len(fields["distribution"]) > 4
    for group in fields["distribution"]:
        assert group.patients == totals.between(int(group.label[0]), int(group.label[-1])).sum()
    band = fields["incidence"][-1]
    frame = own.frame[totals >= int(band.label[0])]
    if kind == "survival":
        curve = KaplanMeierFitter().fit(frame.days, frame.relapse).cumulative_density_
    else:
        fitter = AalenJohansenFitter(calculate_variance=False, seed=0)
        curve = fitter.fit(frame.first_days, frame["first"], 1).cumulative_density_
    times, risks = np.transpose(band.curve[1:])
    assert (len(times) > 3, times[-1]) == (True, 360)
    np.testing.assert_allclose(risks, [curve.loc[: time + 0.01].iloc[-1, 0] for time in times], atol=0.012)


def test_a_trial_that_closes_just_after_the_horizon_has_its_intervals_before_it(draw, study):
    frame = draw(3000, 1, 1)
    frame = frame.assign(days=(frame.days * 3).where(frame.relapse == 1, 365).clip(upper=365))
    own = Sites(study, draw, "survival", 0, frame=frame.assign(relapse=1 * (frame.days < 365)))
    ends = plan_table(own.context, 1, 5, 1).cells.ends
    assert (len(ends) > 2, ends[-1]) == (True, 360)


def test_follow_up_that_ends_just_before_the_horizon_is_not_taken_for_even_censoring(sites, draw, formula):
    frame, random = draw(6000, 1, 1), np.random.default_rng(0)
    due, lost = random.exponential(1500, len(frame)), random.uniform(345, 365, len(frame))
    frame = frame.assign(days=np.minimum(due, lost).round(1), relapse=1 * (due < lost))
    _, fields = sites("survival", 0, frame=frame).run(describe_patients, Allowance(0.05), formula(**HAZARDS, scale=0.1))
    assert fields["overall"].observed.value == pytest.approx(-np.expm1(-360 / 1500), abs=0.025)


def test_an_effect_that_fades_is_told_from_one_that_does_not(sites, draw, formula):
    score, frame = formula(**HAZARDS), draw(6000, 1, 1)
    later = frame.days > 150
    fading = frame.copy()
    fading.loc[later, ["days", "relapse"]] = (
        frame.loc[later, ["days", "relapse"]].sample(frac=1, random_state=0).to_numpy()
    )
    steady, faded = (
        sites("survival", 0, frame=each).run(describe_patients, Allowance(0.1), score)[1]["proportional_hazards"].score
        for each in (frame, fading)
    )
    assert steady.p > 0.05
    assert (faded.p < 0.001, faded.fading) == (True, True)


def test_subgroups_and_profiles_are_those_of_their_patients(sites, formula):
    own, score = sites("binary", 3000, subgroups={"smoking": [], "age": [65]}), formula()
    subgroups, frame = own.measured(score)["subgroups"], own.frame
    for stratum, rows in zip(
        (*subgroups["smoking"], *subgroups["age"]),
        (*(frame.smoking == each.label for each in subgroups["smoking"]), frame.age < 65, frame.age >= 65),
        strict=True,
    ):
        auc = metrics.roc_auc_score(frame.died[rows], score.predict(frame[rows]))
        assert (stratum.patients, stratum.events) == (rows.sum(), frame.died[rows].sum())
        assert stratum.figures["auc"].value == pytest.approx(auc, abs=3e-3)
    own = sites("continuous", 3000)
    score = formula(**LINKS["continuous"])
    # Even the largest charge leaves a little noise in sums that are clipped so far out.
    profiles = [own.run(describe_patients, NOISELESS, score, seed=seed)[1]["profiles"][-1] for seed in range(4)]
    means = own.frame.groupby("smoking").stay.mean()[list(profiles[0].labels)]
    found = np.mean([[each.value for each in profile.observed] for profile in profiles], axis=0)
    assert found.tolist() == pytest.approx(means.tolist(), abs=0.02)


@pytest.mark.parametrize(("allowance", "tolerance"), [(NOISELESS, 0.008), (Allowance(0.02), 0.02)])
def test_prediction_intervals_hold_95_in_100_of_a_skewed_outcome(sites, draw, formula, allowance, tolerance):
    score, frame = formula(**LINKS["continuous"]), draw(6000, 1, 1)
    frame["stay"] = score.predict(frame) + np.random.default_rng(0).gamma(3, 1.2, len(frame)) - 3.6
    finished, _ = sites("continuous", 0, frame=frame).run(describe_patients, allowance, score)
    low, high = finished.link.patient_interval(score.predict(frame), None)
    assert [np.mean(frame.stay < low), np.mean(frame.stay > high)] == pytest.approx([0.025, 0.025], abs=tolerance)


def front_of(formula, kind):
    terms = {"log(lactate)": 1.2, "age": 0.06, 'smoking == "current"': 0.8, "age >= 90": 0.1, "lactate >= 5": 0.1}
    rows = [{"term": term, "weight": weight} for term, weight in terms.items()]
    return [
        formula(**LINKS[kind] | ({"intercept": -2} if size == 1 else {}), terms=rows[:size]) for size in range(1, 6)
    ]


def test_a_front_is_smooth_and_passes_through_the_chosen_score(sites, draw, formula):
    own, scores = sites("binary", 6000), front_of(formula, "binary")
    unseen = draw(40_000, 3)
    truth = np.array([metrics.roc_auc_score(unseen.died, each.predict(unseen)) for each in scores])
    for seed in range(3):
        performances, fields = own.run(measure_front, HELD_OUT * 2, scores, 2, adjusted=False, seed=seed)
        values = np.array([each.headline[1].value for each in performances])
        assert performances[2] == fields["cross_validation"]
        assert fields["measured"] == pytest.approx(1200, abs=120)
        assert np.ptp(values[2:]) < 0.006
        np.testing.assert_allclose(values - values[2], truth - truth[2], atol=0.04)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("patients", [40, 2500])
def test_each_procedure_spends_its_allowance_in_one_round_and_gives_no_wild_figure(sites, formula, kind, patients):
    own, scores = sites(kind, patients, 3, subgroups={"smoking": []}), front_of(formula, kind)
    for allowance in (Allowance(0.002), Allowance(0.2)):
        _, measured = own.run(measure_front, allowance, scores, 1, adjusted=True)
        assert {each.part for each in own.asked} == {"held-out"}
        assert (own.consortium.rounds, sum(each.rho for each in own.asked)) == (1, pytest.approx(allowance.rho))
        _, described = own.run(describe_patients, allowance, scores[1])
        assert (own.consortium.rounds, sum(each.rho for each in own.asked)) == (1, pytest.approx(allowance.rho))
        validation = Validation(patients=patients, sites=3, rounds=2, **measured, **described)
        assert Validation.model_validate_json(validation.to_json()) == validation
        name, headline = validation.cross_validation.headline
        if patients == 40 and name != "rmse":
            assert headline.value is None
        elif patients > 40 and allowance.rho > 0.1:
            assert headline.low < headline.value < headline.high
        assert all(0 <= (each.events or 0) <= each.patients for each in validation.distribution)


def test_a_score_without_terms_ranks_nobody(sites, formula):
    figures = sites("binary", 3000).measured(formula(terms=[], intercept=-1), HELD_OUT)["cross_validation"]
    assert (figures.headline[1].value, figures.within_site["calibration_slope"].value) == (0.5, None)


def test_residuals_far_larger_than_expected_are_not_estimable_rather_than_clipped(sites, draw, formula):
    frame = draw(1500, 1, 1)
    frame["stay"] += np.random.default_rng(0).normal(0, 30, len(frame))
    figures = sites("continuous", 0, frame=frame).measured(formula(**LINKS["continuous"]), HELD_OUT)
    assert figures["cross_validation"].headline[1].value is None


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("patients", [150, 1500, 8000])
def test_intervals_cover_the_truth(sites, draw, formula, kind, patients):
    """With the noise of a default study's held-out figures at four sites. Coverage is among estimable figures."""
    own, score, repeats = sites(kind, patients), formula(**LINKS[kind]), 300
    exact = own.exact(score, draw(400_000, 0, 1))
    names = exact.headline[0], "calibration_slope", "mean_error" if kind == "continuous" else "observed_to_expected"
    hits = {name: [] for name in names}
    for seed in range(10, 10 + repeats):
        found = own.measured(score, Allowance(0.065, 4 / 3), seed=seed, frame=draw(patients, seed, 1))
        for name in names:
            if (figure := found["cross_validation"].pooled[name]).value is not None:
                hits[name].append(figure.low <= (exact.within_site | exact.pooled)[name].value <= figure.high)
    print(kind, patients, {name: f"{np.mean(each):.1%} of {len(each)}" for name, each in hits.items()})
    # Two standard errors of the simulation under 93%.
    assert all(np.mean(each) >= 0.93 - 2 * np.sqrt(0.05 * 0.95 / len(each)) for each in hits.values())
    assert len(hits[names[0]]) > 0.8 * repeats


def test_rare_grades_do_not_flatten_the_slope(sites, draw, formula):
    frame = draw(800, 1, 1)
    frame["grade"] = np.select([frame.index % 100 < 1, frame.index % 100 < 2], [0, 3], frame.grade.clip(1, 2))
    own, score = sites("ordinal", 0, frame=frame), formula(**LINKS["ordinal"])
    cells = plan_table(own.context, 1, HELD_OUT.sd, 1).cells
    assert (cells.lowest, cells.count) == (1, 2)
    slopes = [own.measured(score, HELD_OUT, seed=seed)["cross_validation"].pooled for seed in range(8)]
    exact = own.exact(score).pooled["calibration_slope"].value
    assert np.mean([each["calibration_slope"].value for each in slopes]) == pytest.approx(exact, abs=0.08)


def test_sensitivity_never_rises_with_the_threshold_however_the_noise_falls():
    counts = np.random.default_rng(0).normal(3, 5, (200, 8))
    counts[0] = np.arange(8)
    found = from_each(counts, [0, 1, 3, 4, 6, 8])
    assert (np.diff(found, axis=1) <= 0).all()
    assert (found >= 0).all()
    assert found[0].tolist() == [28, 28, 25, 22, 13, 0]
