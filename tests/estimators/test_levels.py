"""Ordered and rare levels, and directions, from the table to the prediction."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from fedscore.errors import FedscoreWarning
from fedscore.estimators.classifier import ScoreClassifier
from fedscore.estimators.regressor import ScoreRegressor

pytestmark = pytest.mark.filterwarnings("ignore::fedscore.errors.FedscoreWarning")
each_form = pytest.mark.parametrize("form", ["card", "formula", "linear"])


def cohort(**levels):
    """Patients with so many of each level, and the linear predictor that the level and their age give."""
    counts, effects = zip(*levels.values(), strict=True)
    random = np.random.default_rng(0)
    order = random.permutation(sum(counts))
    X = pd.DataFrame({"x": np.repeat(list(levels), counts)[order], "age": random.normal(60, 10, len(order)).round()})
    return X, np.repeat(effects, counts)[order] + 0.04 * (X["age"].to_numpy() - 60)


def died(eta):
    return np.random.default_rng(1).random(len(eta)) < expit(eta)


def at(model, *levels):
    return model.model_.predict(pd.DataFrame({"x": levels, "age": 60}))


def rows(model):
    return [part.levels for each in model.model_.terms for part in each.term.walk() if part.name == "x"]


def notes(model):
    return " ".join(model.validation_.notes)


@pytest.mark.parametrize("form", ["card", "formula"])
def test_a_rare_class_in_plain_text_joins_its_neighbour(kind, form):
    X, eta = cohort(I=(600, -2), II=(150, -1), III=(50, 1), IV=(6, 2))
    model, y = kind(eta, form, select="best", max_size=8)
    first, third, fourth = at(model.fit(X, y), "I", "III", "IV")
    assert first < third <= fourth
    assert "Where x is IV, the score rests on few patients" in str(model.model_)
    assert "Where 'x' is IV" in notes(model)


@pytest.mark.parametrize("form", ["card", "formula"])
def test_a_few_patients_who_are_like_their_neighbours_stay_with_them(kind, form):
    X, eta = cohort(I=(600, -2), II=(150, -1), III=(50, 1), IV=(4, 1))
    model, y = kind(eta, form, select="best")
    first, third, fourth = at(model.fit(X, y), "I", "III", "IV")
    assert first < third == fourth


@pytest.mark.parametrize("form", ["card", "formula"])
def test_across_hospitals_a_rare_class_joins_its_neighbour(trial, form):
    X, eta = cohort(I=(600, -2), II=(150, -1), III=(50, 1), IV=(6, 2))
    declared = {"x": {"ordered": True}}
    score = trial(X.assign(death=1 * died(eta)), declared=declared, forms=[form], select="best").develop().score
    first, third, fourth = score.predict(pd.DataFrame({"x": ["I", "III", "IV"], "age": 60}))
    assert first < third == fourth
    assert "Where x is IV, it is scored with a neighbouring level" in str(score)


@pytest.mark.parametrize(
    "levels", [("mild", "moderate", "severe"), ("a", "b", "severe"), ("mild", "mild", "severe"), (0, 0, 1), (1, 1, 0)]
)
@pytest.mark.parametrize("form", ["card", "formula"])
@pytest.mark.parametrize("seed", range(2))
def test_nine_who_all_die_among_levels_of_no_effect(levels, form, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"x": np.repeat(levels, [500, 491, 9]), "age": random.normal(60, 10, 1000).round()})
    truth = np.where(X["x"] == levels[2], 1, expit(0.1 * (X["age"] - 60) - 3))
    risk = ScoreClassifier(form, max_size={"card": 6, "formula": 17}[form]).fit(X, random.random(1000) < truth)
    risk = risk.predict_proba(X)[:, 1]
    assert risk[-9:].mean() > 0.25
    assert np.abs(risk - truth)[:-9].mean() < 0.04


def test_across_hospitals_a_score_names_a_rare_level_that_it_does_not_ask_for(trial):
    X, eta = cohort(mild=(991, -2), severe=(9, 30))
    score = trial(X.assign(death=1 * died(eta)), forms=["card"]).develop().score
    assert score.untested == {"x": ("severe",)}
    assert "Too few patients showed whether the score holds where x is severe." in str(score)


@pytest.mark.parametrize("how", ["text", "categories", "declared", "direction"])
def test_nine_severe_patients_who_all_die(how):
    names = ("mild", "moderate", "severe") if how == "text" else ("walks", "sits", "lies")
    X, eta = cohort(**dict(zip(names, [(900, -3), (91, -1.5), (9, 30)], strict=True)))
    if how == "categories":
        X["x"] = pd.Categorical(X["x"], names, ordered=True)
    declared = {
        "declared": {"levels": names, "ordered": True},
        "direction": {"levels": names, "direction": "increasing"},
    }
    least, middle, most = at(ScoreClassifier(predictors={"x": declared.get(how, {})}).fit(X, died(eta)), *names)
    assert least < 0.07 < 0.12 < middle <= most


@pytest.mark.parametrize("form", ["card", "formula"])
def test_only_neighbours_are_joined(form):
    X, eta = cohort(I=(400, -1), II=(300, 1), III=(300, -1), IV=(200, 1))
    model = ScoreClassifier(form, select="best", search={"interactions": form == "card"}).fit(X, died(eta))
    assert all(" ".join(levels) in "I II III IV" and levels != ("I", "III") for levels in rows(model))
    np.testing.assert_allclose(at(model, "I", "II", "III", "IV"), expit([-1, 1, -1, 1]), atol=0.1)
    free = ScoreClassifier(select="best", predictors={"x": {"ordered": False}}, max_size=3).fit(X, died(eta))
    assert ("I", "III") in rows(free)


def test_a_declared_order_of_text_with_no_plain_one_is_told():
    X, eta = cohort(A=(200, -1), B=(200, 0), C=(5, 1))
    with pytest.warns(FedscoreWarning) as told:
        ScoreClassifier(select="best", predictors={"x": {"ordered": True}}).fit(X, died(eta))
    assert "'x' is taken in the order 'A', 'B', 'C'" in str(told[0].message)


@pytest.mark.parametrize("form", ["card", "formula"])
def test_a_rare_unordered_level_gets_what_the_evidence_supports(kind, form):
    X, eta = cohort(medical=(500, -2), surgical=(300, 0), burns=(9, 4))
    model, y = kind(eta, form, select="best", max_size=12)
    medical, surgical, burns = at(model.fit(X, y), "medical", "surgical", "burns")
    assert medical < surgical <= burns
    assert "Where x is burns, the score rests on few patients" in str(model.model_)


@pytest.mark.parametrize("form", ["card", "formula"])
def test_across_hospitals_a_rare_unordered_level_gets_no_prediction(trial, form):
    X, eta = cohort(medical=(500, -2), surgical=(300, 0), burns=(9, 4))
    score = trial(X.assign(death=1 * died(eta)), forms=[form], select="best").develop().score
    assert "burns" not in str(score).replace("There is no prediction where x is burns", "")
    assert "There is no prediction where x is burns" in str(score)
    with pytest.warns(FedscoreWarning, match="no prediction where x is burns"):
        risks = score.predict(pd.DataFrame({"x": ["medical", "burns", None], "age": 60}))
    assert np.isnan(risks).tolist() == [False, True, False]


def test_rare_levels_that_fill_a_bin_get_its_points():
    X, eta = cohort(medical=(500, -2), surgical=(300, -1), burns=(9, 30), trauma=(8, 30))
    model = ScoreClassifier(select="best").fit(X, died(eta))
    burns, trauma = at(model, "burns", "trauma")
    assert burns == trauma > 0.5
    assert "Where x is burns or trauma, it is scored as one group" in str(model.model_)


@each_form
def test_a_declared_level_that_no_patient_had(form):
    X, eta = cohort(b=(400, -2), c=(300, 0))
    unordered = ScoreClassifier(form, select="best").fit(X.astype({"x": pd.CategoricalDtype([*"abcd"])}), died(eta))
    assert np.isnan(at(unordered, *"abcd")).tolist() == [True, False, False, True]
    with pytest.warns(FedscoreWarning, match="x is a: too few patients had it. The estimator counts it as a missing"):
        unseen, gap = unordered.predict_proba(pd.DataFrame({"x": ["a", None], "age": 60}))[:, 1]
    assert unseen == gap
    ordered = ScoreClassifier(form, select="best").fit(X.astype({"x": pd.CategoricalDtype([*"abcd"], True)}), died(eta))
    a, b, c, d = at(ordered, *"abcd")
    assert a == b < c == d
    if form == "linear":
        assert list(unordered.coef_.index) == ["x=c", "age"]


@pytest.mark.parametrize("others", [5, 150])
def test_a_catch_all_is_no_step_of_an_order(others):
    X, eta = cohort(I=(400, -1), II=(200, 0), III=(200, 1.5), mistyped=(others, -3))
    declared = {"levels": ["I", "II", "III"], "other": "rest", "direction": "increasing"}
    model = ScoreClassifier(select="best", predictors={"x": declared}).fit(X, died(eta))
    first, third, rest = at(model, "I", "III", "anything")
    assert first < third
    assert rest < (third if others < 10 else first)
    assert "contradict" not in notes(model)


def test_a_rare_unknown_counts_as_missing():
    X, eta = cohort(I=(400, -1), II=(200, 0), III=(200, 1.5), unknown=(4, 0))
    unknown, gap = at(ScoreClassifier(select="best").fit(X, died(eta)), "unknown", None)
    assert unknown == gap


@each_form
def test_contradicted_directions_are_named_and_true_ones_are_not(kind, form):
    X, eta = cohort(low=(300, -1), medium=(300, 0), high=(300, 1))
    for direction, named in (("increasing", 0), ("decreasing", 2)):
        model, y = kind(eta, form, select="best", predictors={name: {"direction": direction} for name in X})
        found = [note for note in model.fit(X, y).validation_.notes if "contradict" in note]
        assert [f"'decreasing' of {name!r}" in note for name, note in zip(X, found, strict=False)] == [True] * named


def test_a_direction_is_judged_beside_the_other_predictors_and_in_each_part():
    random = np.random.default_rng(0)
    age, pressure = random.normal(size=(2, 3000))
    X = pd.DataFrame({"age": age, "smoking": random.normal(-age, 0.7), "pressure": pressure})
    y = 2 * age + 0.4 * X["smoking"] + np.abs(pressure + 0.7) + random.normal(size=3000)
    assert X["smoking"].corr(y) < -0.4
    model = ScoreRegressor("formula", select="best", predictors={name: {"direction": "increasing"} for name in X})
    (note,) = model.fit(X, y).validation_.notes
    assert "'increasing' of 'pressure': the outcome falls from values under -" in note


@pytest.mark.parametrize("seed", range(4))
def test_a_formula_never_singles_out_a_middle_level(seed):
    # Class IV happens to look like class II here, as a rare class can once blood pressure is allowed for.
    X, eta = cohort(I=(2400, -2), II=(500, -1.2), III=(150, 0.5), IV=(30, -1.2))
    model = ScoreClassifier("formula", select="best", random_state=seed).fit(X, died(eta))
    tests = [
        part.levels for each in model.front_ for row in each.score.terms for part in row.term.walk() if part.levels
    ]
    assert tests
    assert all({"I", "IV"} & set(levels) for levels in tests)


def test_a_formula_does_not_bend_a_number_with_two_values():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"grade": random.integers(2, 4, 2000), "age": random.normal(60, 10, 2000).round()})
    model = ScoreClassifier("formula", select="best").fit(X, died(1.5 * X["grade"] + 0.04 * X["age"] - 7))
    on_grade = {row.term for each in model.front_ for row in each.score.terms if row.term.variables == {"grade"}}
    assert on_grade
    assert on_grade <= {"grade", "grade >= 3", "grade < 3"}
