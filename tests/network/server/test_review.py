"""A review of a real consortium's result asks its hospitals, under their own policies."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from fedscore.development.editing.refitting import Draft
from fedscore.errors import FedscoreError, RefusalError
from fedscore.terms import parse
from fedscore_server.coordinator import Coordinator
from fedscore_server.review.forms.editor import card_draft, editor_parts
from fedscore_server.review.forms.fields import first_shown
from fedscore_simulations.reviewing import open_review


def test_an_edit_goes_through_the_coordinator_and_a_term_off_the_agreed_bins_is_refused(world):
    world.perform(world.submit())
    review, registries = open_review(world.coordinator_dir.path, (), None, print)
    card = next(iter(review.candidates().values()))
    draft, typed = (
        card_draft(card, first_shown(editor_parts(card)), refit=True),
        Draft("formula", {parse("min(age, 61.5)"): 0}, {}),
    )
    assert registries == world.coordinator_dir.path
    with pytest.raises(FedscoreError, match="not running"):
        review.edit(card, draft)

    coordinator = Coordinator(world.coordinator_dir, world.flower_grid())
    with world.coordinator_dir.running_lock(), ThreadPoolExecutor(1) as threads:
        threads.submit(coordinator.serve)
        try:
            with pytest.raises(RefusalError, match=r"Leeds.*typed_terms"):
                review.edit(card, typed)
            label = review.edit(card, draft)
        finally:
            coordinator.stop.set()
    edit = review.candidates()[label].edit
    assert edit.score.variables == card.score.variables
    assert edit.figures.headline[1].value == pytest.approx(edit.parent_figures.headline[1].value)
