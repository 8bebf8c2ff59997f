"""A `.sql` file as the table, on a real PostgreSQL."""

import re
import sqlite3
import subprocess
import sys
import traceback
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

from fedscore.cli import build
from fedscore.data.patient_ids import hashed_ids
from fedscore.data.readers.tables import read_table
from fedscore.data.sites import read_site
from fedscore.errors import InputError
from fedscore.scores.score import Score
from fedscore.study.mapping import load_mapping
from fedscore.study.study import load_study

MANUAL = (Path(__file__).parents[2] / "docs" / "databases.md").read_text(encoding="utf-8")


def run(*words):
    ran = CliRunner().invoke(build(), list(map(str, words)), catch_exceptions=False)
    assert ran.exit_code == 0, ran.output
    return ran.stdout


def test_every_type_of_column_means_what_it_does_in_a_file(database, write, study_of):
    database.execute(
        """CREATE TABLE ward (id BIGINT, ph REAL, dose NUMERIC(5,2), frail BOOLEAN, sex CHAR(6), seen TIMESTAMPTZ,
                              death SMALLINT, notes JSONB, codes INT[]);
        INSERT INTO ward VALUES
          (9007199254740993, 7.35, 2, true, 'male', '2024-01-01 12:00+02', 1, '{"a": 1}', '{1}'),
          (9007199254740992, 'NaN', -9, false, 'f%:x', '2024-07-01 12:00+00', 0, '[]', '{}'),
          (3, NULL, NULL, NULL, NULL, '2024-07-02', 0, NULL, NULL)"""
    )
    predictors = {
        "ph": {},
        "dose": {"levels": [1, 2], "missing": -9},
        "frail": {"levels": ["no", "yes"]},
        "sex": {"levels": ["f%:x", "male"]},
    }
    query = write(
        "\ufeff-- all; of them\nSELECT * FROM ward WHERE sex IS DISTINCT FROM '%s :x;' ; -- end\n", "ward.SQL"
    )
    cohort = read_site(study_of(predictors, patient="id", date="seen"), query)
    expected = {
        "ph": [7.35, np.nan, np.nan],
        "dose": [1, np.nan, np.nan],
        "frail": [1, 0, np.nan],
        "sex": [1, 0, np.nan],
    }
    np.testing.assert_equal(dict(cohort.columns), expected)
    assert list(cohort.patient) == list(hashed_ids(["9007199254740993", "9007199254740992", "3"]))
    assert cohort.date[0] == np.datetime64("2024-01-01T10:00")


def test_the_commands_take_a_query(database, write, tmp_path):
    query = write(
        """SELECT 'p' || n AS id, 40 + n % 50 AS age, (n * 7 % 100 < 10 + n % 50)::int AS death
           FROM generate_series(1, 300) AS n ORDER BY n""",
        "ward.sql",
    )
    study, score = tmp_path / "study.toml", tmp_path / "score.json"
    terms = [{"term": "age >= 42", "weight": 1}]
    Score(outcome="death", form="card", intercept=-1, terms=terms, predictors={"age": {"typical": 60}}).save(score)
    run("init", query, "--outcome", "death", "--patient", "id", "--out", study)
    assert "No faults found" in run("check", study, query)
    assert run("predict", score, query, "--keep", "id").splitlines()[2].startswith("p2,0.5,1")
    run("recalibrate", score, study, query, "--out", tmp_path / "own.json")
    assert Score.model_validate_json((tmp_path / "own.json").read_text()).own.patients == 300


def test_a_row_of_nulls_keeps_its_place(database, write):
    assert len(read_table(write("SELECT * FROM (VALUES (1), (NULL), (3)) AS given (age)", "a.sql"))) == 3


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("DELETE FROM ward", "one SELECT"),
        ("SELECT 1; COMMIT; DELETE FROM ward", "one SELECT"),
        ("WITH gone AS (DELETE FROM ward RETURNING *) SELECT * FROM gone", "one SELECT"),
        ("SELECT * INTO other FROM ward", "one SELECT"),
        ("SELECT * FROM ward FOR UPDATE", "one SELECT"),
        ("-- nothing", "one SELECT"),
        ("SELECT empty_ward()", "read-only transaction"),
        ("SELECT age\nFROM ward WHERE (", "not understood at line 2"),
        ("SELECT agee FROM ward", 'column "agee" does not exist'),
        ("SELECT * FROM ward WHERE age > 99", "the query gives no rows"),
    ],
)
def test_a_query_only_reads_and_its_faults_are_named(database, write, refusal, query, message):
    database.execute(
        """CREATE TABLE ward AS SELECT 70 AS age;
        CREATE FUNCTION empty_ward() RETURNS INT AS 'DELETE FROM ward RETURNING age' LANGUAGE SQL"""
    )
    assert message in refusal(read_table, write(query, "ward.sql"))
    assert database.execute("SELECT * FROM ward").fetchall() == [(70,)]


