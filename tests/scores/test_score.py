import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from fedscore.errors import InputError
from fedscore.scores.files import load
from fedscore.scores.predicting.csv_output import write_csv
from fedscore.scores.predicting.scale import Scale, on_scale

TYPED = {
    "outcome": "death",
    "form": "card",
    "terms": [{"term": "rate >= 22", "weight": 1}, {"term": "confused == 'yes'", "weight": 2}],
    "predictors": {"rate": {}, "confused": {"levels": ["no", "yes"]}},
}


def typed(folder, **changes):
    (folder / "score.json").write_text(json.dumps(TYPED | changes))
    return load(folder / "score.json")


def test_a_saved_score_loads_the_same_and_has_a_line_a_term(score, tmp_path):
    score.save(tmp_path / "score.json")
    assert load(tmp_path) == score
    imputed = score.imputation.terms if score.imputation else ()
    assert len(score.to_json().splitlines()) < len(imputed) + len(score.terms) + len(score.predictors) + 20
    assert json.loads(score.to_json())["format"] == 1


def test_the_documented_score_files_load(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "score-file.md").read_text(encoding="utf-8")
    examples = re.findall(r"```json\n(\{\n.*?)```", page, re.DOTALL)
    assert examples
    for text in examples:
        (tmp_path / "score.json").write_text(text)
        assert load(tmp_path).size


def test_a_card_with_no_calibration_gives_points_and_no_risk(tmp_path):
    given = typed(tmp_path).tabulate(pd.DataFrame({"confused": ["Yes", "no"], "rate": [22, 21.9]}))
    assert given.to_dict("list") == {"points": [3, 0], "missing": [0, 0]}


def test_columns_are_matched_by_name(score, patients):
    shuffled = patients[patients.columns[::-1]].assign(unused="x")
    pd.testing.assert_frame_equal(score.tabulate(shuffled), score.tabulate(patients))


def test_a_gap_with_no_typical_value_is_refused(tmp_path):
    with pytest.raises(InputError, match="row 1: 'rate' is missing"):
        typed(tmp_path).predict(pd.DataFrame({"confused": ["no", "no"], "rate": [22, None]}))


def test_a_band_starts_at_its_threshold_though_binary_falls_short(tmp_path):
    bands = [{"name": "low"}, {"name": "high", "from_prediction": 0.8}]
    card = typed(tmp_path, link={"kind": "identity"}, intercept=0.7, scale=0.1, bands=bands)
    assert list(card.tabulate(pd.DataFrame({"confused": "no", "rate": [21, 22]}))["band"]) == ["low", "high"]


def test_bands_divide_the_risks(scores, patients, trap):
    given = scores["formula"].tabulate(patients)
    expected = pd.cut(given["risk"], [0, 0.2, 0.6, 1.1], right=False, labels=["low", trap, "high"])
    assert list(given["band"]) == list(expected)
    assert given["band"].nunique() == 3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"terms": [{"term": "rate", "weight": 1}]}, "true or false"),
        ({"terms": [{"term": "rat >= 22", "weight": 1}]}, "did you mean 'rate'"),
        ({"terms": [{"term": "rate >= ", "weight": 1}]}, "terms.0.term: expected a number"),
        ({"terms": [{"term": "rate >= 22", "points": 1}]}, "unknown key 'points'"),
        ({"predictors": TYPED["predictors"] | {"rate": {"typical": "fast"}}}, "must be a number"),
        ({"predictors": {"rate": {}, "confused": {"levels": ["no", "yes"], "typical": 0}}}, "one of its levels"),
        ({"bands": [{"name": "a", "from_points": 1}]}, "has no start"),
        ({"bands": [{"name": "a"}, {"name": "b", "from_risk": 0.5}]}, "needs `from_points`"),
        ({"bands": [{"name": "a"}, {"name": "b", "from_points": 2}, {"name": "c", "from_points": 2}]}, "start above"),
        ({"bands": [{"name": "a"}, {"name": "a", "from_points": 2}]}, "two bands"),
        ({"format": 2}, "newer fedscore"),
    ],
)
def test_a_mistyped_file_gets_its_cause(tmp_path, changes, message):
    with pytest.raises(InputError, match=re.escape(message)):
        typed(tmp_path, **changes)


def test_csv_keeps_every_digit_and_runs_nothing():
    frame = pd.DataFrame({"=id": ["=1+1", "-12", 'a,"b"\nc', "007"], "risk": [1 / 3, 1e-300, 1, 0.1 + 0.2]})
    write_csv(frame, out := io.BytesIO())
    read = pd.read_csv(io.BytesIO(out.getvalue()), float_precision="round_trip")
    assert list(read["'=id"]) == ["'=1+1", "-12", 'a,"b"\nc', "007"]
    assert list(read["risk"]) == list(frame["risk"])


@pytest.mark.parametrize(
    ("scale", "steps"),
    [
        (Scale(0, 5), [0, 0, 1, 3, 5]),
        (Scale.parse("0–100"), [0, 9, 10, 50, 100]),
        (Scale(1, 5, (0, 0.2)), [1, 3, 3, 5, 5]),
    ],
)
def test_scales(scale, steps):
    assert list(scale.of(np.array([0, 0.09, 0.1, 0.5, 1]))) == steps


def test_a_score_or_a_classifier_goes_on_a_scale(scores, patients):
    assert list(on_scale(scores["card"], patients)) == list(np.round(100 * scores["card"].predict(patients)))
    values, events = np.arange(20.0)[:, None], np.arange(20) > 9
    steps = on_scale(LogisticRegression().fit(values, events), values, (1, 5))
    assert list(steps) == sorted(steps)
    assert (steps[0], steps[-1]) == (1, 5)
    with pytest.raises(InputError, match="predict_proba"):
        on_scale(LinearSVC().fit(values, events), values)
    with pytest.raises(InputError, match="between"):
        on_scale(scores["continuous"], patients)
