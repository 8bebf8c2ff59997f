"""A continuous score's range and prediction interval, wherever a patient's result is shown."""

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError

from fedscore.scores.score import Score

SCATTER = {"at": [0, 4], "below": [1, 3], "above": [2, 6]}
PATIENTS = pd.DataFrame({"age": [80, 50, 50, 80], "weight": [50, 50, 95, 95]})


def dose(form="card", **link):
    return Score(
        outcome="dose",
        form=form,
        link={"kind": "identity", "unit": "mg", **link},
        intercept=2,
        terms=[{"term": "age >= 70", "weight": -3.1}, {"term": "weight >= 90", "weight": 9}],
        predictors={"age": {"typical": 60}, "weight": {"typical": 70}},
        uncertainty={"centre": 3, "at_centre": 0.05, "of_slope": 0.01},
    )


@pytest.mark.parametrize("form", ["card", "formula", "linear"])
def test_predictions_and_intervals_stay_within_the_range(form):
    score = dose(form, range=[0.5, 10], scatter=SCATTER)
    explained = [score.explain(patient) for patient in PATIENTS.to_dict("records")]
    assert list(score.predict(PATIENTS)) == [each.prediction for each in explained] == pytest.approx([0.5, 2, 10, 7.9])
    ends = [end for each in explained for end in each.interval]
    assert ends == pytest.approx([0.5, 2.5, 0.5, 6, 7, 10, 4.9, 10])
    assert "Predicted dose (mg): 2 (95% prediction interval 0.5 to 6)" in str(explained[1])
    assert ("never less than 0.5 or more than 10" if form == "card" else "min(max(x, 0.5), 10)") in str(score)
    assert "95% prediction interval" in str(score)


def test_a_card_that_cannot_leave_the_range_does_not_mention_it():
    assert "Prediction = 2 + points. It lies between -1.1 and 11." in str(dose(range=[-5, 20]))


def test_an_unknown_value_with_no_limit_still_leaves_a_prediction_within_the_range():
    line = dose("linear", range=[0.5, 10]).model_dump() | {"terms": [{"term": "age + weight", "weight": 0.01}]}
    assert "could be 0.5 to 10" in str(Score.model_validate(line).explain({"age": 50}))


def test_without_a_scatter_the_interval_of_the_mean_is_not_shown_as_the_patients():
    explained = dose().explain({"age": 50, "weight": 50})
    assert explained.interval is None
    assert "interval" not in str(explained)


@pytest.mark.parametrize(
    ("link", "shown"), [({"range": [0.5, 10], "scatter": SCATTER}, ["0.5 to 2.5", "0.5 to 6", "7 to 10"]), ({}, [])]
)
def test_the_calculator_gives_the_same_interval_or_none(page, tmp_path, link, shown):
    (file := tmp_path / "dose.html").write_text(dose(**link).export("html"), encoding="utf-8")
    page.goto(file.as_uri())
    lines = []
    for patient in PATIENTS[:3].to_dict("records"):
        for name, value in patient.items():
            page.get_by_label(name).fill(str(value))
        lines += page.locator("#details").text_content().splitlines()
    assert [line for line in lines if "interval" in line] == [f"95% prediction interval {ends}" for ends in shown]


def test_the_file_keeps_both_and_a_large_prediction_has_no_exponent():
    score = dose(range=[0.5, 10], scatter=SCATTER)
    assert Score.model_validate_json(score.to_json()) == score
    assert score.link.shown(123456.0) == "123500"


@pytest.mark.parametrize(
    "link", [{"range": [2, 1]}, {"scatter": SCATTER | {"at": [4, 0]}}, {"scatter": SCATTER | {"below": [1]}}]
)
def test_a_range_or_a_scatter_out_of_order_is_refused(link):
    with pytest.raises(ValidationError, match=r"lowest, highest|rising order"):
        dose(**link)


SCALED = {
    # x is -1.1, 2 and 11, with 1, 2 and 3 below it and 2, 4 and 6 above. The range holds x within 0 and 7.
    "log": ([1, np.e**7], np.exp([[0, 0, 2], [2, 0, 6], [7, 4, 7]])),
    "sqrt": ([0, 49], np.square([[0, 0, 2], [2, 0, 6], [7, 4, 7]])),
}


@pytest.mark.parametrize("kind", SCALED)
def test_a_score_on_another_scale_gives_all_in_the_outcomes_own_units(kind, page, tmp_path):
    ends, expected = SCALED[kind]
    score, patients = dose(kind=kind, range=ends, scatter=SCATTER), PATIENTS[:3].to_dict("records")
    explained = [score.explain(patient) for patient in patients]
    np.testing.assert_allclose([[each.prediction, *each.interval] for each in explained], expected)
    np.testing.assert_allclose(score.predict(PATIENTS[:3]), expected[:, 0])
    exec(score.export("python"), module := {})
    np.testing.assert_allclose([module["score"](patient)["prediction"] for patient in patients], expected[:, 0])
    assert Score.model_validate_json(score.to_json()) == score
    assert str(score).startswith("Predicted median dose (mg)")
    (file := tmp_path / "dose.html").write_text(score.export("html"), encoding="utf-8")
    page.goto(file.as_uri())
    for patient, values in zip(patients, expected, strict=True):
        for name, value in patient.items():
            page.get_by_label(name, exact=True).fill(str(value))
        prediction, low, high = map(score.link.shown, values)
        assert page.locator("#main").text_content() == prediction
        assert f"95% prediction interval {low} to {high}" in page.locator("#details").text_content()
        assert any(line.split()[1:] == [prediction, low, "to", high] for line in str(score).splitlines())
