import itertools

import numpy as np
import pandas as pd
import pytest

from fedscore.errors import InputError
from fedscore.scores.bedside.patient import named_values
from fedscore.scores.score import Score

ROWS = {"60 <= age < 75": 2, "age >= 75": 5, "sbp < 100": 3, "state == 'drowsy'": 1, "state == 'coma'": 4}
CARD = Score(
    outcome="death",
    form="card",
    intercept=-4,
    scale=0.5,
    terms=[{"term": term, "weight": weight} for term, weight in ROWS.items()],
    predictors={
        "age": {"typical": 65, "whole": True},
        "sbp": {"typical": 130},
        "state": {"levels": ["alert", "drowsy", "coma"], "typical": "alert"},
    },
    bands=[
        {"name": "ward"},
        {"name": "review", "from_points": 5},
        {"name": "ICU", "from_points": 11, "action": "Call"},
    ],
    uncertainty={"centre": -2, "at_centre": 0.1, "of_slope": 0},
)


def test_the_items_add_up_to_what_predict_gives(score, patients):
    for patient, expected in zip(
        patients[:6].to_dict("records"), score.tabulate(patients[:6]).to_dict("records"), strict=True
    ):
        explained = score.explain(patient)
        assert explained.prediction == pytest.approx(expected[score.link.quantity], rel=1e-12)
        assert sum(each.points for each in explained.contributions) == pytest.approx(explained.total)
        assert (explained.band and explained.band.name) == expected.get("band")
        assert score.link.shown(explained.prediction) in str(explained)


def test_one_patient():
    explained = CARD.explain({"age": 70, "sbp": 120, "state": "Drowsy"})
    assert [each.points for each in explained.contributions] == [2, 0, 1]
    assert explained.interval == pytest.approx(1 / (1 + np.exp(2.5 + np.array([0.196, -0.196]))), rel=1e-4)
    (crossing,) = explained.crossings
    assert (crossing.band.name, crossing.distance) == ("review", 2)
    assert {each.text for each in crossing.changes} == {"age up to 75", "sbp under 100", "state coma"}
    assert explained.possible is None


@pytest.mark.parametrize("given", [{}, {"âge": None, "N": ""}, {"weight": 80}, {"shoe": 42}])
def test_a_patient_of_whom_nothing_is_known_gets_no_result(score, given):
    explained = score.explain(given)
    assert (explained.prediction, explained.interval, explained.band, explained.crossings) == (None, None, None, ())
    assert {each.points for each in explained.contributions} == {None}
    assert "no result" in str(explained)
    assert score.link.title("death") not in str(explained)


def test_the_range_for_an_unknown_value_holds_the_points_for_not_measuring_it():
    terms = (*CARD.terms, {"term": "missing(sbp)", "weight": 6})
    explained = Score.model_validate(dict(CARD) | {"terms": terms}).explain({"age": 50, "state": "alert"})
    assert (explained.total, explained.possible) == (6, (0, 6, {"sbp": 6}))


def test_a_derived_value_that_lacks_a_source_is_unknown_and_not_unmeasured():
    terms, predictors = (*CARD.terms[:1], {"term": "missing(bmi)", "weight": 6}), CARD.predictors
    derived = {"bmi": {"formula": "weight/height^2", "typical": 25}}
    card = Score.model_validate(dict(CARD) | {"terms": terms, "predictors": predictors | derived})
    assert card.explain({"age": 50, "weight": 80}).most_telling == "bmi"


def test_two_changes_are_offered_where_one_will_not_do():
    up, down = CARD.explain({"age": 80, "sbp": 120, "state": "alert"}).crossings
    assert [each.text for each in up.changes] == ["sbp under 100 and state coma"]
    assert (down.distance, [each.text for each in down.changes]) == (1, ["age under 75"])


