"""Each export is run in its own language, and must equal `predict`."""

import io
import shutil
import sqlite3
import subprocess
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

from fedscore.errors import InputError
from fedscore.scores.exports import export
from fedscore.scores.score import Score
from fedscore.terms import level

UNSCORABLE = [{"âge": 121}, {"total": 4}, {"N": "many"}, {"risk": "perhaps"}, {"height": 0, "weight": 70}]


def same(found, score, patients):
    expected = score.tabulate(patients)
    assert list(found.columns) == list(expected.columns)
    for name in expected:
        if name == "band":
            assert list(found[name]) == list(expected[name])
        else:
            np.testing.assert_allclose(found[name].astype(float), expected[name], rtol=1e-11, atol=1e-14)


def in_sqlite(score, patients, keep=()):
    with closing(sqlite3.connect(":memory:")) as database:
        patients.to_sql("patients", database, index=False)
        return pd.read_sql(export(score, "sql", keep), database)


def in_python(score, patients):
    module = {}
    exec(score.export("python"), module)
    return pd.DataFrame([module["score"](patient) for patient in patients.to_dict("records")])


def in_r(score, patients, folder):
    if not shutil.which("Rscript"):
        pytest.skip("R is not installed")
    (folder / "score.R").write_text(score.export("r"), encoding="ascii")
    patients.to_csv(folder / "patients.csv", index=False)
    read = 'read.csv("patients.csv", check.names = FALSE, encoding = "UTF-8")'
    program = f'source("score.R"); write.csv(score({read}), row.names = FALSE)'
    ran = subprocess.run(["Rscript", "--vanilla", "-e", program], cwd=folder, capture_output=True, text=True)
    if ran.returncode:
        raise ValueError(ran.stderr)
    return pd.read_csv(io.StringIO(ran.stdout))


def test_python(score, patients):
    same(in_python(score, patients), score, patients)


def test_r(score, patients, tmp_path):
    same(in_r(score, patients, tmp_path), score, patients)


@pytest.mark.parametrize("fault", UNSCORABLE, ids=str)
def test_what_predict_refuses_gets_no_risk(scores, patients, fault, tmp_path):
    card, faulty = scores["card"], patients[:1].assign(**fault)
    with pytest.raises(InputError):
        card.predict(faulty)
    assert in_sqlite(card, faulty).isna().all(axis=None)
    with pytest.raises((ValueError, ZeroDivisionError)):
        in_python(card, faulty)
    with pytest.raises(ValueError, match="row 1"):
        in_r(card, faulty, tmp_path)


def test_sql_keeps_ids_and_names_an_absent_column(scores, patients):
    assert list(in_sqlite(scores["card"], patients.assign(id=range(150)), ["id"])["id"]) == list(range(150))
    with pytest.raises(pd.errors.DatabaseError, match=r"no such column: patients\.N"):
        in_sqlite(scores["card"], patients.drop(columns="N"))


def test_calculator(score, patients, page, tmp_path):
    (file := tmp_path / "score.html").write_text(score.export("html"), encoding="utf-8")
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(file.as_uri())
    typed = patients.assign(
        **{
            "class": patients["class"].replace({" i ": "I", "IV": "rest", "unknown": None}),
            "risk": patients["risk"].map({True: "true", False: "false"}),
            "total": patients["total"].map({1: "01", 2: "2", 3: "3"}),
        }
    ).rename(columns={"âge": "âge (years)"})
    results = page.evaluate(
        """patients => patients.map(patient => {
            for (const label of document.querySelectorAll("form label:has([data-field])")) {
                const field = label.querySelector("[data-field]"), text = patient[label.firstChild.textContent];
                field.value = [...(field.options ?? [])].find(option => option.text === text)?.value ?? text;
                field.dispatchEvent(new Event("input", { bubbles: true }));
            }
            return [document.getElementById("main").dataset.value, document.getElementById("band").textContent];
        })""",
        typed.map(lambda cell: "" if pd.isna(cell) else str(cell)).to_dict("records"),
    )
    np.testing.assert_allclose([float(value) for value, _ in results], score.predict(patients), rtol=1e-11)
    assert [band for _, band in results] == list(score.tabulate(patients).get("band", [""] * len(patients)))
    assert fetched == [file.as_uri()]
    assert page.locator("b, i").count() == 0

    page.get_by_label("âge").fill("130")
    assert "outside 0 to 120" in page.locator("#problem").inner_text()
    assert page.locator("#main").text_content() == ""


def test_markdown_keeps_names_as_text(scores, trap):
    from markdown_it import MarkdownIt

    tokens = MarkdownIt("commonmark").enable("table").parse(scores["card"].export("markdown"))
    inline = [token.children for token in tokens if token.type == "inline"]
    assert {child.type for children in inline for child in children} <= {"text"}
    assert {trap, "O2 sat (%)", "60 to 74"} <= {"".join(child.content for child in children) for children in inline}


def test_a_line_break_in_a_name_does_not_end_a_comment(scores, patients, tmp_path):
    card = scores["card"].model_copy(update={"outcome": "death\nraise SystemExit\rquit()\u2028"})
    same(in_python(card, patients), card, patients)
    same(in_r(card, patients, tmp_path), card, patients)


def test_an_unknown_target_gets_a_suggestion(scores):
    with pytest.raises(InputError, match="did you mean 'python'"):
        scores["card"].export("pyton")


@pytest.fixture
def dosed():
    """A card whose catch-all would hide a number that is not matched to its level."""
    dose = {"levels": [0, 1.5, 100000, "0.00001"], "other": "rest", "missing": 9000000, "typical": "1.5"}
    terms = [{"term": level("dose", [each]), "weight": 2**at} for at, each in enumerate(map(str, dose["levels"]))]
    return Score.model_validate(
        {
            "name": "dosed",
            "form": "card",
            "outcome": "death",
            "link": {"kind": "logistic"},
            "scale": 0.1,
            "predictors": {"dose": dose, "ph": {"typical": 7, "missing": -9}},
            "terms": [*terms, {"term": "ph >= 7.35", "weight": 16}],
        }
    )


@pytest.mark.parametrize(
    "doses",
    [
        [0, 1.5, 100000, 0.00001, 9000000, 10, None],
        ["0E-10", "1.5000", "1e+05", "0.0000100", "9000000.00", "10.0", ""],
        ["0.000", "01.5", "0100000", "1e-05", "9e+06", "010", "."],
        pd.Categorical([0, 1.5, 100000, 0.00001, 9000000, 10, None]),
    ],
)
def test_a_number_finds_its_level_however_it_is_printed(dosed, doses, tmp_path):
    patients = pd.DataFrame({"dose": doses, "ph": ["-9.000"] * 4 + ["7", "-9.000", "7"]})
    assert list(dosed.tabulate(patients)["points"]) == [1, 2, 4, 8, 2, 0, 2]
    same(in_python(dosed, patients), dosed, patients)
    same(in_sqlite(dosed, patients), dosed, patients)
    same(in_r(dosed, patients, tmp_path), dosed, patients)


def test_a_widened_single_meets_its_cut(dosed, tmp_path):
    patients = pd.DataFrame({"dose": 0, "ph": [float(np.float32(7.35)), 7.3499999, None]})
    assert list(dosed.tabulate(patients)["points"]) == [17, 1, 1]
    same(in_python(dosed, patients), dosed, patients)
    same(in_r(dosed, patients, tmp_path), dosed, patients)
