"""The coordinator's polls of hospitals whose policies refuse the monitoring queries."""

import os
import time

import pytest

from fedscore.scores.files import load
from fedscore.scores.score import Score
from fedscore_server.monitoring import monitor_service
from fedscore_server.monitoring.registry import Registry, registry_path
from fedscore_server.transport.link import Link

SCORE = Score(
    outcome="died",
    form="linear",
    intercept=-8.2,
    terms=[{"term": "age", "weight": 0.11}],
    predictors={"age": {"unit": "years", "typical": 65}},
)


@pytest.fixture
def registry(world, study, tables):
    for site, table in tables.items():
        table.assign(admitted="2020-01-01").to_csv(world.table(site), index=False)
        os.utime(world.table(site), (time.time() - 60,) * 2)
    world.agree(world.coordinator_dir.propose(study.model_copy(update={"date": "admitted"})))
    with Registry(registry_path(world.coordinator_dir.path, world.proposal.digest)) as opened:
        opened.deploy(SCORE, "tester", "first")
        yield opened


@pytest.fixture
def poll(world, registry, monkeypatch):
    monkeypatch.setattr(monitor_service, "REGISTRY_CHECK_SECONDS", 0)
    monkeypatch.setattr(monitor_service, "POLL_SECONDS", 0)
    link = Link(world.flower_grid(), world.coordinator_dir.keys, world.proposal.members)
    link.call_roll()
    return monitor_service.MonitorService(world.coordinator_dir, link).poll


def evidence_sent(world, site):
    return sum("drift evidence; sent" in entry.event for entry in world.site_dirs[site].log.verified())


def test_refused_evidence_is_not_asked_for_at_every_poll(world, registry, poll, monkeypatch):
    world.policy('refused_queries = ["drift evidence"]')
    for _ in range(3):
        poll()
    assert (evidence_sent(world, "Leeds"), evidence_sent(world, "Modena")) == (0, 1)
    assert registry.recall("site Leeds") == "has version 1, but refuses: its policy refuses the query 'drift evidence'"

    world.policy("")
    monkeypatch.setattr(monitor_service, "REFUSED_RETRY_SECONDS", 0)
    poll()
    assert evidence_sent(world, "Leeds") == 1
    assert registry.recall("site Leeds") == "has version 1"


def test_a_hospital_that_refuses_both_queries_still_receives_each_version(world, registry, poll):
    world.policy('refused_queries = ["drift status", "drift evidence"]')
    poll()
    registry.deploy(SCORE.model_copy(update={"intercept": -7.0}), "tester", "second")
    poll()
    assert load(world.site_dirs["Leeds"].path / "deployed" / world.proposal.digest / "score.json").intercept == -7.0
    assert registry.recall("site Leeds") == "refuses: its policy refuses the query 'drift status'"
    assert evidence_sent(world, "Modena") == 0
