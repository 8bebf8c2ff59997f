import numpy as np
import pytest

from fedscore.binning.agreement import agree_binning
from fedscore.data.sites import read_sites
from fedscore.development.procedure import develop
from fedscore.federation.context import StudyContext
from fedscore.federation.local import LocalConsortium
from fedscore.federation.subsets import EVERYONE
from fedscore.recalibration.spread import spreads
from fedscore.report.page import report_files
from fedscore.report.subject import Subject


def spread_of(known, count, **differences):
    study = known.study()
    sites = LocalConsortium(study, read_sites(study, known.sites(count, **differences)), 0)
    context = StudyContext(study, sites.run(agree_binning(study), "binning").binning)
    return sites.run(spreads(context, [(EVERYONE, known.score())]), "spread", context.binning)[0]


def test_the_spread_of_intercepts_is_the_true_one_and_weights_that_do_not_differ_have_none(known):
    shifts = np.linspace(-0.8, 0.8, 12)
    spread = spread_of(known, 400, shift=shifts)
    assert (spread.intercept, spread.weights) == (pytest.approx(shifts.std(), abs=0.1), 0)


def test_weights_that_differ_have_a_spread(known):
    # The ward's standard deviation is a half, so its effect varies by 0.45 for each, and that of age not at all.
    assert 0.15 < spread_of(known, 400, burns=1 + np.linspace(-1.45, 1.45, 12)).weights < 0.45


@pytest.fixture(scope="module")
def developed(binary):
    study = binary.study(forms=["card"], max_terms=3)
    table = binary.sites(500, shift=[-1, 0, 1])
    return table, develop(LocalConsortium(study, read_sites(study, table), 0), study, 0)


def test_the_spread_travels_with_every_score_of_the_front(developed):
    _, result = developed
    assert result.score.spread.intercept == pytest.approx(0.9, abs=0.3)
    assert {member.score.spread for member in result.front.members} == {result.score.spread}


def test_the_report_sets_each_sites_own_calibration_beside_the_shared(developed):
    table, result = developed
    found, observed = result.validation.own_scores, table.groupby("site")["died"].mean().to_numpy()
    assert [each.own for each in found.sites] == pytest.approx(observed, abs=0.01)
    assert np.abs([each.group.predicted for each in found.sites] - observed).max() > 0.15
    assert found.shared_error == pytest.approx(result.validation.cross_validation.pooled["brier"].value)
    truth = np.mean((table["died"] - 1 / (1 + np.exp(-table["eta"]))) ** 2)
    assert truth - 0.002 < found.own_error < truth + 0.008 < found.shared_error
    files = report_files(Subject(result.score, result.validation, result.study, result.front))
    assert f"{found.own_error:#.4g} with the hospitals&#39; own" in files["report.html"]
    assert "figures/forest-own-scores.svg" in files
