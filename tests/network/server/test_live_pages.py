"""The pages in a browser, before a running coordinator whose hospitals go away, refuse, fail or hang."""

import errno
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import httpx
import numpy as np
import pytest
from typer.testing import CliRunner

import fedscore
from fedscore.cli import build
from fedscore.monitoring.versions import Alarm, Evidence, Signal, Trial, Version
from fedscore.scores.performance import Estimate
from fedscore.study.study import Study
from fedscore_client.real_hospital import RealHospital
from fedscore_server import coordinator, roll
from fedscore_server.monitoring import monitor_service
from fedscore_server.monitoring.alarms import Alarms
from fedscore_server.monitoring.deployments import deploy
from fedscore_server.monitoring.holdings import Rollout
from fedscore_server.monitoring.registry import Registry, registry_path
from fedscore_server.review import relay
from fedscore_server.transport import link
from fedscore_simulations.flower_grid import InProcessGrid

OUTCOMES = {
    "binary": {"column": "died", "event": "yes", "non_event": "no"},
    "continuous": {"column": "stay"},
    "ordinal": {"column": "grade", "levels": [0, 1, 2]},
    "survival": {"column": "died", "time": "days", "event": "yes", "non_event": "no", "horizon": 20},
    "competing": {"column": "grade", "time": "days", "event": 2, "non_event": 0, "competing": [1], "horizon": 20},
}
OUTCOMES["cause-specific"] = OUTCOMES["competing"] | {"kind": "competing", "hazards": "cause-specific"}
SIGNED = {"Your name": "The committee", "Reason": "As agreed on Monday"}
SCORE = fedscore.Score(
    outcome="died",
    form="card",
    intercept=-2,
    scale=0.5,
    terms=[{"term": "age >= 70", "weight": 2}, {"term": "creatinine >= 1.2", "weight": 1}],
    predictors={"age": {"unit": "years", "typical": 65}, "creatinine": {"unit": "mg/dL", "typical": 1}},
)


@pytest.fixture
def study(request, study):
    kind, privacy = getattr(request, "param", ("binary", {"exact": True}))
    changes = {"outcome": {"kind": kind, **OUTCOMES[kind]}, "privacy": privacy, "date": "admitted"}
    return Study.model_validate(dict(study) | changes | {"search": dict(study.search) | {"select": "best"}})


@pytest.fixture
def tables(patients, study):
    def drawn(seed):
        table, random = patients(2000 if study.is_private else 300, seed), np.random.default_rng(seed)
        latent = (table["age"] - 65) / 6 + 3 * np.log(table["creatinine"]) + random.logistic(size=len(table))
        days = random.exponential(30 * np.exp(-(table["age"] - 65) / 12)).round(1) + 0.1
        return table.assign(stay=(20 + 2 * latent).round(1), grade=np.digitize(latent, [-1, 1]), days=days)

    return {site: drawn(seed).assign(admitted="2020-01-01") for seed, site in enumerate(["Leeds", "Modena", "Oslo"])}


class Network(InProcessGrid):
    """Hospitals can be `away`, or `hang` while they stay online."""

    def __init__(self, world):
        super().__init__([RealHospital(site_dir) for site_dir in world.site_dirs.values()])
        self.world, self.away, self.hanging = world, set(), set()

    def hospital(self, site):
        return next(each for each in self.hospitals.values() if each.name == site)

    def get_node_ids(self):
        return [node for node, each in self.hospitals.items() if each.name not in self.away]

    def pull_messages(self, message_ids):
        mute = [node for node, each in self.hospitals.items() if each.name in self.away | self.hanging]
        return super().pull_messages(
            [sent for sent in message_ids if self._posted[sent].metadata.dst_node_id not in mute]
        )

    @contextmanager
    def running(self):
        running = coordinator.Coordinator(self.world.coordinator_dir, self)
        with self.world.coordinator_dir.running_lock(), ThreadPoolExecutor(1) as threads:
            served = threads.submit(running.serve)
            try:
                yield
            finally:
                running.stop.set()
        served.result()


@pytest.fixture
def network(world, monkeypatch):
    """A hospital of this grid replies at once or never, so no patience is needed."""
    for module, names in {
        monitor_service: ["REGISTRY_CHECK_SECONDS", "POLL_SECONDS", "REPLY_TIMEOUT_SECONDS"],
        coordinator: ["_ROLL_CALL_SECONDS"],
        link: ["RETRY_SECONDS"],
        relay: ["OFFLINE_SECONDS"],
    }.items():
        for name in names:
            monkeypatch.setattr(module, name, 0.3)
    for site in world.site_dirs:
        os.utime(world.table(site), (time.time() - 60,) * 2)
    return Network(world)


