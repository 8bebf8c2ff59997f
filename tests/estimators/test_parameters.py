"""No parameter is overridden or ignored silently."""

import numpy as np
import pandas as pd
import pytest

import fedscore
from fedscore import ScoreClassifier, ScoreSurvival
from fedscore.errors import FedscoreWarning, InputError


@pytest.fixture
def cohort(patients):
    X, eta = patients
    return X, eta + np.random.default_rng(0).logistic(size=len(eta)) > 0


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"max_points": 3, "search": {"max_points": 9}}, "max_points=3 contradicts"),
        ({"max_size": 3, "search": {"max_terms": 9}}, "max_size=3 contradicts"),
        ({"form": "formula", "search": {"forms": ["card"]}}, "form='formula' contradicts"),
        ({"max_size": 9, "search": {"forms": ["card", "formula"]}}, "`max_size` is for one form"),
        ({"form": "linear", "select": "bets"}, "select"),
    ],
)
def test_a_parameter_that_would_be_lost_is_refused(cohort, parameters, message):
    with pytest.raises(InputError, match=message):
        ScoreClassifier(**parameters).fit(*cohort)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"form": "linear", "max_size": 3}, "`max_size` has no effect"),
        ({"form": "linear", "max_variables": 2}, "`max_variables` has no effect"),
        ({"form": "linear", "search": {"at_most_one_of": [["age", "male"]]}}, "`at_most_one_of` has no effect"),
        ({"form": "linear", "predictors": {"age": {"cuts": [65]}}}, "`cuts` of 'age' have no effect"),
        ({"form": "formula", "max_points": 3}, "`max_points` has no effect"),
        ({"form": "formula", "search": {"interactions": True}}, "`interactions` has no effect"),
        ({"search": {"operators": ["log"]}}, "`operators` has no effect"),
        ({"search": {"costs": {"age": 1}}}, "without the objective 'cost'"),
        ({"search": {"sensitivity": 0.8}}, "without the objective 'specificity'"),
    ],
)
def test_a_parameter_with_no_effect_is_named(cohort, parameters, message):
    with pytest.warns(FedscoreWarning, match=message):
        ScoreClassifier(select="best", **parameters).fit(*cohort)


def test_search_may_give_what_the_parameters_leave_open(cohort):
    formula = ScoreClassifier(max_size=5, search={"forms": ["formula"], "select": "best"}).fit(*cohort).model_
    assert (formula.form, formula.size) == ("formula", 5)
    validated = ScoreClassifier("linear", search={"select": "validated"}).fit(*cohort).validation_
    assert validated.cross_validation.within_site["auc"].value > 0.65


def test_a_common_baseline_is_named_as_unused_for_survival_across_sites(patients):
    X, eta = patients
    y = pd.DataFrame({"time": np.random.default_rng(0).exponential(np.exp(-eta)), "event": 1})
    with pytest.warns(FedscoreWarning, match="fitted within sites"):
        ScoreSurvival("linear", baseline="common", horizon=2).fit(X, y, X.index % 2)


def test_other_functions_refuse_an_argument_with_no_effect():
    with pytest.raises(InputError, match="`decimals` is for a fitted tree"):
        fedscore.convert("rules.toml", decimals=1)
    with pytest.raises(InputError, match="`followed` has no effect"):
        fedscore.CalibrationMonitor().update(0.2, 0, followed=0.5)
    with pytest.raises(InputError, match="`followed` has no effect"):
        fedscore.CalibrationMonitor().update_many([0.2, 0.3], [0, 1], followed=[1, 0.5])
