"""External validation as a coordinator's job."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from fedscore.errors import FedscoreWarning, RefusalError
from fedscore.scores.score import Score
from fedscore.study.study import Study
from fedscore.validation.external.validate import validate
from fedscore_server.jobs.kinds import ExternalValidation
from fedscore_server.jobs.queue import submit

TYPED = Score.model_validate(
    {
        "outcome": "died",
        "form": "card",
        "terms": [{"term": "age > 66.5", "weight": 2}, {"term": 'Sex == "M"', "weight": 1}],
        "predictors": {"age": {}, "Sex": {"levels": ["M", "F"]}},
    }
)


def test_hospitals_validate_a_typed_card_once_their_policies_allow_it(world, tables):
    job = ExternalValidation(scores=(TYPED,))
    with pytest.raises(RefusalError, match="typed_terms"):
        world.perform(submit(world.coordinator_dir, world.proposal, job))
    for site in tables:
        world.policy("typed_terms = true", site)
    world.perform(queued_job := submit(world.coordinator_dir, world.proposal, job))

    pooled, stored = pd.concat(tables), json.loads((queued_job.result / "validation.json").read_text("utf-8"))
    expected = roc_auc_score(pooled.died == "yes", 2 * (pooled.age > 66.5) + (pooled.sex == "m"))
    assert stored["external"]["pooled"]["auc"]["value"] == pytest.approx(expected)
    assert "Site by site" in (queued_job.result / "report.html").read_text("utf-8")


def test_a_survival_score_is_validated_at_its_own_horizon(world, study, tables):
    random = np.random.default_rng(0)
    followed = {
        site: table.assign(days=random.exponential(400, len(table)).round(), died="yes")
        for site, table in tables.items()
    }
    for site, table in followed.items():
        table.to_csv(world.table(site), index=False)
        world.policy("typed_terms = true", site)
    outcome = {"kind": "survival", "column": "died", "event": "yes", "non_event": "no", "time": "days", "horizon": 365}
    world.agree(world.coordinator_dir.propose(Study.model_validate(dict(study) | {"outcome": outcome})))
    link = {"kind": "hazards", "horizons": [180], "event_free": [0.8]}
    score = Score.model_validate(dict(TYPED) | {"link": link, "scale": 0.3})
    networked = world.perform(submit(world.coordinator_dir, world.proposal, ExternalValidation(scores=(score,))))
    with pytest.warns(FedscoreWarning, match="The horizon is the score's, 180"):
        local = validate(score, world.proposal.study, followed)

    pooled = pd.concat(followed, ignore_index=True)
    expected = (pooled.days <= 180).mean() / score.predict(pooled).mean()
    for validation in (networked.validation, local.validation):
        assert validation.horizon == 180
        assert validation.external.pooled["observed_to_expected"].value == pytest.approx(expected, rel=0.01)
