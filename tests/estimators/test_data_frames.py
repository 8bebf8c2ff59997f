"""Every library's data frame gives what pandas' does, and its columns are matched by name."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.metrics import log_loss, roc_auc_score
from sklearn.model_selection import cross_val_score
from statsmodels.miscmodels.ordinal_model import OrderedModel

import fedscore
from fedscore import ScoreClassifier, ScoreOrdinal, ScoreRegressor, ScoreSurvival
from fedscore.data.readers.data_frames import as_pandas
from fedscore.errors import InputError
from fedscore.study.study import Study
from fedscore_simulations.experiments.splitting import split_table

LIBRARIES = {
    "polars": pl.from_pandas,
    "lazy": lambda frame: pl.from_pandas(frame).lazy(),
    "arrow": pa.Table.from_pandas,
    "batch": pa.RecordBatch.from_pandas,
}
GRADES = ["mild", "moderate", "critical"]


@pytest.fixture(params=LIBRARIES)
def other(request):
    return LIBRARIES[request.param]


def with_noise(eta):
    return eta + np.random.default_rng(2).logistic(size=len(eta))


def test_every_estimator_takes_X_y_and_sites_by_name(kind, patients, other):
    X, eta = patients
    X = X.assign(age=X["age"].astype("Int64").mask(X.index % 20 == 0)).set_axis(X.index[::-1].to_list())
    model, y = kind(eta, "linear")
    y = y if isinstance(y, pd.DataFrame) else pd.DataFrame({"result": y})
    sites = pd.DataFrame({"hospital": ["north", "south", "west"] * 300})
    expected, text = model.fit(X, y, sites).predict(X), model.model_.to_json()
    model.fit(other(X), other(y), other(sites))
    assert model.model_.to_json() == text
    assert list(model.feature_names_in_) == list(X.columns)
    np.testing.assert_array_equal(model.predict(other(X[X.columns[::-1]])), expected)
    with pytest.raises(InputError, match="no column 'age'"):
        model.predict(other(X.drop(columns="age")))


def test_a_score_takes_any_frame(patients, other):
    X, eta = patients
    score, turned = ScoreClassifier(select="best").fit(X, with_noise(eta) > 0).model_, X[X.columns[::-1]]
    pd.testing.assert_frame_equal(score.tabulate(other(turned)), score.tabulate(X))
    np.testing.assert_array_equal(fedscore.on_scale(score, other(turned)), fedscore.on_scale(score, X))
    assert score.importance(other(turned)) == score.importance(X)
    assert str(score.explain(other(X[:1]))) == str(score.explain(X[:1])) == str(score.explain(X.iloc[0].to_dict()))
    with pytest.raises(InputError, match="one row"):
        score.explain(other(X[:2]))
    with pytest.raises(InputError, match="a data frame is needed, not ndarray"):
        score.predict(X.to_numpy())


def test_a_study_is_developed_and_validated_on_any_frame(patients):
    X, eta = patients
    table = X.assign(death=1 * (with_noise(eta) > 0), hospital=["north", "south", "west"] * 300)
    outcome = {"kind": "binary", "column": "death", "event": 1, "non_event": 0}
    search = {"forms": ["linear"], "select": "best"}
    study = Study(name="s", site="hospital", outcome=outcome, predictors={"age": {}, "lactate": {}}, search=search)
    score = fedscore.develop(study, pl.from_pandas(table)).score
    assert score == fedscore.develop(study, table).score
    by_site = {name: pa.Table.from_pandas(own) for name, own in table.groupby("hospital")}
    assert fedscore.validate(score, study, by_site).validation == fedscore.validate(score, study, table).validation
    with pytest.raises(InputError, match="names of their sites"):
        fedscore.validate(score, study, list(by_site.values()))
    dealt = split_table(pl.from_pandas(table), "death", count=2)
    pd.testing.assert_frame_equal(dealt["site 1"], split_table(table, "death", count=2)["site 1"])


def test_categories_and_long_ids_survive():
    cells = ["severe", None, "mild"]
    frame = pl.DataFrame(
        {
            "ordered": pl.Series(cells, dtype=pl.Enum(["none", "mild", "severe"])),
            "unordered": pl.Series(cells, dtype=pl.Categorical),
            "id": [2**60 + 1, None, 3],
        }
    )
    read = as_pandas(frame, "X")
    assert read["ordered"].dtype == pd.CategoricalDtype(["none", "mild", "severe"], ordered=True)
    assert (read["unordered"].cat.ordered, list(read["unordered"].cat.categories)) == (False, ["mild", "severe"])
    assert read["id"][0] == 2**60 + 1


def test_an_enum_is_an_ordered_predictor_and_a_float32_keeps_its_digits():
    random, stages = np.random.default_rng(0), ["watch", "treat", "admit"]
    stage, acidity = random.integers(3, size=600), random.choice([7.3, 7.35], 600)
    X = pl.DataFrame({"stage": np.take(stages, stage), "ph": acidity}, {"stage": pl.Enum(stages), "ph": pl.Float32})
    model = ScoreClassifier(select="best").fit(X, with_noise(1.5 * stage - 2 * (acidity > 7.3)) > 0)
    declared = model.model_.predictors["stage"]
    assert (declared.ordered, declared.levels) == (True, tuple(stages))
    np.testing.assert_array_equal(model.predict_proba(X), model.predict_proba(X.with_columns(ph=acidity)))


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_classes_are_sorted_while_grades_keep_their_order(patients, library):
    X, eta = patients
    X, codes = X[["age", "lactate"]], np.digitize(with_noise(3 * eta), [-2, 1])
    y = pd.Series(pd.Categorical.from_codes(codes, GRADES, ordered=True), name="severity")
    reference = OrderedModel(codes, X, distr="logit").fit(method="newton", disp=False).predict(X).to_numpy()
    if library == "polars":
        X, y = pl.from_pandas(X), pl.Series("severity", y.tolist(), pl.Enum(GRADES))
    model = ScoreOrdinal("linear").fit(X, y)
    assert (list(model.classes_), list(model.grades_)) == (sorted(GRADES), GRADES)
    assert model.model_.link.grades == tuple(GRADES)
    np.testing.assert_allclose(model.predict_proba(X), reference[:, [2, 0, 1]], atol=1e-5)
    assert log_loss(y, model.predict_proba(X)) == pytest.approx(log_loss(codes, reference), abs=1e-6)
    expected = roc_auc_score(codes, reference, multi_class="ovr")
    assert cross_val_score(model, X, y, scoring="roc_auc_ovr").mean() == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("extra", ["start", "weight"])
def test_no_column_of_y_is_dropped(patients, extra):
    X, eta = patients
    y = pd.DataFrame({"time": np.exp(-with_noise(eta)), "event": 1})
    model, wider = ScoreSurvival("linear", horizon=1).fit(X, y), y.assign(**{extra: 0.1})
    for given in (wider, pl.from_pandas(wider), wider.to_dict("list"), wider.to_records(index=False)):
        for method in (model.fit, model.score):
            with pytest.raises(InputError, match=f"cannot use '{extra}'"):
                method(X, given)
    for estimator in (ScoreClassifier, ScoreRegressor, ScoreOrdinal):
        with pytest.raises(InputError, match=f"y should be one column.*'{extra}'"):
            estimator().fit(X, wider[["event", extra]])
    with pytest.raises(InputError, match="sites should be one column"):
        model.fit(X, y, sites=y)
