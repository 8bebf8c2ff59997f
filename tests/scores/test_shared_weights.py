"""A formula in which tests share a weight, as a reader is shown it."""

import numpy as np
import pytest

from fedscore.scores.bedside.importance import importance
from fedscore.scores.score import Score
from fedscore.terms import Program, parse

COUNT = '(previous_infarction == "yes") + (heart_rate_at_entry >= 100) - (killip_class == "I") + smoker'


@pytest.fixture
def formula():
    predictors = {
        "previous_infarction": {"levels": ["no", "yes"]},
        "heart_rate_at_entry": {},
        "killip_class": {"levels": ["I", "II", "III"]},
        "smoker": {"fitted": (0, 1), "whole": True},
    }
    return Score(
        outcome="death", form="formula", intercept=-2, terms=[{"term": COUNT, "weight": 0.5}], predictors=predictors
    )


def test_each_test_is_explained_with_its_own_predictor(formula):
    patient = {"previous_infarction": "yes", "heart_rate_at_entry": 80, "killip_class": "I", "smoker": 1}
    explained = formula.explain(patient)
    added = {each.item: each.points for each in explained.contributions}
    assert added == {"previous_infarction": 0.5, "heart_rate_at_entry": 0, "killip_class": -0.5, "smoker": 0.5}
    assert explained.total == 0.5


def test_each_predictor_has_its_own_share_of_the_differences(formula):
    columns = {"previous_infarction": [0, 1], "heart_rate_at_entry": [70, 80], "killip_class": [0, 2], "smoker": [1, 1]}
    shares = importance(formula, {name: np.array(own, float) for name, own in columns.items()})
    assert shares == {"previous_infarction": 0.5, "killip_class": 0.5, "heart_rate_at_entry": 0, "smoker": 0}


def test_a_long_count_is_printed_a_test_to_a_line_and_still_reads_as_the_formula(formula):
    lines = str(formula).split("\n\n")[1].splitlines()[:-1]
    assert len(lines) == 5
    columns = {name: np.array([0.0, 1, 1]) for name in formula.variables} | {
        "heart_rate_at_entry": np.array([90, 100, 9.0])
    }
    read = Program.of([parse(" ".join(lines).split(" = ", 1)[1])], formula.predictors).run(columns, np.arange(3))
    assert read[0] == pytest.approx([-2.5, -0.5, -1])
