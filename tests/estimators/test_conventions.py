import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import check_estimator

from fedscore.errors import InputError
from fedscore.estimators.classifier import ScoreClassifier
from fedscore.estimators.ordinal import ScoreOrdinal
from fedscore.estimators.regressor import ScoreRegressor
from fedscore.estimators.survival import ScoreSurvival


class SurvivalOnOneColumn(ScoreSurvival):
    """scikit-learn's checks give one column of outcomes, which this reads as times."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(X, _as_times(y), sample_weight=sample_weight)

    def score(self, X, y):
        return super().score(X, _as_times(y))


def _as_times(y):
    return y if y is None else pd.DataFrame({"time": 1 + np.abs(np.asarray(y).ravel()).astype(float), "event": 1})


@pytest.mark.filterwarnings("ignore::fedscore.errors.FedscoreWarning")
@pytest.mark.parametrize("estimator", [ScoreClassifier, ScoreRegressor, ScoreOrdinal, SurvivalOnOneColumn])
@pytest.mark.parametrize(
    "parameters",
    [
        {"form": "linear"},
        {"form": "card", "select": "best"},
        pytest.param({"form": "card"}, marks=pytest.mark.slow),
        pytest.param({"form": "formula"}, marks=pytest.mark.slow),
    ],
    ids=lambda each: "-".join(each.values()),
)
def test_scikit_learns_checks(estimator, parameters):
    results = check_estimator(estimator(**parameters), on_skip=None)
    assert sum(each["status"] == "passed" for each in results) >= 35


@pytest.mark.parametrize("form", ["card", "formula", "linear"])
def test_pipeline_clone_and_pickle(kind, patients, form):
    X, eta = patients
    model, y = kind(eta, form, select="best", max_size=None if form != "formula" else 15)
    pipeline = make_pipeline(FunctionTransformer(), clone(model))
    pipeline.fit(X, y, **{f"{pipeline.steps[-1][0]}__sites": X.index % 3})
    restored = pickle.loads(pickle.dumps(pipeline))
    np.testing.assert_array_equal(restored.predict(X), pipeline.predict(X))
    assert str(restored[-1].model_) == str(pipeline[-1].model_)
    assert pd.Series(restored[-1].model_.predict(X)).corr(pd.Series(eta), "spearman") > 0.8
    np.testing.assert_array_equal(restored.predict(X[X.columns[::-1]]), pipeline.predict(X))


def test_cross_validation_scores_every_kind(kind, patients):
    X, eta = patients
    model, y = kind(eta, "linear")
    assert cross_val_score(model, X, y, cv=2).min() > 0.1


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ({"time": [1, -2, 3], "event": [1, 0, 1]}, "(?s)'time'.*negative time"),
        ({"time": [1, None, 3], "event": [1, 0, 1]}, "(?s)'time'.*(missing|empty|no value)"),
        ({"time": [1, 2, 3], "event": [2, 1, 2]}, "(?s)'event'.*2"),
        ({"days": [1, 2, 3], "event": [1, 0, 1]}, "no column 'time'"),
        ({"time": [1, 1, 1], "event": [1, 0, 1]}, "horizon 2 is beyond follow-up"),
    ],
)
def test_a_wrong_survival_outcome_is_refused_by_name(y, message):
    with pytest.raises(InputError, match=message):
        ScoreSurvival(horizon=2).fit(np.eye(3), pd.DataFrame(y))


def test_a_third_spelling_of_a_binary_outcome_is_refused():
    with pytest.raises(InputError, match="3 classes"):
        ScoreClassifier().fit(np.eye(4), ["yes", "no", "1", "no"])


def test_grades_follow_an_ordered_categorical_and_text_alone_is_refused(patients):
    X, eta = patients
    y = pd.cut(eta + np.random.default_rng(0).logistic(size=900), [-99, -1, 1, 99], labels=["none", "mild", "severe"])
    model = ScoreOrdinal("linear").fit(X, pd.Series(y))
    assert list(model.grades_) == ["none", "mild", "severe"]
    assert model.predict(X)[[eta.argmin(), eta.argmax()]].tolist() == ["none", "severe"]
    with pytest.raises(InputError, match="ordered"):
        ScoreOrdinal("linear").fit(X, pd.Series(y).astype(str))


def test_a_printed_validation_is_its_main_figures(kind, patients):
    X, eta = patients
    model, y = kind(eta, "card")
    validation = model.set_params(max_size=2, select="validated").fit(X, y).validation_
    lines = str(validation).splitlines()
    assert lines[0] == f"{len(X):,} patients at 1 site" and len(lines) < 15
    assert validation.performance.headline[1].text() in str(validation)
