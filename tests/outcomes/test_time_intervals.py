import numpy as np
import pytest
from scipy.integrate import quad

from fedscore.outcomes.follow_up import CENSORED, COMPETING, EVENT
from fedscore.outcomes.time_intervals import exit_intervals, exposure


def test_only_a_censored_patient_outlives_the_interval_at_whose_end_they_leave():
    status = np.array([EVENT, COMPETING, CENSORED, EVENT, CENSORED])
    assert exit_intervals(np.array([1, 1, 1, 2, 2]), status, np.array([1, 2])).tolist() == [0, 0, 1, 1, 2]


@pytest.mark.parametrize("time", [0, 0.33, 0.9, 1.5])
def test_exposure_is_the_hazard_integrated_under_fine_and_gray_s_weights(time):
    edges, until = np.linspace(0, 1, 21), min(time, 1)
    found = exposure(np.full(3, time), np.array([CENSORED, EVENT, COMPETING]), edges, edges**2, np.exp(-edges))
    later = quad(lambda at: 2 * at * np.exp(time - at), until, 1)[0]
    assert found == pytest.approx([until**2, until**2, until**2 + later], abs=0.002)