@pytest.fixture
def registry(world):
    with Registry(registry_path(world.coordinator_dir.path, world.proposal.digest)) as opened:
        yield opened


def until(world, registry, **expected):
    """Wait until each hospital's line says what is expected, and the earlier patients have been pooled."""
    for _ in range(3600):
        hospitals = Rollout.of(world.coordinator_dir, registry, world.proposal).hospitals
        lines = {each.site: ", ".join([each.holds, *each.faults]) for each in hospitals}
        pooling = Alarms(registry, world.proposal.study).pooling()
        if expected.items() <= lines.items() and pooling.closed and pooling.taken == pooling.closed.number:
            return
        time.sleep(0.05)
    pytest.fail(str(lines))


def everyone(text):
    return dict.fromkeys(["Leeds", "Modena", "Oslo"], text)


def update(registry):
    """An alarm, with an update of the deployed score."""
    deployed = registry.deployed()
    score = deployed.score.model_copy(update={"intercept": deployed.score.intercept + 1})
    trial = Trial(step="intercept", gain=Estimate(value=12.5))
    evidence = Evidence(patients=1234, batches=3, trials=[trial], chosen="intercept")
    number = registry.propose(
        Version(number=1, score=score, reason="drift", step="intercept", evidence=evidence)
    ).number
    signals, place = [Signal(fault="predictions too low")], len(registry.alarms()) + 1
    registry.record(
        Alarm(number=place, version=deployed.number, time="today", signals=signals, state="waiting", candidate=number)
    )


def command(world, *words):
    return CliRunner().invoke(build(), ["server", *words, "--folder", str(world.coordinator_dir.path)]).output


def line(text, site):
    return next(" ".join(each.split()) for each in text.splitlines() if each.strip().startswith(site))


def test_a_version_is_in_use_only_once_every_hospital_has_confirmed_it(world, network, registry, serve, visitor):
    registry.deploy(SCORE, "Ada", "first")
    with network.running():
        until(world, registry, **everyone("has version 1"))
        update(registry)
        visitor.goto(address := serve(world.coordinator_dir.path))
        assert "Version 1 is in use" in visitor.reads(".rollout")
        before, _ = visitor.reads(".decision").split("Approve version 2")
        assert all(each in before for each in ("predictions too low", "1,234 patients", "12.5", "0 11.9% 26.9%"))

        network.away.add("Oslo")
        until(world, registry, Oslo="has version 1, is offline")
        visitor.enter(SIGNED)
        visitor.double_click("Approve")
        assert "You have approved version 2" in visitor.reads() and not visitor.reads(".problem, .decision")
        until(world, registry, Leeds="has version 2", Modena="has version 2")
        visitor.reload()
        assert "confirmed by 2 of 3" in visitor.reads(".rollout") and "in use" not in visitor.reads()
        assert "version 1 retired, but still at 1 hospital" in visitor.reads(".versions")
        heard = roll.last_roll(world.coordinator_dir).heard["Oslo"]
        assert f"Oslo has version 1 {heard:%Y-%m-%d %H:%M} UTC is offline" in visitor.reads(".hospitals")
        assert timedelta(0) <= datetime.now(UTC) - heard < timedelta(hours=1)

    update(registry)
    registry.approve(3, "Ada")
    update(registry)
    visitor.reload()
    visitor.enter(SIGNED)
    other = visitor.context.browser.new_page()
    other.goto(f"{address}deployed/{world.proposal.digest}/1")
    other = type(visitor)(other)
    other.enter({"Your name": "Ada"})
    other.press("Roll back to version 1")
    assert "give a reason" in other.reads(".problem") and other.holds({"Your name": "Ada"})
    other.enter({"Reason": "A coding error"})
    other.press("Roll back to version 1")
    assert registry.deployed().number == 1
    assert "confirmed by 1 of 3 hospitals. Nothing is sent until" in other.reads(".rollout")
    assert "version 4 overtaken" in other.reads(".versions") and "rejected" not in other.reads()
    other.follow("version 3")
    assert "Ada withdrew it by rolling back to version 1. A coding error" in other.reads() and other.holds(
        {"Reason": ""}
    )
    other.close()
    visitor.press("Approve")
    assert "it is overtaken" in visitor.reads(".problem") and "As agreed on Monday" in visitor.reads("[role=status]")


