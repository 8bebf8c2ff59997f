"""Imputation in the study file, the report, the estimators, edits, a hospital's own score and monitoring."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from fedscore import ScoreClassifier, ScoreOrdinal, ScoreRegressor, ScoreSurvival, load_study
from fedscore.cli import build
from fedscore.data.sites import read_sites
from fedscore.development.editing.refitting import Draft, refit
from fedscore.errors import FedscoreWarning
from fedscore.federation.context import study_context
from fedscore.federation.local import LocalConsortium
from fedscore.monitoring.shadow.tracked_terms import TrackedTerms
from fedscore.recalibration.own_score import own_score
from fedscore.scores.predicting.table import tabulate
from fedscore.study.search import Search
from fedscore.study.study import Study, save_study
from fedscore.terms import parse

NAMES = ["lab", "sign", "other"]


@pytest.mark.parametrize("stated", [None, "imputed", "typical", "informative"])
def test_the_choice_survives_every_way_of_storing_a_study(stated, tmp_path):
    outcome, search = {"kind": "continuous", "column": "y"}, {"missing": stated} if stated else {}
    study = Study(name="gaps", outcome=outcome, predictors={"lab": {}}, search=search)
    save_study(study, tmp_path / "study.toml")
    for each in study, load_study(tmp_path / "study.toml"), Study.model_validate_json(study.to_json()):
        assert each.search.imputes == (stated in (None, "imputed"))
    assert Search.model_validate(dict(study.search)).missing == (stated or "imputed")


def test_the_command_imputes_by_default(draw, developed, tmp_path):
    table = draw(gaps="at a site", count=600)
    save_study(developed(table).study, tmp_path / "study.toml")
    table.to_csv(tmp_path / "patients.csv", index=False)
    files = [str(tmp_path / name) for name in ("study.toml", "patients.csv")]
    ran = CliRunner().invoke(build(), ["simulate", *files, "--out", str(tmp_path / "result")])
    assert "estimated from sign" in ran.output


@pytest.mark.parametrize("epsilon", [None, 4])
def test_the_report_shows_both_groups_unasked(draw, developed, epsilon, tmp_path):
    table = draw(gaps="in the well", count=9000)
    result = developed(table, select="validated", epsilon=epsilon, compare=True)
    complete, lacking = result.validation.by_missing
    assert lacking.patients == pytest.approx(table["lab"].isna().sum(), rel=0.1 * bool(epsilon))
    for figure in (each.figures["observed_to_expected"] for each in (complete, lacking)):
        assert figure.low < 1 < figure.high
    if not epsilon:
        result.save(tmp_path)
        page = html.unescape((tmp_path / "report.html").read_text("utf-8"))
        assert lacking.figures["observed_to_expected"].text() in page.partition('id="missing"')[2]


def test_an_empty_row_gets_no_risk(draw, developed):
    score = developed(draw(count=1500)).score
    patients = pd.DataFrame([[1, 1, 1], [None, 1, None], [None] * 3], columns=NAMES)
    with pytest.warns(FedscoreWarning, match="row 2: There is no prediction where every one"):
        tabulated = score.tabulate(patients)
    assert (tabulated["risk"].isna().tolist(), tabulated["missing"].tolist()) == ([False, False, True], [0, 2, 3])
    assert score.explain(dict.fromkeys(NAMES)).prediction is None
    assert score.explain({"sign": 1}).prediction == pytest.approx(tabulated["risk"][1])
    exec(score.export("python"), module := {})
    np.testing.assert_allclose([module["predict"](row) for row in patients.to_dict("records")], tabulated["risk"])


def test_a_printed_score_promises_no_risk_for_an_empty_row(draw, developed):
    table = draw(count=1500)
    assert "no result if nothing was measured" in str(developed(table, form="card", max_terms=4).score)
    for form, row in ("card", "not measured +no result"), ("linear", "lab +no result"):
        score = developed(table.drop(columns=NAMES[1:]), form=form).score
        assert re.search(row, str(score))
        (note,) = tabulate(score, table[["lab"]]).notes
        assert "no prediction" in note


@pytest.mark.parametrize("form", ["card", "linear"])
def test_cause_specific_hazards_impute_for_the_patients_to_come(draw, form):
    table = draw("competing", gaps="none", count=3000, skewed=True)
    X, y = table[NAMES], table[["time", "y"]].rename(columns={"y": "event"})
    score = ScoreSurvival(form, horizon=1, competing=[2], hazards="cause-specific", select="best").fit(X, y).model_
    assert score.predict(X.assign(lab=np.nan)).mean() == pytest.approx(score.predict(X).mean(), rel=0.1)
    (note,) = (each for each in tabulate(score, X.assign(lab=np.nan)).notes if "missing" in each)
    assert note.endswith('gets the points for "not measured".' if form == "card" else "is imputed.")


@pytest.mark.parametrize("form", ["card", "linear"])
def test_an_estimator_gives_an_empty_row_the_average(draw, form):
    empty, table = pd.DataFrame(np.nan, [0], NAMES), draw("ordinal", count=1500)
    X, y = table[NAMES], table["y"]
    settings = {"form": form, "select": "best"}
    assert ScoreClassifier(**settings).fit(X, y == 2).predict_proba(empty)[0, 1] == pytest.approx(np.mean(y == 2), 0.01)
    assert ScoreRegressor(**settings).fit(X, 1.0 * y).predict(empty)[0] == pytest.approx(y.mean(), 0.01)
    assert ScoreOrdinal(**settings).fit(X, y).predict_proba(empty).sum() == pytest.approx(1)


@pytest.mark.parametrize("gaps", ["in the well", "at a site"])
@pytest.mark.parametrize("form", ["card", "formula"])
def test_an_edit_keeps_both_groups_calibrated(draw, developed, observed_over_expected, form, gaps):
    table = draw(gaps=gaps)
    result, steps = developed(table), [f"{name} >= {cut}" for name in NAMES[:2] for cut in (-0.5, 0.5)]
    draft = Draft(form, dict.fromkeys(map(parse, steps if form == "card" else NAMES), 0), {})
    editing = refit(study_context(result.study, result.binning), draft, "linear", result.score, None)
    edit = LocalConsortium(result.study, read_sites(result.study, table), 0).run(editing, "", result.binning)
    np.testing.assert_allclose(observed_over_expected(edit.score, table), 1, atol=0.1 if form == "card" else 0.06)


def test_a_hospitals_own_score_and_the_shadow_impute_as_the_shared_one_does(draw, developed, observed_over_expected):
    result, local = developed(draw()), draw(count=30_000, seed=1, site_effect=1).query("site == 'c'")
    shared = result.score.model_copy(update={"spread": None})
    own = own_score(shared, read_sites(result.study, local)["c"], result.study, "c")
    assert own.imputation.terms == shared.imputation.terms
    np.testing.assert_allclose(observed_over_expected(own, local), 1, atol=0.06)
    tracked = TrackedTerms.of(shared)
    np.testing.assert_allclose(
        tracked.regression(shared, tracked.coefficients(shared)).predict(local), shared.predict(local)
    )
