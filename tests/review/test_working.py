"""Slow work shows its progress, and its outcome reaches whoever asked for it."""

import re
import threading

import pytest

from fedscore.errors import RefusalError
from fedscore_simulations.simulate import Simulation


@pytest.fixture
def held(monkeypatch):
    """Gives a function that makes the sites hang in their next round, and then refuse, until an event is set."""
    release, opened = threading.Event(), Simulation.open
    hanging = []

    def open_sites(simulation, progress=None):
        def hang(number, stage):
            progress(number, stage)
            release.wait()
            if hanging[0]:
                raise RefusalError(hanging[0])

        return opened(simulation, hang if hanging else progress)

    def hold(refusal=None):
        hanging.append(refusal)
        return release

    monkeypatch.setattr(Simulation, "open", open_sites)
    yield hold
    release.set()


def start_an_edit(visitor, address):
    visitor.set_default_timeout(40_000)
    visitor.goto(f"{address}scores/card-6/edit")
    visitor.enter({"points 3 of smoking": "17"})
    visitor.get_by_role("button", name="Apply with my points").click(no_wait_after=True)
    visitor.get_by_text("Refitting: round 1").wait_for()


def test_progress_leads_to_the_edit_and_back_skips_it(visitor, serve, folder, held):
    address, release = serve(folder), held()
    start_an_edit(visitor, address)
    release.set()
    visitor.get_by_role("heading", name="edit-1").wait_for()
    assert not visitor.reads(".owed")
    visitor.go_back()
    assert visitor.url == f"{address}scores/card-6/edit"


def test_work_that_was_left_is_told_of_until_its_outcome_has_been_seen(visitor, serve, folder, held):
    address, release = serve(folder), held("north: no reply")
    start_an_edit(visitor, address)
    visitor.goto(f"{address}scores/card-2")
    assert "is under way" in visitor.reads(".owed")
    visitor.press("Grow the tree")
    assert "busy with other work" in visitor.reads(".problem")
    release.set()
    visitor.get_by_role("link", name=re.compile("Follow it|See what came of it")).click()
    visitor.wait_for_selector(".problem")
    assert "north: no reply" in visitor.reads(".problem") and visitor.holds({"points 3 of smoking": "17"})
    assert not visitor.reads(".owed")
