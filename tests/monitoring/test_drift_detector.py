import numpy as np
import pytest
from river.base import DriftDetector
from scipy.special import expit
from scipy.stats import bernoulli

import fedscore
from fedscore.errors import InputError
from fedscore.monitoring import shiryaev_roberts
from fedscore.monitoring.drift_detector import CalibrationMonitor


def patients(count, seed, centre=-2.5, truth=lambda eta: eta):
    random = np.random.default_rng(seed)
    eta = random.normal(centre, 1.1, count)
    return expit(eta), random.random(count) < expit(truth(eta))


def test_it_is_a_river_detector():
    monitor = fedscore.CalibrationMonitor(false_alarm_every=500)
    assert isinstance(monitor, DriftDetector)
    assert monitor.clone().false_alarm_every == 500
    assert not monitor.drift_detected


def test_the_evidence_is_the_log_likelihood_ratio():
    risks, outcomes = patients(500, 0)
    (monitor := CalibrationMonitor(np.inf)).update_many(risks, outcomes)
    raised = expit(np.log(risks / (1 - risks)) + shiryaev_roberts.LEVELS[0])
    assert monitor.evidence[0] == pytest.approx(
        np.sum(bernoulli.logpmf(outcomes, raised) - bernoulli.logpmf(outcomes, risks))
    )


@pytest.mark.parametrize("centre", [-4.5, -2.5, -0.5])
def test_false_alarms_come_as_promised_for_any_case_mix(centre):
    lengths = [CalibrationMonitor(1000).update_many(*patients(15_000, seed, centre)) for seed in range(300)]
    assert 950 < np.mean(lengths) < 1600


@pytest.mark.parametrize(
    "errors", [lambda r, x: r.standard_t(3, len(x)), lambda r, x: r.normal(size=len(x)) * np.exp(x / 2)]
)
def test_long_tails_and_uneven_spread_raise_no_more_alarms(errors):
    random, lengths = np.random.default_rng(0), []
    for _ in range(100):
        predicted = random.normal(size=8000)
        lengths.append(
            CalibrationMonitor(1000, "continuous").update_many(predicted, predicted + errors(random, predicted)) or 8000
        )
    assert np.mean(lengths) > 1000


@pytest.mark.parametrize(
    ("truth", "fault"),
    [
        (lambda eta: eta + 0.7, "predictions too low"),
        (lambda eta: eta - 0.7, "predictions too high"),
        (lambda eta: -2.1 + 0.4 * (eta + 2.5), "predictions too extreme"),
        (lambda eta: -3.1 + 1.7 * (eta + 2.5), "predictions too moderate"),
    ],
)
def test_it_names_and_dates_a_change(truth, fault):
    faults, dates = [], []
    for seed in range(20):
        both = zip(patients(2000, seed), patients(5000, seed + 20, truth=truth), strict=True)
        place = (monitor := CalibrationMonitor()).update_many(*map(np.concatenate, both))
        faults.append(monitor.fault)
        dates.append(place - monitor.patients_since_change)
    assert faults.count(fault) >= 17
    assert np.median(dates) == pytest.approx(2000, abs=100)


@pytest.mark.parametrize("kind", ["binary", "continuous", "survival"])
def test_one_by_one_is_the_same_as_all_at_once_and_an_alarm_starts_it_afresh(kind):
    risks, outcomes = patients(3000, 3, truth=lambda eta: eta + 1)
    monitor, alarms = CalibrationMonitor(kind=kind), []
    for place, patient in enumerate(zip(risks, outcomes, strict=True)):
        monitor.update(*patient)
        alarms += [place] * monitor.drift_detected
    first, second = alarms[:2]
    assert CalibrationMonitor(kind=kind).update_many(risks, outcomes) == first
    assert CalibrationMonitor(kind=kind).update_many(risks[first + 1 :], outcomes[first + 1 :]) == second - first - 1


def test_an_error_within_the_margin_is_no_drift():
    risks, outcomes = patients(50_000, 4, truth=lambda eta: eta + 0.2)
    assert CalibrationMonitor(1e7).update_many(risks, outcomes)
    assert CalibrationMonitor(1e7, margin=0.25).update_many(risks, outcomes) is None


def test_certain_risks_leave_it_working():
    monitor = CalibrationMonitor()
    assert monitor.update_many([0, 1] * 50, [0, 1] * 50) is None
    assert monitor.update_many([0.1] * 100, [1] * 100) < 30


@pytest.mark.parametrize(
    "patient", [(1.2, 1), (-0.1, 0), (np.nan, 1), (0.2, np.nan), (1, 0.2), (0.2, 2), (None, 1), ("0.2", 1)]
)
def test_a_wrong_value_is_refused_and_changes_nothing(patient):
    with pytest.raises(InputError, match="between 0 and 1"):
        (monitor := CalibrationMonitor()).update(*patient)
    assert not monitor.evidence.any()


@pytest.mark.parametrize("settings", [{"false_alarm_every": 0.05}, {"kind": "count"}, {"margin": -1}])
def test_wrong_settings_are_refused(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        CalibrationMonitor(**settings)
