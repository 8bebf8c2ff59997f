import os
import sys
from functools import partial

import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer

from fedscore import ScoreClassifier
from fedscore.cores import in_background, in_shares, side_by_side, using_cores
from fedscore.data.sites import read_sites
from fedscore.errors import InputError
from fedscore.search import beam
from fedscore.search.cards import points
from fedscore.study.study import Study
from fedscore.terms import parse
from fedscore_simulations.comparators import Comparators, with_comparators
from fedscore_simulations.precompiling import precompile
from fedscore_simulations.sepsis import HOSPITALS, STUDY
from fedscore_simulations.simulate import simulate

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")


def places(share):
    return [(item, os.getpid()) for item in share]


@pytest.mark.parametrize(("cores", "items"), [(1, 4), (2, 5), (3, 3), (4, 2), (2, 0)])
def test_results_keep_their_order_and_come_from_as_many_processes(cores, items):
    with using_cores(cores):
        found = in_shares(places, range(items))
    assert [item for item, _ in found] == list(range(items))
    assert len({process for _, process in found}) == min(cores, items)


def test_nothing_forks_unasked_or_within_a_share():
    assert {process for _, process in in_shares(places, range(3))} == {os.getpid()}
    with using_cores(2):
        nested = side_by_side([lambda: in_shares(places, range(3))] * 2)
    assert [len({process for _, process in each}) for each in nested] == [1, 1]


@pytest.mark.parametrize("count", [0, 1, 7, 300])
def test_jobs_give_their_results_in_order(count):
    with using_cores(3):
        assert side_by_side([partial(abs, -place) for place in range(count)]) == list(range(count))


@pytest.mark.parametrize("cores", [1, 2])
def test_a_job_in_the_background_takes_a_spare_core_if_there_is_one(cores):
    with using_cores(cores), in_background(os.getpid) as result:
        assert (result() == os.getpid()) == (cores == 1)


def test_an_error_in_another_process_is_raised_here():
    with using_cores(2), pytest.raises(InputError):
        in_shares(lambda share: [*map(parse, share)], ["age", "age +"])


def test_a_study_is_the_same_on_any_number_of_cores():
    study = Study.model_validate(STUDY.model_dump(exclude_unset=True) | {"search": {"forms": ["card"], "max_terms": 3}})
    tables = {name: site.draw(np.random.default_rng(0))[:250] for name, site in list(HOSPITALS.items())[:3]}
    cohorts, results = read_sites(study, tables), []
    with using_cores(1):
        results.append(with_comparators(simulate(study, cohorts), cohorts))
    with using_cores(3), Comparators(study, cohorts, 0) as comparators:
        results.append(comparators.added_to(simulate(study, cohorts, after_searches=comparators.start)))
    assert results[0].validation.leaving_sites_out
    assert results[0].validation.boosting
    assert results[0] == results[1]


def test_precompiling_runs_the_loops_with_the_types_that_a_search_gives_them():
    ScoreClassifier(max_size=2).fit(*load_breast_cancer(return_X_y=True))
    before = [len(loop.signatures) for loop in (beam._search, points._whole_points)]
    precompile()
    assert before == [len(loop.signatures) for loop in (beam._search, points._whole_points)]
