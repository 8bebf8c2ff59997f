"""Cohorts in which a few patients with extreme values have their event at once, which a quadratic model overrates."""

import numpy as np
import pandas as pd
import pytest
from lifelines.utils import concordance_index

from fedscore import ScoreSurvival


def skewed_cohort(seed, count=800):
    random = np.random.default_rng(seed)
    x = pd.DataFrame(
        {
            "age": random.normal(65, 12, count).round(),
            "marker": random.lognormal(0, 1.8, count).round(2),
            "coma": (100 * random.random(count) ** 3 * (random.random(count) < 0.3)).round(),
            "pulse": (random.normal(95, 25, count) * (random.random(count) > 0.025)).round(),
        }
    )
    truth = 0.03 * x["age"] + 0.5 * np.log(x["marker"] + 0.1) + 0.02 * x["coma"] + 7 * (x["pulse"] == 0)
    time = random.exponential(np.exp(3 - truth))
    return x, pd.DataFrame({"time": time.clip(max=3), "event": 1 * (time < 3)}), truth


@pytest.mark.parametrize("seed", [0, 1, 3, 6])
def test_a_formula_comes_near_the_true_concordance(seed):
    x, y, truth = skewed_cohort(seed)
    model = ScoreSurvival("formula", horizon=1, select="best").fit(x, y, sites=x.index % 3)
    reached, possible = (concordance_index(y["time"], -each, y["event"]) for each in (model.predict(x), truth))
    assert reached > possible - 0.02
    assert np.ptp(model.predict(x)) < 2 * np.ptp(truth)