def test_what_hides_a_query_s_text_is_refused_before_connecting(write, refusal, monkeypatch, tmp_path):
    monkeypatch.setenv("FEDSCORE_DATABASE_URL", f"mysql+pymysql://nurse@/ward?unix_socket={tmp_path}/absent")
    assert "one SELECT" in refusal(read_table, write("SELECT age /*! INTO OUTFILE 'a' */ FROM ward", "ward.sql"))
    assert "not in UTF-8" in refusal(read_table, write("SELECT 1".encode("utf-16"), "ward.sql"))


@pytest.mark.parametrize(
    ("address", "password", "query", "message"),
    [
        ("", "", "1", "set the environment variable FEDSCORE_DATABASE_URL"),
        ("{address}", "wrong-s3cret", "1", "refuses the user or the password"),
        ("postgresql://nurse:s3cret@/postgres?host={folder}", "", "1", "refuses the user or the password"),
        ("postgresql://nurse@/nurse_db?host={folder}", "{password}", "1", "no such database"),
        ("postgresql://nurse@/postgres?host={folder}/absent", "{password}", "1", "nothing answers there"),
        ("{address}&s3cret=1", "{password}", "1", "cannot connect"),
        ("nurse:s3cret at {folder}", "", "1", "is not an address"),
        ("postgresql://nurse:s3cret", "", "1", "is not an address"),
        ("s3cret://nurse@/", "", "1", "no such kind of database"),
        ("postgresql+pg8000://nurse@/postgres?unix_sock={folder}/absent", "", "1", "'pg8000', is not installed"),
        ("{address}", "{password}", "CAST(current_user || ' {password}' AS INT)", 'integer: "*** ***"'),
        ("{address}", "{password}", "pg_terminate_backend(pg_backend_pid())", "the connection was lost"),
    ],
)
def test_no_error_shows_the_address_or_the_password(postgresql, monkeypatch, write, address, password, query, message):
    known = {"address": postgresql.address, "folder": postgresql.folder, "password": postgresql.password}
    monkeypatch.setenv("FEDSCORE_DATABASE_URL", address.format(**known))
    monkeypatch.setenv("FEDSCORE_DATABASE_PASSWORD", password.format(**known))
    with pytest.raises(InputError, match=re.escape(message)) as raised:
        read_table(write(f"SELECT {query.format(**known)}", "ward.sql"), name="ward.sql")
    error = raised.value
    while error:
        assert not re.search(f"s3cret|nurse|{postgresql.folder}", "".join(traceback.format_exception_only(error)))
        error = error.__context__


def test_a_mapping_names_its_variables_and_a_study_cannot(database, write, monkeypatch, study_of, refusal, tmp_path):
    with closing(sqlite3.connect(tmp_path / "ward #1.db")) as other:
        other.executescript("CREATE TABLE ward AS SELECT 70 AS age, 1 AS death UNION SELECT '?', 0")
    mapping, query = write('[database]\nenvironment = "WARD"', "m.toml"), write("SELECT * FROM ward", "ward.sql")
    monkeypatch.setenv("WARD_URL", f"sqlite:///{tmp_path}/ward #1.db")
    np.testing.assert_equal(read_site(study_of(), query, mapping).columns["age"], [70, np.nan])
    monkeypatch.setenv("WARD_URL", f"sqlite:///{tmp_path}/absent.db")
    assert "no such database" in refusal(read_site, study_of(), query, mapping)
    assert not (tmp_path / "absent.db").exists()
    assert "s3cret" not in refusal(load_mapping, write('[database]\nenvironment = "postgresql://a:s3cret@b"', "m.toml"))
    assert "a .sql file" in refusal(load_mapping, write('[database]\nquery = "SELECT 1"', "m.toml"))
    with pytest.raises(ValueError, match="unknown key 'database'"):
        study_of(database={"query": "ward.sql"})


