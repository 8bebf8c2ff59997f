from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fedscore.data.patient_ids import hashed_ids
from fedscore.errors import InputError
from fedscore.monitoring.export_reader import read_export
from fedscore.monitoring.outcome_windows import days
from fedscore.monitoring.patient_record import UNDOABLE, PatientRecord
from fedscore.study.study import Study

FIRST = np.datetime64("2020-01-01")


def taken(record, table, day, name=None):
    """The record after an export that was written on a day, by default under a name of its own."""
    export = read_export(record.study, table, FIRST + days(day))
    return record.with_export(replace(export, name=name or f"day {day}"))


def final(record):
    return record.patients.take(record.is_final(days(14)))


def assert_holds(record, table):
    held = final(record)
    found = pd.DataFrame({**held.columns, "y": held.outcome, "admitted": held.date})
    assert sorted(found.itertuples(index=False)) == sorted(table[list(found)].itertuples(index=False))


@pytest.fixture
def table(truth):
    """Twenty patients a day, for fifty days."""
    return truth.table(1000, 0)


@pytest.fixture(params=["id", None])
def record(request, truth):
    return PatientRecord.empty(truth.study().model_copy(update={"patient": request.param}))


with_ids = pytest.mark.parametrize("record", ["id"], indirect=True)
without_ids = pytest.mark.parametrize("record", [None], indirect=True)
under_either_name = pytest.mark.parametrize("name", ["first", "second"])


def test_a_patient_counts_only_from_an_export_written_after_their_window(record, table):
    early = taken(record, table[:600], 29)
    assert len(final(early)) == len(final(taken(early, table[:600], 200, "a copy"))) == 16 * 20


def test_overlapping_exports_count_each_patient_once(record, table):
    assert_holds(taken(taken(taken(record, table[:600], 100), table[400:], 101), table, 102), table)


def test_a_file_that_is_overwritten_with_later_patients_keeps_the_earlier_ones(record, table):
    for day in range(0, 45, 5):
        record = taken(record, table[20 * day : 20 * day + 200], 100 + day, "nightly")
    assert_holds(record, table)


def test_the_exports_of_two_wards_add_up_though_some_patients_look_alike(record, table):
    table = table.assign(b=0.0, c=0.0)
    assert_holds(taken(taken(record, table[::2], 100), table[1::2], 101), table)


@under_either_name
def test_a_correction_changes_the_row_but_an_older_export_does_not(record, table, name):
    corrected = table.assign(y=1 - table["y"])
    record = taken(taken(record, table, 100, "first"), corrected, 102, name)
    assert_holds(taken(record, table[:500], 101), corrected)


@with_ids
def test_a_blank_takes_back_only_what_its_own_file_said(record, table):
    record, blank = taken(record, table, 100, "first"), table.assign(y=np.nan)
    assert [len(final(taken(record, blank, 101, name))) for name in ("first", "second")] == [0, 1000]


@pytest.mark.parametrize("day", [100, 103], ids=["with its old time", "with a new time"])
@pytest.mark.parametrize("overwrites", [1, UNDOABLE + 2])
def test_copying_a_good_export_back_undoes_all_that_the_faulty_one_said(record, table, truth, day, overwrites):
    record = taken(record, table, 100, "export")
    for seed in range(1, overwrites + 1):
        faulty = pd.concat([table.assign(y=1), truth.table(50, seed)], ignore_index=True)
        record = taken(record, faulty, 102, "export")
    assert final(record).outcome.sum() >= 1000
    assert_holds(taken(record, table, day, "export"), table)


def test_a_good_export_that_comes_back_under_another_name_prevails(record, table):
    record = taken(taken(record, table, 100, "export"), table.assign(y=1), 101, "export")
    assert_holds(taken(record, table, 102, "restored"), table)


def test_a_column_that_is_corrected_in_every_row_adds_nobody(record, table):
    assert_holds(taken(taken(record, table.assign(a=table["a"] + 50), 100, "export"), table, 101, "export"), table)


@under_either_name
@pytest.mark.parametrize("shift", [-3, 3])
def test_corrected_dates_add_no_patients(record, table, name, shift):
    corrected = table.assign(admitted=table["admitted"].mask(table.index % 20 == 7, table["admitted"] + days(shift)))
    assert_holds(taken(taken(record, table, 100, "first"), corrected, 101, name), corrected)


@with_ids
def test_a_readmission_in_a_later_export_is_no_correction(record, table):
    again = table[:50].assign(admitted=table["admitted"] + days(60), a=9.5)
    assert_holds(taken(taken(record, table, 100, "monthly"), again, 130, "monthly"), pd.concat([table, again]))


@without_ids
@under_either_name
@pytest.mark.parametrize("hours", [0, 1], ids=["by day", "by hour"])
def test_without_ids_an_export_less_thirty_deaths_replaces_the_first(record, table, name, hours):
    table = table.assign(admitted=table["admitted"] + pd.to_timedelta(hours * (table.index % 20), "h"))
    fewer = table.drop(table[table["y"] == 1].sample(30, random_state=0).index)
    assert_holds(taken(taken(record, table, 100, "first"), fewer, 101, name), fewer)


