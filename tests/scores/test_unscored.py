"""A level that too few patients had gets no prediction, wherever the score is used."""

import io
import shutil
import sqlite3
import subprocess
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import fedscore
from fedscore.data.sites import read_sites
from fedscore.errors import InputError
from fedscore.monitoring.messages import MonitorRequest
from fedscore.monitoring.site_monitor import SiteMonitor
from fedscore.monitoring.versions import Version
from fedscore.scores.predicting.csv_output import write_csv
from fedscore.scores.predicting.scale import Scale
from fedscore.scores.predicting.table import tabulate
from fedscore.scores.score import Score
from fedscore.study.study import Study
from fedscore_server.monitoring.registry import Registry
from fedscore_simulations.replay.monitoring import MonitoringSimulation

SAID = "There is no prediction where ward is burns"
PATIENTS = pd.DataFrame({"ward": ["surgical", "burns", None]})
WARD = {"levels": ["medical", "surgical", "burns"], "typical": "medical", "unscored": ["burns"]}


@pytest.fixture(params=["card", "formula", "linear"])
def score(request):
    terms = [{"term": 'ward in ["medical", "burns"]', "weight": 0}, {"term": 'ward == "surgical"', "weight": 2}]
    made = Score(outcome="death", form=request.param, intercept=-2, terms=terms, predictors={"ward": WARD})
    return Score.model_validate_json(made.with_bands([{"name": "low"}, {"name": "high", "from_risk": 0.3}]).to_json())


def test_a_table_has_a_blank_row_and_a_note(score):
    tabulated, out = tabulate(score, PATIENTS, scale=Scale(0, 10)), io.BytesIO()
    write_csv(tabulated.frame, out)
    _, surgical, burns, _ = out.getvalue().decode().splitlines()
    assert surgical == ("0.5,2,high,5,0" if score.form == "card" else "0.5,high,5,0")
    assert burns.strip(",") == "0"
    assert SAID in tabulated.unscored[0]


@pytest.mark.parametrize("score", ["formula"], indirect=True)
def test_a_lone_column_keeps_its_rows(score):
    out = io.BytesIO()
    write_csv(tabulate(score, PATIENTS).frame[["risk"]], out)
    np.testing.assert_allclose(pd.read_csv(io.BytesIO(out.getvalue()))["risk"], [0.5, np.nan, np.nan])


def test_an_explanation_is_refused(score):
    with pytest.raises(InputError, match=SAID):
        score.explain({"ward": "Burns"})


@pytest.mark.parametrize("to", ["text", "markdown", "latex", "html"])
def test_written_forms_say_so(score, to):
    assert SAID in score.export(to)
    assert to == "html" or score.export(to).count("burns") == 1


def test_sql_gives_null(score):
    with closing(sqlite3.connect(":memory:")) as database:
        PATIENTS.to_sql("patients", database, index=False)
        found = pd.read_sql(score.export("sql"), database)
    assert found.pop("missing").tolist() == [0, 0, 1]
    assert found.isna().all(axis=1).tolist() == found.isna().any(axis=1).tolist() == [False, True, True]


def test_python_raises(score):
    module = {}
    exec(score.export("python"), module)
    assert module["predict"]({"ward": "surgical"}) == 0.5
    with pytest.raises(ValueError, match=SAID):
        module["predict"]({"ward": "burns"})


@pytest.mark.skipif(not shutil.which("Rscript"), reason="R is not installed")
def test_r_gives_na_and_warns(score, tmp_path):
    call = 'cat(rowSums(!is.na(score(data.frame(ward = c("surgical", "burns", NA))))) > 1)'
    (file := tmp_path / "score.R").write_text(f"{score.export('r')}\n{call}")
    ran = subprocess.run(["Rscript", "--vanilla", file], capture_output=True, text=True, check=True)
    assert ran.stdout == "TRUE FALSE FALSE"
    assert SAID in ran.stderr


@pytest.mark.parametrize("score", ["card"], indirect=True)
def test_the_calculator_shows_no_result(score, page, tmp_path):
    (file := tmp_path / "score.html").write_text(score.export("html"), encoding="utf-8")
    page.goto(file.as_uri())
    page.select_option("[data-field]", label="burns")
    assert SAID in page.text_content("#problem")
    assert page.text_content("#main") == page.text_content("#band") == ""


@pytest.mark.parametrize("wrong", [{"unscored": ["burn"]}, {"typical": "burns"}])
def test_a_file_names_only_its_own_levels(wrong):
    with pytest.raises(ValueError, match="`unscored`"):
        Score(outcome="death", form="card", predictors={"ward": WARD | wrong})


def test_hospitals_develop_validate_and_monitor_with_such_patients(tmp_path):
    random = np.random.default_rng(0)
    ward = random.permutation(np.repeat(WARD["levels"], [400, 291, 9]))
    table = pd.DataFrame({"ward": ward, "death": 1 * (random.random(700) < 0.1 + 0.4 * (ward != "medical"))})
    outcome = {"kind": "binary", "column": "death", "event": 1, "non_event": 0}
    study = Study(name="wards", outcome=outcome, predictors={"ward": {"levels": WARD["levels"]}})
    tables, notes = {f"site {start}": table.iloc[start::3] for start in range(3)}, []
    result = fedscore.develop(study, tables, form="card", note=notes.append)
    result.save(tmp_path)
    assert result.binning.predictors["ward"].groups == (("medical", "burns"), ("surgical",))
    assert result.validation.cross_validation.within_site["auc"].value > 0.65
    assert SAID in (tmp_path / "report.html").read_text(encoding="utf-8")
    assert SAID in str(result.front.comparator.score)

    validation = fedscore.validate(result.score, study, tables, note=notes.append).validation
    assert validation.patients == 700
    assert "Any such patients stay in these figures" in validation.notes[0]

    cohort = read_sites(study, tables)["site 0"]
    request = MonitorRequest(decision=1, version=Version(number=1, score=result.score, reason="first"))
    monitor = SiteMonitor("site 0", study, cohort, request, 1 * (np.arange(len(cohort)) >= 100))
    assert np.isfinite(monitor.stream.expected).all()
    assert monitor.report().fault is None

    worse = table.assign(death=table["death"] | (random.random(700) < 0.3))
    cohorts = read_sites(study, {"north": worse.iloc[::2], "south": worse.iloc[1::2]})
    with Registry(None) as registry:
        registry.deploy(result.score, "the committee", "first")
        monitoring = MonitoringSimulation(
            study, registry, {name: own.take(np.arange(0)) for name, own in cohorts.items()}
        )
        monitoring.advance(cohorts)
        candidate = registry.version(2)
    assert SAID in str(candidate.score)
