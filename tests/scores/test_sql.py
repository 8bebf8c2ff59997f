"""The SQL export is run on PostgreSQL, SQLite and DuckDB, and must equal `predict`. Other dialects are only parsed."""

import itertools
import re
import sqlite3
from contextlib import closing
from decimal import Decimal
from functools import reduce

import duckdb
import numpy as np
import pandas as pd
import pytest
import sqlglot

from fedscore.errors import FedscoreWarning, InputError
from fedscore.scores.exports import export
from fedscore.scores.exports.sql.dialects import DIALECTS
from fedscore.scores.score import Score
from fedscore.terms import level, variable


class Engine:
    """A connection, and the dialect that is tried on it."""

    def __init__(self, name, connection, dialect):
        self.name, self.connection, self.dialect = name, connection, dialect

    def run(self, score, patients, types=None, keep=()):
        self.fill(pd.DataFrame(patients), types or {})
        cursor = self.connection.execute(export(score, "sql", keep, self.dialect))
        return pd.DataFrame(cursor.fetchall(), columns=[each[0] for each in cursor.description])

    def fill(self, patients, types):
        def literal(cell):
            if cell is None or (isinstance(cell, float) and np.isnan(cell)):
                return "NULL"
            return str(cell) if isinstance(cell, bool) else "'" + str(cell).replace("'", "''") + "'"

        def kind(name):
            usual = {"boolean": "BOOLEAN", "integer": "BIGINT", "floating": "DOUBLE PRECISION"}
            return types.get(name) or usual.get(pd.api.types.infer_dtype(patients[name]), "TEXT")

        columns = ", ".join('"' + name.replace('"', '""') + f'" {kind(name)}' for name in patients)
        rows = ", ".join(f"({', '.join(map(literal, row))})" for row in patients.astype(object).to_numpy())
        self.connection.execute("DROP TABLE IF EXISTS patients")
        self.connection.execute(f"CREATE TEMPORARY TABLE patients ({columns})")
        self.connection.execute(f"INSERT INTO patients VALUES {rows}")


@pytest.fixture(
    scope="module",
    params=itertools.product(["postgresql", "sqlite", "duckdb"], ["its dialect", "no dialect"]),
    ids=", ".join,
)
def engine(request):
    name, which = request.param
    connect = {
        "postgresql": lambda: request.getfixturevalue("postgresql").connect(),
        "sqlite": lambda: sqlite3.connect(":memory:"),
        "duckdb": lambda: duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False}),
    }[name]
    with closing(connect()) as connection:
        yield Engine(name, connection, name if which == "its dialect" else None)


def make(weights, predictors, form="card", **fields):
    terms = [{"term": term, "weight": weight} for term, weight in weights.items()]
    return Score(outcome="death", form=form, terms=terms, predictors=predictors, **{"scale": 0.1} | fields)


def points(engine, weights, predictors, patients, types=None):
    """A card's points. It has one more variable, which is always known, so that no row lacks them all."""
    card = make(weights | {"known >= 1": 0}, predictors | {"known": {}})
    known = {"known": [1] * len(next(iter(patients.values())))}
    return list(engine.run(card, patients | known, *[types | {"known": "INTEGER"}] if types else [])["points"])


def assert_same(found, expected):
    assert list(found.columns) == list(expected.columns)
    for name in expected:
        if name == "band":
            assert list(found[name].fillna("")) == list(expected[name].astype(object).fillna(""))
        else:
            np.testing.assert_allclose(found[name].astype(float), expected[name].astype(float), rtol=1e-11, atol=1e-14)


def row_by_row(score, patients):
    """What `predict` gives for each row alone, and NaN where it refuses."""

    def one(row):
        try:
            return score.predict(row)[0]
        except InputError:
            return np.nan

    return [one(patients[at : at + 1]) for at in range(len(patients))]


def test_every_form_and_link(engine, score, patients):
    assert_same(engine.run(score, patients), score.tabulate(patients))


@pytest.mark.parametrize("link", [{"kind": "log"}, {"kind": "sqrt", "range": [0, 90]}], ids=str)
def test_an_outcome_s_scale_and_a_row_with_nothing_measured(engine, link):
    card = make({"a": 1}, {"a": {"typical": 2}}, "formula", link=link, intercept=0.5)
    patients = pd.DataFrame({"a": [-9000, -6, -5, 0, 12.5, 300, 9000, None]})
    with pytest.warns(FedscoreWarning):
        expected = card.tabulate(patients)
    assert expected["prediction"].isna().tolist() == patients["a"].isna().tolist()
    assert_same(engine.run(card, patients), expected)


def test_a_table_imported_as_text(engine, scores, patients):
    texts = patients.map(lambda cell: "" if pd.isna(cell) else f" {cell}\t\r\n")
    assert_same(engine.run(scores["card"], texts), scores["card"].tabulate(patients))