def test_a_formulas_change_crosses_and_a_smaller_one_does_not(scores, patients):
    formula, patient = scores["formula"], patients.dropna().to_dict("records")[0]
    explained = formula.explain(patient)
    changes = [
        (name, value)
        for way in explained.crossings
        for each in way.changes
        for name, value in each.values.items()
        if len(each.values) == 1 and name in ("âge", "N")
    ]
    assert changes
    for name, value in changes:
        nearer = value + np.sign(patient[name] - value)
        bands = formula.tabulate(pd.DataFrame([patient | {name: value}, patient | {name: nearer}]))["band"]
        assert bands[0] != explained.band.name == bands[1]


def test_partial_data_give_the_range_and_the_most_telling_item():
    explained = CARD.explain({"sbp": 90})
    assert (explained.possible.low, explained.total, explained.possible.high) == (3, 5, 12)
    assert explained.possible.swings == {"age": 5, "state": 4}
    assert "The band could be ward to ICU. age would tell most." in str(explained)


def test_the_range_is_that_of_every_completion(score, patients):
    known = patients.dropna().drop(columns=["N", "risk", "class"]).replace({-9: 90, 9: 1}).to_dict("records")[0]
    completions = itertools.product(np.linspace(0, 20, 201), [True, False], score.predictors["class"].all_levels)
    predicted = score.predict(pd.DataFrame(completions, columns=["N", "risk", "class"]).assign(**known))
    explained = score.explain(known)
    low, high = (explained.at(*each) for each in explained.ends)
    if score.link.needs_competing:
        # No one patient need have the lowest total together with the highest competing one.
        assert predicted.min() - 0.1 < low <= predicted.min() + 1e-9 and predicted.max() - 1e-9 <= high
    else:
        assert (low, high) == pytest.approx((predicted.min(), predicted.max()), rel=1e-3)


def test_a_predictor_with_no_range_leaves_the_prediction_open():
    terms = [{"term": "x", "weight": 0.002}]
    line = Score(outcome="y", form="linear", link={"kind": "identity"}, terms=terms, predictors={"x": {}})
    assert line.explain({}).prediction is None
    assert "could be anything" in str(line.explain({}))


def test_importance_follows_the_cohort_and_not_the_points():
    cohort = pd.DataFrame({"age": [50] * 9 + [80], "sbp": [90, 120] * 5, "state": "alert"})
    assert CARD.importance(cohort) == pytest.approx({"sbp": 1.5 / 2.4, "age": 0.9 / 2.4, "state": 0})
    assert list(CARD.importance(cohort)) == ["sbp", "age", "state"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["age"], "NAME=VALUE"),
        (["stat=coma"], "did you mean 'state'"),
        (["age=old"], "'age': 'old' is not a number"),
        (["age=1", "Age=2"], "twice"),
    ],
)
def test_a_slip_is_named(arguments, message):
    with pytest.raises(InputError, match=message):
        CARD.explain(named_values(CARD, arguments))


def test_an_item_with_no_true_row_says_so():
    card = Score(outcome="y", form="card", terms=[{"term": "age >= 50", "weight": 1}], predictors={"age": {}})
    (age,) = card.explain({"age": 40}).contributions
    assert (age.answer, age.points) == ("no row", 0)


def test_further_grades_are_headed_in_words():
    link = {"kind": "grades", "grades": ["well", "ill", "in_ICU"], "thresholds": [0, 1], "main": "ill"}
    terms = [{"term": "age >= 50", "weight": 1}]
    card = Score(outcome="y", form="card", link=link, terms=terms, predictors={"age": {}})
    for text in (str(card), str(card.explain({"age": 60}))):
        assert "at least in_ICU" in text
        assert "at_least" not in text


def test_only_an_unknown_value_runs_without_limit():
    terms, predictors = [{"term": "age^3", "weight": 1e-5}], {"age": {"typical": 60}, "urea": {"typical": 5}}
    cubic = Score(outcome="death", form="formula", intercept=-3, terms=terms, predictors=predictors)
    assert "5.120" in str(cubic.explain({"age": 80}))
    both = Score.model_validate(dict(cubic) | {"terms": [*terms, {"term": "urea >= 9", "weight": 1e-3}]})
    assert [line.split()[0] for line in str(both.explain({})).splitlines() if "without limit" in line] == ["age"]
