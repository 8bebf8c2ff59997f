"""Tables in the conventions of CDISC, REDCap, cBioPortal, NHANES, eICU and Framingham, through `init` and `check`."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from fedscore.cli import build
from fedscore.data.meaning.missing_codes import likely_codes
from fedscore.data.meaning.names import names_an_id
from fedscore.data.sites import read_site, read_sites
from fedscore.errors import InputError
from fedscore.study.mapping import SiteMapping
from fedscore.study.study import load_study

ROWS = np.arange(200)
RANDOM = np.random.default_rng(0)
AGE, DAYS = RANDOM.integers(30, 90, 200), RANDOM.integers(5, 400, 200)
DIED = (RANDOM.random(200) < 0.4).astype(int)
BASE = pd.DataFrame({"age": AGE, "death": DIED})
COMMAND = build()


def drawn(*values):
    return np.random.default_rng(len(values)).permutation(np.resize(np.array(values, object), 200))


def sometimes(values, *codes):
    """The values, with each code in ten of the first rows."""
    return np.array([*np.repeat(np.array(codes, object), 10), *np.array(values, object)[10 * len(codes) :]], object)


@pytest.fixture
def init(tmp_path):
    """Runs `fedscore init`, and gives the study and its one site's cohort."""

    def init(table, options):
        path, out = tmp_path / "table.csv", tmp_path / "study.toml"
        out.unlink(missing_ok=True)
        path.write_bytes(table if isinstance(table, bytes) else table.to_csv(index=False).encode())
        ran = CliRunner().invoke(
            COMMAND, ["init", str(path), "--out", str(out), *shlex.split(options)], catch_exceptions=False
        )
        assert ran.exit_code == 0, ran.output
        return load_study(out), next(iter(read_sites(load_study(out), path).values()))

    return init


@pytest.mark.parametrize(
    ("name", "event", "others", "options"),
    [
        ("CNSR", 0, [1], ""),
        ("CNSR", 0, [1, 2], ""),
        ("CNSR", 0, [1, 2], "--event 0"),
        ("oscnsr", 0, [1], ""),
        ("CNSR", 1, [0], "--event 1"),
        ("censor", 0, [1, 2], "--event 0"),
        ("cens", 1, [0], "--event 1"),
        ("OS_STATUS", "1:DECEASED", ["0:LIVING"], ""),
        ("DFS_STATUS", "1:Recurred/Progressed", ["0:DiseaseFree"], ""),
        ("DSS_STATUS", "1:DEAD WITH TUMOR", ["0:ALIVE OR DEAD TUMOR FREE"], ""),
        ("survival", "non-survivor", ["survivor"], ""),
        ("status", "dead", ["alive", "lost to follow-up"], ""),
        ("status", 2, [1], "--event 2"),
        ("status", 3, [1, 2], "--censored 1,2"),
    ],
)
def test_the_event_is_the_one_that_the_table_means(init, name, event, others, options):
    table = pd.DataFrame({"age": AGE, "days": DAYS, name: np.where(DIED, event, drawn(*others))})
    study, cohort = init(table, f"--outcome {name} --time days {options}")
    assert study.outcome.kind == "survival"
    np.testing.assert_equal(cohort.outcome, DIED)


@pytest.mark.parametrize(
    ("name", "values", "options", "named"),
    [
        ("censored", [0, 1], "--time days", "--event"),
        ("alive", ["yes", "no"], "", "--event"),
        ("no_relapse", [0, 1], "--time days", "--event"),
        ("status", [0, 0, 1, 2, 2, 2, 2], "--time days", "--event"),
        ("status", [1, 2], "--time days", "--event"),
        ("status", [1, 2, 3], "--time days --event 2", "--censored"),
        ("diagnosis", ["B", "B", "M"], "", "--event"),
        ("disease", [0, 1, 2, 3, 4], "", "--levels"),
        ("DIQ010", [1, 2, 1, 2, 7, 9], "--event 1", "--where DIQ010=1,2"),
    ],
)
def test_an_event_is_never_guessed(init, refusal, tmp_path, name, values, options, named):
    table = pd.DataFrame({"age": AGE, "days": DAYS, name: drawn(*values)})
    assert named in refusal(init, table, f"--outcome {name} {options}")
    assert not (tmp_path / "study.toml").exists()


