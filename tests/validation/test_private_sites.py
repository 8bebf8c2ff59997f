"""When and how a private study's held-out figures are adjusted for site."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from fedscore.data.sites import read_sites
from fedscore.development.procedure import develop
from fedscore.federation.local import SimulatedLocally
from fedscore.validation.private.bootstrap import estimate


def developed(study, frame):
    private = study(privacy={"epsilon": 4}, search={"forms": ["card"], "max_terms": 5})
    return develop(SimulatedLocally(private, read_sites(private, frame), 0), private, 0, compare=False)


def test_a_large_study_gains_nothing_from_the_sites_case_mix(study, draw):
    frame = draw(12_000, 1)
    frame["age"] += 20 * (frame.site.astype(int) - 1)
    frame["died"] = 1 * (np.random.default_rng(0).random(len(frame)) < expit(0.06 * (frame.age - 70)))
    result = developed(study, frame)
    frame["risk"], figures = result.score.predict(frame), result.validation.cross_validation
    within = np.mean([roc_auc_score(own.died, own.risk) for _, own in frame.groupby("site")])
    assert result.validation.site_adjusted and roc_auc_score(frame.died, frame.risk) > within + 0.08
    assert figures.within_site["auc"].value == pytest.approx(within, abs=0.04)


def test_a_small_study_spends_all_on_one_table_and_says_that_it_is_pooled(study, draw):
    validation = developed(study, draw(900, 1)).validation
    assert validation.site_adjusted is False and not validation.within_sites
    assert validation.cross_validation.within_site["auc"] == validation.cross_validation.pooled["auc"]


def test_noise_that_carries_an_auc_past_1_does_not_make_it_perfect():
    errors = np.append(0, np.random.default_rng(0).normal(0, 0.06, 800))
    assert 0.93 < estimate(1.02 + errors, "auc").value < 0.98
    assert estimate(0.7 + errors, "auc").value == 0.7
