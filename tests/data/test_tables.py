import gzip

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from fedscore.data.columns import identifiers, read_columns
from fedscore.data.readers import delimited, table
from fedscore.data.readers.tables import read_table
from fedscore.errors import InputError
from fedscore.study.layout import Layout
from fedscore.study.predictor import Predictor

PREDICTORS = {"age": Predictor(), "creatinine": Predictor(), "ward": Predictor(levels=["Réa", "None"])}
CLEAN = "id,age,creatinine,ward\n00123,61,1.25,Réa\n00124,,0.9,None\n00125,80,1.125,\n"
EXPECTED = {"age": [61, np.nan, 80], "creatinine": [1.25, 0.9, 1.125], "ward": [0, 1, np.nan]}
FRAME = pd.DataFrame({"id": ["00123", "00124", "00125"]} | EXPECTED | {"ward": ["Réa", "None", ""]})


def assert_clean(path, layout=None):
    read = read_table(path, layout, expected=PREDICTORS)
    np.testing.assert_equal(read_columns(read, PREDICTORS), {name: np.array(each) for name, each in EXPECTED.items()})
    assert identifiers(read, "id") == ["00123", "00124", "00125"]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", ").replace("Réa", '"Réa"'),
        CLEAN.replace("\n", "\r\n").encode("cp1252"),
        CLEAN.replace("\n", "\r"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        "Export; ward 3, May\nBy:,IT\n\n" + CLEAN,
        CLEAN.replace("\n00124", "\n\n,,,\n  \n00124") + "\n\n",
        CLEAN.replace("\n", ",\n").replace("ward,", "ward"),
        CLEAN.replace("ward", "ward,"),
        CLEAN.upper().replace("AGE", " Age ").replace("RÉA", " RÉA"),
        CLEAN.replace(",,", ",N/A,").replace(",\n", ",?\n"),
        CLEAN.replace("00124,,", '00124,"\n",'),
    ],
)
def test_text_as_people_save_it_gives_the_clean_result(write, content):
    assert_clean(write(content))


@pytest.mark.parametrize(
    ("suffix", "save"),
    [
        ("csv.gz", lambda path: FRAME.to_csv(path, index=False)),
        ("parquet", lambda path: FRAME.set_index("id").to_parquet(path)),
        ("xlsx", lambda path: FRAME.to_excel(path, index=False, startrow=2, startcol=1)),
        ("dta", lambda path: FRAME.astype({"creatinine": "float32"}).to_stata(path, write_index=False, version=118)),
        ("sav", lambda path: pyreadstat.write_sav(FRAME, str(path))),
        ("xpt", lambda path: pyreadstat.write_xport(FRAME, str(path))),
    ],
)
def test_every_format_gives_the_clean_result(tmp_path, suffix, save):
    save(tmp_path / f"table.{suffix}")
    assert_clean(tmp_path / f"table.{suffix}")


def test_declared_names_stand_in_for_a_header(write):
    layout = Layout(names=["id", "age", "creatinine", "ward"])
    assert_clean(write(CLEAN.split("\n", 1)[1]), layout)
    assert_clean(write(CLEAN), layout)


def test_a_declared_encoding_is_used(write):
    path = write("ward\nPłuca\n".encode("cp1250"))
    assert identifiers(read_table(path, Layout(encoding="cp1250")), "ward") == ["Płuca"]


def test_the_sheet_is_found_or_declared_but_never_guessed(tmp_path, refusal):
    with pd.ExcelWriter(path := tmp_path / "book.xlsx") as workbook:
        pd.DataFrame({"notes": ["a"]}).to_excel(workbook, sheet_name="About")
        FRAME.to_excel(workbook, sheet_name="Patients", index=False)
    assert_clean(path)
    assert read_table(path, Layout(sheet="about")).header[1] == "notes"
    assert "'About', 'Patients'" in refusal(read_table, path)
    assert "did you mean 'Patients'" in refusal(read_table, path, Layout(sheet="Patient"))


def test_value_labels_and_their_codes_both_match(tmp_path):
    labels = {"sex": {1: "male", 2: "female"}, "age": {999: "Refused"}}
    frame = pd.DataFrame({"sex": [2, 1], "age": [999, 40]})
    pyreadstat.write_sav(frame, str(path := tmp_path / "t.sav"), variable_value_labels=labels)
    for levels in (["male", "female"], [1, 2]):
        columns = read_columns(read_table(path), {"sex": Predictor(levels=levels), "age": Predictor()})
        np.testing.assert_equal(columns, {"sex": np.array([1, 0]), "age": np.array([np.nan, 40])})


def test_rows_are_numbered_as_in_the_file(write):
    assert list(read_table(write("Title\n\na,b\n1,2\n\n \n3,4\n")).rows) == [4, 7]


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("", "t.csv", "empty"),
        ("a,b\n", "t.csv", "no rows"),
        ("1,2\n3,4\n", "t.csv", "no header"),
        ("a,b\n1,2\n3\n4,5\n", "t.csv", "row 3: 1 cells"),
        ("a,b\n1,2\na,b\n3,4\n", "t.csv", "row 3: the header is repeated"),
        ("a,b\n1,2\nTotal,2\n", "t.csv", "row 3: this is a total"),
        ('a,b\n1,"tall\n2,x\n3,y\n', "t.csv", "row 2: a quotation mark"),
        (bytes(range(256)) * 9, "t.csv", "not a table"),
        (gzip.compress(CLEAN.encode())[:40], "t.csv.gz", "Truncated"),
        (CLEAN, "t.xlsx", "not a workbook"),
        (CLEAN, "t.parquet", "Parquet"),
        (CLEAN, "t.sav", "cannot be read"),
    ],
    ids=lambda given: given[:20] if isinstance(given, str) else "bytes",
)
def test_a_broken_file_is_refused_by_name_and_cause(write, refusal, content, name, cause):
    message = refusal(read_table, write(content, name))
    assert name in message
    assert cause in message


def test_limits_are_refused(write, refusal, monkeypatch):
    assert "limit is 10,000" in refusal(read_table, write(",".join(f"c{at}" for at in range(10_001))))
    monkeypatch.setattr(table, "MOST_ROWS", 2)
    assert "3 rows" in refusal(read_table, write(CLEAN))
    monkeypatch.setattr(delimited, "MOST_TEXT_BYTES", 20)
    assert "limit of 20 bytes" in refusal(read_table, write(gzip.compress(CLEAN.encode()), "t.csv.gz"))


def test_symbols_survive_each_usual_encoding(write):
    random = np.random.default_rng(0)
    for _ in range(40):
        cells = list(random.choice(["âge", "µmol/L", "°C", "?", "<0.1", "---", "ÉÈÀ", "€", "±", "m²", "Ø"], 3))
        for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252"):
            assert identifiers(read_table(write("\n".join(["x", *cells]).encode(encoding))), "x") == cells


def test_a_wide_table_is_read(write):
    names = [f"a_long_name_for_one_of_a_great_many_columns_{at}" for at in range(3000)]
    assert read_table(write(",".join(names) + "\n" + ",".join("1" * 3000))).header == tuple(names)


def test_a_ragged_row_is_named_in_a_file_that_is_read_in_many_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr("fedscore.data.readers.delimited._BLOCK", 1000)
    path = tmp_path / "long.csv"
    path.write_text("a,b\n" + "1,2\n" * 5000 + "1,2,3\n" + "1,2\n" * 10)
    with pytest.raises(InputError, match="row 5002: 3 cells"):
        read_table(path)
