"""The coordinator's polls of a deployment, while hospitals refuse, go away and come back."""

import os
import time
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path

import pytest

from fedscore.federation.directory import read_record
from fedscore.federation.privacy.ledger import Ledger
from fedscore.monitoring.batches import SEARCH_SHARE, SearchRun
from fedscore.monitoring.shadow.search import Verdict
from fedscore.scores.score import Score
from fedscore.study.monitoring import Monitoring
from fedscore.study.privacy import Privacy
from fedscore_client.deployment import Deployment
from fedscore_client.directory import SiteDirectory
from fedscore_client.real_hospital import RealHospital
from fedscore_server.consortium import MaskedConsortium
from fedscore_server.jobs.kinds import VERDICT_FILE
from fedscore_server.jobs.queue import queued_jobs
from fedscore_server.monitoring import monitor_service
from fedscore_server.monitoring.alarms import Alarms
from fedscore_server.monitoring.holdings import Holding
from fedscore_server.monitoring.registry import Registry, registry_path
from fedscore_server.transport.link import Link
from fedscore_simulations.flower_grid import InProcessGrid

SCORE = Score(
    outcome="died",
    form="linear",
    intercept=-8.2,
    terms=[{"term": "age", "weight": 0.11}],
    predictors={"age": {"unit": "years", "typical": 65}},
)


WEEKS = 4


