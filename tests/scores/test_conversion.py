import itertools
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from fedscore.errors import InputError
from fedscore.scores.conversion import Rules, convert
from fedscore.scores.files import load

SIGNS = ["major_sign", "minor_sign", "risk_factor", "fever", "cough", "diarrhoea", "aches", "anosmia"]


def orientation(major, minor, risk, fever, cough, diarrhoea, aches, anosmia, age):
    if major:
        return "emergency"
    if (fever and cough) or (risk and any([fever, cough, diarrhoea, aches, anosmia])):
        return "teleconsultation"
    if (age >= 50 or minor) and (fever or diarrhoea or (cough and (aches or anosmia))):
        return "teleconsultation"
    return "no action"


def test_the_covid_orientation_tree_becomes_a_short_card(tmp_path):
    convert(Path(__file__).with_name("covid.toml")).save(tmp_path / "score.json")
    card, cases = load(tmp_path), list(itertools.product(*[[0, 1]] * 8, [49, 50]))
    bands = card.tabulate(pd.DataFrame(cases, columns=[*SIGNS, "age"]))["band"]
    assert list(bands) == [orientation(*case) for case in cases]
    assert list(bands.value_counts()) == [256, 213, 43]
    assert card.size <= 10
    assert card.explain(dict.fromkeys(SIGNS, 0) | {"age": 30}).total == 0
    assert sorted(len(row.term.variables) for row in card.terms)[-3] == 1
    assert all(row.weight > 0 and row.weight.is_integer() and len(row.term.variables) <= 4 for row in card.terms)


def test_rules_that_count_signs_need_no_compound_item():
    rules = [{"when": "a and b or a and c or b and c", "then": "two"}, {"then": "fewer"}]
    card = convert(
        Rules(bands=["fewer", "two"], predictors={name: {"levels": ["no", "yes"]} for name in "abc"}, rules=rules)
    )
    assert {str(row.term): row.weight for row in card.terms} == {f'{name} == "yes"': 1 for name in "abc"}


@pytest.mark.parametrize("seed", range(3))
def test_random_rules_in_any_order_of_bands(seed):
    generator = np.random.default_rng(seed)
    tests = ["a >= 1", "a > 1", "a <= 2", "b == 1", "2 > b", "c == 'x'", "c in ['y', 'z']", "d < 1", "not d == 2"]
    whens = [
        "({} {} {}) and {}".format(
            generator.choice(tests), generator.choice(["and", "or"]), *generator.choice(tests, 2)
        )
        for _ in range(5)
    ]
    rules = [{"when": when, "then": generator.choice(list("LMH"))} for when in whens] + [{"then": "M"}]
    predictors = {"a": {}, "b": {}, "c": {"levels": list("wxyz")}, "d": {}}
    card = convert(Rules(bands=list("LMH"), predictors=predictors, rules=rules))
    values = [0, 1, 1.5, 2, 3]
    cases = pd.DataFrame(itertools.product(values, values, "wxyz", values), columns=list("abcd"))
    expected = [
        next(rule["then"] for rule in rules if eval(rule.get("when", "True"), {}, case))
        for case in cases.to_dict("records")
    ]
    assert list(card.tabulate(cases)["band"]) == expected


@pytest.mark.parametrize(
    ("tree", "source"),
    [
        (DecisionTreeClassifier(max_depth=3, random_state=0), load_iris),
        (DecisionTreeClassifier(max_depth=3, random_state=0), load_breast_cancer),
        (DecisionTreeRegressor(max_depth=2, random_state=0), load_diabetes),
    ],
)
def test_a_fitted_tree_is_matched_even_on_its_thresholds(tree, source):
    table, outcome = source(return_X_y=True, as_frame=True)
    splits = tree.fit(table, outcome).tree_
    moved = [
        table.assign(**{table.columns[feature]: cut * (1 + step)})
        for feature, cut in zip(splits.feature, splits.threshold, strict=True)
        for step in (-1e-7, -3e-8, 0, 3e-8, 1e-7)
        if feature >= 0
    ]
    cases = pd.concat([table, *moved])
    np.testing.assert_array_equal(convert(tree).tabulate(cases)["band"].astype(float), tree.predict(cases))


def test_cut_points_are_as_short_as_the_data():
    table, species = load_iris(return_X_y=True, as_frame=True)
    tree = DecisionTreeClassifier(max_depth=3, random_state=0).fit(table, species)
    card = convert(tree, decimals=1)
    assert not re.search(r"\.\d\d", str(card))
    np.testing.assert_array_equal(card.tabulate(table)["band"].astype(int), tree.predict(table))


def test_a_large_tree_is_refused():
    table, outcome = load_diabetes(return_X_y=True)
    with pytest.raises(InputError, match="at most 64"):
        convert(DecisionTreeRegressor().fit(table, outcome))
    names = [f"x{place}" for place in range(40)]
    rules = [{"when": " or ".join(f"{name} > 0" for name in names), "then": 1}, {"then": 0}]
    with pytest.raises(InputError, match="at most 262,144"):
        convert(Rules(bands=[0, 1], predictors={name: {} for name in names}, rules=rules))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            '"fever and cough"',
            '"fever and cuogh"',
            "rule 2: cuogh: there is no predictor 'cuogh' (did you mean 'cough'?)",
        ),
        ('"fever and cough"', '"fever and"', "expected a number"),
        ('"fever and cough"', '"fever and age"', "rule 2: age is not a test"),
        ('then = "emergency"', 'then = "emergancy"', "did you mean 'emergency'"),
        ('[[rules]]\nthen = "no action"', "", "no rule matches major_sign = 0"),
        ('when = "major_sign"\n', "", "rule 1 has no `when`"),
    ],
)
def test_a_mistake_in_the_rules_is_named(tmp_path, old, new, message):
    (tmp_path / "rules.toml").write_text(Path(__file__).with_name("covid.toml").read_text().replace(old, new))
    with pytest.raises(InputError, match=re.escape(message)):
        convert(tmp_path / "rules.toml")


def test_only_one_of_a_predictors_rows_is_ever_true():
    rules = [{"when": "age > 80", "then": 2}, {"when": "age >= 60", "then": 1}, {"then": 0}]
    card = convert(Rules(bands=[0, 1, 2], predictors={"age": {}}, rules=rules))
    assert re.search(r"age +under 60 +0\n +60 to 80 +1\n +over 80 +2\n", str(card))
