import numpy as np
import pandas as pd
import pytest

from fedscore.data.columns import read_columns
from fedscore.data.drafting.outcome import OutcomeOptions
from fedscore.data.drafting.study import draft_study
from fedscore.data.readers.tables import read_table
from fedscore.monitoring.outcome_windows import require_time_unit, window
from fedscore.scores.links import Hazards
from fedscore.study.bins import Variable
from fedscore.study.layout import Measurements
from fedscore.study.outcome import Declaration
from fedscore.study.predictor import Predictor
from fedscore.study.study import Study, load_study, save_study
from fedscore.validation.external.adapting import adapt
from fedscore_simulations.replay.periods import read_calendar


def outcome(time="time", unit=None):
    return Declaration(kind="survival", column="death", event=1, non_event=0, time=time, unit=unit)


def link(unit):
    return Hazards(horizons=[5], event_free=[0.8], unit=unit)


@pytest.mark.parametrize(
    ("spellings", "unit", "days"),
    [
        (["yrs", "y", "Years", "yr.", "year(s)", "years since surgery"], "years", 1826.25),
        (["mo", "Months", "mths"], "months", 152.1875),
        (["wk", "w"], "weeks", 35),
        (["d", " Day"], "days", 5),
        (["h", "hrs"], "hours", 5 / 24),
        (["min"], "minutes", 5 / 1440),
    ],
)
def test_every_spelling_is_the_one_unit(spellings, unit, days):
    for spelling in spellings:
        declared = outcome("days", spelling)
        assert window(declared, (5,)) / np.timedelta64(1, "D") == pytest.approx(days)
        assert link(spelling).title("death") == f"Risk of death by 5 {unit}"
        assert link(spellings[0]).declaring(declared).time_unit == unit
        assert link(spelling).declaring(outcome()).time_unit == unit
        assert Measurements(index="admitted", unit=spelling).unit == unit


@pytest.mark.parametrize(
    ("name", "unit"),
    [
        ("fu_yrs", "years"),
        ("OS (months)", "months"),
        ("daysToDeath", "days"),
        ("pyears", "years"),
        ("survmonth", "months"),
        ("os_mo", "months"),
        ("days_to_death_5year", "days"),
        ("time_90day", None),
        ("five_year_time", None),
        ("time_to_second_event", None),
        ("mortality_time", None),
    ],
)
def test_a_time_columns_name_may_give_the_unit(name, unit):
    assert outcome(name).time_unit == unit


@pytest.mark.parametrize("unit", ["m", "cycles", "half-years", "100 days"])
def test_an_unknown_unit_is_stored_as_it_is_but_never_used(study_of, refusal, tmp_path, unit):
    study = study_of(outcome=outcome(unit=unit))
    assert Study.model_validate_json(study.to_json()).outcome.unit == unit
    assert link(unit).title("death").endswith(f"5 {unit}")
    save_study(study, tmp_path / "study.toml")
    assert f"study.toml: outcome: the `unit` {unit!r}" in refusal(load_study, tmp_path / "study.toml")
    assert repr(unit) in refusal(window, study.outcome, (5,))
    assert repr(unit) in refusal(link(unit).declaring, outcome("days"))


def test_loading_keeps_the_spelling_and_so_the_fingerprint(study_of, tmp_path):
    save_study(study := study_of(outcome=outcome(unit="Yrs")), tmp_path / "study.toml")
    assert load_study(tmp_path / "study.toml").to_json() == study.to_json()


def test_different_units_are_refused(refusal):
    assert "in years, but the study's times are in days" in refusal(link("y").declaring, outcome("fu_days"))


def test_monitoring_does_not_start_without_a_unit(study_of, refusal):
    table = pd.DataFrame({"age": 50, "death": 0, "time": 1, "admitted": ["2020-01-01", "2021-01-01"]})
    assert "'time' has no unit" in refusal(require_time_unit, outcome())
    assert "'time' has no unit" in refusal(read_calendar, study_of(outcome=outcome()), table, "admitted", 0, print)


def test_a_predictors_unit_of_time_has_the_same_spellings(refusal):
    assert adapt("age", Variable(unit="yrs"), Predictor(unit="Years"))[0].unit == "yrs"
    assert "'months'" in refusal(adapt, "age", Variable(unit="yrs"), Predictor(unit="months"))
    age = {"age": Predictor(unit="y")}
    assert list(read_columns(read_table(pd.DataFrame({"age": ["70 yrs", "8Y", "9"]})), age)["age"]) == [70, 8, 9]
    assert "'8 mo'" in refusal(read_columns, read_table(pd.DataFrame({"age": ["8 mo"]})), age)


def test_a_draft_declares_the_unit(refusal):
    table = pd.DataFrame({"age": [50, 60, 71], "death": [0, 1, 0], "fu_yrs": [1, 2, 3]})
    assert draft_study(table, OutcomeOptions("death", time="fu_yrs")).outcome.unit == "years"
    assert draft_study(table, OutcomeOptions("death", time="fu_yrs", unit="mo")).outcome.unit == "months"
    assert "'m'" in refusal(draft_study, table, OutcomeOptions("death", time="fu_yrs", unit="m"))
