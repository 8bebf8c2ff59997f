"""Dates as Stata, SAS, SPSS and spreadsheets store them."""

from datetime import datetime

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from fedscore.data.drafting.outcome import OutcomeOptions
from fedscore.data.drafting.study import draft_study
from fedscore.data.readers.tables import read_table
from fedscore.data.sites import read_sites
from fedscore.data.values.cells import Reading
from fedscore.data.values.dates import read_dates
from fedscore.study.layout import Layout

DAY, MOMENT = "2024-04-03", "2024-04-03T14:30"
DAYS = (datetime(2024, 4, 3) - datetime(1960, 1, 1)).days
SECONDS = (datetime(2024, 4, 3, 14, 30) - datetime(1960, 1, 1)).total_seconds()
SPSS_SECONDS = (datetime(2024, 4, 3, 14, 30) - datetime(1582, 10, 14)).total_seconds()
WRITERS = {"dta": pyreadstat.write_dta, "xpt": pyreadstat.write_xport, "sav": pyreadstat.write_sav}


@pytest.fixture
def saved(tmp_path):
    def saved(suffix, display, times, **columns):
        path, frame = tmp_path / f"labs.{suffix}", pd.DataFrame({"id": 1, "time": np.array(times, float)} | columns)
        if suffix in WRITERS:
            WRITERS[suffix](frame, str(path), variable_format={"time": display} if display else None)
        else:
            getattr(frame, {"xlsx": "to_excel"}.get(suffix, f"to_{suffix}"))(path, index=False)
        return path

    return saved


def dates_in(source, layout=None):
    reading = Reading(read_table(source, layout))
    dates = read_dates(reading.column("time"))
    reading.finish()
    return list(dates)


@pytest.mark.parametrize(
    ("suffix", "displays", "stored", "meant"),
    [
        ("dta", ["%td", "%tdnn/dd/CCYY", "%-tdDD_Mon_YY", "%dD_m_Y"], DAYS, DAY),
        ("dta", ["%td"], DAYS + 0.5, "2024-04-03T12"),
        ("dta", ["%tc", "%tcCCYY-NN-DD_HH:MM", "%tcHH:MM"], SECONDS * 1000, MOMENT),
        ("dta", ["%tC", "%tCDDmonCCYY_HH:MM"], (SECONDS + 27) * 1000, MOMENT),
        ("dta", ["%tw"], 64 * 52 + 13, "2024-04-01"),
        ("dta", ["%tm", "%tmMon_CCYY"], 64 * 12 + 3, "2024-04"),
        ("dta", ["%tm"], -1, "1959-12"),
        ("dta", ["%tq"], 64 * 4 + 1, "2024-04"),
        ("dta", ["%th"], 64 * 2 + 1, "2024-07"),
        ("dta", ["%ty"], 2024, "2024"),
        ("xpt", ["DATE9.", "WORDDATE18.", "MONYY7.", "YYMMDDN8.", "E8601DA10.", "NLDATE20.", "EURDFDD10."], DAYS, DAY),
        ("xpt", ["DATETIME22.3", "E8601DZ25.", "DTDATE9.", "NLDATM30."], SECONDS, MOMENT),
        ("sav", ["ADATE10", "MOYR8", "QYR8", "WKYR10", "DATETIME20", "YMDHMS19"], SPSS_SECONDS, MOMENT),
        ("xlsx", [None], 45385, DAY),
        ("csv", [None], 20240403, DAY),
    ],
)
def test_a_date_is_the_same_in_every_display_format(saved, refusal, suffix, displays, stored, meant):
    for display in displays:
        assert dates_in(saved(suffix, display, [stored])) == [np.datetime64(meant)], display
        assert "is a missing date" in refusal(dates_in, saved(suffix, display, [stored, np.nan]))


@pytest.mark.parametrize(
    ("suffix", "display", "stored", "cause"),
    [
        *((suffix, None, DAYS, "is a number") for suffix in ("dta", "xpt", "sav", "csv", "parquet", "xlsx")),
        ("csv", None, 45385, "'days since 1899-12-30'"),
        ("csv", None, 1701011200, "is a number"),
        ("dta", "%tbward", DAYS, "is a number"),
        ("xpt", "OURDATE9.", DAYS, "is a number"),
        ("xpt", "DATE9.", SECONDS, "in the format DATE9"),
        ("dta", "%td", 20240403, "in the format %td"),
        ("xpt", "DATETIME20.", DAYS, "'06:31:09' is not a date"),
        ("xpt", "TIME8.", 30 * 3600, "'30:00:00' is not a date"),
        ("dta", "%tcHH:MM", 3_600_000, "'01:00:00' is not a date"),
    ],
)
def test_a_number_that_nothing_makes_a_date_is_refused(saved, refusal, suffix, display, stored, cause):
    assert cause in refusal(dates_in, saved(suffix, display, [stored]))


@pytest.mark.parametrize(
    ("declared", "stored", "meant"),
    [
        ("days since 1899-12-30", 45385.5, "2024-04-03T12"),
        ("days since 1960-01-01", DAYS, DAY),
        ("d since 2024-04-05", -2, DAY),
        ("seconds since 1960-01-01", SECONDS, MOMENT),
    ],
)
def test_a_table_may_declare_what_its_numbers_count(saved, declared, stored, meant):
    assert dates_in(saved("csv", None, [stored]), Layout(dates=declared)) == [np.datetime64(meant)]


@pytest.mark.parametrize("declared", ["excel", "days since 1960-13-01", "months since 1960-01-01"])
def test_any_other_declaration_is_refused(declared):
    with pytest.raises(ValueError, match="dates"):
        Layout(dates=declared)


@pytest.fixture
def highest(study_of, saved, write):
    def highest(*stored):
        predictors = {"peak": {"measure": "lactate", "summary": "highest"}}
        study = study_of(predictors, patient="id", measurements={"index": "admitted"})
        labs = saved(*stored, variable="lactate", value=[2.0, 9.0])
        return read_sites(study, [write(f"id,admitted,death\n1,{MOMENT},1\n"), labs])["table"].columns["peak"]

    return highest


@pytest.mark.parametrize(
    "stored",
    [
        ("dta", "%tdnn/dd/CCYY", [DAYS - 1, DAYS + 1]),
        ("dta", "%tcNN/DD/CCYY_HH:MM", [SECONDS * 1000, (SECONDS + 60) * 1000]),
        ("xpt", "WORDDATE18.", [DAYS - 1, DAYS]),
        ("sav", "DATE11", [SPSS_SECONDS - 60, SPSS_SECONDS + 60]),
    ],
)
def test_a_value_from_after_admission_does_not_leak(highest, stored):
    assert highest(*stored) == [2]


def test_a_measurement_that_cannot_be_placed_is_refused(highest, refusal):
    assert "is a number" in refusal(highest, "csv", None, [DAYS - 1, DAYS + 1])
    assert "'2024-04' does not give the day" in refusal(highest, "dta", "%tm", [770, 771])
    assert "'2024.0' does not give the day" in refusal(highest, "csv", None, [2023, 2024])


@pytest.mark.parametrize("display", ["%tdnn/dd/CCYY", "%tw", "%tm", "%tq", "%th"])
def test_a_draft_takes_no_date_for_a_predictor(saved, display):
    rows = np.arange(60)
    path = saved("dta", display, 100 + rows % 4, age=rows % 17, death=rows % 2)
    assert list(draft_study(path, OutcomeOptions("death")).predictors) == ["age"]