def test_follow_up_needs_no_censored_patient(init):
    study, cohort = init(BASE.assign(death=1, days=DAYS), "--outcome death --time days")
    assert study.outcome.non_event == ("0",) and cohort.outcome.all()


def test_adam(init, refusal):
    start = 21000 + ROWS
    one = pd.DataFrame(
        {
            "STUDYID": "S1",
            "USUBJID": [f"S1-{row}" for row in ROWS],
            "SUBJID": ROWS // 4,
            "SITEID": 701 + ROWS % 4,
            "AGE": AGE,
            "RACE": drawn("WHITE", "ASIAN", "BLACK", "NOT REPORTED"),
            "RACEN": drawn(1, 2, 3, 4),
            "TRT01PN": drawn(0, 54, 81),
            "PARAMCD": "OS",
            "STARTDT": start,
            "ADT": start + DAYS,
            "AVAL": DAYS,
            "AVALU": "DAYS",
            "CNSR": 1 - DIED,
            "EVNTDESC": np.where(DIED, "Death", "Alive"),
            "SRCSEQ": drawn(1, 2, 3),
        }
    )
    stacked = pd.concat([one, one.assign(PARAMCD="PFS", AVAL=DAYS // 2)])
    assert "--where PARAMCD=OS" in refusal(init, stacked, "--outcome CNSR --time AVAL")
    study, cohort = init(stacked, "--outcome CNSR --time AVAL --where PARAMCD=OS")
    assert {name: each.levels for name, each in study.predictors.items()} == {
        "AGE": None,
        "RACE": ("ASIAN", "BLACK", "WHITE"),
        "TRT01PN": ("0", "54", "81"),
    }
    assert (study.patient, study.outcome.unit) == (None, "days")
    np.testing.assert_equal((cohort.outcome, cohort.time), (DIED, DAYS))
    unselected = study.model_copy(update={"table": study.table.model_copy(update={"where": None})})
    assert "`where = " in refusal(read_sites, unselected, stacked)
    assert "no row holds 'EFS'" in refusal(init, stacked, "--outcome CNSR --time AVAL --where PARAMCD=EFS")


def test_sdtm_findings_are_not_fitted_as_patients(init, refusal):
    table = BASE.assign(USUBJID=ROWS // 2, LBTESTCD=np.resize(["ALT", "CREAT"], 200), LBSEQ=ROWS % 2 + 1, LBSTRESN=DAYS)
    assert "--where LBTESTCD=ALT" in refusal(init, table, "--outcome death")
    assert list(init(table, "--outcome death --where LBTESTCD=ALT")[0].predictors) == ["age", "LBSTRESN"]


def test_redcap_raw(init, refusal):
    first = BASE.assign(
        record_id=ROWS,
        redcap_event_name="baseline_arm_1",
        redcap_data_access_group=drawn("leeds", "york"),
        ethnicity=drawn(0, 1, 2),
        smoker=sometimes(drawn(0, 1), "NI", "UNK"),
        pulse=sometimes(AGE + 20, "NASK"),
        system=drawn("MSK", "CNS", "GI"),
        race___1=drawn(0, 1, 1),
        baseline_complete=drawn(0, 1, 2),
    )
    table = pd.concat([first, first[:50].assign(redcap_event_name="month_6_arm_1")])
    assert "--where redcap_event_name=baseline_arm_1" in refusal(init, table, "--outcome death")
    study, cohort = init(table, "--outcome death --where redcap_event_name=baseline_arm_1")
    assert {name: len(each.all_levels) for name, each in study.predictors.items()} == {
        "age": 0,
        "ethnicity": 3,
        "smoker": 2,
        "pulse": 0,
        "system": 3,
        "race___1": 2,
    }
    assert [np.isnan(cohort.columns[name]).sum() for name in ("smoker", "pulse", "system")] == [20, 10, 0]


def test_redcap_labels_may_repeat_and_hold_commas(init, refusal):
    state = drawn("Complete", "Incomplete")
    table = pd.DataFrame(zip(AGE, state, DIED, state, DAYS, DAYS, DAYS, strict=True))
    table.columns = ["age", "Complete?", "death", "Complete?", "Pulse", "Pulse", "If yes, when?"]
    assert "--ignore Pulse" in refusal(init, table, "--outcome death")
    for more in ("", "--ignore Complete?"):
        assert list(init(table, f"--outcome death --ignore Pulse --ignore 'If yes, when?' {more}")[0].predictors) == [
            "age"
        ]


def test_cbioportal(init):
    table = pd.DataFrame(
        {
            "PATIENT_ID": [f"TCGA-{row}" for row in ROWS],
            "AGE": sometimes(AGE, "[Not Available]"),
            "SEX": sometimes(drawn("Female", "Male"), "[Not Available]", "[Discrepancy]"),
            "OS_STATUS": np.where(DIED, "1:DECEASED", "0:LIVING"),
            "OS_MONTHS": DAYS / 10,
            "DFS_STATUS": drawn("0:DiseaseFree", "1:Recurred/Progressed"),
            "DFS_MONTHS": DAYS / 20,
        }
    )
    about = "".join("#" + "\t".join([word] * 7) + "\n" for word in ("Name", "Description", "STRING", "1"))
    for more in ("", "--missing '[Not Available]'"):
        text = about + table.to_csv(index=False, sep="\t")
        study, cohort = init(text.encode(), f"--outcome OS_STATUS --time OS_MONTHS {more}")
        assert {name: each.all_levels for name, each in study.predictors.items()} == {
            "AGE": (),
            "SEX": ("Female", "Male"),
        }
        assert [np.isnan(values).sum() for values in cohort.columns.values()] == [10, 20]


def test_nhanes(init, refusal):
    table = pd.DataFrame(
        {
            "SEQN": 93703 + ROWS,
            "RIAGENDR": drawn(1, 2),
            "RIDAGEYR": sometimes(AGE, 77),
            "RIDRETH3": drawn(1, 2, 3, 4, 6, 7),
            "DMDEDUC2": sometimes(drawn(1, 2, 3, 4, 5), 7, 9),
            "SMQ020": sometimes(drawn(2, 1), 7, 9),
            "ALQ130": sometimes(ROWS % 15 + 1, 777, 999),
            "WTINT2YR": DAYS * 101.3,
            "WTMEC2YR": DAYS * 103.7,
            "SDMVPSU": drawn(1, 2),
            "SDMVSTRA": 134 + ROWS % 15,
            "mortstat": DIED,
            "permth_int": DAYS,
            "permth_exm": DAYS - 1,
        }
    )
    options = "--outcome mortstat --time permth_exm"
    assert re.search("--weight WTINT2YR.*--ignore WTINT2YR,WTMEC2YR", refusal(init, table, options))
    study, cohort = init(table, f"{options} --weight WTMEC2YR")
    assert {name: (len(each.all_levels), each.missing) for name, each in study.predictors.items()} == {
        "RIAGENDR": (2, ()),
        "RIDAGEYR": (0, ()),
        "RIDRETH3": (6, ()),
        "DMDEDUC2": (0, ("7", "9")),
        "SMQ020": (2, ("7", "9")),
        "ALQ130": (0, ("777", "999")),
    }
    np.testing.assert_allclose(cohort.weight, table["WTMEC2YR"])


def test_eicu(init, refusal):
    table = pd.DataFrame(
        {
            "patientunitstayid": 141000 + ROWS,
            "patienthealthsystemstayid": 129000 + ROWS // 2,
            "age": sometimes(AGE, "> 89"),
            "hospitalid": 59 + ROWS // 40,
            "wardid": 90 + ROWS // 20,
            "hospitaladmittime24": drawn("23:36:00", "13:14:00"),
            "heartrate": sometimes(AGE + 20, -1),
            "hospitaldischargeoffset": DAYS * 60,
            "unitdischargestatus": np.where(DIED, "Expired", "Alive"),
            "hospitaldischargestatus": np.where(DIED, "Expired", "Alive"),
            "uniquepid": [f"002-{row // 4}" for row in ROWS],
        }
    )
    message = refusal(init, table, "--outcome hospitaldischargestatus")
    assert "--missing heartrate=-1" in message and "--beyond-limit" in message
    study, cohort = init(table, "--outcome hospitaldischargestatus --missing heartrate=-1 --beyond-limit limit")
    assert (study.patient, list(study.predictors)) == ("uniquepid", ["age", "heartrate"])
    assert (cohort.columns["age"][:10] == 89).all() and np.isnan(cohort.columns["heartrate"]).sum() == 10


def test_framingham(init, refusal):
    first = pd.DataFrame(
        {
            "RANDID": 2448 + ROWS * 49_003,
            "SEX": drawn(1, 2),
            "AGE": AGE,
            "educ": drawn(1, 2, 3, 4),
            "TIME": 0,
            "PERIOD": 1,
        }
    ).assign(DEATH=DIED, STROKE=drawn(0, 1), TIMEDTH=DAYS * 20, TIMESTRK=DAYS * 15)
    table = pd.concat([first, first[:150].assign(AGE=AGE[:150] + 6, TIME=2156, PERIOD=2)])
    study, _ = init(table, "--outcome DEATH")
    assert (study.patient, list(study.predictors)) == ("RANDID", ["SEX", "AGE", "educ"])
    assert "declare it as `patient`" in refusal(read_sites, study.model_copy(update={"patient": None}), table)
    assert "--where PERIOD=1" in refusal(init, table, "--outcome DEATH --time TIMEDTH")
    np.testing.assert_equal(init(table, "--outcome DEATH --time TIMEDTH --where PERIOD=1")[1].time, DAYS * 20)


def test_ids_that_start_again_at_each_site_are_different_patients(init):
    assert init(BASE.assign(id=ROWS % 50, centre=ROWS // 50), "--outcome death --site centre")[0].patient is None


@pytest.mark.parametrize("ids", [1 + ROWS // 2, np.resize(RANDOM.integers(10_000, 9_000_000, 100), 200)])
def test_ids_under_any_name_are_asked_about(init, refusal, ids):
    table = BASE.assign(Fall=ids, pulse=ROWS % 61 + 50)
    assert "--patient Fall" in refusal(init, table, "--outcome death")
    assert init(table, "--outcome death --patient Fall")[0].patient == "Fall"


@pytest.mark.parametrize("name", ["thyroid", "uricacid", "ivfluid", "covid", "lipid", "valid", "admission_type_id"])
def test_a_word_that_ends_in_id_is_no_id(name):
    assert not names_an_id(name)


def intervals(start):
    first = BASE.assign(id=ROWS, death=0, stop=DAYS, **{start: 0})
    return pd.concat([first, first.assign(death=DIED, stop=DAYS + 30, **{start: DAYS})]).sort_values(["id", "stop"])


@pytest.mark.parametrize(("start", "dropped"), [("tstart", []), ("von", []), ("von", ["id"])])
def test_start_stop_rows_are_fitted_as_intervals_or_refused(init, refusal, start, dropped):
    table = intervals(start).drop(columns=dropped)
    assert f"--entry {start}" in refusal(init, table, "--outcome death --time stop")
    study, cohort = init(table, f"--outcome death --time stop --entry {start}")
    assert (list(study.predictors), study.patient) == (["age"], None if dropped else "id")
    np.testing.assert_equal(cohort.entry, table[start].to_numpy(float))
    if not dropped:
        from_zero = study.model_copy(update={"outcome": study.outcome.model_copy(update={"entry": None})})
        assert "`entry`" in refusal(read_sites, from_zero, table)
        assert "successive intervals" in refusal(read_sites, from_zero, table.drop(columns=start))


def test_a_column_of_entry_is_no_predictor_unless_it_is_said_to_be(init, refusal):
    table = BASE.assign(entry=DAYS // 2, days=DAYS)
    assert "--entry entry" in refusal(init, table, "--outcome death --time days")
    assert "entry" in init(table, "--outcome death --time days --number entry")[0].predictors
    assert "entry" not in init(table, "--outcome death --time days --ignore entry")[0].predictors


ADMITTED = pd.Series(pd.Timestamp("2020-02-01") + pd.to_timedelta(ROWS, "D"))
SEEN = ADMITTED + pd.to_timedelta(DAYS, "D")


@pytest.mark.parametrize("written", ["%Y%m%d", "%Y-%m-%d", "%d/%m/%Y", "%d%b%Y"])
def test_follow_up_is_the_time_between_two_dates(init, refusal, written):
    table = BASE.assign(admitted=ADMITTED.dt.strftime(written), last_seen=SEEN.dt.strftime(written))
    assert "--origin" in refusal(init, table, "--outcome death --time last_seen --unit days")
    study, cohort = init(table, "--outcome death --time last_seen --origin admitted --date admitted --unit weeks")
    np.testing.assert_allclose(cohort.time, DAYS / 7)
    no_origin = study.model_copy(update={"outcome": study.outcome.model_copy(update={"origin": None})})
    assert "`origin`" in refusal(read_sites, no_origin, table).splitlines()[0]


@pytest.mark.parametrize("times", [43_000 + DAYS, 2001 + DAYS % 20, 1_600_000_000 + DAYS * 86_400])
def test_day_numbers_and_years_are_no_follow_up_unless_they_are_said_to_be(init, refusal, times):
    assert "--origin" in refusal(init, BASE.assign(end=times), "--outcome death --time end")
    assert init(BASE.assign(end=times), "--outcome death --time end --number end")[1].time.max() == times.max()


def test_a_timedelta_is_counted_in_the_studys_unit(init):
    table = BASE.assign(stay=pd.to_timedelta(DAYS * 6, "h"))
    study, cohort = init(table, "--outcome death --time stay")
    np.testing.assert_allclose(cohort.time, DAYS / 4)
    hours = study.model_copy(update={"outcome": study.outcome.model_copy(update={"unit": "hours"})})
    np.testing.assert_allclose(read_sites(hours, table)["table"].time, DAYS * 6)


@pytest.mark.parametrize(
    ("name", "values", "codes"),
    [
        ("age", sometimes(AGE, 777, 888, 999), ["777", "888", "999"]),
        ("age", sometimes(AGE, -9, -8, -7), ["-9", "-8", "-7"]),
        ("age", sometimes(AGE, -3, -2, -1), ["-3", "-2", "-1"]),
        ("bmi", sometimes(AGE / 2, 99.9), ["99.9"]),
        ("visits", sometimes(ROWS % 9, 97, 98, 99), ["97", "98", "99"]),
        ("grade", sometimes(drawn(1, 2, 3), 9), ["9"]),
        ("triglycerides", sometimes(DAYS * 4, 999), ["999"]),
        ("base excess", sometimes(ROWS % 21 - 10, -999), ["-999"]),
        ("predicted mortality", sometimes(DAYS / 400, -1), ["-1"]),
        ("pulse", sometimes(AGE + 20, 555, 666), ["555", "666"]),
        ("inr", sometimes(AGE / 40, 9.99), ["9.99"]),
        ("age", sometimes(AGE % 55 + 30, 99), ["99"]),
        ("serum_creatinine", sometimes(DAYS / 40, 0), ["0"]),
        ("admissionheight", np.append(AGE + 110, 0), ["0"]),
        ("chol", ROWS * 0, ["0"]),
        ("creatinine rise", sometimes(DAYS / 40, 0), []),
        ("creatinine", sometimes(DAYS / 400, 0), []),
        ("stenosis", drawn(0, 30, 50, 70, 80, 90, 99), []),
        ("base excess", ROWS % 21 - 10, []),
        ("saturation", ROWS % 12 + 88, []),
        ("coma score", ROWS % 13 + 3, []),
        ("trend", drawn(-1, 0, 1), []),
        ("age", np.append(AGE, 99), []),
        ("nodes", np.append(np.random.default_rng(1).poisson(1, 200), 9), []),
        ("dose", sometimes(AGE, 0), []),
    ],
)
def test_codes_are_told_from_values(name, values, codes):
    assert likely_codes(name, np.array(values, float)) == codes


def test_one_message_holds_all_that_must_be_settled(init, refusal):
    table = BASE.assign(death=DIED + 1, sbp=sometimes(AGE + 60, 888, 999), q7=drawn(1, 2, 3), q8=drawn(1, 2, 3, 4))
    table = table.assign(sampling_weight=DAYS / 7)
    message = refusal(init, table, "--outcome death")
    wanted = ["--missing sbp=888,999", "--category q7,q8", "--weight sampling_weight"]
    assert all(each in message for each in ("--event", *wanted))
    study, cohort = init(table, " ".join(["--outcome death --event 2", *wanted]))
    assert study.predictors["q7"].levels == ("1", "2", "3") and np.nanmax(cohort.columns["sbp"]) < 150
    kept = "--outcome death --event 2 --not-missing sbp=888,999 --number q7,q8,sampling_weight"
    assert init(table, kept)[1].columns["sbp"].max() == 999
    assert "both --category and --number" in refusal(init, table, f"{kept} --category q7")
    assert "did you mean 'sbp'" in refusal(init, table, f"{kept} --missing sbpp=1")


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("SITEID", 701 + ROWS % 4, "an id"),
        ("race", drawn(1, 2, 3), "codes for categories"),
        ("WTMEC2YR", DAYS * 10.5, "a sampling weight"),
        ("seen", SEEN.dt.strftime("%Y%m%d").astype(int), "a date"),
        ("OS_MONTHS", DAYS, "after follow-up starts"),
        ("Disease Free (Months)", DAYS, "after follow-up starts"),
        ("fu_days", DAYS, "length of follow-up"),
        ("days_to_death", DAYS, "length of follow-up"),
        ("admdt", 43_000 + DAYS, "a date"),
        ("ptno", ROWS, "an id"),
        ("finalwgt", DAYS * 10.5, "a sampling weight"),
    ],
)
def test_check_refuses_a_bare_number_that_is_no_measurement(study_of, refusal, name, values, cause):
    table = BASE.assign(**{name: values})
    assert cause in refusal(read_sites, study_of({name: {}}), table)
    assert read_sites(study_of({name: {"unit": "mm"}}), table)
    assert read_site(study_of({name: {}}), table, SiteMapping(table={"numbers": [name]}))


def test_check_finds_codes_before_a_sites_conversion_and_in_a_formulas_inputs(study_of, refusal):
    table = BASE.assign(Krea=sometimes(AGE, 999))
    mapping = {"columns": {"creatinine": {"name": "Krea", "factor": 0.0113}}}
    study = study_of({"creatinine": {}})
    assert "'999' may mark" in refusal(read_site, study, table, SiteMapping(**mapping))
    assert read_site(study, table, SiteMapping(**mapping, table={"not_missing": {"Krea": 999}}))
    assert "'999' may mark" in refusal(read_sites, study_of({"ratio": {"formula": "Krea / age"}}), table)


def test_check_refuses_a_frequent_zero(study_of, refusal):
    table = BASE.assign(sbp=sometimes(AGE + 60, 0))
    assert "'0' may mark a missing value" in refusal(read_sites, study_of({"sbp": {}}), table)
    assert read_sites(study_of({"sbp": {"range": [0, 300]}}), table)


def test_a_code_in_one_row_is_refused_where_a_regression_would_fit_it(study_of, refusal):
    table, notes = BASE.assign(sbp=np.append(AGE[1:], 999)), []
    assert "'999' may mark" in refusal(read_sites, study_of({"sbp": {}}, search={"forms": ["linear"]}), table)
    read_sites(study_of({"sbp": {}}), table, note=notes.append)
    assert "'999' may mark" in notes[0]


def test_a_flag_that_leaves_no_blank_is_not_read_as_all_yes(study_of, refusal):
    table, levels = BASE.assign(DIABFL=np.where(DIED, "Y", None)), {"levels": ["N", "Y"]}
    study = study_of({"DIABFL": levels})
    assert '`values = { "" = "N" }`' in refusal(read_sites, study, table)
    mapped = read_site(study, table, SiteMapping(columns={"DIABFL": {"values": {"": "N"}}}))
    np.testing.assert_equal(mapped.columns["DIABFL"], DIED)
    unmeasured = read_site(study_of({"DIABFL": levels | {"missing": ""}}), table, SiteMapping())
    np.testing.assert_equal(np.isnan(unmeasured.columns["DIABFL"]), DIED == 0)


def test_a_study_with_cnsr_backwards_is_refused_unless_it_is_not_adam(init, refusal):
    table = pd.DataFrame({"age": AGE, "AVAL": DAYS, "CNSR": DIED})
    study, _ = init(table, "--outcome CNSR --time AVAL --event 1")
    unsaid = study.model_copy(update={"table": study.table.model_copy(update={"adam": None})})
    assert "`adam = false`" in refusal(read_sites, unsaid, table)


def test_a_time_that_is_not_available_cannot_be_declared_missing(init, refusal):
    table = BASE.assign(days=sometimes(DAYS, "[Not Available]"))
    assert "is not a number; correct it, or remove the row" in refusal(init, table, "--outcome death --time days")


def test_two_bands_are_levels(init):
    study, _ = init(BASE.assign(AGEGR1=np.where(AGE < 65, "<65", ">=65")), "--outcome death")
    assert study.predictors["AGEGR1"].levels == ("<65", ">=65")


def test_a_column_of_time_is_no_predictor_unless_it_is_said_to_be(init, refusal):
    table = BASE.assign(time=DAYS)
    assert "--time time" in refusal(init, table, "--outcome death")
    assert "--entry tstart" in refusal(init, intervals("tstart"), "--outcome death")
    assert "time" in init(table, "--outcome death --number time")[0].predictors


def test_long_random_numbers_are_ids_and_skewed_ones_are_not(init):
    random = np.random.default_rng(1)
    table = BASE.assign(Fallnummer=random.choice(10**7, 200), load=random.lognormal(14, 2, 200).round())
    assert list(init(table, "--outcome death")[0].predictors) == ["age", "load"]


def test_redcaps_labels_for_missing_values(init):
    table = BASE.assign(smoker=sometimes(drawn("Yes", "No"), "Unknown (UNK)", "Not asked (NASK)"))
    assert np.isnan(init(table, "--outcome death")[1].columns["smoker"]).sum() == 20


def test_cbioportals_rows_above_the_header_may_repeat_its_names(init):
    names = "AGE\tOS_STATUS\tOS_MONTHS\n"
    table = pd.DataFrame({"AGE": AGE, "OS_STATUS": np.where(DIED, "1:DECEASED", "0:LIVING"), "OS_MONTHS": DAYS})
    text = f"#{names}#{names}#NUMBER\tSTRING\tNUMBER\n#1\t1\t1\n" + table.to_csv(index=False, sep="\t")
    np.testing.assert_equal(init(text.encode(), "--outcome OS_STATUS --time OS_MONTHS")[1].outcome, DIED)


def test_a_catch_all_takes_no_code_for_a_missing_value(study_of):
    table = BASE.assign(sex=sometimes(drawn("f", "m"), "[Unknown]"))
    with pytest.raises(InputError, match="would count as 'rest'"):
        read_sites(study_of({"sex": {"levels": ["f", "m"], "other": "rest"}}), table)


def test_a_site_that_maps_cnsr_must_say_which_way_it_runs(study_of, refusal):
    table, flag = pd.DataFrame({"age": AGE, "CNSR": 1 - DIED}), {"name": "CNSR"}
    assert "`values`" in refusal(read_site, study_of(), table, SiteMapping(columns={"death": flag}))
    turned = SiteMapping(columns={"death": flag | {"values": {"0": 1, "1": 0}}})
    np.testing.assert_equal(read_site(study_of(), table, turned).outcome, DIED)


@pytest.mark.parametrize(("name", "encoding"), [("возраст", "cp1251"), ("âge", "cp1252"), ("věk", "cp1250")])
def test_an_encoding_is_named_and_never_guessed(init, refusal, write, name, encoding):
    content = BASE.rename(columns={"age": name}).to_csv(index=False).encode(encoding)
    assert "--encoding" in refusal(init, content, "--outcome death")
    study, _ = init(content, f"--outcome death --encoding {encoding}")
    assert list(study.predictors) == [name]
    if encoding != "cp1252":
        undeclared = study.model_copy(update={"table": study.table.model_copy(update={"encoding": None})})
        assert "`encoding`" in refusal(read_sites, undeclared, write(content))


@pytest.mark.parametrize(("separator", "mark"), [(" ", '"'), ("\t", '"'), (",", '"'), (" ", "")])
def test_rs_write_table(init, separator, mark):
    lines = [[f"{mark}age{mark}", f"{mark}death{mark}"]]
    lines += [[f"{mark}{row + 1}{mark}", str(AGE[row]), str(DIED[row])] for row in ROWS]
    _, cohort = init("".join(separator.join(line) + "\n" for line in lines).encode(), "--outcome death")
    np.testing.assert_equal((cohort.columns, cohort.outcome), ({"age": AGE}, DIED))
