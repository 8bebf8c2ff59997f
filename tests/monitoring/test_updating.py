import numpy as np
import pytest
import statsmodels.api as sm

from fedscore.errors import RefusalError
from fedscore.federation.local import LocalConsortium
from fedscore.federation.privacy.policy import Policy
from fedscore.monitoring.updating.procedure import update_score
from fedscore.monitoring.updating.queries import Arrivals
from fedscore.monitoring.versions import Version
from fedscore.outcomes import outcome_class
from fedscore.scores.score import Score
from fedscore.study.search import Search
from fedscore_simulations.simulate import Simulation

KINDS = ["binary", "continuous", "survival", "competing", "ordinal"]


def arrivals(cohort, score):
    return Arrivals(cohort.columns, cohort.outcome, cohort.time, deployed=score, own=0)


def verdict(truth, *changes, alarming=(), score=None, study=None):
    score, study = score or truth.score, study or truth.study()
    sites = {str(at): arrivals(truth.cohort(truth.table(1200, at, each)), score) for at, each in enumerate(changes)}
    return update_score(LocalConsortium(study, sites, 0), study, Version(number=1, score=score, reason=""), alarming)


def unchanged(table):
    return 0


@pytest.mark.parametrize("truth", KINDS, indirect=True)
def test_a_right_score_expects_the_events_that_happen(truth):
    stream = outcome_class(truth.study().outcome).stream(truth.score, truth.cohort(truth.table(30_000, 0)))
    assert stream.own_intercept(0, 1)[0] == pytest.approx(0, abs=0.04)


@pytest.mark.parametrize("truth", KINDS, indirect=True)
def test_a_change_of_level_gets_a_new_intercept(truth):
    candidate = verdict(truth, *[lambda table: 0.6] * 2).candidate
    assert candidate.step == "intercept"
    assert candidate.score.intercept == pytest.approx(-0.9, abs=0.13)
    assert candidate.score.terms == truth.score.terms


@pytest.mark.parametrize("truth", ["continuous"], indirect=True)
@pytest.mark.parametrize("alarming", [(), ("0",)])
def test_an_update_measures_the_scatter_afresh_and_widens_the_range(truth, alarming):
    link = {"kind": "identity", "range": [-30, 1], "scatter": {"at": [0], "below": [1], "above": [1]}}
    score = Score.model_validate(dict(truth.score) | {"link": link})
    changes = (lambda table: 3 + 5 * len(alarming)), (lambda table: 3), (lambda table: 3)
    candidate = verdict(truth, *changes, alarming=alarming, score=score).candidate
    link = candidate.score.link
    assert (candidate.local_sites, link.range[0], link.range[1] > 8) == (alarming, -30, True)
    assert np.mean([link.scatter.below, link.scatter.above], axis=1) == pytest.approx([1.96 * 2] * 2, rel=0.08)


def test_the_new_intercept_and_slope_are_those_of_the_pooled_regression(truth):
    def flatter(table):
        return -0.4 * (table["a"] + 0.7 * table["b"])

    candidate = verdict(truth, flatter, flatter).candidate
    pooled = truth.cohort(*(truth.table(1200, seed, flatter) for seed in range(2)))
    fit = sm.Logit(pooled.outcome, sm.add_constant(pooled.columns["a"] + 0.7 * pooled.columns["b"])).fit(disp=False)
    assert candidate.step == "slope"
    assert [candidate.score.intercept, candidate.score.terms[0].weight] == pytest.approx(fit.params, abs=0.01)
    assert candidate.score.uncertainty.of_slope == pytest.approx(fit.bse[1] / fit.params[1], rel=0.02)


@pytest.mark.parametrize("truth", KINDS[:3], indirect=True)
@pytest.mark.parametrize(
    ("change", "step", "weights"),
    [(lambda table: -0.7 * table["b"], "weights", [1, 0]), (lambda table: table["c"], "search", [1, 0.7, 1])],
)
def test_a_changed_association_gets_new_weights_and_a_new_risk_factor_a_search(truth, change, step, weights):
    candidate = verdict(truth, change, change).candidate
    assert candidate.step == step
    assert [each.weight for each in candidate.score.terms] == pytest.approx(weights, abs=0.2)


