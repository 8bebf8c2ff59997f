import numpy as np
import pandas as pd
import pytest

from fedscore.data.sites import read_site, read_sites

SUMMARIES = {
    "last": lambda time, value: value[time.argmax()],
    "lowest": lambda time, value: value.min(),
    "highest": lambda time, value: value.max(),
    "mean": lambda time, value: value.mean(),
    "count": lambda time, value: len(value),
    "slope": lambda time, value: np.polyfit(time, value, 1)[0] if len(value) > 1 else np.nan,
}
START = pd.Timestamp("2024-01-01")


@pytest.fixture
def study(study_of):
    predictors = {name: {"measure": "lactate", "summary": name, "window": 24} for name in SUMMARIES}
    predictors["spread"] = {"formula": "highest - lowest"}
    return study_of(predictors, patient="id", site="site", measurements={"index": "admitted"})


def test_summaries_equal_a_plain_loop_over_the_window(study):
    random = np.random.default_rng(0)
    ids, index = np.arange(60) // 2, random.integers(30, 90, 60)
    who, time = random.integers(0, 30, 500), random.permutation(7200)[:500] / 60
    variable, value = random.choice(["Lactate", "pulse"], 500), random.normal(3, 1, 500)
    patients = pd.DataFrame({"id": ids, "admitted": START + pd.to_timedelta(index, "h"), "death": np.arange(60) % 2})
    moments = START + pd.to_timedelta(np.round(time * 60), "min")
    long = pd.DataFrame({"id": who, "time": moments, "variable": variable, "value": value})
    columns = read_sites(study, {"Leeds": patients, "labs": long})["Leeds"].columns
    windows = [
        (who == patient) & (variable == "Lactate") & (moment - 24 <= time) & (time <= moment)
        for patient, moment in zip(ids, index, strict=True)
    ]
    for name, summary in SUMMARIES.items():
        expected = [summary(time[at], value[at]) if at.any() or name == "count" else np.nan for at in windows]
        np.testing.assert_allclose(columns[name], expected, atol=1e-7)
    np.testing.assert_equal(columns["spread"], columns["highest"] - columns["lowest"])


def test_a_measurement_with_no_hour_cannot_leak_from_later_that_day(study, write):
    patients = write("id,admitted,death\n1,2024-01-02 08:00,1\n")
    long = write("id,time,variable,value\n1,2024-01-01,lactate,2\n1,2024-01-02,lactate,9\n", "labs.csv")
    assert read_sites(study, [patients, long])["table"].columns["highest"] == [2]


def test_a_mapping_names_and_converts_the_long_table(study_of, write):
    last = {"last": {"measure": "lactate", "summary": "last"}}
    study = study_of(last, patient="id", measurements={"index": "hour", "times": "numbers"})
    write("MRN;time;variable;value\n1;4;LAC;18\n1;5;LAC;27\n1;6;LAC;90\n1;2;culture;negative\n", "labs.csv")
    mapping = '[measurements]\nfile = "labs.csv"\ncolumns = { id.name = "MRN", lactate = { name = "LAC", factor = 2 } }'
    assert read_site(study, write("id,hour,death\n1,5,0\n"), write(mapping, "m.toml")).columns["last"] == [54]


@pytest.mark.parametrize(
    ("patients", "measurement", "cause"),
    [
        ("a,1,2024-01-02,1", "1,2024-01-01,lactate,high", "labs.csv, column 'value', row 2: 'high'"),
        ("a,1,2024-01-02,1", "01,2024-01-01,lactate,2", "none of its patients"),
        ("a,1,2024-01-02,1", "1,2024-01-01T10:00Z,lactate,2", "time zone"),
        ("a,1,2024-01-02,1\nb,1,2024-01-02,0", "1,2024-01-01,lactate,2", "at several sites"),
    ],
)
def test_measurements_that_cannot_be_placed_are_refused(study, write, refusal, patients, measurement, cause):
    tables = [write(f"site,id,admitted,death\n{patients}"), write(f"id,time,variable,value\n{measurement}", "labs.csv")]
    assert cause in refusal(read_sites, study, tables)
