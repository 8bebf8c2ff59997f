import numpy as np
import pytest
from scipy.special import expit

from fedscore.study.study import save_study
from fedscore_simulations import sepsis
from fedscore_simulations.experiments import Experiment
from fedscore_simulations.experiments.consortia import consortium, study_of


def sites(**settings):
    experiment = Experiment.model_validate({"sites": {"count": 4}} | settings)
    return list(consortium(experiment, study_of(experiment), 0).values())


def test_the_truth_is_calibrated_at_every_site_whatever_its_effects():
    drawn = sites(truth={"baseline_spread": 1, "effect_spread": 0.5, "drift": "association"})
    rates = [each.test.outcome.mean() for each in drawn]
    assert rates == pytest.approx([expit(each.truth).mean() for each in drawn], abs=0.015)
    assert np.ptp(rates) > 0.1


def test_drift_touches_only_the_test_patients():
    steady, drifted = sites()[0], sites(truth={"drift": "event rate"})[0]
    assert steady.train.digest == drifted.train.digest
    np.testing.assert_allclose(drifted.truth - steady.truth, np.log(2.5))


def test_a_site_is_tested_on_its_own_case_mix():
    drawn = sites(sites={"count": 4, "case_mix": "age", "case_mix_skew": 0.8})
    train, test = ([getattr(each, part).columns["age"].mean() for each in drawn] for part in ("train", "test"))
    assert train == pytest.approx(test, abs=1) and np.ptp(train) > 15


def test_missing_values_differ_by_site_and_label_noise_spares_the_test_patients():
    clean, flawed = sites(), sites(flaws={"gaps": 0.2, "label_noise": 0.4})
    gaps = [np.isnan(each.train.columns["age"]).mean() for each in flawed]
    assert np.ptp(gaps) > 0.05 and max(gaps) < 0.45
    pairs = list(zip(clean, flawed, strict=True))
    assert np.mean([one.train.outcome != other.train.outcome for one, other in pairs]) == pytest.approx(0.2, abs=0.03)
    assert all((one.test.outcome == other.test.outcome).all() for one, other in pairs)


def test_a_patients_rows_stay_at_one_site_and_on_one_side(tmp_path):
    table = sepsis.SimulatedSite(600).draw(np.random.default_rng(0)).assign(id=np.arange(600) % 200)
    table.to_csv(tmp_path / "table.csv", index=False)
    save_study(sepsis.STUDY.model_copy(update={"patient": "id"}), tmp_path / "study.toml")
    drawn = sites(data={"table": tmp_path / "table.csv", "study": tmp_path / "study.toml"})
    assert [len(each.test) for each in drawn] == [45] * 4
    assert sum(len(set(part.patient)) for each in drawn for part in (each.train, each.test)) == 200