@under_either_name
def test_a_mistyped_date_takes_no_earlier_patient_with_it(record, table, name):
    later = table[500:].assign(admitted=table["admitted"].mask(table.index == 700, FIRST + days(3)))
    assert_holds(taken(taken(record, table[:500], 100, "first"), later, 101, name), pd.concat([table[:500], later]))


def test_a_forgotten_export_gives_back_what_it_had_replaced(record, table):
    record = taken(taken(record, table, 100), table.assign(y=1), 101, "faulty")
    assert_holds(record.without_files({"faulty"}), table)


def test_a_table_that_is_exported_every_night_is_not_kept_every_time(record, table, tmp_path):
    for day in range(12):
        record = taken(record, table[: 780 + 20 * day], 100 + day)
    record.save(tmp_path / "record.parquet")
    record = PatientRecord.load(record.study, tmp_path / "record.parquet")
    assert len(record.rows) <= (UNDOABLE + 1) * len(table)
    assert_holds(record, table)


def test_a_day_sorted_by_outcome_is_shuffled(record, table):
    outcomes = final(taken(record, table.assign(admitted=FIRST).sort_values("y"), 100)).outcome
    assert outcomes[:500].mean() == pytest.approx(outcomes[500:].mean(), abs=0.08)


@with_ids
def test_an_export_pasted_in_twice_counts_once_and_a_row_added_below_corrects_it(record, table):
    corrected = table[:1].assign(a=9.5)
    assert_holds(taken(record, pd.concat([table, table, corrected]), 100), pd.concat([corrected, table[1:]]))


STUDY = Study(
    name="faults",
    patient="id",
    date="admitted",
    outcome={"kind": "survival", "column": "died", "event": 1, "non_event": 0, "time": "days", "horizon": 30},
    predictors={"dose": {"range": [0, 10]}, "smokes": {}, "sex": {"levels": ["f", "m"]}},
)
HEADER = "id,admitted,dose,smokes,sex,days,died\n"
SOUND = "A,05/01/2020,1.234,yes,f,3,1\nB,06/01/2020,2.125,no,m,,\n"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("X,01/25/2020,1,no,f,3,0", "is not a date"),
        ("X,,1,no,f,3,0", "is a missing date"),
        ("X,05/01/2030,1,no,f,3,0", "is in the future: the export was written on 2020-04-10"),
        ("X,05/01/2020,high,no,f,3,0", "is not a number"),
        ('X,05/01/2020,"11,5",no,f,3,0', "is outside the range"),
        ("X,05/01/2020,1.234.567,no,f,3,0", "is outside the range"),
        ("X,05/01/2020,inf,no,f,3,0", "is not a finite number"),
        ("X,05/01/2020,1,maybe,f,3,0", "is not a number"),
        ("X,05/01/2020,1,no,w,3,0", "is not one of the levels"),
        ("X,05/01/2020,1,no,f,-3,0", "is a negative time"),
        ("X,05/01/2020,1,no,f,3,7", "is not one of the outcome's declared values"),
        (",05/01/2020,1,no,f,3,0", "does not name a patient"),
        ("X,05/01/2020,1,no,f,3,0,0", "8 cells, but the header has 7"),
        ("X,05/01/2020,1", "3 cells, but the header has 7"),
        ("Total,,,,,,", "is a missing date"),
    ],
)
def test_a_faulty_row_is_named_and_changes_no_other(write, line, cause):
    now = FIRST + days(100)
    conventions = read_export(STUDY, write(f"{HEADER}Z,25/12/2019,0.5,no,m,9,0\n"), now).conventions
    export = read_export(STUDY, write(f"{HEADER}{SOUND}{line}\n"), now, conventions=conventions)
    assert export.faulty == 1
    assert any(cause in fault and "row 4" in fault for fault in export.faults), export.faults
    found = export.patients
    assert found.patient.tolist() == hashed_ids(["A", "B"]).tolist()
    assert found.date.astype("datetime64[D]").astype(str).tolist() == ["2020-01-05", "2020-01-06"]
    expected = [[1.234, 2.125], [1, 0], [0, 1], [3, np.nan], [1, np.nan]]
    assert np.array_equal([*found.columns.values(), found.time, found.outcome], expected, equal_nan=True)


def test_an_export_may_be_empty_or_repeat_its_header_but_not_lack_a_column(write):
    now = FIRST + days(100)
    assert len(read_export(STUDY, write(HEADER), now).patients) == 0
    assert len(read_export(STUDY, write(HEADER + HEADER + "Z,2019-12-25,0.5,no,m,9,0\n"), now).patients) == 1
    with pytest.raises(InputError, match="no column 'dose'"):
        read_export(STUDY, write(HEADER.replace("dose", "mg") + SOUND), now)


@pytest.mark.parametrize("finished", [False, True], ids=["seen at once", "seen much later"])
@pytest.mark.parametrize("name", ["first.csv", "second.csv"])
def test_an_export_that_stalls_in_its_last_cell_adds_nobody(record, table, tmp_path, finished, name):
    def read(path, content):
        (tmp_path / path).write_text(content)
        return read_export(record.study, tmp_path / path, FIRST + days(100), finished=finished)

    text = table[["a", "b", "c", "y", "admitted", "id"]].to_csv(index=False)
    record = record.with_export(read("first.csv", text[: text.index("P0-300") + 2]))
    assert len(final(record)) == 300 + finished
    assert_holds(record.with_export(read(name, text)), table)