def test_values_on_cuts_in_every_type_of_column(engine):
    types = ["REAL", "DOUBLE PRECISION", "NUMERIC(5,2)", "NUMERIC(30,20)", "VARCHAR(9)", "CHAR(9)"]
    columns = {f"c{at}": kind for at, kind in enumerate(types)} | {"widened": "DOUBLE PRECISION"}
    cuts = {f"{name} >= {cut}": weight for name in columns for cut, weight in {5.1: 1, 7.35: 2, 38.3: 4}.items()}
    predictors = {name: {"typical": 6, "missing": -9.9, "range": [0, 41.2]} for name in columns}
    values = [5.09, 5.1, 7.34, 7.35, 38.29, 38.3, 41.2, -9.9, None]
    patients = dict.fromkeys(columns, values) | {"widened": np.array(values, np.float32).astype(float)}
    assert points(engine, cuts, predictors, patients, columns) == [7 * each for each in (0, 1, 1, 3, 3, 7, 7, 1, 1)]


def test_the_last_digit_of_a_double_counts(engine):
    if (engine.name, engine.dialect) == ("sqlite", None):
        pytest.skip("without its dialect, SQLite keeps 15 digits")
    found = engine.run(make({"a >= 0.3": 1}, {"a": {}}), {"a": [np.nextafter(0.3, 0), 0.3]})
    assert list(found["points"]) == [0, 1]


def test_codes_in_every_type_of_column(engine):
    columns = {
        f"c{at}": kind for at, kind in enumerate(["NUMERIC(9,2)", "REAL", "DOUBLE PRECISION", "INTEGER", "TEXT"])
    }
    declared = {"levels": [0, 2, 1000000], "other": "rest", "missing": 99, "typical": "2"}
    weights = {level(name, [each]): 2**at for name in columns for at, each in enumerate(["0", "2", "1000000", "rest"])}
    patients = dict.fromkeys(columns, ("0", "2", "1000000", "20", "99", None))
    found = points(engine, weights, dict.fromkeys(columns, declared), patients, columns)
    assert found == [5 * each for each in (1, 2, 4, 8, 2, 2)]


def test_codes_that_are_alike_stay_apart(engine):
    levels = ["1.1", "1.10", "900000000000207008", "900000000000207009", "300", "a", "A", "élevé", "e"]
    card = make(
        {level("code", [each]): at for at, each in enumerate(levels, 1)}, {"code": {"levels": levels, "other": "rest"}}
    )
    patients = pd.DataFrame({"code": [*levels, "900000000000207009.00", "900000000000207010", "3E2", "ÉLEVÉ", "é"]})
    assert list(engine.run(card, patients)["points"]) == list(card.tabulate(patients)["points"])


def test_a_boolean_is_a_number_or_a_level(engine):
    predictors = {"a": {"typical": 0}, "b": {"levels": ["no", "yes"], "typical": "no"}}
    patients = {"a": [True, False, None], "b": [False, True, None]}
    assert points(engine, {"a >= 1": 1, "b == 'yes'": 2}, predictors, patients) == [1, 2, 0]


def test_only_a_numeral_is_a_number(engine):
    texts = ["".join(each) for length in range(1, 6) for each in itertools.product("1.+-e", repeat=length)]
    texts += [
        "3-4",
        "8+",
        "8.1.2020",
        "1 2",
        "1,5",
        "0x1f",
        "1_0",
        "<0.1",
        "inf",
        "Infinity",
        "1e999",
        "1e-999",
        "9" * 400,
    ]
    numeral = re.compile(r"[+-]?(\d{1,9}\.?\d*|\.\d+)(e[+-]?\d\d?)?")
    expected = [float(text) if numeral.fullmatch(text) and len(text) < 400 else np.nan for text in texts]
    same = make({"a": 1}, {"a": {}}, "formula", link={"kind": "identity"}, scale=1)
    np.testing.assert_allclose(engine.run(same, {"a": texts})["prediction"].astype(float), expected, rtol=1e-15)


def test_a_bad_row_gets_null_and_stops_no_other(engine, scores, patients):
    faults = [{}, {"âge": 121}, {"total": 4}, {"N": "3-4"}, {"risk": "perhaps"}, {"height": 0, "weight": 70}, {}]
    table = pd.concat([patients[:1].assign(**fault).astype(object) for fault in faults])
    found = engine.run(scores["card"], table, dict.fromkeys(table, "TEXT"))
    assert found.isna().all(axis=1).tolist() == found.isna().any(axis=1).tolist() == list(map(bool, faults))
    np.testing.assert_allclose(found["risk"].astype(float), row_by_row(scores["card"], table))


