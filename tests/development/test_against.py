"""A development that is set against an existing score."""

import numpy as np
import pytest
from sklearn import metrics

import fedscore
from fedscore.development.result import Result
from fedscore.errors import FedscoreError, InputError
from fedscore.study.study import Study
from fedscore.validation.external.existing import study_against

OUTCOME = {"kind": "binary", "column": "death", "event": 1, "non_event": 0, "thresholds": [0.35]}
EXISTING = {
    "name": "old",
    "outcome": "death",
    "form": "card",
    "terms": [{"term": "lactate >= 4.5", "weight": 1}, {"term": 'sex == "male"', "weight": 2}],
    "predictors": {"lactate": {}, "sex": {"levels": ["female", "male"]}},
}
RISKS = {"intercept": -1.2, "scale": 0.6}


def study_of(**changes):
    predictors = {"age": {}, "lactate": {}, "smoking": {"levels": ["never", "ever", "current"]}}
    search = {"forms": ["card"], "max_terms": 3}
    return Study.model_validate(
        {"name": "new", "outcome": OUTCOME, "predictors": predictors, "search": search} | changes
    )


def develop(frame, study=None, **options):
    return fedscore.develop(
        study or study_of(), {"a": frame[0::2], "b": frame[1::2]}, note=lambda text: None, **options
    )


@pytest.fixture(scope="module")
def frame(simulated):
    return simulated(1600)


def test_the_existing_score_is_measured_on_the_same_patients_and_changes_nothing(frame, tmp_path):
    existing = fedscore.Score(**EXISTING, **RISKS)
    result = develop(frame, against=existing)
    alone = develop(frame, study_against(study_of(), existing))
    assert "sex" not in result.binning.predictors
    assert result.front == alone.front
    found, risk = result.validation, existing.predict(frame)
    assert found.rival.external.pooled["auc"].value == pytest.approx(metrics.roc_auc_score(frame.death, risk))
    brier = found.cross_validation.pooled["brier"].value - metrics.brier_score_loss(frame.death, risk)
    assert found.rival.difference["brier"].value == pytest.approx(brier)
    auc = found.cross_validation.headline[1].value - found.rival.external.headline[1].value
    assert found.rival.difference["auc"].value == pytest.approx(auc)
    assert found.rival.difference["auc"].low > 0
    totals = existing.tabulate(frame).points
    sensitivities = [metrics.recall_score(frame.death, totals >= total) for total in (1, 2, 3)]
    assert [row.sensitivity.value for row in found.rival.calibration.thresholds] == pytest.approx(sensitivities)
    assert found.net_benefit[0].rival.value == pytest.approx(np.mean((risk >= 0.35) * (frame.death - 0.35)) / 0.65)
    assert found.net_benefit[0].score.value == pytest.approx(alone.validation.net_benefit[0].score.value)

    result.save(tmp_path)
    assert Result.load(tmp_path).against == existing
    page = (tmp_path / "report.html").read_text("utf-8")
    assert all(f"a threshold of {name}:" in page for name in ("old", "the new score"))
    assert "the new score less old" in str(result)


@pytest.mark.parametrize("risks", [RISKS, {}], ids=["risks", "points"])
def test_a_private_study_compares_them_on_the_held_out_patients_within_its_budget(simulated, tmp_path, risks):
    frame, existing = simulated(8000), fedscore.Score(**EXISTING, **risks)
    result = develop(frame, against=existing, epsilon=4)
    found, totals = result.validation, existing.tabulate(frame).points
    auc = metrics.roc_auc_score(frame.death, totals)
    assert found.rival.external.pooled["auc"].value == pytest.approx(auc, abs=0.05)
    lead = metrics.roc_auc_score(frame.death, result.score.predict(frame)) - auc
    assert found.rival.difference["auc"].value == pytest.approx(lead, abs=0.06)
    assert found.rival.calibration.thresholds
    assert ("brier" in found.rival.difference) == bool(found.net_benefit[0].over_rival) == bool(risks)
    assert found.rounds <= 20
    result.save(tmp_path)
    assert "Discrimination is pooled over the sites" in (tmp_path / "report.html").read_text("utf-8")


def test_an_exact_study_needs_a_policy_that_allows_typed_terms(frame, write):
    policy = write("allow_exact = true\nfewest_sites = 1", "policy.toml")
    with pytest.raises(FedscoreError, match="typed_terms"):
        develop(frame, against=fedscore.Score(**EXISTING), policy=policy)


def test_what_cannot_be_compared_is_refused_before_any_site_is_asked():
    timed = OUTCOME | {"kind": "survival", "time": "days"}
    by_30 = fedscore.Score(**EXISTING, link={"kind": "hazards", "horizons": [30], "event_free": [0.9]})
    assert study_against(study_of(outcome=timed), by_30).outcome.horizon == (30,)
    refused = {
        "first `horizon` is 90": study_of(outcome=timed | {"horizon": 90}),
        "cannot be validated on a binary": study_of(),
        '`select` must be "validated"': study_of(outcome=timed, search={"select": "best"}),
        "a number in the study": study_of(outcome=timed, predictors={"sex": {}}),
    }
    for message, study in refused.items():
        with pytest.raises(InputError, match=message):
            study_against(study, by_30)


def test_an_estimator_takes_a_score_a_label_and_thresholds(frame, tmp_path):
    existing, outcome = fedscore.Score(**EXISTING, **RISKS), {"label": "death in hospital", "thresholds": [0.35]}
    model = fedscore.ScoreClassifier(max_size=3, outcome=outcome, against=existing)
    model.fit(frame[["age", "lactate", "sex"]], frame.death)
    assert str(model.model_).startswith("Risk of death in hospital")
    assert model.validation_.rival.external.pooled["auc"].value == pytest.approx(
        metrics.roc_auc_score(frame.death, existing.predict(frame))
    )
    assert model.validation_.net_benefit[0].over_rival.value is not None
    model.result_.save(tmp_path)
    assert "Table 1" in (tmp_path / "report.html").read_text("utf-8")
    with pytest.raises(InputError, match="'kind' is none of"):
        model.set_params(outcome={"kind": "ordinal"}).fit(frame[["age"]], frame.death)
