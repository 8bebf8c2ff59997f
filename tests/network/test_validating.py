"""External validation as a coordinator's job."""

import json

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from fedscore.errors import RefusalError
from fedscore.scores.score import Score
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
        world.perform(submit(world.seat, world.proposal, job))
    for site in tables:
        world.policy("typed_terms = true", site)
    world.perform(ticket := submit(world.seat, world.proposal, job))

    pooled, stored = pd.concat(tables), json.loads((ticket.result / "validation.json").read_text("utf-8"))
    expected = roc_auc_score(pooled.died == "yes", 2 * (pooled.age > 66.5) + (pooled.sex == "m"))
    assert stored["external"]["pooled"]["auc"]["value"] == pytest.approx(expected)
    assert "Site by site" in (ticket.result / "report.html").read_text("utf-8")
