import numpy as np
import pandas as pd
import pytest

from fedscore.data.sites import read_sites
from fedscore.errors import InputError
from fedscore.scores.score import Score
from fedscore.validation.external.adapting import adapted, study_for


def scoring(term, declared):
    given = {
        "outcome": "died",
        "form": "formula",
        "terms": [{"term": term, "weight": 1}],
        "predictors": {"x": declared},
    }
    return Score.model_validate(given)


def totals(score, study, cells):
    frame = pd.DataFrame({next(iter(study.predictors)): cells, "died": 0, "site": "a"})
    cohort = read_sites(study, frame)["a"]
    return adapted(score, study).totals(cohort.columns, np.arange(len(cells))).tolist()


@pytest.mark.parametrize(
    ("term", "in_score", "in_study", "cells", "expected"),
    [
        ('x == "b"', {"levels": ["a", "b", "c"]}, {"levels": ["C", "A", "B"]}, ["A", "B", "C"], [0, 1, 0]),
        ('x == "yes"', {"levels": ["no", "yes"]}, {"levels": [1, 0]}, [0, 1], [0, 1]),
        ('x == "c"', {"levels": ["a", "b", "c"], "typical": "c"}, {"levels": ["b", "a"]}, ["a", None], [0, 1]),
        ('x == "a"', {"levels": ["a", "b"], "typical": "a"}, {"levels": ["b", "a"]}, ["b", None], [0, 1]),
        ('x == "rest"', {"levels": ["a"], "other": "rest"}, {"levels": ["b", "a", "c"]}, ["a", "b", "c"], [0, 1, 1]),
        (
            'x == "a"',
            {"levels": ["a", "b"], "typical": "a"},
            {"levels": ["unknown", "b", "a"]},
            ["unknown", "b"],
            [1, 0],
        ),
        ("2*x", {"typical": 3}, {"levels": [4, 1, 2]}, [1, 2, 4, None], [2, 4, 8, 6]),
        ("x", {}, {"levels": ["yes", "no"]}, ["no", "yes"], [0, 1]),
        ("x", {"fitted": [0, 10], "typical": 5}, {}, [20, None], [10, 5]),
    ],
)
def test_a_score_means_the_same_in_the_studys_coding(study, term, in_score, in_study, cells, expected):
    assert totals(scoring(term, in_score), study(predictors={"X": in_study}), cells) == expected


@pytest.mark.parametrize(
    ("term", "in_score", "in_study", "message"),
    [
        ("x", {}, {"y": {}}, "not among the study's predictors"),
        ("x", {"unit": "mg/dL"}, {"x": {"unit": "µmol/L"}}, "`unit` 'mg/dL' in the score"),
        ("x", {}, {"x": {"levels": ["M", "F"]}}, "a number in the score"),
        ('x == "1"', {"levels": [0, 1]}, {"x": {}}, "a number in the study"),
        ('x == "male"', {"levels": ["male"], "other": "female"}, {"x": {"levels": ["M", "W"]}}, "none of the score's"),
        ('x == "c"', {"levels": ["a", "c"], "other": "o"}, {"x": {"levels": ["a"], "other": "o"}}, "may hide"),
        ('x == "yes"', {"levels": ["no", "yes"]}, {"x": {"levels": [0, 1, 2]}}, "none of the score's"),
    ],
)
def test_a_mismatch_is_named_and_never_guessed(study, term, in_score, in_study, message):
    with pytest.raises(InputError, match=message):
        adapted(scoring(term, in_score), study(predictors=in_study))


def test_tables_at_hand_are_read_as_the_score_needs(study):
    score = scoring('x == "c"', {"levels": ["a", "c"], "other": "o"})
    for declared in ({"x": {"levels": ["a"], "other": "o"}}, {"y": {}}):
        assert totals(score, study_for(study(predictors=declared), [score]), ["a", "c", "d"]) == [0, 1, 0]


@pytest.mark.parametrize(
    ("term", "in_score", "written", "expected"),
    [
        ("x == 1", {}, 'x == "1"', [0, 1, 0]),
        ("x >= 1", {"typical": 0}, 'x in ["1", "2"]', [0, 1, 1, 0]),
        ("not (x >= 2)", {"typical": 1}, 'x in ["0", "1"]', [1, 1, 0, 1]),
        ("x > 1", {"typical": 1.5}, 'x == "2" or missing(x)', [0, 0, 1, 1]),
        ("x", {"typical": 0}, '(x == "1") + 2*(x == "2")', [0, 1, 2, 0]),
    ],
)
def test_a_number_that_the_study_reads_as_a_category_is_written_as_its_levels(study, term, in_score, written, expected):
    score, declared = scoring(term, in_score), study(predictors={"x": {"levels": [0, 1, 2]}})
    assert adapted(score, declared).terms[0].term == written
    assert totals(score, declared, [0, 1, 2, None][: len(expected)]) == expected
