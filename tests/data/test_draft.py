import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from fedscore.data.drafting.column_types import describe_predictors
from fedscore.data.drafting.outcome import OutcomeOptions
from fedscore.data.drafting.study import draft_study
from fedscore.data.sites import read_sites
from fedscore.study.study import load_study, study_text


@pytest.fixture
def frame():
    random, rows = np.random.default_rng(0), np.arange(200)
    death = random.integers(0, 2, 200)
    return pd.DataFrame(
        {
            "patientID": rows,
            "ref": random.permutation(200) + 5000,
            "admitted": pd.date_range("2024-01-01", periods=200).strftime("%d/%m/%Y"),
            "story": [f"came in on day {row}" for row in rows],
            "fold": rows % 5,
            "trial": "A",
            "country": rows % 2,
            "clinic": [f"c{row % 4}" for row in rows],
            "age": [104.5, *random.integers(20, 90, 199)],
            "skin_fold": random.normal(20, 4, 200).round(1),
            "weight": [f"{each} kg" for each in random.integers(50, 90, 200)],
            "fever": random.random(200) < 0.3,
            "subtype": ["Wilson", *random.choice(["PACS", "pacs", "PACS", "None"], 199)],
            "days_alive": np.where(death, 5, 30) + random.integers(0, 9, 200),
            "last_pulse": np.where(death, random.normal(60, 9, 200).round(), np.nan),
            "death": death,
        }
    )


def test_a_draft_runs_and_can_be_shared(frame):
    notes = []
    study = draft_study(frame, OutcomeOptions("death"), site="country", note=notes.append)
    assert list(study.predictors) == ["age", "skin_fold", "weight", "fever", "subtype", "days_alive", "last_pulse"]
    assert study.predictors["subtype"].all_levels == ("None", "PACS", "other")
    assert not any(word in study_text(study) for word in ("Wilson", "104", "range"))
    assert "outside the privacy guarantee" in notes[-1]
    assert sum(note.startswith("left out") for note in notes) == 7
    assert [note.split("'")[1] for note in notes if "gives the outcome away" in note] == ["days_alive", "last_pulse"]
    assert sum(map(len, read_sites(study, frame).values())) == 200


@pytest.mark.parametrize(
    ("values", "wanted", "kind", "event"),
    [
        (["Dead", "Dead", "Alive"], {}, "binary", ("Dead",)),
        (["stroke", "stroke", "no stroke"], {}, "binary", ("stroke",)),
        ([True, True, False], {}, "binary", ("true",)),
        (["yes", "unknown", "no"], {}, "binary", ("yes",)),
        ([2, 2, 1], {"event": ["2"]}, "binary", ("2",)),
        ([0, 1, 2], {"time": "days"}, "competing", ("1",)),
        ([0, 1, 2], {"kind": "binary"}, "binary", ("1", "2")),
        ([0.5, 1, 2, 3], {}, "continuous", ()),
    ],
)
def test_the_event_is_named(values, wanted, kind, event):
    table = pd.DataFrame({"y": values, "age": range(len(values)), "days": 3})
    outcome = draft_study(table, OutcomeOptions("y", **wanted)).outcome
    assert (outcome.kind, outcome.event) == (kind, event)


def test_grades_are_ordered_by_number_and_never_by_alphabet(refusal):
    table = pd.DataFrame({"y": [10, 2, 1], "z": ["mild", "none", "severe"], "age": [50, 60, 70]})
    assert draft_study(table, OutcomeOptions("y", "ordinal")).outcome.levels == ("1", "2", "10")
    assert "--levels" in refusal(draft_study, table, OutcomeOptions("z", "ordinal"))


def test_a_frame_is_described_by_its_types(refusal):
    frame = pd.DataFrame(
        {
            "n": [0, 1, 1],
            "boxed": pd.Series([1, 2.5, None], dtype=object),
            "flag": [True, True, True],
            "text": ["b", None, "None"],
            "grade": pd.Categorical(["low", "low", "high"], ["low", "mid", "high"]),
        }
    )
    levels = [each.levels for each in describe_predictors(frame).values()]
    assert levels == [None, None, ("false", "true"), ("None", "b"), ("low", "mid", "high")]
    assert "'inf' is not a finite number" in refusal(describe_predictors, frame.assign(n=np.inf))


def run(*arguments):
    return subprocess.run([sys.executable, "-m", "fedscore", *arguments], capture_output=True, text=True)


def test_init_then_check_and_an_edited_study_is_kept(frame, write, tmp_path):
    table, out = write(frame.to_csv(index=False)), tmp_path / "study.toml"
    init = ["init", table, "--outcome", "death", "--ignore", "days_alive, last_pulse", "--out", out]
    assert "left out 'fold'" in run(*init).stderr
    assert f"200 rows, {frame['death'].sum()} events" in run("check", out, table).stdout
    out.write_text(out.read_text().replace("age = {}", 'age = { unit = "years" }'))
    refused = run(*init)
    assert (refused.returncode, "--force" in refused.stderr) == (2, True)
    assert load_study(out).predictors["age"].unit == "years"
    assert run(*init, "--force").returncode == 0
    assert load_study(out).predictors["age"].unit is None


def test_an_id_that_repeats_keeps_a_patients_rows_together(frame):
    assert draft_study(frame, OutcomeOptions("death")).patient is None
    assert draft_study(frame.assign(patientID=frame.index // 2), OutcomeOptions("death")).patient == "patientID"
    assert draft_study(frame.assign(patientID=frame.index // 40), OutcomeOptions("death")).patient is None


def test_bands_are_drafted_in_rising_order():
    bands = ["<20", "20-50", ">50"]
    frame = pd.DataFrame({"size": bands[::-1] * 20, "died": [0, 1] * 30})
    assert draft_study(frame, OutcomeOptions("died")).predictors["size"].levels == tuple(bands)


def test_a_level_that_only_follows_the_event_is_pointed_out():
    rows, notes = np.arange(300), []
    frame = pd.DataFrame({"severe": rows < 25, "male": rows % 2, "pancreatitis": rows < 60})
    draft_study(frame, OutcomeOptions("pancreatitis"), note=notes.append)
    assert [note.split("'")[1] for note in notes if "gives the outcome away" in note] == ["severe"]


def test_a_zero_that_stands_for_a_missing_value_is_declared_or_refused(study_of, refusal):
    rows, notes = np.arange(200), []
    columns = {"cholesterol": np.where(rows < 50, 0, 150 + rows % 90), "nodes": rows % 30, "death": rows % 2}
    frame = pd.DataFrame(columns | {"site": rows // 50})
    study = draft_study(frame, OutcomeOptions("death"), site="site")
    assert [each.missing for each in study.predictors.values()] == [("0",), ()]
    assert "'0' may mark a missing value" in refusal(read_sites, study_of({"cholesterol": {}}, site="site"), frame)
    read_sites(study_of({"cholesterol": {"range": [0, 600]}}, site="site"), frame, note=notes.append)
    assert "0 for every patient at '0'" in notes[0]


def test_small_hospitals_are_not_taken_for_patients(frame):
    assert draft_study(frame.assign(hospital=frame.index // 3), OutcomeOptions("death")).patient is None