def test_each_hospitals_trouble_is_named_and_outlives_a_restart(world, network, registry, monkeypatch):
    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    registry.deploy(SCORE, "Ada", "first")
    with network.running():
        until(world, registry, **everyone("has version 1"))
        world.policy('refused_queries = ["drift status"]', "Leeds")
        network.hanging.add("Oslo")
        with monkeypatch.context() as patched:
            patched.setattr(network.hospital("Modena"), "audit", full_disk)
            registry.deploy(SCORE, "Ada", "second")
            until(
                world,
                registry,
                Leeds="has version 1, refuses: its policy refuses the query 'drift status'",
                Modena="has version 1, has a fault; see its log",
                Oslo="has version 1, does not reply",
            )
        network.hanging.clear()
        world.policy("", "Leeds")
        world.table("Leeds").write_text("not,the\ntable,at all\n")
        os.utime(world.table("Leeds"), (time.time() - 30,) * 2)
        network.hospital("Leeds").deployments.read_new_exports()
        until(
            world, registry, Leeds="has version 2, cannot read an export", Modena="has version 2", Oslo="has version 2"
        )
        world.site_dirs["Modena"].decline(world.proposal)
        world.coordinator_dir.revoke("Oslo")
        until(world, registry, Modena="last had version 2, has withdrawn")

    stopped = command(world, "versions")
    network.away = {"Leeds", "Modena"}
    with network.running():
        until(world, registry, Leeds="has version 2, is offline")
        restarted = command(world, "versions")
    for text in (stopped, restarted):
        assert line(text, "Modena").startswith("Modena last had version 2 last heard 20")
        assert line(text, "Modena").endswith("has withdrawn") and line(text, "Oslo").endswith("is revoked")
        assert "What is used at Modena, Oslo is no longer known" in text
    assert "not running, so the hospitals keep what they have" in command(world, "roll-back")


def test_nothing_is_decided_for_a_retired_study(world, registry, serve):
    registry.deploy(SCORE, "Ada", "first")
    update(registry)
    command(world, "retire", world.proposal.digest[:8])
    of = f"{world.proposal.digest}-2"
    fields = {"do": f"approve {world.proposal.digest} 2", f"by-{of}": "Ada", f"reason-{of}": "why not"}
    address = serve(world.coordinator_dir.path) + "deployed"
    text = httpx.post(address, data=fields, trust_env=False, follow_redirects=True).text
    assert "retired" in text.split('role="alert"')[1].split("</p>")[0]
    command(world, "approve", "2", "--study", world.proposal.digest[:8])
    assert registry.deployed().number == 1


def test_without_a_coordinator_nothing_is_claimed_and_nothing_can_be_changed(world, registry, serve, tmp_path):
    registry.deploy(SCORE, "Ada", "first")
    registry.deploy(SCORE, "Ada", "second")
    update(registry)
    (path := registry_path(tmp_path / "replay #1", "replay")).parent.mkdir(parents=True)
    path.write_bytes(stored := registry.content())
    with httpx.Client(base_url=serve(path.parents[1]), trust_env=False, follow_redirects=True) as client:
        for page, fields in {
            "deployed": {"do": "approve replay 3", "by-replay-3": "Ada", "reason-replay-3": "why not"},
            "deployed/replay/1": {"do": "roll back from 2", "by": "Ada", "reason": "why not"},
        }.items():
            text = client.get(page).text
            assert "70 or more" in text and "<form" not in text and "in use" not in text
            assert "nothing can be changed" in client.post(page, data=fields).text.split('role="alert"')[1][:99]
    assert path.read_bytes() == stored


@pytest.mark.slow
def test_an_edit_that_a_hospital_refuses_fails_or_sleeps_through_loses_nothing(
    world, network, serve, visitor, monkeypatch
):
    def attempt(cause):
        visitor.press("Fit the formula")
        assert f"Modena: {cause}" in visitor.reads(".problem") and visitor.holds(typed)

    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    world.perform(world.submit())
    monkeypatch.setattr(relay, "PATIENCE_SECONDS", 0.5)
    monkeypatch.setattr(relay, "_COORDINATOR_PATIENCES", 1000)
    for site in ("Leeds", "Oslo"):
        world.policy("typed_terms = true", site)
    visitor.goto(serve(world.coordinator_dir.path) + "scores/card-2/edit")
    visitor.enter(typed := {"formula": "min(age, 61.5) + creatinine", "points 1 of age": "-1"})
    with network.running():
        attempt("it allows only the agreed cut points")
        world.policy("typed_terms = true", "Modena")
        with monkeypatch.context() as patched:
            patched.setattr(network.hospital("Modena"), "audit", full_disk)
            attempt("it has a fault")
        network.away, network.hanging = {"Modena"}, set()
        attempt("it is offline")
        network.away.clear()
        visitor.press("Fit the formula")
        assert visitor.reads("h1").startswith("edit-1")
        visitor.follow("Go back to what you typed")
        visitor.enter(typed := typed | {"formula": "age"})
        network.hanging.add("Modena")
        attempt("no reply after 0.5 seconds")
    visitor.press("Fit the formula")
    assert "coordinator is not running" in visitor.reads(".problem") and visitor.holds(typed)
    with world.coordinator_dir.running_lock():
        monkeypatch.setattr(relay, "_COORDINATOR_PATIENCES", 1)
        visitor.press("Fit the formula")
    assert "running, but does not reply" in visitor.reads(".problem")


