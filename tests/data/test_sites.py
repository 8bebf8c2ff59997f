import numpy as np
import pandas as pd
import pytest

from fedscore.data.sites import read_site, read_sites

SURVIVAL = {"kind": "survival", "column": "death", "time": "days", "event": 2, "non_event": 1}


def test_one_table_splits_into_the_same_cohorts_as_a_table_a_site(study_of, write):
    study = study_of({"age": {}, "sex": {"levels": ["f", "m"]}}, site="site")
    whole = read_sites(study, write("site,age,sex,death\nb,50,f,1\nNA,,m,0\nB ,60,m,0\nb,70,m,0\n"))
    files = [write("age,sex,death\n50,f,1\n60,m,0\n70,m,0\n", "b.csv"), write("death,sex,age\n0,m,\n", "NA.csv")]
    apart = read_sites(study, files)
    assert list(whole) == list(apart) == ["NA", "b"]
    assert [cohort.digest for cohort in whole.values()] == [cohort.digest for cohort in apart.values()]


def test_site_names_stay_distinct(study_of, write, refusal, tmp_path):
    (tmp_path / "b").mkdir()
    first, second = (write("age,death\n50,1\n", name) for name in ("t.csv", "b/t.csv"))
    assert len(read_sites(study_of(), [first, second])) == 2
    assert "twice" in refusal(read_sites, study_of(), [first, first])


def test_only_the_declared_outcome_codes_pass(study_of, refusal):
    codings = {"a": [1, 0], "b": ["yes", "no"], "c": [1, 2], "d": [1, None], "e": [True, False]}
    frames = {name: pd.DataFrame({"age": 50, "death": codes}) for name, codes in codings.items()}
    faults = refusal(read_sites, study_of(), frames).splitlines()
    assert [fault[0] for fault in faults] == list("bbcd")
    assert "'2' is not one of the outcome's declared values" in faults[2]
    assert "missing outcome" in faults[3]


def test_death_coded_two_is_never_misread(study_of, refusal):
    frame = pd.DataFrame({"age": 50, "death": [2, 1], "days": [0, 30]})
    cohort = read_site(study_of(outcome=SURVIVAL), frame)
    assert (list(cohort.outcome), list(cohort.time)) == ([1, 0], [0, 30])
    assert "'2' is not one of" in refusal(read_site, study_of(), frame)
    assert "'-3' is a negative time" in refusal(read_site, study_of(outcome=SURVIVAL), frame.assign(days=[-3, 1]))
    assert "missing value" in refusal(read_site, study_of(outcome=SURVIVAL), frame.assign(days=[None, 1]))


@pytest.mark.parametrize(
    ("outcome", "expected"),
    [
        (SURVIVAL | {"kind": "competing", "competing": [3, 4]}, [2, 0, 1]),
        ({"kind": "ordinal", "column": "death", "levels": [4, 3, 2, 1]}, [1, 3, 2]),
        ({"kind": "continuous", "column": "death"}, [3, 1, 2]),
    ],
)
def test_each_kind_of_outcome_is_coded(study_of, outcome, expected):
    frame = pd.DataFrame({"age": 50, "death": [3, 1, 2], "days": 9})
    assert list(read_site(study_of(outcome=outcome), frame).outcome) == expected


def test_the_outcome_cannot_come_in_as_a_predictor_by_another_spelling(study_of, refusal):
    assert "read both as" in refusal(read_site, study_of({"Death": {}}), pd.DataFrame({"death": [0, 1]}))


def test_a_catch_all_is_reported(study_of):
    notes = []
    study = study_of({"type": {"levels": ["a"], "other": "other"}})
    read_sites(study, {"Leeds": pd.DataFrame({"type": ["a", "q", "q"], "death": 0})}, note=notes.append)
    assert notes == ["Leeds, column 'type': 2 rows count as 'other': 'q'"]


def test_a_patient_may_return_but_not_be_copied(study_of, refusal):
    frame = pd.DataFrame({"id": ["007", "7", "007"], "age": [50, 50, 51], "death": 0})
    assert list(read_site(study_of(patient="id"), frame).patient_numbers) == [0, 1, 0]
    assert "rows 0, 2: '007' is a duplicate" in refusal(read_site, study_of(patient="id"), frame.assign(age=50))


@pytest.mark.parametrize(
    "dates",
    [
        ["2024-04-03", "2024-12-31"],
        ["03/04/2024", "31/12/2024"],
        ["4/3/24", "12/31/24"],
        ["3.4.2024 00:00", "31.12.2024"],
        ["3 Apr 2024", "December 31, 2024"],
        ["03APR2024", "2024/12/31"],
        [20240403, 20241231],
        ["2024-04-03T02:00+02:00", "2024-12-31T00:00Z"],
        pd.to_datetime(["2024-04-03", "2024-12-31"]),
    ],
)
def test_spellings_of_dates(study_of, dates):
    cohort = read_site(study_of(date="day"), pd.DataFrame({"age": 50, "death": 0, "day": dates}))
    np.testing.assert_equal(cohort.date, np.array(["2024-04-03", "2024-12-31"], "datetime64[s]"))


@pytest.mark.parametrize(
    ("dates", "cause"),
    [
        (["03/04/2024"], "ambiguous"),
        (["13/04/2024", "04/13/2024"], "ambiguous"),
        (["31/02/2024"], "not a date"),
        (["2024-13-01"], "not a date"),
        (["today"], "not a date"),
        ([None], "missing date"),
    ],
)
def test_doubtful_dates_are_refused(study_of, refusal, dates, cause):
    assert cause in refusal(read_site, study_of(date="day"), pd.DataFrame({"age": 50, "death": 0, "day": dates}))


def test_a_mapping_brings_a_site_into_line(study_of, write):
    study = study_of({"temp": {"range": [30, 45]}, "sex": {"levels": ["female", "male"]}}, date="day")
    mapping = """
        [table]
        names = ["Fieber", "sex", "Tod", "day"]
        missing = 999
        dates = "day first"
        [columns]
        temp = { name = "Fieber", factor = 0.5555555555555556, offset = -17.77777777777778 }
        sex = { values = { w = "female", m = "male" }, missing = "u" }
        death = { name = "Tod", values = { 1 = 0, 2 = 1 } }
    """
    cohort = read_site(study, write("98,6;W;2;03/04/2024\n999;u;1;03/04/2024\n"), write(mapping, "mapping.toml"))
    clean = read_site(study, write("temp,sex,death,day\n37,female,1,2024-04-03\n,,0,2024-04-03\n"))
    assert cohort.digest == clean.digest
    np.testing.assert_equal(cohort.date, clean.date)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [("agee = { factor = 2 }", "did you mean 'age'"), ("death = { values = { 1 = 5 } }", "mapping gives '5'")],
)
def test_a_slip_in_a_mapping_is_refused(study_of, write, refusal, entry, cause):
    assert cause in refusal(read_site, study_of(), write("age,death\n50,1\n"), write(f"[columns]\n{entry}", "m.toml"))


def test_a_repeated_id_must_be_declared_if_it_is_the_patients(study_of, refusal):
    notes, table = [], pd.DataFrame({"MRN": [1, 2, 2, 3], "ward": 1, "age": 50, "death": 0})
    assert "declare it as `patient`" in refusal(read_site, study_of(), table)
    read_site(study_of(), table.rename(columns={"MRN": "family_id"}), note=notes.append)
    assert [note.split(": ")[0] for note in notes] == ["the table, column 'family_id'"]
