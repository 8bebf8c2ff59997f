import io
import sys

import pandas as pd
import pytest

from fedscore.cli import main


@pytest.fixture
def run(monkeypatch, capsys, tmp_path, scores):
    """Runs the command in a folder that holds score.json, and gives its exit code and output."""
    monkeypatch.chdir(tmp_path)
    scores["card"].save("score.json")

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["fedscore", *arguments])
        with pytest.raises(SystemExit) as ended:
            main()
        return ended.value.code, *capsys.readouterr()

    return run


def test_predict(run, scores, patients):
    patients.to_csv("patients.csv", index=False)
    code, out, notes = run("predict", "score.json", "patients.csv", "--scale", "0-100")
    given = pd.read_csv(io.StringIO(out), float_precision="round_trip")
    assert (code, list(given)) == (0, ["risk", "points", "band", "scale", "missing"])
    assert list(given["risk"]) == list(scores["card"].predict(patients))
    assert "counts as its typical value" in notes


def test_explain_and_export(run, scores):
    explained = scores["card"].explain({"âge": 80, "O2 sat (%)": 90})
    assert run("explain", "score.json", "âge=80", "O2 sat (%)=90") == (0, f"{explained}\n", "")
    assert run("export", "score.json", "--to", "R") == (0, scores["card"].export("r"), "")


def test_convert_writes_a_card_and_never_over_its_rules(run, tmp_path):
    rules = 'bands = ["a", "b"]\n[predictors]\nx = {}\n[[rules]]\nwhen = "x > 1"\nthen = "b"\n[[rules]]\nthen = "a"\n'
    (tmp_path / "rules.toml").write_text(rules)
    assert run("convert", "rules.toml", "--out", "rules.toml")[0] == 2
    assert run("convert", "rules.toml", "--out", "card.json")[0] == 0
    assert "Band: b" in run("explain", "card.json", "x=2")[1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["explain", "score.json", "âge=200"], "outside the range"),
        (["export", "absent.json", "--to", "sql"], "absent.json"),
        (["predict", "score.json", "patients.csv", "--scale", "5"], "not a scale"),
        (["review", "."], "not a result folder"),
    ],
)
def test_bad_input_ends_with_its_cause(run, arguments, message):
    code, out, error = run(*arguments)
    assert (code, out, message in error) == (2, "", True)