@pytest.mark.slow
@pytest.mark.parametrize("study", [("binary", {"epsilon": 4})], indirect=True, ids=["private"])
def test_the_hospitals_are_charged_once_for_a_double_click_and_not_at_all_while_one_is_away(
    world, network, serve, visitor
):
    def spent():
        return [sum(each.cost for each in own.ledger.accounts().values()) for own in world.site_dirs.values()]

    label = world.perform(world.submit()).front.recommended
    before, limit = spent(), world.site_dirs["Leeds"].ledger.accounts()[world.proposal.digest].limit
    visitor.goto(f"{serve(world.coordinator_dir.path)}scores/{label}/edit")
    network.away.add("Oslo")
    with network.running():
        visitor.press("Apply and refit")
        assert "Oslo: it is offline" in visitor.reads(".problem") and spent() == before
        network.away.clear()
        visitor.double_click("Apply and refit")
    assert "9 more edits" in visitor.reads(".budget")
    assert np.subtract(spent(), before) == pytest.approx([0.01 * limit] * 3, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("study", [(kind, {"exact": True}) for kind in OUTCOMES], indirect=True, ids=OUTCOMES)
def test_every_kind_of_outcome_from_an_edit_to_a_roll_back(world, network, serve, visitor, tables):
    def is_whole_on_a_phone():
        """Nothing sticks out, unless it is in a table that scrolls, and no cell with text is hidden."""
        visitor.set_viewport_size({"width": 360, "height": 700})
        return visitor.evaluate(
            """() => [document.documentElement, ...document.querySelectorAll("pre")]
                    .every(each => each.scrollWidth <= each.clientWidth)
                && [...document.querySelectorAll("td, td small")]
                    .every(each => !each.textContent.trim() || getComputedStyle(each).display != "none")"""
        )

    result = world.perform(job := world.submit())
    middle = float(np.median(result.score.predict(tables["Leeds"])))
    start = f"{middle:.0%}" if result.score.link.quantity == "risk" else f"{middle:.1f}"
    address = serve(world.coordinator_dir.path)
    for site in world.site_dirs:
        world.policy("typed_terms = true", site)
    with network.running():
        visitor.goto(f"{address}scores/{result.front.recommended}/edit")
        visitor.enter({"formula": "age + (min(age, 200) + creatinine + sqrt(age))/sqrt(creatinine)"})
        visitor.press("Fit the formula")
        assert "becomes a formula" in visitor.reads(".descent") and is_whole_on_a_phone()
        visitor.follow("Score")
        assert is_whole_on_a_phone()
        visitor.goto(f"{address}scores/{result.front.recommended}/edit")
        visitor.field("add a variable").select_option("sex")
        visitor.press("Apply and refit")
        assert "adds sex" in visitor.reads(".descent") and is_whole_on_a_phone()
        visitor.follow("Score")
        visitor.enter(SIGNED | {"name of band 1": "low", "name of band 2": "high", "start of band 2": start})
        visitor.press("Choose")
        assert is_whole_on_a_phone()
        visitor.follow("One patient")
        visitor.enter({"age (years)": "90"})
        visitor.press("Work it out")
        assert "Band: high" in visitor.reads(".result") and is_whole_on_a_phone()

        if result.score.link.needs_competing:
            return  # A score with two totals is not monitored.
        assert str(job.result / "chosen.json") in httpx.get(f"{address}deployed", trust_env=False).text
        chosen = deploy(world.coordinator_dir, world.proposal, job.result / "chosen.json", None, "Ada", "chosen").score
        with Registry(registry_path(world.coordinator_dir.path, world.proposal.digest)) as registry:
            until(world, registry, **everyone("has version 1"))
            update(registry)
            visitor.follow("Deployed")
            shown = chosen.link.shown(chosen.explain({"age": 20, "creatinine": 0.1, "sex": "f"}).prediction)
            assert shown in visitor.reads(".decision") or chosen.link.additive
            assert is_whole_on_a_phone()
            visitor.enter(SIGNED)
            visitor.press("Approve")
            until(world, registry, **everyone("has version 2"))
            visitor.follow("version 1")
            visitor.enter(SIGNED)
            visitor.double_click("Roll back")
            until(world, registry, **everyone("has version 1"))
        visitor.reload()
        assert "Version 1 is in use" in visitor.reads(".rollout")
    visitor.goto(serve(job.result) + "deployed")
    assert "cannot tell whether a score is deployed" in visitor.reads()