@pytest.fixture
def alarms(request, world, study, tables, patients):
    """A private deployment at four hospitals. Some weekly batches are due, with 100 patients a week at each."""
    site_dir = world.site_dirs["Oslo"] = SiteDirectory.join(
        world.table("Leeds").with_name("Oslo"), world.coordinator_dir.invite("Oslo")
    )
    world.coordinator_dir.admit(site_dir.application())
    since = date.today() - timedelta(7 * WEEKS + 2)
    changes = {
        "date": "admitted",
        "privacy": getattr(request, "param", Privacy(epsilon=1000)),
        "monitoring": Monitoring(patience_days=0, highest="intercept"),
    }
    for site in world.site_dirs:
        world.policy("most_epsilon = 3000", site)
        tables["Leeds"].assign(admitted="2020-01-01").to_csv(world.table(site), index=False)
    world.agree(world.coordinator_dir.propose(study.model_copy(update=changes)))
    for site in world.site_dirs:
        admitted = [since + timedelta(7 * (row // 100)) for row in range(100 * WEEKS)]
        patients(100 * WEEKS, 20).assign(admitted=admitted).to_csv(world.table(site), index=False)
        os.utime(world.table(site), (time.time() - 60,) * 2)
    with Registry(registry_path(world.coordinator_dir.path, world.proposal.digest)) as registry:
        (made := Alarms(registry, world.proposal.study)).deploy(SCORE, "tester", "first", since)
        yield made


@pytest.fixture
def start(world, alarms, monkeypatch):
    """Starts a coordinator afresh, with some hospitals offline, and gives its poll."""
    monkeypatch.setattr(monitor_service, "REGISTRY_CHECK_SECONDS", 0)
    monkeypatch.setattr(monitor_service, "POLL_SECONDS", 0)

    def start(*offline):
        grid = InProcessGrid([RealHospital(each) for site, each in world.site_dirs.items() if site not in offline])
        link = Link(grid, world.coordinator_dir.keys, world.proposal.members)
        link.call_roll()
        return monitor_service.MonitorService(world.coordinator_dir, link).poll

    return start


def pooled(alarms, poll, times=WEEKS + 1):
    """The hundreds of patients in each batch that has been learnt from, after so many polls."""
    for _ in range(times):
        poll()
    return {each.batch: round(each.patients / 100) for each in alarms.pooling().shadow.history}


def kill_the_coordinator(poll, monkeypatch):
    """It dies when every hospital has been charged for the next batch, and before it has stored their total."""
    collect = MaskedConsortium.collect

    def collect_and_die(*arguments):
        collect(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(MaskedConsortium, "collect", collect_and_die)
        poll()


def test_the_others_go_on_while_a_hospital_is_offline_and_it_brings_its_patients_back(world, alarms, start):
    assert pooled(alarms, start("Oslo"), 3) == {1: 3, 2: 3}
    assert pooled(alarms, start()) == {1: 3, 2: 3, 3: 6, 4: 4}


def test_with_too_few_hospitals_both_sides_say_so_and_no_batch_is_lost(world, alarms, start):
    world.site_dirs["Modena"].decline(world.proposal)
    assert pooled(alarms, start("Oslo")) == {}
    assert Deployment(world.site_dirs["Leeds"], world.proposal).request.paused.startswith("2 of its hospitals")
    assert pooled(alarms, start()) == dict.fromkeys(range(1, WEEKS + 1), 3)


def test_a_batch_outlives_a_kill_a_hospitals_restart_and_a_decision_made_meanwhile(world, alarms, start, monkeypatch):
    pooled(alarms, poll := start(), 2)
    kill_the_coordinator(poll, monkeypatch)
    alarms.registry.keep("decided meanwhile")
    assert pooled(alarms, start("Oslo"), 2) == {1: 4}
    assert pooled(alarms, start()) == dict.fromkeys(range(1, WEEKS + 1), 4)


def test_a_hospital_that_stays_away_in_the_middle_of_a_batch_costs_only_that_batch(alarms, start, monkeypatch):
    pooled(alarms, poll := start(), 2)
    kill_the_coordinator(poll, monkeypatch)
    monkeypatch.setattr(monitor_service, "BATCH_WAIT_SECONDS", 0)
    assert pooled(alarms, start("Oslo")) == {1: 4, 3: 3, 4: 3}


@pytest.mark.slow
def test_a_kill_at_any_write_loses_no_batch_and_charges_none_twice(world, alarms, start, monkeypatch):
    """Everyone dies together: first at the first write, after a restart at the second, and so on."""
    writes, kills = [0], 0

    def dying(write):
        def counted(*arguments):
            writes[0] -= 1
            if writes[0] == 0:
                raise KeyboardInterrupt
            return write(*arguments)

        return counted

    for owner, name in ((Path, "replace"), (Ledger, "commit"), (Ledger, "pin"), (Registry, "remember")):
        monkeypatch.setattr(owner, name, dying(getattr(owner, name)))
    while alarms.pooling().taken < WEEKS:
        kills += 1
        poll, writes[0] = start(), kills
        with suppress(KeyboardInterrupt):
            for _ in range(WEEKS + 1):
                poll()
        writes[0] = 0
    assert kills > 20
    assert pooled(alarms, start(), 1) == dict.fromkeys(range(1, WEEKS + 1), 4)
    for site_dir in world.site_dirs.values():
        account = site_dir.ledger.accounts()[f"{world.proposal.digest} deployment"]
        assert account.cost <= (1 - SEARCH_SHARE) * account.limit


@pytest.mark.slow
@pytest.mark.parametrize(
    "alarms", [Privacy(epsilon=1000), Privacy(exact=True)], indirect=True, ids=["private", "exact"]
)
def test_a_new_search_runs_on_the_batches_of_the_hospitals_that_are_online(world, alarms, start):
    os.truncate(world.table("Modena"), len(world.table("Modena").read_text().splitlines()[0]) + 1)
    os.utime(world.table("Modena"), (time.time() - 60,) * 2)
    pooled(alarms, poll := start("Oslo"))
    alarms._keep(alarms.pooling(), search=SearchRun(run="a" * 32, first=1, last=WEEKS))
    poll()
    (job,) = queued_jobs(world.coordinator_dir)
    world.perform(job, grid=InProcessGrid([RealHospital(world.site_dirs[site]) for site in job.job().among]))
    poll()
    assert (job.state().phase, alarms.pooling().search) == ("finished", None)
    assert "age" in read_record(Verdict, job.result / VERDICT_FILE).found.variables
    if world.proposal.study.is_private:
        study, deployment = world.site_dirs["Leeds"].ledger.accounts().values()
        assert (study.cost, deployment.cost > (1 - SEARCH_SHARE) * deployment.limit) == (0, True)


def test_a_hospital_that_refuses_a_batch_is_left_out_of_the_next_ones(world, alarms, start):
    world.policy('most_epsilon = 3000\nrefused_queries = ["drift evidence"]')
    assert pooled(alarms, start(), 3) == {1: 3, 2: 3}
    assert Holding.stored(alarms.registry, "Leeds") == Holding(
        version=1, faults=["refuses: its policy refuses the query 'drift evidence'"]
    )


def test_a_hospital_that_refuses_every_query_still_receives_each_version(world, alarms, start):
    world.policy('most_epsilon = 3000\nrefused_queries = ["deployment status"]')
    poll = start()
    assert pooled(alarms, poll, 2) == {1: 3}
    second = alarms.registry.deploy(SCORE.model_copy(update={"intercept": -7.0}), "tester", "second")
    poll()
    assert Deployment(world.site_dirs["Leeds"], world.proposal).request.version == second
    assert Holding.stored(alarms.registry, "Leeds").faults == (
        "refuses: its policy refuses the query 'deployment status'",
    )


def test_a_restored_registry_goes_on_after_the_batches_that_it_has_lost(world, alarms, start):
    assert pooled(alarms, start(), 2) == {1: 4}
    earlier = {key: alarms.registry.recall(key) for (key,) in alarms.registry._run("SELECT key FROM memory")}
    assert pooled(alarms, start(), 2) == {1: 4, 2: 4, 3: 4}
    for key, text in earlier.items():
        alarms.registry.remember(key, text)
    assert pooled(alarms, start()) == {1: 4, 4: 4}
