import numpy as np
import pytest
import statsmodels.api as sm
from lifelines import KaplanMeierFitter
from scipy.special import expit

from fedscore.data.sites import read_site
from fedscore.recalibration.own_score import own_score
from fedscore.scores.exports import TARGETS
from fedscore.scores.score import Score
from fedscore.scores.structure.enumeration import attainable


def own(known, shared, *args, study=None, **keys):
    return own_score(shared, known.cohort(*args, **keys), study or known.study(), "north")


def points(card):
    return {str(each.term): each.weight for each in card.terms}


def error(known, score, **site):
    """The largest error of any column that the score gives, against the site's truth."""
    table = known.table(500, 1, **site)
    given, true = score.tabulate(table), known.score().link.columns(table["eta"].to_numpy())
    return max(np.abs(given[name] - true[name]).mean() for name in true) / (4 if known.kind == "continuous" else 1)


@pytest.mark.parametrize("form", ["card", "formula", "linear"])
def test_a_site_with_another_baseline_keeps_the_weights_and_gets_its_true_risks(known, form):
    shared = known.score(form)
    score = own(known, shared, 4000, shift=0.8)
    assert (score.terms, score.scale, score.own.changed) == (shared.terms, shared.scale, "intercept")
    assert error(known, score, shift=0.8) < 0.02 < 0.1 < error(known, shared, shift=0.8)
    assert Score.model_validate_json(score.to_json()) == score


@pytest.mark.parametrize("form", ["card", "formula", "linear"])
def test_a_site_with_other_effects_gets_its_true_risks(known, form):
    site = {"age": 1.0, "burns": -0.5, "urea": 1.0}
    score = own(known, known.score(form), 4000, **site)
    assert score.own.changed == "weights"
    assert score.variables == ["age", "ward", "urea"]
    assert error(known, score, **site) < (0.03 if form == "card" else 0.06)
    assert form != "card" or all(each.weight.is_integer() and each.weight >= 0 for each in score.terms)


def test_a_large_sites_intercept_slope_and_errors_are_those_of_statsmodels(binary):
    shared, table = binary.score(), binary.table(20_000, shift=0.5, age=0.25, burns=0.5)
    score = own_score(shared, read_site(binary.study(), table), binary.study(), "north")
    fitted = sm.Logit(table["died"], sm.add_constant(shared.tabulate(table)["points"])).fit(disp=0)
    assert (score.terms, score.own.changed) == (shared.terms, "slope")
    assert (score.intercept, score.scale) == pytest.approx(tuple(fitted.params), abs=0.01)
    totals = np.arange(5.0)
    ends = fitted.get_prediction(sm.add_constant(totals)).conf_int()
    assert np.diff(score.interval(totals), axis=0)[0] == pytest.approx(np.diff(ends)[:, 0], rel=0.05)


def test_each_horizon_matches_kaplan_and_meier_where_the_hazard_has_another_shape(known_of):
    known = known_of("survival")
    table = known.table(4000)
    table["days"] = 10 * (table["days"] / 10) ** 2
    score = own_score(known.score(), read_site(known.study(), table), known.study(), "north")
    observed = 1 - KaplanMeierFitter().fit(table["days"], table["ended"]).predict([10, 5])
    assert score.tabulate(table)[["risk", "risk_by_5"]].mean().tolist() == pytest.approx(observed.tolist(), abs=0.01)


def test_a_horizon_beyond_follow_up_moves_with_the_one_that_is_reached(known_of):
    known = known_of("survival")
    assert error(known, own(known, known.score(), 4000, shift=0.8, followed=8), shift=0.8) < 0.02
    assert own(known, known.score(), 4000, shift=0.8, followed=4).own.changed == "nothing"


def test_a_grade_that_no_patient_of_the_consortium_had_is_no_obstacle(known_of):
    known = known_of("ordinal")
    shared = known.score(link={"kind": "grades", "grades": ["0", "2"], "thresholds": [0], "main": "2"})
    table = known.table(4000)
    assert own(known, shared, 4000).predict(table).mean() == pytest.approx(np.mean(table["grade"] == 2), abs=0.005)


def test_a_small_site_is_shrunk_the_more_the_less_the_sites_differ(binary):
    shifts = [
        own(binary, binary.score(spread={"intercept": spread}), 60, 3, shift=0.5).intercept + 1.5
        for spread in (0.05, 0.3, 2)
    ]
    table = binary.table(60, 3, shift=0.5)
    plain = sm.GLM(table["died"], np.ones(60), sm.families.Binomial(), offset=table["eta"] - 0.5).fit().params.iloc[0]
    assert 0 < shifts[0] / plain < 0.3 < shifts[1] / plain < 0.9 < shifts[2] / plain < 1


def test_plain_evidence_prevails_over_a_narrow_spread(binary):
    score = own(binary, binary.score(spread={"intercept": 0.04}), 600, shift=1.5)
    assert score.intercept == pytest.approx(0, abs=0.2)


@pytest.mark.parametrize("count", [0, 1, 9])
def test_too_few_patients_leave_the_shared_risks(known, count):
    score = own_score(known.score(), known.cohort(20, shift=2).take(np.arange(count)), known.study(), "north")
    assert score.model_copy(update={"own": None}) == known.score()
    assert "too few known outcomes" in str(score)


def test_a_site_with_no_events_gets_low_risks_but_not_none(binary):
    assert 1e-4 < own(binary, binary.score(), 200, shift=-30).predict(binary.table(100)).mean() < 0.02


def test_points_stay_where_the_weights_do_not_differ(binary):
    changes = [own(binary, binary.score(), 400, seed, shift=seed / 40).own.changed for seed in range(60)]
    assert changes.count("intercept") >= 57


