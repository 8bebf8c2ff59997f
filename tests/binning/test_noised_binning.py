"""Binning from a noised census, against the columns' own quantiles."""

import numpy as np
import pytest

from fedscore.binning.agreement import agree_binning
from fedscore.binning.noised_histogram import nearest_counts
from fedscore.data.cohort import Cohort
from fedscore.errors import TooNoisyError
from fedscore.federation.local import LocalConsortium
from fedscore.federation.privacy.noise import simulated_source
from fedscore.study.study import Study

DIED = {"kind": "binary", "column": "died", "event": 1, "non_event": 0}
COLUMNS = {
    "age": lambda z: np.round(65 + 12 * z),
    "ph": lambda z: 7.4 + z / 15,
    "skewed": lambda z: np.exp(1.5 * z),
    "signed": lambda z: z,
    "tiny": lambda z: 1e-6 * np.exp(z / 2),
    "year": lambda z: np.round(2015 + 3 * z),
    "mostly zero": lambda z: np.where(z > 0.3, np.exp(z), 0),
}


def agreed(cohort, predictors, seed=0, outcome=DIED):
    study = Study(name="census", outcome=outcome, predictors=predictors, privacy={"epsilon": 4})
    sites = LocalConsortium(study, {"only": cohort}, 0, source=simulated_source(seed))
    return sites.run(agree_binning(study, allowance=sites.allowance(study) * 0.12), "")


@pytest.mark.parametrize("seed", range(5))
def test_ranges_medians_and_cuts_are_found_with_nothing_declared(seed):
    random = np.random.default_rng(seed)
    columns = {name: make(random.normal(size=5000)) for name, make in COLUMNS.items()}
    columns["age"][:1000] = np.nan
    binning = agreed(Cohort(columns, 1.0 * (random.random(5000) < 0.2)), {name: {} for name in columns}, seed).binning
    assert binning.patients == pytest.approx(5000, abs=60)
    assert sum(binning.predictors["age"].spread.counts) == pytest.approx(4000, abs=120)
    for name, values in columns.items():
        binned, values = binning.predictors[name], values[~np.isnan(values)]
        low, high = binned.variable.fitted
        assert np.mean((values >= low) & (values <= high)) > 0.93, name
        assert high - low < 2 * np.ptp(values), name
        assert np.mean(values < binned.variable.typical) < 0.6, name
        assert np.mean(values <= binned.variable.typical) > 0.4, name
        assert len(binned.cuts) >= 3, name
        assert binned.variable.whole == (name in ("age", "year"))


def test_a_flag_and_declared_cuts_are_kept_and_one_wild_value_does_not_stretch_a_range():
    random = np.random.default_rng(0)
    columns = {"flag": 1.0 * (random.random(4000) < 0.05), "sodium": random.normal(138, 5, 4000)}
    columns["sodium"][0] = 1e9
    predictors = {"flag": {}, "sodium": {"cuts": [132.5, 145]}}
    found = agreed(Cohort(columns, 1.0 * (random.random(4000) < 0.2)), predictors).binning.predictors
    assert (found["flag"].variable.fitted, found["flag"].cuts) == ((0, 1), (1,))
    assert found["sodium"].cuts == (132.5, 145)
    assert found["sodium"].variable.fitted[1] < 200


def test_a_level_that_the_noise_may_hide_still_gets_a_prediction():
    ward = np.repeat([0.0, 1, 2], [1500, 1490, 10])
    for seed in range(10):
        found = agreed(Cohort({"ward": ward}, np.arange(3000.0) % 2), {"ward": {"levels": list("abc")}}, seed)
        assert found.binning.variables["ward"].unscored == ()


def test_what_the_noise_hides_is_named():
    cohort = Cohort({"age": np.arange(12.0) + 50}, np.arange(12.0))
    assert agreed(cohort.take(np.arange(2)), {"age": {}}).notes == ("'age' is left out: the noise hides its values.",)
    with pytest.raises(TooNoisyError, match="hides the values of 'stay'"):
        agreed(cohort, {"age": {}}, outcome={"kind": "continuous", "column": "stay"})


def test_a_horizon_beyond_follow_up_is_refused():
    random = np.random.default_rng(0)
    cohort = Cohort({"age": random.normal(60, 9, 3000)}, np.arange(3000.0) % 2, random.uniform(1, 200, 3000))
    with pytest.raises(TooNoisyError, match="reaches the horizon 365"):
        agreed(cohort, {"age": {}}, outcome=DIED | {"kind": "survival", "time": "days", "horizon": 365})


def test_noised_counts_are_projected_onto_counts_with_the_right_total():
    assert nearest_counts(np.array([50.0, -8, 3, 61]), 100) == pytest.approx([44.5, 0, 0, 55.5])
