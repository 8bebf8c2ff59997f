import numpy as np
import pytest
from river import checks, evaluate, metrics

from fedscore.errors import InputError
from fedscore.monitoring.tracked_score import TrackedScore
from fedscore.scores.score import Score

CARD = Score(
    outcome="y",
    form="card",
    intercept=-2,
    scale=0.5,
    terms=[{"term": "age >= 65", "weight": 2}, {"term": 'sex == "male"', "weight": 1}],
    predictors={
        "age": {"typical": 70, "range": [0, 120], "missing": [999]},
        "sex": {"levels": ["female", "male"], "typical": "female"},
    },
)


def test_it_passes_river_s_checks():
    (parameters,) = TrackedScore._unit_test_params()
    assert not TrackedScore(**parameters)._unit_test_skips()
    checks.check_estimator(TrackedScore(**parameters))


def test_progressive_validation_shows_it_follow_a_drift_and_leave_a_right_score_alone(truth):
    table = truth.table(8000, 0, lambda table: 1.0 * (table.index >= 4000))
    stream = list(zip(table[["a", "b", "c"]].to_dict("records"), table["y"] == 1, strict=True))
    model = TrackedScore(truth.score)
    evaluate.progressive_val_score(stream[:4000], model, metrics.LogLoss())
    assert model.score_ == truth.score
    followed = evaluate.progressive_val_score(stream[4000:], model, metrics.LogLoss(), delay=100).get()
    risks, outcomes = truth.score.predict(table[4000:]), table["y"][4000:]
    assert followed < -np.mean(np.log(np.where(outcomes, risks, 1 - risks))) - 0.05
    assert model.score_.intercept == pytest.approx(-0.5, abs=0.2)
    assert model.predict_proba_one(stream[0][0])[True] == pytest.approx(model.score_.predict(table[:1])[0])


@pytest.mark.parametrize(
    ("patient", "points"),
    [({"age": 50, "sex": "male"}, 1), ({}, 2), ({"age": 999, "sex": " Male"}, 3), ({"age": "50", "ward": 3}, 0)],
)
def test_a_patient_is_read_as_in_a_table(patient, points):
    assert TrackedScore(CARD).predict_proba_one(patient)[True] == pytest.approx(1 / (1 + np.exp(2 - 0.5 * points)))


@pytest.mark.parametrize(
    ("patient", "outcome", "message"),
    [({"sex": "mail"}, 1, "mail"), ({"age": 500}, 1, "age"), ({}, "died", "true or false")],
)
def test_a_faulty_patient_is_refused(patient, outcome, message):
    with pytest.raises(InputError, match=message):
        TrackedScore(CARD).learn_one(patient, outcome)
