"""A score names the class that it predicts."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import fedscore
from fedscore.errors import InputError
from fedscore.monitoring.outcome_windows import check_monitorable
from fedscore.scores.exports import TARGETS
from fedscore.study.study import Study

RANDOM = np.random.default_rng(0)
X = pd.DataFrame({"age": RANDOM.normal(65, 10, 600).round()})
DIED = (X["age"] - 65) / 5 - 1 + RANDOM.logistic(size=600) > 0
TABLE = X.assign(death=np.where(DIED, "died", "survived"), days=RANDOM.exponential(30, 600).round(), site=X.index % 3)


def study(event, non_event, column="death", form="card", **outcome):
    outcome = {"kind": "binary", "column": column, "event": event, "non_event": non_event} | outcome
    return Study(
        name="s", site="site", outcome=outcome, predictors={"age": {}}, search={"forms": [form], "select": "best"}
    )


def classifier(died, survived, form="card", name="death"):
    y = pd.Series(np.where(DIED, died, survived), name=name)
    return fedscore.ScoreClassifier(form, select="best").fit(X, y).model_


@pytest.mark.parametrize(
    ("died", "survived", "title", "of_death"),
    [
        ("died", "survived", "Probability that death = died", True),
        ("ill", "well", "Probability that death = well", False),
        ("dead", "alive", "Probability that death = dead", True),
        (2, 1, "Probability that death = 2", True),
        (1, 2, "Probability that death = 2", False),
        (1, 0, "Risk of death", True),
        (1, -1, "Risk of death", True),
        (True, False, "Risk of death", True),
        ("Yes", "No", "Risk of death", True),
    ],
)
def test_a_classifier_s_title_is_the_class_whose_probability_it_gives(died, survived, title, of_death):
    score = classifier(died, survived)
    assert str(score).startswith(f"{title}: a card")
    assert score.predict(X).mean() == pytest.approx((of_death == DIED).mean(), abs=0.01)


@pytest.mark.parametrize("form", ["card", "formula", "linear"])
def test_the_file_the_explanation_and_every_export_name_the_class(form, tmp_path):
    classifier("ill", "well", form).save(tmp_path / "score.json")
    score = fedscore.load(tmp_path / "score.json")
    for text in (str(score.explain({"age": 70})), *map(score.export, TARGETS)):
        assert "Probability that death = well" in text
        assert "Risk of death" not in text


def test_a_line_break_in_a_class_does_not_end_sql_s_comment():
    score = classifier("ill", "well\nat discharge")
    with closing(sqlite3.connect(":memory:")) as database:
        X.to_sql("patients", database)
        np.testing.assert_allclose(pd.read_sql(score.export("sql"), database)["risk"], score.predict(X))


def test_a_study_s_result_and_report_name_the_class(tmp_path):
    result = fedscore.develop(study(0, 1), TABLE.assign(death=1 * DIED))
    result.save(tmp_path)
    report = (tmp_path / "report.html").read_text("utf-8")
    for text in (str(result), report):
        assert "Probability that death = 0" in text
        assert "Risk of death" not in text
    assert f"{(~DIED).sum()} had the event (death = 0)" in report


def test_a_time_to_an_event_and_a_grade_are_named():
    timed = study("survived", "died", form="linear", kind="survival", time="days", horizon=30)
    assert str(fedscore.develop(timed, TABLE).score).startswith("Probability that death = survived by 30 days")
    graded = fedscore.ScoreOrdinal("linear").fit(X, TABLE["death"]).model_
    assert str(graded).startswith("Probability that death = survived:")
    assert graded.predict(X).mean() == pytest.approx(1 - DIED.mean(), abs=0.01)


def test_a_score_is_not_validated_or_monitored_against_the_opposite_event():
    surviving, dying = fedscore.develop(study("survived", "died"), TABLE).score, classifier(1, 0)
    for score, opposite in ((surviving, study("died", "survived")), (dying, study(0, 1))):
        with pytest.raises(InputError, match="but the study's event is"):
            check_monitorable(opposite, score)
    for score in (surviving, surviving.model_copy(update={"outcome": "y"})):
        with pytest.raises(InputError, match="is 'survived', but the study's event is 'died'"):
            fedscore.validate(score, study("died", "survived"), TABLE)
    for score, same, table in (
        (surviving, study("survived", "died"), TABLE),
        (dying, study(0, 1, "alive"), TABLE.assign(alive=1 - DIED)),
        (dying, study(2, 1), TABLE.assign(death=1 + DIED)),
    ):
        validated = fedscore.validate(score, same, table, note=lambda text: None)
        assert validated.validation.external.pooled["auc"].value > 0.8