def test_a_few_events_move_no_points(binary):
    table = binary.table(400, shift=-1.5, burns=-3, age=0)
    assert 5 < table["died"].sum() < 20
    shared = binary.score(spread={"intercept": 1, "weights": 1})
    assert own_score(shared, read_site(binary.study(), table), binary.study(), "north").terms == shared.terms


def test_a_very_large_site_does_not_leave_the_shared_points_for_their_rounding(binary):
    shared = binary.score(spread={"intercept": 0.2, "weights": 0.05})
    assert own(binary, shared, 100_000, age=0.54, burns=0.95, urea=0.3).terms == shared.terms


def test_a_strong_predictor_that_the_card_lacks_takes_the_place_of_its_weakest_step(known):
    card = own(known, known.score(), 600, urea=1.2)
    assert "urea" in card.variables and card.size == known.score().size
    assert own(known, known.score(), 5000, urea=0.3).terms == known.score().terms


def test_moved_points_keep_the_studys_limits_and_directions(binary):
    site = {"age": -0.6, "burns": 2.5, "urea": 1.0}
    study = binary.study({"direction": "increasing"}, max_points=3, max_terms=3)
    card = own(binary, binary.score(), 4000, study=study, **site)
    assert card.variables == ["ward", "urea"]
    assert 1 < card.size <= 3 and max(attainable(card)) <= 6 and max(points(card).values()) <= 3
    for limit in ({"forbidden": ["urea"]}, {"max_variables": 2}, {"at_most_one_of": [["urea", "ward"]]}):
        assert own(binary, binary.score(), 4000, study=binary.study(**limit), **site).variables == ["age", "ward"]
    required = binary.study({"direction": "increasing"}, required=["age"])
    assert "age" in own(binary, binary.score(), 4000, study=required, **site).variables


def test_a_formula_keeps_its_directions_and_its_size(binary):
    terms = [{"term": "age", "weight": 0.03}, {"term": "ward == 'burns'", "weight": 1}]
    shared = binary.score("formula", terms=terms, scale=1, intercept=-3)
    study = binary.study({"direction": "increasing"}, max_nodes=shared.size)
    assert own(binary, shared, 4000, study=study, age=-0.6, urea=1.0).variables == ["ward", "urea"]


def test_a_row_on_two_predictors_is_turned_round_and_never_takes_points_away(binary):
    both = "age >= 75 and ward == 'burns'"
    terms = [{"term": both, "weight": 1}, {"term": "urea >= 10", "weight": 2}]
    shared = binary.score(name="other", terms=terms, predictors=binary.score().predictors | {"urea": {}})
    card = own(binary, shared, 4000, age=-0.5, burns=-0.5, shift=1.5, urea=1.0)
    assert [(each.term.op, each.weight > 0) for each in card.terms] == [("not", True), (">=", True)]


def test_a_published_card_keeps_its_rows_and_gains_no_predictor(binary):
    rows = {"age > 59 and age <= 74": 10, "age > 74": 20, 'ward == "burns"': 20}
    terms = [{"term": term, "weight": weight} for term, weight in rows.items()]
    card = own(binary, binary.score(name="other", terms=terms, scale=0.05), 8000, age=1.0, burns=0.5, urea=0.3)
    assert list(points(card)) == list(rows)
    assert [card.scale * each for each in points(card).values()] == pytest.approx([1, 2, 0.5], abs=0.15)


def test_bands_that_start_at_a_total_hold_the_points(binary):
    shared = binary.score(bands=[{"name": "low"}, {"name": "high", "from_points": 3}])
    assert own(binary, shared, 4000, age=1.0, burns=-0.5).terms == shared.terms


def test_a_published_table_of_risks_stays_a_table(binary):
    table = {"kind": "table", "risks": {total: round(expit(total / 2 - 1.5), 2) for total in range(5)}}
    score = own(binary, binary.score(link=table, intercept=0, scale=1), 4000, shift=0.8)
    assert list(score.link.risks.values()) == pytest.approx(expit(np.arange(5) / 2 - 0.7), abs=0.02)


def test_prediction_intervals_hold_95_percent_of_the_sites_patients(known_of):
    known = known_of("continuous")
    shared = known.score(link={"kind": "identity", "scatter": {"at": [0], "below": [1], "above": [1]}})
    score, table = own(known, shared, 4000, shift=2), known.table(4000, 1, shift=2)
    low, high = score.link.patient_interval(score.predict(table), None)
    assert table["stay"].between(low, high).mean() == pytest.approx(0.95, abs=0.015)


def test_the_outcomes_unit_changes_nothing(known_of):
    known = known_of("continuous")
    table = known.table(1000, age=1.0, burns=-0.5)
    scores = [
        own_score(
            known.score(intercept=-1.5 * unit, scale=0.5 * unit),
            read_site(known.study(), table.assign(stay=table["stay"] * unit)),
            known.study(),
            "north",
        )
        for unit in (1e-3, 1e4)
    ]
    assert scores[0].terms == scores[1].terms
    assert scores[1].predict(table) == pytest.approx(1e7 * scores[0].predict(table))


def test_another_outcome_is_refused(binary, known_of, refusal):
    assert "cannot be recalibrated on a binary outcome" in refusal(own, binary, known_of("survival").score(), 50)


def test_whatever_shows_the_score_says_whose_it_is(binary):
    score = own(binary, binary.score(), 300)
    texts = [str(score), str(score.explain({"age": 70})), *map(score.export, TARGETS)]
    assert all("This is the own score of north" in text for text in texts)
    assert "own score" not in str(binary.score())
