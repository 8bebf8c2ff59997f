"""Labels, from a statistical file through the study to wherever a score is shown."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from fedscore.data.drafting.outcome import OutcomeOptions
from fedscore.data.drafting.study import draft_study
from fedscore.scores.score import Score
from fedscore.study.study import load_study, save_study

LABELS = {"status": "relapse", "t": "Follow-up (years)", "v1": "Age at surgery", "v2": "Size", "v3": "Size"}


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(0)
    numbers = {name: random.normal(50, 10, 200).round(1) for name in ("v1", "v2", "v3")}
    return pd.DataFrame({"status": random.integers(2, size=200), "t": random.uniform(0.1, 9, 200).round(2), **numbers})


@pytest.fixture(scope="module")
def card():
    return Score(
        outcome="status_num",
        label="relapse or death",
        event=[2],
        non_event=[1],
        form="card",
        link={"kind": "hazards", "horizons": [5], "event_free": [0.8], "unit": "years"},
        terms=[{"term": "v1 >= 65", "weight": 1}, {"term": 'v1 >= 70 and v2 == "yes"', "weight": 2}],
        predictors={
            "v1": {"label": "age at surgery", "unit": "years", "typical": 60},
            "v2": {"label": "nodes <b>involved</b>", "levels": ["no", "yes"], "typical": "no"},
        },
        bands=[{"name": "low"}, {"name": "high", "from_points": 2}],
    )


@pytest.mark.parametrize(("suffix", "writer"), [("dta", "write_dta"), ("sav", "write_sav"), ("xpt", "write_xport")])
def test_a_draft_takes_a_files_labels_but_none_that_two_columns_share(frame, tmp_path, suffix, writer):
    getattr(pyreadstat, writer)(frame, str(path := tmp_path / f"trial.{suffix}"), column_labels=LABELS)
    save_study(draft_study(path, OutcomeOptions("status", time="t")), tmp_path / "study.toml")
    study = load_study(tmp_path / "study.toml")
    assert (study.outcome.label, study.outcome.time_unit) == ("relapse", "years")
    assert {name: each.label for name, each in study.predictors.items()} == {"v1": LABELS["v1"], "v2": None, "v3": None}


def test_a_drafted_label_says_which_value_is_the_event_unless_the_user_gives_one(frame, tmp_path):
    table = frame.assign(status=np.where(frame.status, "dead", "alive"))
    pyreadstat.write_sav(table, str(path := tmp_path / "trial.sav"), column_labels={"status": "Vital status"})
    assert draft_study(path, OutcomeOptions("status", event=["dead"])).outcome.label == "Vital status = dead"
    assert draft_study(path, OutcomeOptions("status", event=["dead"], label="death")).outcome.label == "death"


def test_a_labelled_card_shows_no_column_name(card):
    shown = [str(card), card.export("markdown"), card.export("latex"), str(card.explain({"v1": 72}))]
    for text in shown:
        assert "Risk of relapse or death by 5 years" in text
        assert "age at surgery (years)" in text
        assert not [name for name in ("status", "v1", "v2") if name in text]
    assert "age at surgery >= 70 years and nodes <b>involved</b> is yes" in shown[0]
    assert "nodes &lt;b&gt;involved" in card.export("html")


def test_a_formula_says_what_each_name_stands_for(card):
    assert "v1: age at surgery (years)" in str(card.model_copy(update={"form": "formula", "bands": ()}))


def test_labels_must_tell_predictors_apart(study_of):
    with pytest.raises(ValueError, match="both be shown as 'age'"):
        study_of({"age": {}, "v1": {"label": "age"}})
