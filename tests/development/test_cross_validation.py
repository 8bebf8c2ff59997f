from dataclasses import replace

import pytest
from sklearn.metrics import roc_auc_score

from fedscore.development import exact_steps
from fedscore.development.searching import search
from fedscore.federation.subsets import EVERYONE
from fedscore.fitting.slopes import rescaled
from fedscore.search.budgets import NULL


@pytest.mark.parametrize("form", ["card", "formula"])
def test_a_main_search_gone_wrong_gives_way_to_the_folds(trial, simulated, monkeypatch, form):
    def gone_wrong(context, subset, *others):
        found = yield from search(context, subset, *others)
        poorest = next(iter(found.scores.values()))
        poor = replace(poorest, score=rescaled(context, poorest.score, 0.2))
        scores = {budget: own if budget == NULL else poor for budget, own in found.scores.items()}
        return replace(found, scores=scores) if subset == EVERYONE else found

    study, test = trial(simulated(700), sites=2, forms=[form], max_nodes=21), simulated(5000, seed=1)
    sound = study.develop()
    monkeypatch.setattr(exact_steps, "search", gone_wrong)
    mended = study.develop()
    aucs = [roc_auc_score(test["death"], each.score.predict(test)) for each in (sound, mended)]
    assert aucs[1] > aucs[0] - 0.015
    assert mended.score.predict(test).mean() == pytest.approx(test["death"].mean(), abs=0.04)
