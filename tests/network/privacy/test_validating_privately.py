"""External validation across real hospitals, under the default policy and guarantee."""

import json

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from fedscore.errors import FedscoreError
from fedscore.scores.score import Score
from fedscore_server.jobs.kinds import ExternalValidation
from fedscore_server.jobs.queue import submit

CARD = Score(
    outcome="died",
    form="card",
    terms=[{"term": "age > 66.5", "weight": 2}, {"term": 'Sex == "M"', "weight": 1}],
    predictors={"age": {}, "Sex": {"levels": ["M", "F"]}},
)


def queued(world, **options):
    return submit(world.coordinator_dir, world.proposal, ExternalValidation(scores=(CARD,), **options))


def test_it_spends_half_of_what_is_left_and_nothing_more_when_it_is_run_again(world, tables, budget):
    validation = world.perform(job := queued(world)).validation
    spent = world.spent()
    assert 0.45 * budget < spent <= 0.5 * budget

    pooled, auc = pd.concat(tables), validation.external.pooled["auc"]
    # The noise is the operating system's, and this is over five times its size.
    expected = roc_auc_score(pooled.died == "yes", 2 * (pooled.age > 66.5) + (pooled.sex == "m"))
    assert auc.value == pytest.approx(expected, abs=0.3)
    stored = json.loads((job.result / "validation.json").read_text("utf-8"))
    assert stored["privacy"] == {"epsilon": 4, "delta": 1e-6, "simulated": False}
    assert "is differentially private for each patient" in (job.result / "report.html").read_text("utf-8")

    assert (world.perform(job).validation, world.spent()) == (validation, spent)


def test_a_study_that_is_spent_says_so_before_it_asks(world, ask, budget):
    world.open().totals([ask.count(rho=0.99 * budget)], None)
    with pytest.raises(FedscoreError, match="1% of its privacy budget left"):
        world.perform(queued(world))
