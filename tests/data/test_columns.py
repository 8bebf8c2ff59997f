import numpy as np
import pandas as pd
import pytest

from fedscore.data.columns import read_columns
from fedscore.data.readers.tables import read_table
from fedscore.study.layout import Layout
from fedscore.study.predictor import Predictor

MISSING = np.nan


def read(cells, layout=None, **declared):
    table = read_table(pd.DataFrame({"x": cells}), layout)
    return read_columns(table, {"x": Predictor(**declared)})["x"]


@pytest.mark.parametrize(
    ("cells", "declared", "expected"),
    [
        (["7,4", "1,234", "NULL"], {}, [7.4, 1.234, MISSING]),
        (["1,234.5", "1,234", "1 000", "−2", "1e3"], {}, [1234.5, 1234, 1000, -2, 1000]),
        (["1.234,5", "1.234"], {}, [1234.5, 1234]),
        ([1.234, "7,4", None], {}, [1.234, 7.4, MISSING]),
        (["-9.0", "ND", "3"], {"missing": [-9, "nd"]}, [MISSING, MISSING, 3]),
        ([0, 200], {"missing": 0, "range": [50, 700]}, [MISSING, 200]),
        (["<0.1", "> 9", "2"], {"beyond_limit": "half"}, [0.05, 9, 2]),
        (["<0.1", "2"], {"beyond_limit": "missing"}, [MISSING, 2]),
        (["70 kg", "80kg"], {"unit": "kg"}, [70, 80]),
        (["Y", "no", ""], {}, [1, 0, MISSING]),
        (pd.array([True, None, False]), {}, [1, MISSING, 0]),
        (np.array([7.6, np.nan], np.float32), {}, [7.6, MISSING]),
        (pd.Categorical([3, 1, None]), {}, [3, 1, MISSING]),
        (["Y", "TRUE", "1.0", "n", "NA"], {"levels": ["no", "yes"]}, [1, 1, 1, 0, MISSING]),
        ([True, False], {"levels": [0, 1]}, [1, 0]),
        (["None", "none ", "N/A", "mild"], {"levels": ["None", "mild"]}, [0, 0, MISSING, 1]),
        (["a", "A"], {"levels": ["A", "a"]}, [1, 0]),
        (["a", "z", "?"], {"levels": ["a"], "other": "rest"}, [0, 1, MISSING]),
    ],
)
def test_cells_are_read(cells, declared, expected):
    np.testing.assert_equal(read(cells, **declared), expected)


@pytest.mark.parametrize(
    ("cells", "declared", "cause"),
    [
        (["1,234", "900"], {}, "row 0: '1,234' is ambiguous"),
        (["1,234", "7.4"], {}, "ambiguous"),
        (["1.234", "7,4"], {}, "ambiguous"),
        (["5", "high"], {}, "row 1: 'high' is not a number"),
        (["5", "yes"], {}, "'yes' is not a number"),
        (["yes"], {"range": [16, 110]}, "'yes' is not a number"),
        (["<0.1"], {}, "`beyond_limit`"),
        ([1, np.inf], {}, "not a finite number"),
        ([999, 50], {"range": [16, 110]}, "'999' is outside the range 16 to 110"),
        ([1, 2], {"levels": ["no", "yes"]}, "'2' is not one of the levels"),
        (["false"], {"levels": ["f", "m"]}, "'false' is not one of the levels"),
        (["drowzy"], {"levels": ["alert", "drowsy"]}, "did you mean 'drowsy'"),
    ],
)
def test_doubtful_and_wrong_cells_are_refused(refusal, cells, declared, cause):
    assert cause in refusal(read, cells, **declared)


@pytest.mark.parametrize(("mark", "value"), [(".", 1234), (",", 1.234)])
def test_a_declared_decimal_mark_settles_the_doubt(mark, value):
    assert read(["1,234"], Layout(decimal=mark)) == [value]


def test_a_point_among_decimal_commas_is_in_doubt(write, refusal):
    table = read_table(write("a;b\n1.234;7,4\n"))
    assert "'1.234' is ambiguous" in refusal(read_columns, table, {"a": Predictor()})


def test_written_numbers_read_back_exactly(write):
    values = np.random.default_rng(0).lognormal(0, 9, 500)
    for decimal, separator in (".,", ",;"):
        text = pd.DataFrame({"x": values, "y": 0.5}).to_csv(sep=separator, decimal=decimal, index=False)
        np.testing.assert_equal(read_columns(read_table(write(text)), {"x": Predictor()})["x"], values)


def test_awkward_names_are_matched_in_any_order(write):
    names = ["N", "n", "exp", "class", "O2 sat (%)", "âge"]
    frame = pd.DataFrame([range(6)], columns=names)
    table = read_table(write(frame[names[::-1]].to_csv(index=False)))
    assert read_columns(table, dict.fromkeys(names, Predictor())) == dict(zip(names, range(6), strict=True))


def test_every_fault_is_listed_at_once(write, refusal):
    table = read_table(write("age,sex,bp,bp\nold,m,1,1\n50,x,1,1\nold,m,1,1\n"))
    wanted = {"age": Predictor(), "sex": Predictor(levels=["m"]), "bp": Predictor(), "sexe": Predictor()}
    faults = refusal(read_columns, table, wanted).splitlines()
    parts = ["'age', rows 2, 4: 'old'", "'sex', row 3: 'x'", "columns 3 and 4", "no column 'sexe'"]
    assert all(part in fault and "table.csv" in fault for part, fault in zip(parts, faults, strict=True))


def test_a_derived_predictor_is_computed_where_the_table_lacks_it(refusal):
    bmi = {"bmi": Predictor(formula="weight / square(height)", inputs={"weight": {"missing": -9}})}
    frame = pd.DataFrame({"weight": [80, -9], "height": [2, 1.5]})
    np.testing.assert_equal(read_columns(read_table(frame), bmi)["bmi"], [20, MISSING])
    np.testing.assert_equal(read_columns(read_table(pd.DataFrame({"bmi": [31]})), bmi)["bmi"], [31])
    assert "'bmi', row 0" in refusal(read_columns, read_table(frame.assign(height=0)), bmi)


def test_a_missing_value_stays_missing_through_a_comparison():
    rule = Predictor(formula='age >= 65 and sex == "m"', inputs={"sex": {"levels": ["f", "m"]}})
    table = read_table(pd.DataFrame({"age": [70, 70, MISSING, 70], "sex": ["m", "f", "m", None]}))
    np.testing.assert_equal(read_columns(table, {"x": rule})["x"], [1, 0, MISSING, MISSING])
