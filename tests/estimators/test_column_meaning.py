"""What an estimator takes a column for."""

import warnings

import numpy as np
import pandas as pd
import pytest

from fedscore import FedscoreWarning, ScoreClassifier, ScoreSurvival

pytestmark = pytest.mark.filterwarnings("ignore::fedscore.FedscoreWarning")
ROWS, RANDOM = np.arange(400), np.random.default_rng(0)
AGE, DAYS = RANDOM.integers(30, 90, 400), RANDOM.integers(5, 400, 400)
DIED = RANDOM.random(400) < 1 / (1 + np.exp(-(AGE - 60) / 12))
X = pd.DataFrame({"age": AGE})


def fitted(X, y=DIED, **keys):
    return ScoreClassifier("linear", **keys).fit(X, y)


@pytest.mark.parametrize(
    ("text", "number", "declared"),
    [
        ("> 89", 89, {"beyond_limit": "limit"}),
        ("[Not Available]", np.nan, {}),
        ("UNK", np.nan, {}),
        ("see chart", np.nan, {"missing": "see chart"}),
    ],
)
def test_text_among_numbers_leaves_them_numbers(refusal, text, number, declared):
    written = X.astype(str).mask(pd.DataFrame({"age": ROWS < 30}), text)
    model, plain = fitted(written, predictors={"age": declared}), X.mask(pd.DataFrame({"age": ROWS < 30}), number)
    np.testing.assert_allclose(model.predict_proba(written), fitted(plain).predict_proba(plain))
    for key in declared:
        assert f"`{key}`" in refusal(fitted, written)


def test_a_code_in_text_is_a_missing_value_and_no_level():
    table = X.assign(sex=np.resize(["f", "m", "[Not Available]", "unknown", "x"], 400))
    with pytest.warns(FedscoreWarning, match="Not Available"):
        assert fitted(table).model_.predictors["sex"].levels == ("f", "m", "x")
    assert fitted(table, predictors={"sex": {"missing": ["x"]}}).model_.predictors["sex"].levels == ("f", "m")


def test_one_error_names_every_column_that_is_no_measurement(refusal):
    table = X.assign(RANDID=ROWS // 2, USUBJID=[f"S-{row}" for row in ROWS], race=ROWS % 3, WTMEC2YR=DAYS * 9.5)
    table = table.assign(sbp=np.where(ROWS < 9, 999, DAYS // 4 + 90))
    assert [line.split("'")[1] for line in refusal(fitted, table).splitlines()] == list(table.columns[1:])
    settled = table[["age", "race", "sbp"]].astype({"race": "category"})
    assert list(fitted(settled, predictors={"sbp": {"missing": [999]}}).coef_.index) == [
        "age",
        "race=1",
        "race=2",
        "sbp",
    ]
    assert fitted(table[["age", "sbp"]], predictors={"sbp": {"range": [0, 1000]}})


@pytest.mark.parametrize(
    "y", [pd.Series(np.where(DIED, "died", "survived"), name="death"), pd.Series(1 - DIED, name="CNSR")]
)
def test_the_score_is_for_the_event_even_if_it_sorts_first(y):
    model, plain = fitted(X, y), fitted(X)
    np.testing.assert_allclose(model.model_.predict(X), plain.model_.predict(X))
    np.testing.assert_allclose(model.predict_proba(X), plain.predict_proba(X)[:, ::-1])
    assert (model.predict(X) == y).mean() == plain.score(X, DIED)


def test_follow_up_may_be_a_timedelta_and_not_a_date(refusal):
    y, lengths = pd.DataFrame({"time": DAYS, "event": DIED}), pd.to_timedelta(DAYS, "D")
    risks = ScoreSurvival("linear", horizon=70).fit(X, y).predict_risk(X)
    for keys in ({"horizon": 70}, {"horizon": 10, "unit": "weeks"}):
        model = ScoreSurvival("linear", **keys).fit(X, y.assign(time=lengths))
        np.testing.assert_allclose(model.predict_risk(X), risks, atol=0.01)
    seen = pd.Timestamp("2020-01-01") + lengths
    for dates in (seen, seen.strftime("%Y%m%d").astype(int), DAYS + 43_000):
        assert "timedelta" in refusal(ScoreSurvival("linear").fit, X, y.assign(time=dates))
    assert "'entry'" in refusal(ScoreSurvival("linear").fit, X.assign(tstart=DAYS // 2), y)


def test_a_structured_array_may_not_start_with_censoring(refusal):
    y = np.rec.fromarrays([~DIED, DAYS], names=["censored", "days"])
    assert "true for no event" in refusal(ScoreSurvival("linear").fit, X, y)


def test_a_private_score_has_no_level_that_the_table_lacks():
    table = X.assign(sex=np.resize(["f", "m"], 400))
    with warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("always")
        model = fitted(table, epsilon=50)
    assert model.model_.predictors["sex"].all_levels == ("f", "m")
    assert not any("is other" in str(each.message) for each in given)
    with pytest.warns(FedscoreWarning, match="count as missing values"):
        np.testing.assert_equal(model.predict_proba(table.assign(sex="x")), model.predict_proba(table.assign(sex=None)))


@pytest.mark.parametrize("epsilon", [True, np.True_])
def test_epsilon_is_a_number_and_no_switch(refusal, epsilon):
    assert "epsilon: give a number" in refusal(fitted, X, epsilon=epsilon)
