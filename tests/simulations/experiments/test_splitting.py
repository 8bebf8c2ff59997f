import numpy as np
import pandas as pd
import pytest

from fedscore.errors import InputError
from fedscore_simulations.experiments import split_table
from fedscore_simulations.sepsis import SimulatedSite

TABLE = SimulatedSite(6000, gaps=0.1).draw(np.random.default_rng(0))


def spread(column, **settings):
    return np.ptp([part[column].mean() for part in split_table(TABLE, "death", count=4, **settings).values()])


def test_every_patient_goes_to_one_site_of_the_asked_size():
    sites = split_table(TABLE, "death", count=3, size_ratio=9, outcome_skew=0.5)
    assert [len(part) for part in sites.values()] == pytest.approx(np.array([9, 3, 1]) * 6000 / 13, abs=1)
    pd.testing.assert_frame_equal(pd.concat(sites.values()).sort_index(), TABLE)


def test_skews_pull_the_sites_apart():
    assert spread("death") < 0.05 < 0.2 < spread("death", outcome_skew=0.4) < spread("death", outcome_skew=0.9)
    assert spread("lactate") < 0.15 < 1.5 < spread("lactate", case_mix="lactate", case_mix_skew=0.9)


def test_a_category_can_be_the_case_mix():
    sites = split_table(TABLE, "death", sizes=[1, 1], case_mix="sex", case_mix_skew=1)
    assert max((part["sex"] == "male").mean() for part in sites.values()) == 1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "`count` or `sizes`"),
        ({"count": 2, "case_mix": "bmi"}, "no column 'bmi'"),
        ({"count": 2, "case_mix_skew": 0.5}, "needs `case_mix`"),
        ({"sizes": [1, 10**6]}, "empty"),
    ],
)
def test_impossible_sites_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        split_table(TABLE, "death", **settings)