def test_no_drift_gets_no_change(truth):
    found = verdict(truth, unchanged, unchanged, alarming=("0",))
    assert (found.candidate, found.evidence.chosen, len(found.evidence.trials)) == (None, None, 5)


def test_drift_at_one_site_leaves_the_others_score_alone(truth):
    candidate = verdict(truth, lambda table: 1, unchanged, unchanged, alarming=("0",)).candidate
    assert (candidate.step, candidate.local_sites, candidate.score) == ("site intercept", ("0",), truth.score)


def test_updating_stops_at_the_study_s_highest_step(truth):
    found = verdict(truth, lambda table: 0.5 + table["c"], study=truth.study(highest="intercept"))
    assert [each.step for each in found.evidence.trials] == ["intercept"]


def card(direction=None):
    rows = {"a < 0.03": 0, "a >= 0.03": 4, "b < 0": 0, "b >= 0": 3}
    return Score(
        outcome="y",
        form="card",
        intercept=-2.8,
        scale=0.38,
        terms=[{"term": term, "weight": points} for term, points in rows.items()],
        predictors={"a": {"typical": 0}, "b": {"typical": 0, "direction": direction}},
    )


def test_a_card_from_an_earlier_binning_is_searched_from_under_a_hospital_s_default_policy(truth):
    cohorts = [truth.cohort(truth.table(400, seed, lambda table: 1.5 * table["c"])) for seed in range(3)]
    study = truth.study().model_copy(update={"search": Search(forms=["card"], max_terms=4)})
    sites = Simulation(study, {str(at): arrivals(each, card()) for at, each in enumerate(cohorts)}, policy=Policy())
    candidate = update_score(sites.open(), study, Version(number=1, score=card(), reason=""), ()).candidate
    assert (candidate.step, candidate.score.form, "c" in candidate.score.variables) == ("search", "card", True)


@pytest.mark.parametrize("direction", [None, "increasing"])
def test_a_reweighted_card_keeps_whole_points_from_zero_and_its_declared_direction(truth, direction):
    found = verdict(
        truth, *[lambda table: -1.4 * table["b"]] * 2, score=card(direction), study=truth.study(highest="weights")
    )
    points = np.array([each.weight for each in found.candidate.score.terms])
    assert (points % 1 == 0).all()
    assert (points > 0).tolist() == ([False, True] if direction else [False, True, True, False])


@pytest.mark.parametrize("truth", ["binary", "survival"], indirect=True)
def test_masks_and_a_site_with_no_arrivals_change_nothing(truth):
    study, version = truth.study(), Version(number=1, score=truth.score, reason="")
    study = study.model_copy(update={"outcome": study.outcome.model_copy(update={"horizon": ()})})
    cohorts = [truth.cohort(truth.table(600, seed, lambda table: 0.7)) for seed in range(2)]
    sites = {str(at): arrivals(each, truth.score) for at, each in enumerate([*cohorts, cohorts[0].take(np.arange(0))])}
    masked = update_score(Simulation(study, sites).open(), study, version, ("0",))
    assert (
        masked.candidate.score.intercept
        == verdict_on(study, dict(list(sites.items())[:2]), version).candidate.score.intercept
    )


def verdict_on(study, sites, version):
    return update_score(LocalConsortium(study, sites, 0), study, version, ("0",))


def test_a_site_refuses_other_patients_and_terms_off_the_binning(truth):
    study, cohort = truth.study(), truth.cohort(truth.table(500, 0))
    with pytest.raises(RefusalError, match="after an alarm"):
        verdict_on(study, {"0": cohort}, Version(number=1, score=truth.score, reason=""))
    prying = Score.model_validate(dict(truth.score) | {"terms": [{"term": "a >= 0.123456", "weight": 1}]})
    sites = Simulation(study, {"0": arrivals(cohort, truth.score)}, policy=Policy(fewest_sites=1))
    with pytest.raises(RefusalError, match="typed_terms"):
        update_score(sites.open(), study, Version(number=1, score=prying, reason=""), ())