OMOP = """
CREATE SCHEMA cdm;
CREATE TABLE cdm.cdm_source AS SELECT DATE '2024-06-01' AS source_release_date;
CREATE TABLE cdm.person (person_id INT, gender_concept_id INT, year_of_birth INT);
CREATE TABLE cdm.visit_occurrence (visit_occurrence_id SERIAL, person_id INT, visit_concept_id INT,
  visit_start_date DATE, visit_start_datetime TIMESTAMP, visit_end_date DATE, visit_end_datetime TIMESTAMP);
CREATE TABLE cdm.death (person_id INT, death_date DATE, death_datetime TIMESTAMP);
CREATE TABLE cdm.condition_occurrence (person_id INT, condition_concept_id INT, condition_start_date DATE);
CREATE TABLE cdm.concept_ancestor (ancestor_concept_id INT, descendant_concept_id INT);
CREATE TABLE cdm.measurement (person_id INT, measurement_concept_id INT, measurement_date DATE,
  measurement_datetime TIMESTAMP, value_as_number NUMERIC, unit_concept_id INT);

-- Left out: 4 is a child, 5 an outpatient, 6 died on the first day, 7 came too lately, and 8 went home.
INSERT INTO cdm.person VALUES (1, 8507, 1950), (2, 8532, 1960), (3, 0, 1940), (4, 8507, 2015);
INSERT INTO cdm.person SELECT n, 8507, 1950 FROM generate_series(5, 8) AS n;
INSERT INTO cdm.visit_occurrence
  (person_id, visit_concept_id, visit_start_date, visit_start_datetime, visit_end_date, visit_end_datetime)
  SELECT person, kind, start::date, start::timestamp + INTERVAL '10 hours', start::date + days, NULL FROM (VALUES
    (1, 9201, '2024-01-20', 5), (1, 9201, '2024-01-01', 5), (2, 262, '2024-01-01', 5), (3, 9201, '2024-01-01', 5),
    (4, 9201, '2024-01-01', 5), (5, 9202, '2024-01-01', 5), (6, 9201, '2024-01-01', 5), (7, 9201, '2024-05-20', 5),
    (8, 9201, '2024-01-01', 0)) AS given (person, kind, start, days);
INSERT INTO cdm.death VALUES (1, '2024-01-25', NULL), (1, '2024-01-25', NULL), (3, '2024-03-01', NULL),
  (6, '2024-01-01', '2024-01-01 20:00'), (7, '2024-05-25', NULL);
INSERT INTO cdm.concept_ancestor VALUES (201826, 201826), (201826, 11);
INSERT INTO cdm.condition_occurrence VALUES (1, 11, '2020-01-01'), (2, 201826, '2024-01-01'), (3, 12, '2020-01-01');
INSERT INTO cdm.measurement VALUES
  (1, 3016723, '2024-01-01', '2024-01-01 11:00', 1.2, 8840),
  (1, 3016723, '2024-01-01', '2024-01-01 20:00', 176.8, 8749),
  (1, 3016723, '2024-01-03', '2024-01-03 08:00', 9, 8840), (2, 3016723, '2024-01-01', NULL, 0.8, 8840),
  (2, 3016723, '2024-01-02', NULL, 7, 8840), (2, 3027018, '2024-01-01', '2024-01-01 12:00', 120, 8541),
  (2, 3027018, '2024-01-02', '2024-01-02 09:00', 88, 8541), (3, 3016723, '2024-01-01', '2024-01-01 12:00', 5, 0);
"""


def test_the_manual_s_omop_cohort(database, write):
    database.execute(OMOP)
    files = {name: write(text, name) for name, text in re.findall(r"(?s)`([\w.]+)`:\n\n```\w+\n(.*?)```", MANUAL)}
    assert "No faults found" in run("check", files["study.toml"], "--mapping", files["mapping.toml"])
    cohort = read_site(load_study(files["study.toml"]), files["cohort.sql"], files["mapping.toml"])
    expected = {
        "age": [74, 64, 84],
        "sex": [1, 0, np.nan],
        "diabetes": [1, 0, 0],
        "peak_creatinine": [2, 0.8, np.nan],
        "last_heart_rate": [np.nan, 88, np.nan],
    }
    np.testing.assert_equal(dict(cohort.columns), expected)
    assert list(cohort.outcome) == [1, 0, 0]


def test_predicting_from_a_file_imports_no_library_for_sql():
    modules = "import fedscore.cli, fedscore.scores.predicting.table, fedscore.scores.exports, sys"
    check = f"{modules}; fedscore.cli.build(); assert not {{'sqlglot', 'sqlalchemy'}} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", check], check=True)
