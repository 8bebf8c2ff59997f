"""A development across hospitals that is set against an existing score."""

import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

from fedscore.cli import build
from fedscore.errors import RefusalError
from fedscore.scores.score import Score
from fedscore.study.study import save_study
from fedscore_client.description import describe

OLD = Score(
    name="old rule", outcome="died", form="card", terms=[{"term": "age >= 66.5", "weight": 1}], predictors={"age": {}}
)


def test_hospitals_are_shown_it_approve_it_and_measure_it(world, study, tables, tmp_path):
    save_study(study, tmp_path / "study.toml")
    OLD.save(tmp_path / "old.json")
    given = [tmp_path / "study.toml", "--against", tmp_path / "old.json", "--folder", world.coordinator_dir.path]
    assert "typed_terms = true" in CliRunner().invoke(build(), ["server", "propose", *map(str, given)]).output
    (proposal,) = (each for each in world.coordinator_dir.proposals().values() if each.against)
    assert proposal.digest != world.proposal.digest

    world.site_dirs["Leeds"].store_proposals([proposal])
    shown = describe(world.site_dirs["Leeds"], proposal)
    assert all(
        words in shown for words in ("existing score 'old rule'", "66.5 or more", "does not allow `typed_terms`")
    )
    assert 'against: "old rule (' in shown
    with pytest.raises(RefusalError, match="typed_terms"):
        world.agree(proposal, "Leeds")
    for site in tables:
        world.policy("typed_terms = true", site)
    world.agree(proposal)
    rival, frame = world.perform(world.submit()).validation.rival, pd.concat(tables.values())
    assert rival.external.pooled["auc"].value == pytest.approx(roc_auc_score(frame.died == "yes", frame.age >= 66.5))
