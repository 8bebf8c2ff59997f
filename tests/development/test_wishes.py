import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn import metrics

from fedscore.errors import InputError
from fedscore.search.cards.starting import card_start
from fedscore.search.formulas.starting import formula_start

BEST = {"select": "best", "max_nodes": 21, "max_terms": 6}


def test_required_forbidden_and_exclusive_predictors_hold_in_both_forms(trial, simulated):
    wishes = {"required": ["height"], "forbidden": ["smoking"], "at_most_one_of": [["age", "sex"]]}
    front = trial(simulated(1000), **wishes, **BEST).develop().front
    assert {member.score.form for member in front} == {"card", "formula"}
    for asked in (set(member.score.variables) for member in front):
        assert "height" in asked and "smoking" not in asked and not {"age", "sex"} <= asked


@pytest.mark.parametrize(
    ("search", "words"),
    [
        ({"required": ["agee"]}, "did you mean 'age'"),
        ({"required": ["age"], "forbidden": ["age"]}, "both required and forbidden"),
        ({"required": ["age", "sex"], "max_variables": 1}, "do not fit"),
        ({"objectives": ["kendall_tau"]}, "needs a continuous outcome"),
        ({"objectives": ["cost"]}, "needs `costs`"),
    ],
)
def test_wishes_that_cannot_be_met_are_refused_by_name(trial, simulated, search, words):
    with pytest.raises(ValueError, match=words):
        trial(simulated(100), **search)


def test_a_required_predictor_that_goes_against_its_direction_is_named(trial, simulated):
    study = trial(
        simulated(1000), declared={"sex": {"direction": "decreasing"}}, required=["sex"], forms=["card"], **BEST
    )
    with pytest.raises(InputError, match="'sex'"):
        study.develop()


def test_a_published_score_is_moved_to_the_agreed_cuts(trial, simulated):
    context = trial(simulated(3000), start=["2*(age > 69) + (sex == 'male')", "0.3*log(lactate)*age"]).context()
    assert card_start(context) == ["age >= 70", 'sex == "male"']
    assert formula_start(context) == ["age >= 70", 'sex == "male"', "log(lactate)", "age"]


def test_costs_bring_a_cheaper_score_onto_the_front(trial, simulated):
    table = simulated(3000)
    table["guessed age"] = (table["age"] + np.random.default_rng(1).normal(0, 4, 3000)).round()
    front = trial(table, forms=["card"], objectives=["cost"], costs={"age": 10, "sex": 1}, **BEST).develop().front
    best = min(front, key=lambda member: member.loss)
    cheap = min((member for member in front if member.objectives["cost"] <= 1), key=lambda member: member.loss)
    assert "age" in best.score.variables and "guessed age" in cheap.score.variables
    assert best.loss < cheap.loss < 1.15 * best.loss


def test_classification_objectives_match_scikit_learn(trial, simulated):
    table = simulated(4000, shift=-2)
    named = ["weighted_cross_entropy", "f1", "specificity", "calibration_error"]
    front = trial(table, forms=["formula"], objectives=named, sensitivity=0.8, **BEST).develop().front
    member, events = min(front, key=lambda member: member.loss), table["death"].to_numpy()
    risk = member.score.predict(table)
    even = risk / events.mean() / (risk / events.mean() + (1 - risk) / (1 - events.mean()))
    precision, recall, _ = metrics.precision_recall_curve(events, risk)
    false, true, _ = metrics.roc_curve(events, risk)
    tenths = np.array_split(np.argsort(risk), 10)
    weights = np.where(events, 1 / events.mean(), 1 / (1 - events.mean()))
    assert member.objectives["weighted_cross_entropy"] == pytest.approx(
        metrics.log_loss(events, even, sample_weight=weights)
    )
    assert member.objectives["f1"] == pytest.approx(np.max(2 * precision * recall / (precision + recall)), abs=0.01)
    assert member.objectives["specificity"] == pytest.approx(1 - false[np.argmax(true >= 0.8)], abs=0.03)
    expected = sum(abs(np.sum(events[rows] - risk[rows])) for rows in tenths) / 4000
    assert member.objectives["calibration_error"] == pytest.approx(expected, abs=0.004)
    assert risk.mean() == pytest.approx(events.mean(), abs=0.002)


def test_distillation_objectives_match_scipy(trial, simulated):
    table = simulated(1500).drop(columns="death")
    table["index"] = np.exp((table["age"] - 67) / 25) + np.random.default_rng(1).normal(0, 0.3, 1500)
    named = ["kendall_tau", "wasserstein", "weighted_squared_error"]
    for member in trial(table, "index", 1, forms=["card"], objectives=named, **BEST).develop().front:
        predicted, figures = member.score.predict(table), member.objectives
        assert figures["kendall_tau"] == pytest.approx(stats.kendalltau(predicted.round(9), table["index"]).statistic)
        assert figures["wasserstein"] == pytest.approx(stats.wasserstein_distance(predicted, table["index"]), rel=0.03)
        assert figures["weighted_squared_error"] > np.mean((predicted - table["index"]) ** 2)


def test_information_criteria_match_statsmodels(trial, simulated):
    table = simulated(1500)[["sex", "death"]]
    (member,) = trial(table, forms=["card"], objectives=["aic", "bic"], baseline="common", **BEST).develop().front
    fit = sm.Logit(table["death"], sm.add_constant((table["sex"] == "male") * 1.0)).fit(disp=0)
    assert (member.objectives["aic"], member.objectives["bic"]) == pytest.approx((fit.aic, fit.bic), abs=0.01)
