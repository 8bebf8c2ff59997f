import numpy as np
import pandas as pd
import pytest

from fedscore.errors import FedscoreWarning, InputError
from fedscore.estimators.classifier import ScoreClassifier

unnoted = pytest.mark.filterwarnings("ignore::fedscore.errors.FedscoreWarning")


def ranks_like(model, X, eta):
    return pd.Series(model.model_.predict(X)).corr(pd.Series(eta), "spearman")


@unnoted
@pytest.mark.parametrize("form", ["card", "linear"])
@pytest.mark.parametrize(
    "change",
    [
        lambda x: x * 1e12,
        lambda x: x * 1e-12,
        lambda x: -x,
        lambda x: x + 2e6,
        lambda x: x // 15,
    ],
    ids=["huge", "tiny", "negative", "offset", "few values"],
)
def test_an_odd_column_still_predicts(kind, patients, form, change):
    X, _ = patients
    eta, X = (X["age"].to_numpy() - 67) / 10, X.assign(age=change(X["age"]))
    model, y = kind(eta, form, select="best", max_size=None if form == "linear" else 4)
    assert ranks_like(model.fit(X[["age"]], y, X.index % 2), X, eta) > 0.85


@pytest.mark.parametrize("form", ["card", "formula"])
def test_one_wild_value_does_not_bend_a_score(kind, patients, form):
    X, _ = patients
    eta, X = (X["age"].to_numpy() - 67) / 10, X[["age"]].copy()
    X.loc[5, "age"] = 9999
    model, y = kind(eta, form, select="best", max_size=5)
    assert ranks_like(model.fit(X, y), X, eta) > 0.85


@unnoted
@pytest.mark.parametrize("form", ["card", "formula", "linear"])
def test_thirty_patients_with_a_site_of_two(kind, patients, form):
    X, eta = patients
    model, y = kind(eta[:30], form)
    predicted = model.fit(X[:30], y, np.arange(30) < 2).model_.predict(X)
    assert np.isfinite(predicted).all()
    assert len(predicted) == len(X)


@pytest.mark.parametrize("form", ["card", "formula"])
def test_separation_and_a_site_with_no_events_give_finite_weights(patients, form):
    X, _ = patients
    y = X["age"] >= 70
    model = ScoreClassifier(form, select="best", max_size=12).fit(X, y, np.where(X["age"] < 55, 0, 1 + X.index % 2))
    assert model.score(X, y) > 0.97
    assert np.isfinite([each.weight * model.model_.scale for each in model.model_.terms]).all()


def test_a_separated_regression_takes_a_ridge_and_names_the_column(kind, patients):
    X, eta = patients
    rare = X.index < 12
    model, y = kind(np.where(rare, -40, eta), "linear")
    if type(model).__name__ == "ScoreRegressor":
        assert model.fit(X.assign(rare=rare), y).coef_["rare"] == pytest.approx(-40, abs=2)
        return
    with pytest.warns(FedscoreWarning, match='separated by rare == "true", so'):
        model.fit(X.assign(rare=rare), y)
    assert -8 < model.coef_["rare"] < -1.5


def test_constant_copied_and_determined_columns_are_left_out_by_name(kind, patients):
    X, eta = patients
    model, y = kind(eta, "linear")
    expected = model.fit(X, y).coef_
    with pytest.warns(FedscoreWarning) as notes:
        model.fit(X.assign(ward=3, years=X["age"], total=X["age"] + X["lactate"], empty=np.nan), y)
    assert [str(each.message) for each in notes] == [
        "'ward' is left out: it is constant.",
        "'years' is left out: it is a duplicate of 'age'.",
        "'empty' is left out: it is missing for every patient.",
        "The regression leaves out total: the other terms determine it.",
    ]
    pd.testing.assert_series_equal(model.coef_, expected, atol=1e-7)


def test_whole_numbers_get_whole_labels(patients):
    X, _ = patients
    count = (X["age"] // 10 - 3).astype(int)
    y = count - 3 > np.random.default_rng(0).logistic(size=900)
    card = str(ScoreClassifier(select="best").fit(count.to_frame("count"), y).model_)
    rows = card.split("\n\n")[1]
    assert "under 2" in rows
    assert "." not in rows


@pytest.mark.parametrize("form", ["card", "formula", "linear"])
def test_any_name_will_do_for_a_column(patients, form):
    X, eta = patients
    y = pd.Series(eta > np.random.default_rng(0).logistic(size=900), name="class")
    X = X.set_axis(["âge", "O2 sat (%)", "class", "exp"], axis=1).assign(N=np.arange(900) % 7)
    model = ScoreClassifier(form, select="best", max_size=None if form == "linear" else 20).fit(X, y)
    assert {"âge", "O2 sat (%)", "class", "exp"} <= set(model.model_.variables)
    assert type(model.model_).model_validate_json(model.model_.to_json()) == model.model_
    assert ranks_like(model, X, eta) > 0.8


def test_text_in_a_bare_array_and_sites_in_a_frame_change_nothing():
    generator = np.random.default_rng(0)
    X = pd.DataFrame({"age": generator.normal(60, 9, 90), "ward": generator.choice(["a", "b", "c"], 90)})
    y, sites = generator.integers(2, size=90), pd.DataFrame({"site": ["Leeds", "Modena"] * 45})
    named = ScoreClassifier(form="linear").fit(X, y, sites=sites.site)
    bare = ScoreClassifier(form="linear").fit(X.to_numpy(), y, sites=sites)
    assert bare.predict_proba(X.to_numpy()) == pytest.approx(named.predict_proba(X))
    with pytest.raises(InputError, match="take the column 'ward' out of X"):
        named.fit(X, y, sites="ward")
