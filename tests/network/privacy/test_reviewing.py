"""A review of a private study is charged to the real hospitals' ledgers."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from fedscore.development.editing.refitting import Draft
from fedscore.errors import FedscoreError, InputError
from fedscore.terms import parse
from fedscore_server.coordinator import Coordinator
from fedscore_server.review.forms.constraints import constrained_study, search_fields
from fedscore_simulations.reviewing import open_review


@pytest.fixture(scope="module")
def tables(patients):
    """Enough patients that no draw of the noise hides the effect of age."""
    return {"Leeds": patients(900, 1), "Modena": patients(700, 2, age=70), "São Paulo": patients(600, 3, age=58)}


def test_a_review_spends_what_was_kept_and_a_copy_of_the_result_gets_no_more(world, budget, tmp_path):
    world.perform(world.submit())
    developed = world.spent()
    review, _ = open_review(world.coordinator_dir.path, (), None, print)
    copy = shutil.copytree(review.folder, tmp_path / "copy")
    card, study = next(iter(review.candidates().values())), review.results()[0].study
    typed = (Draft("formula", {parse(f"min(age, {71.5 + step})"): 0}, {}) for step in range(20))
    with pytest.raises(FedscoreError, match="not running"):
        review.edit(card, next(typed))
    assert review.budget().edits == 10

    coordinator = Coordinator(world.coordinator_dir, world.flower_grid())
    with world.coordinator_dir.running_lock(), ThreadPoolExecutor(1) as threads:
        threads.submit(coordinator.serve)
        try:
            assert review.search_again(constrained_study(None, study, search_fields(None, study, None))) == 1
            while review.budget().edits:
                review.edit(card, next(typed))
            with pytest.raises(InputError, match="propose --again"):
                review.edit(card, next(typed))
        finally:
            coordinator.stop.set()
    assert 0.09 * budget < world.spent() - developed <= 0.1 * budget * (1 + 1e-9)
    other, _ = open_review(copy, (), world.coordinator_dir.path, print)
    assert other.budget().left == pytest.approx(min(budget - world.spent(), 0.1 * budget), abs=1e-6)
