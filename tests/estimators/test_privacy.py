"""Estimators with `epsilon`."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr

from fedscore import FedscoreError, FedscoreWarning, ScoreClassifier, ScoreOrdinal

pytestmark = pytest.mark.filterwarnings("ignore::fedscore.FedscoreWarning")
LITTLE_NOISE = 200


def test_every_kind_finds_the_truth_and_states_its_guarantee(patients, kind):
    X, eta = patients
    model, y = kind(eta, "linear", epsilon=LITTLE_NOISE, delta=1e-5)
    model.fit(X, y, sites=np.arange(len(X)) % 2)
    assert model.validation_.privacy.model_dump() == {"epsilon": LITTLE_NOISE, "delta": 1e-5, "simulated": False}
    assert spearmanr(model.model_.predict(X), eta).statistic > 0.8
    assert model.own_scores_ and not pickle.loads(pickle.dumps(model)).own_scores_


def test_the_noise_does_not_rest_on_the_seed(patients):
    X, eta = patients
    first, second = (ScoreClassifier("linear", epsilon=8, random_state=0).fit(X, eta > 0) for _ in range(2))
    assert first.intercept_ != second.intercept_


def test_a_rare_level_leaves_no_trace_and_declared_levels_are_not_read(patients):
    X, eta = patients
    ward = pd.Categorical(np.resize(["a", "b"], len(X)), categories=["a", "b", "unused"])
    X = X.assign(ward=ward, unit=np.resize(["x", "x", "y"], len(X)))
    declared, levels = {"unit": {"levels": ["x", "y", "z"]}}, []
    for table in (X, X.assign(smoking=X["smoking"].mask(X.index == 0, "hookah"))):
        with pytest.warns(FedscoreWarning, match="levels of 'smoking' that 10 rows"):
            model = ScoreClassifier("linear", epsilon=LITTLE_NOISE, predictors=declared).fit(table, eta > 0)
        assert b"hookah" not in pickle.dumps(model) and np.isfinite(model.predict_proba(table)).all()
        levels.append({name: each.all_levels for name, each in model.model_.predictors.items()})
    assert levels[0] == levels[1]
    assert (levels[0]["ward"], levels[0]["unit"]) == (("a", "b", "unused"), ("x", "y", "z"))


def test_a_declared_grade_is_kept_though_no_patient_has_it(patients):
    X, eta = patients
    grades = ["none", "mild", "severe", "fatal"]
    y = pd.Series(pd.Categorical.from_codes(np.digitize(eta, [-1, 0.5]), grades, ordered=True))
    model = ScoreOrdinal("linear", epsilon=LITTLE_NOISE).fit(X, y)
    assert model.grades_.tolist() == grades
    assert pd.DataFrame(model.predict_proba(X), columns=model.classes_)["fatal"].mean() < 0.02


def test_bad_or_idle_parameters_are_named(patients):
    X, eta = patients
    with pytest.raises(FedscoreError, match="epsilon"):
        ScoreClassifier(epsilon=0).fit(X, eta > 0)
    with pytest.raises(FedscoreError, match="declare its `levels`"):
        ScoreClassifier(epsilon=4).fit(X.assign(name=[f"n{row % 200}" for row in X.index]), eta > 0)
    with pytest.warns(FedscoreWarning, match="`delta` has no effect"):
        ScoreClassifier("linear", delta=1e-5).fit(X, eta > 0)