@pytest.mark.parametrize(
    "term",
    ["log(a) + sqrt(b)", "a/b", "a^b", "exp(a) + exp(-b)", "square(square(a))*b", "(sqrt(a) > 1) + (not b)/2 + 3/2*a"],
)
def test_arithmetic_at_its_limits(engine, term):
    values = [0, -1, -2.5, 3, 800, 1e-99, 1e99]
    patients = pd.DataFrame(itertools.product(values, values), columns=["a", "b"], dtype=float)
    formula = make({term: 1}, {"a": {}, "b": {}}, "formula")
    with np.errstate(all="ignore"):
        totals = formula.totals({name: patients[name].to_numpy() for name in patients}, np.arange(len(patients)))
    expected = np.where(np.isfinite(totals), formula.results(totals)["risk"], np.nan)
    np.testing.assert_allclose(engine.run(formula, patients)["risk"].astype(float), expected, rtol=1e-11, atol=1e-300)


def test_long_sums_and_deep_terms(engine):
    deep = reduce(lambda inner, _: f"abs({inner}*0.9 - (a > 3))", range(12), "a")
    table = {"kind": "table", "risks": {total: total / 100 for total in range(70)}}
    score = make(
        {deep: 1, " or ".join(f"a == {each}" for each in range(35)): 2}, {"a": {}}, "formula", link=table, scale=1
    )
    patients = pd.DataFrame({"a": [0, 2.5, 34, 100, 900]})
    assert_same(engine.run(score, patients), score.tabulate(patients))


def test_an_infinite_value_does_not_pass_for_a_false_test(engine):
    card = make({"a/b >= 1": 1, "log(a) < 0": 2}, {"a": {}, "b": {}})
    found = engine.run(card, {"a": [2, 2, 0], "b": [1, 0, 1]})
    np.testing.assert_equal(found["points"].astype(float).to_numpy(), [1, np.nan, np.nan])


def test_names_and_levels_stay_text(engine, trap):
    texts = [
        trap,
        "a\\",
        "{0} %s :x ? $1 &y",
        "]`[\"'",
        "one\ntwo\n  GO",
        "/* --",
        "cell_1",
        "x" * 62 + "1",
        "x" * 62 + "2",
    ]
    weights = {level(name, [name]): 2**at for at, name in enumerate(texts)}
    bands = [{"name": name, "from_points": 2**at} for at, name in enumerate(texts)]
    card = make(weights, {name: {"levels": [name, "no"]} for name in texts}, bands=[{"name": "none"}, *bands])
    patients = {name: [each if each == name else "no" for each in texts] for name in texts}
    found = engine.run(card, patients, keep=texts[:5])
    assert list(found["band"]) == texts
    assert list(found.columns[:5]) == texts[:5]


def test_a_score_of_no_predictor(engine):
    assert list(engine.run(make({}, {}, intercept=0), {"a": [1, 2]})["risk"]) == [0.5, 0.5]


def test_it_serves_within_another_query(engine):
    engine.fill(pd.DataFrame({"a": [Decimal(1), Decimal(3)]}), {"a": "NUMERIC"})
    query = export(make({"a >= 2": 3}, {"a": {}}), "sql", dialect=engine.dialect)
    assert engine.connection.execute(f"SELECT SUM(points) FROM ({query}) AS own").fetchall() == [(3,)]


@pytest.mark.parametrize("dialect", ["mysql", "sqlserver", "oracle"])
def test_other_dialects_parse_as_one_query_on_the_same_columns(scores, dialect, patients):
    (query,) = sqlglot.parse(scores["formula"].export("sql", dialect=dialect), read=DIALECTS[dialect].writer)
    assert query.named_selects == list(scores["formula"].tabulate(patients))
    assert {column.name for column in query.find_all(sqlglot.exp.Column) if column.table} == set(patients)
    assert not any(set(each.name) & set("\\&") for each in query.find_all(sqlglot.exp.Literal, sqlglot.exp.National))


@pytest.mark.parametrize(
    ("dialect", "names", "message"),
    [
        ("postgres", ["é" * 32 + "1", "é" * 32 + "2"], "PostgreSQL would take the columns"),
        ("DuckDB", ["age", "Age"], "DuckDB would take the columns 'age' and 'Age' for the same"),
        ("oracle", ['a"b'], "Oracle cannot have '\"' in a name"),
        ("SQL Server", ["a\nGO"], r"SQL Server cannot have '\n' in a name"),
        ("postgress", ["age"], "did you mean 'postgresql'"),
    ],
)
def test_what_a_dialect_cannot_hold_is_refused(refusal, dialect, names, message):
    card = make({f"{variable(name)} >= 1": 1 for name in names}, {name: {} for name in names})
    assert message in refusal(export, card, "sql", dialect=dialect)


def test_only_sql_has_a_dialect(scores, refusal):
    assert "only an SQL export" in refusal(export, scores["card"], "r", dialect="mysql")
