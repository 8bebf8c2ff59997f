"""A number means the same in whatever type it is held."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest

from fedscore.data.columns import read_columns
from fedscore.data.drafting.column_types import describe_predictors
from fedscore.data.readers.tables import read_table
from fedscore.data.sites import read_sites
from fedscore.data.values.precision import as_written
from fedscore.errors import FedscoreWarning
from fedscore.monitoring.export_reader import read_export
from fedscore.scores.score import Score
from fedscore.study.predictor import Predictor

PH = [7.35, 7.3, np.nan]
SINGLE = pd.Series(PH, dtype="float32")
COLUMNS = {
    "float32": SINGLE,
    "float16": pd.Series(PH, dtype="float16"),
    "Float32": pd.Series(PH, dtype="Float32"),
    "Arrow float": pd.Series(PH, dtype="float[pyarrow]"),
    "Arrow halffloat": pd.Series(pd.arrays.ArrowExtensionArray(pa.array(np.array(PH, "float16"), from_pandas=True))),
    "Arrow dictionary": pd.Series(pd.arrays.ArrowExtensionArray(pa.array(SINGLE).dictionary_encode())),
    "Arrow decimal": pd.Series([Decimal("7.35"), Decimal("7.3"), None], dtype=pd.ArrowDtype(pa.decimal128(38, 10))),
    "category": SINGLE.astype("category"),
    "category of Float32": pd.Series(PH, dtype="Float32").astype("category"),
    "sparse": SINGLE.astype("Sparse[float32]"),
    "objects": pd.Series([np.float32(7.35), np.float16(7.3), None], dtype=object),
    "widened": SINGLE.astype(float),
}
CARD = Score.model_validate(
    {
        "name": "acidosis",
        "form": "card",
        "outcome": "death",
        "link": {"kind": "logistic"},
        "predictors": {"ph": {"typical": 7}},
        "terms": [{"term": "ph >= 7.35", "weight": 1}],
    }
)


def points(table):
    with pytest.warns(FedscoreWarning, match="no prediction"):
        return CARD.tabulate(table)["points"].tolist()


@pytest.mark.parametrize("held", COLUMNS)
def test_a_number_meets_its_cut_and_its_level(held):
    frame = pd.DataFrame({"ph": COLUMNS[held]})
    np.testing.assert_equal(read_columns(read_table(frame), {"ph": Predictor()})["ph"], PH)
    np.testing.assert_equal(
        read_columns(read_table(frame), {"ph": Predictor(levels=[7.3, 7.35])})["ph"], [1, 0, np.nan]
    )
    assert points(frame) == [1, 0, pd.NA]
    assert describe_predictors(frame)["ph"].levels in (None, ("7.3", "7.35"))


@pytest.mark.parametrize("held", ["float32", "float16", "Float32", "Arrow float", "Arrow decimal", "category"])
def test_so_it_does_in_parquet(held, tmp_path):
    pd.DataFrame({"id": [1, 2, 3], "ph": COLUMNS[held]}).to_parquet(path := tmp_path / "t.parquet")
    assert points(path) == [1, 0, pd.NA]


@pytest.mark.parametrize("held", ["float32", "widened"])
def test_so_it_does_in_stata_and_in_text(held, tmp_path):
    frame = pd.DataFrame({"id": [1, 2, 3], "ph": COLUMNS[held]})
    frame.to_stata(tmp_path / "t.dta")
    frame.to_csv(tmp_path / "t.csv")
    assert [points(tmp_path / name) for name in ("t.dta", "t.csv")] == [[1, 0, pd.NA]] * 2


def test_so_it_does_for_one_patient():
    row = pd.DataFrame({"ph": SINGLE, "age": 50.0}).iloc[0][["ph"]]
    for patient in (row, {"ph": np.float32(7.35)}, {"ph": np.float16(7.35)}):
        assert str(CARD.explain(patient)) == str(CARD.explain({"ph": 7.35}))


def test_only_widened_short_decimals_are_put_back():
    random = np.random.default_rng(0)
    short = np.array([float(f"{random.integers(-999_999, 999_999)}e-{random.integers(1, 12)}") for _ in range(5000)])
    np.testing.assert_equal(as_written(short.astype(np.float32).astype(float)), short)
    others = np.array([*short, *random.normal(size=5000), *np.arange(4096) / 1024, 7.3499999, 1e300, np.inf, np.nan])
    np.testing.assert_equal(as_written(others), others)


def test_decimals_are_levels_outcomes_and_sites(study_of, tmp_path):
    def decimals(*values):
        return pa.array(map(Decimal, values), pa.decimal128(38, 10))

    columns = {
        "grade": decimals("0", "1.5", "100"),
        "death": decimals("0", "1", "0"),
        "site": decimals("0", "10", "10"),
    }
    pyarrow.parquet.write_table(pa.table(columns), path := tmp_path / "t.parquet")
    for levels in ([0, 1.5, 100], ["0E-10", "1.5000000000", "100.0000000000"]):
        sites = read_sites(study_of({"grade": {"levels": levels, "other": "rest"}}, site="site"), path)
        found = {name: (list(each.columns["grade"]), list(each.outcome)) for name, each in sites.items()}
        assert found == {"0": ([0], [0]), "10": ([1, 2], [1, 0])}


def test_a_level_may_be_written_with_a_programs_exponent(write):
    dose = {"dose": Predictor(levels=[100000, 0, 300], other="rest")}
    assert list(read_columns(read_table(write("dose\n1e+05\n0E-10\n3E2\n")), dose)["dose"]) == [0, 1, 3]


def test_a_decimal_id_keeps_its_key_among_exported_patients(study_of):
    study, now = study_of(patient="id", date="day"), np.datetime64("2024-05-01")
    tables = [
        pd.DataFrame({"id": [each], "day": "2024-04-03", "age": 50, "death": 0}) for each in (Decimal("7.00"), "7.00")
    ]
    assert len({read_export(study, table, now).patients.patient[0] for table in tables}) == 1
