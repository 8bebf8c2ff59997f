"""The command, as a user runs it."""

import io
import json
import subprocess
import sys

import pandas as pd
import pytest

import fedscore


def command(*words, cwd):
    return subprocess.run([sys.executable, "-m", "fedscore", *words], cwd=cwd, capture_output=True, text=True)


@pytest.fixture(scope="module")
def folder(tmp_path_factory, simulated):
    folder = tmp_path_factory.mktemp("study")
    table = simulated(600, gaps=0.05).assign(hospital=["north", "south", "west"] * 200)
    table.insert(0, "id", [f"{number:05}" for number in range(599)] + ["=1+1"])
    table.to_csv(folder / "patients.csv", index=False)
    drafting = ["--outcome", "death", "--site", "hospital", "--patient", "id", "--out", "study.toml"]
    assert command("init", "patients.csv", *drafting, cwd=folder).returncode == 0
    ran = command("simulate", "study.toml", "patients.csv", "--out", "result", "--form", "card", cwd=folder)
    assert ran.returncode == 0, ran.stderr
    (folder / "printed.txt").write_text(ran.stdout)
    assert "round 1" in ran.stderr
    return folder


def test_simulate_prints_what_show_prints_and_writes_the_result(folder):
    shown = command("show", "result", cwd=folder).stdout
    printed = (folder / "printed.txt").read_text()
    assert "<- recommended" in shown
    assert all(paragraph in printed for paragraph in shown.strip().split("\n\n"))
    auc = json.loads((folder / "result/validation.json").read_text())["cross_validation"]["pooled"]["auc"]
    assert 0.75 < auc["low"] < auc["value"] < auc["high"]
    assert (folder / "result/report.html").stat().st_size > 10_000


def test_predict_equals_python_and_keeps_ids_as_harmless_text(folder):
    printed = command("predict", "result/score.json", "patients.csv", cwd=folder).stdout
    table = pd.read_csv(io.StringIO(printed), dtype={"id": str}, float_precision="round_trip")
    assert list(table) == ["id", "risk", "points", "missing"]
    assert list(table["id"].iloc[[123, -1]]) == ["00123", "'=1+1"]
    assert list(table["risk"]) == list(fedscore.load(folder / "result").predict(folder / "patients.csv"))


def test_develop_gives_the_commands_bytes(folder):
    result = fedscore.develop(folder / "study.toml", folder / "patients.csv", form="card")
    assert result.score.to_json() == (folder / "result/score.json").read_text()


def test_bad_input_exits_with_two_names_its_cause_and_spares_the_earlier_result(folder):
    before = {path: path.read_bytes() for path in (folder / "result").rglob("*.*")}
    table = pd.read_csv(folder / "patients.csv", dtype=str)
    table.loc[40, "age"] = "sixty"
    table.to_csv(folder / "bad.csv", index=False)
    ran = command("simulate", "study.toml", "bad.csv", "--out", "result", cwd=folder)
    assert ran.returncode == 2 and not ran.stdout and "Traceback" not in ran.stderr
    assert all(word in ran.stderr for word in ("bad.csv", "age", "42", "sixty"))
    assert before == {path: path.read_bytes() for path in (folder / "result").rglob("*.*")}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["show", "nowhere.json"], "No such file"),
        (["show", "patients.csv"], "not a score file"),
        (["show", "result", "--member", "card-99"], "no score 'card-99'"),
        (["simulate", "study.toml", "patients.csv", "--out", "study.toml"], "is a file"),
        (["simulate", "study.toml", "patients.csv", "--out", "x", "--form", "cards"], "'card'"),
        (["demo", "nothing"], "choose from"),
    ],
)
def test_other_mistakes_are_named(folder, words, cause):
    ran = command(*words, cwd=folder)
    assert (ran.returncode, cause in ran.stderr, "Traceback" in ran.stderr) == (2, True, False), ran.stderr


@pytest.mark.parametrize(
    ("words", "spared"),
    [
        (["--help"], {"numpy", "pydantic", "rich"}),
        (["predict", "result", "patients.csv"], {"numba", "scipy", "sklearn", "flwr"}),
    ],
)
def test_quick_commands_import_nothing_heavy(folder, words, spared):
    ran = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "fedscore", *words], cwd=folder, capture_output=True, text=True
    )
    imported = {line.split("|")[-1].strip() for line in ran.stderr.splitlines()}
    assert "typer" in imported and not imported & spared


def test_the_demo_needs_no_data_and_says_that_it_is_simulated(tmp_path):
    ran = command("demo", cwd=tmp_path)
    assert ran.returncode == 0, ran.stderr
    assert "No patient here is real" in ran.stdout and "ε = 4" in ran.stdout
    assert fedscore.load_study(tmp_path / "fedscore-demo/study.toml").is_private
    asked = fedscore.load(tmp_path / "fedscore-demo").variables
    assert {"age", "smoking"} <= set(asked) <= {"age", "smoking", "sex", "lactate"}
    assert len(list((tmp_path / "fedscore-demo/tables").iterdir())) == 5
