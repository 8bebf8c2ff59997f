import numpy as np
import pandas as pd
import pytest

from fedscore.binning.assignment import assign_bins, bin_count, edges_reached, imputed_bin, value_in_each_bin
from fedscore.binning.predictor_bins import category_bins
from fedscore.study.bins import BinCounts, PredictorBins, Variable
from fedscore.study.predictor import Predictor

AGE = PredictorBins(variable=Variable(typical=60.0), spread=BinCounts(edges=(), counts=()), cuts=(40.0, 60.0, 75.0))
GRADE = category_bins(Predictor(levels=("I", "II", "III", "IV"), ordered=True), np.array([30.0, 90, 40, 3]), 10)


@pytest.mark.parametrize("cuts", [None, (50.0, 70.0), ()])
def test_numbers_fall_into_the_bins_that_pandas_gives_after_imputation(cuts):
    ages = pd.Series([-3, 39.9, 40, 50, 59, 60, np.nan, 75, 200])
    edges = [-np.inf, *(AGE.cuts if cuts is None else cuts), np.inf]
    expected = pd.cut(ages.fillna(60), edges, right=False, labels=False)
    assert assign_bins(AGE, ages.to_numpy(), cuts).tolist() == expected.tolist()
    assert imputed_bin(AGE, cuts) == expected[6]
    assert bin_count(AGE, cuts) == len(edges) - 1


def test_a_rare_level_shares_its_neighbours_bin_and_a_missing_one_is_the_commonest():
    assert assign_bins(GRADE, np.array([0, 1, 2, 3, np.nan])).tolist() == [0, 1, 2, 2, 1]


@pytest.mark.parametrize("binned", [AGE, GRADE])
def test_each_bin_holds_the_value_that_is_given_for_it(binned):
    values = np.array(value_in_each_bin(binned, binned.cuts))
    assert assign_bins(binned, values).tolist() == list(range(bin_count(binned)))


@pytest.mark.parametrize("count", [*range(10), 145, 1000])
def test_edges_are_reached_as_numpy_finds(count):
    random = np.random.default_rng(count)
    edges = random.integers(-20, 20, count).astype(float)
    values = np.append(random.integers(-44, 44, 300) / 2, [np.nan, np.inf, -np.inf])
    assert edges_reached(edges, values).tolist() == np.searchsorted(np.sort(edges), values, side="right").tolist()
