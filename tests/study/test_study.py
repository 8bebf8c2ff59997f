import tomllib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedscore.study.study import Study, load_study, save_study, study_text

HEAD = 'name = "stroke"\n[outcome]\nkind = "binary"\ncolumn = "death"\nevent = 1\nnon_event = [0, 9.0]\n[predictors]\n'


def test_a_study_survives_toml_and_json(write, tmp_path):
    body = """
        age = { unit = "years", range = [16, 110], direction = "increasing", cuts = [60, 75.5] }
        "O2 sat (%)" = { beyond_limit = "half" }
        fever = { levels = [false, true], other = "other" }
        bmi = { formula = "weight / square(height)" }
        [table]
        missing = -9
        [search]
        forms = ["card"]
    """
    study = load_study(write("\ufeff" + HEAD + body, "study.toml"))
    assert study.outcome.codes == {"0": 0, "9": 0, "1": 1}
    assert study.predictors["fever"].all_levels == ("false", "true", "other")
    assert study.predictors["age"].missing == study.predictors["bmi"].inputs["height"].missing == ("-9",)
    save_study(study, tmp_path / "again.toml")
    lines = (tmp_path / "again.toml").read_text().splitlines()
    assert {"event = 1", "non_event = [0, 9]", "[predictors]"} <= set(lines)
    assert any(line.startswith("age = {") and "cuts = [60, 75.5]" in line for line in lines)
    assert load_study(tmp_path / "again.toml") == study == Study.model_validate_json(study.model_dump_json())


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.text(min_size=1).filter(str.strip), st.text(min_size=1).map(str.strip).filter(bool))
def test_any_name_and_level_can_be_written(name, level):
    outcome = {"kind": "continuous", "column": name + "y"}
    study = Study(name=name, outcome=outcome, predictors={name: {"levels": [level]}})
    assert Study.model_validate(tomllib.loads(study_text(study))) == study


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("age = { rnage = [1, 2] }", "did you mean 'range'"),
        ("age = { range = [9, 2] }", "lowest first"),
        ("age = { cuts = [5, 5] }", "must rise"),
        ("age = { range = [1, 4], cuts = [5] }", "inside `range`"),
        ("sex = { levels = [0, 1], cuts = [1] }", "`cuts` is for a number"),
        ('sex = { levels = [1, "1"] }', "twice"),
        ('sex = { other = "x" }', "needs `levels`"),
        ("death = {}", "two roles"),
        ('leak = { formula = "death + age" }', "two roles"),
        ('a = { formula = "a + 1" }', "derived"),
        ('a = { formula = "b +" }', "character 4"),
        ("a = { formula = 'sex == \"male\"' }", "no level 'male'"),
        ('a = { measure = "lactate" }', "both `measure` and `summary`"),
        ('a = { measure = "lactate", summary = "last" }', "[measurements]"),
        ("", "at least 1"),
        ("age = {", "study.toml"),
    ],
)
def test_a_wrong_study_is_refused_by_cause(write, refusal, line, cause):
    assert cause in refusal(load_study, write(HEAD + line, "study.toml"))


@pytest.mark.parametrize(
    ("outcome", "cause"),
    [
        ({"kind": "binary", "event": 1}, "needs 'non_event'"),
        ({"kind": "binary", "event": "Yes", "non_event": "yes"}, "two meanings"),
        ({"kind": "binary", "event": 1, "non_event": 0, "horizon": 3}, "takes no 'horizon'"),
        ({"kind": "survival", "event": 1, "non_event": 0}, "needs 'time'"),
        ({"kind": "survival", "event": 1, "non_event": 0, "time": "t", "horizon": 0}, "greater than 0"),
        ({"kind": "competing", "event": 1, "non_event": 0, "time": "t"}, "needs 'competing'"),
        ({"kind": "ordinal", "levels": 1}, "at least two"),
    ],
)
def test_an_outcome_must_fit_its_kind(study_of, outcome, cause):
    with pytest.raises(ValueError, match=cause):
        study_of(outcome={"column": "y"} | outcome)
