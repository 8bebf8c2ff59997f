import numpy as np
import pytest

from fedscore.binning.census import Census
from fedscore.data.cohort import Cohort
from fedscore.federation.rounds import Consortium, ask, together
from fedscore.federation.site import Site
from fedscore.federation.subsets import FOLDS
from fedscore.queries import QUERIES


class Doubling(Consortium):
    def totals(self, queries, binning):
        return [2 * query for query in queries]


def doubled(value, times):
    for _ in range(times):
        value = yield from ask(value)
    return value


def test_procedures_side_by_side_take_as_many_rounds_as_the_longest():
    consortium = Doubling(["a"])
    nested = together([doubled(1, 3), together([doubled(5, 0), doubled(7, 1)]), doubled(3, 2)])
    assert consortium.run(nested, "doubling") == [8, [5, 14], 12]
    assert consortium.rounds == 3


def test_the_catalogue_names_each_query_and_no_abstract_one():
    assert QUERIES["census"] is Census
    assert {"bin screen", "term screen", "evolve"} <= QUERIES.keys()
    assert not {"query", "at model"} & QUERIES.keys()


@pytest.fixture
def cohort():
    generator = np.random.default_rng(1)
    return Cohort({"x": generator.random(203)}, (generator.random(203) < 0.2).astype(float))


def test_folds_share_out_the_events_evenly(cohort):
    folds = Site("a", cohort, None, 0).folds
    assert np.ptp(np.bincount(folds, cohort.outcome, FOLDS)) <= 2
    assert np.ptp(np.bincount(folds)) <= 1


def test_folds_repeat_but_cannot_be_told_from_the_seed_alone(cohort):
    other = Cohort({"x": cohort.columns["x"] + 1}, cohort.outcome)
    folds = Site("a", cohort, None, 0).folds
    assert (folds == Site("a", cohort, None, 0).folds).all()
    assert (folds == Site("a", other, None, 0).folds).mean() < 0.4


def test_one_patients_rows_stay_in_one_fold(cohort):
    patient = np.arange(203) // 3
    folds = Site("a", Cohort(cohort.columns, cohort.outcome, patient=patient), None, 0).folds
    assert (folds == folds[3 * patient]).all()
