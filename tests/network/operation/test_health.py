"""`status --json` and `--check`, the operator's command, and versions that differ."""

import json
import sys
from datetime import UTC, date, datetime, timedelta

import pytest

from fedscore.errors import InputError
from fedscore.federation.directory import write_record
from fedscore.federation.frames import Frame
from fedscore.federation.messages import OtherVersion, RollCall
from fedscore.federation.notifying import notify
from fedscore.monitoring.versions import Alarm, Signal, Version
from fedscore.scores.score import Score
from fedscore_client.deployment_state import FINDINGS_FILE, Findings
from fedscore_client.real_hospital import RealHospital
from fedscore_server import health as server_health
from fedscore_server.jobs.queue import State
from fedscore_server.monitoring.registry import Registry, registry_path
from fedscore_server.roll import ROLL_FILE, last_roll

SCORE = Score(outcome="died", form="linear", terms=[{"term": "age", "weight": 0.1}], predictors={"age": {}})


def events(command, side):
    ran = command(f"{side} status --json --check")
    found = json.loads(ran.stdout)
    assert ran.exit_code == (0 if found["ok"] else 1)
    return found["ok"], [(each["event"], each["site"]) for each in found["events"]]


def test_the_coordinator_is_well_only_if_it_runs_and_has_heard_every_member_lately(world, command, serve):
    assert events(command, "server") == (False, [("not running", None)])
    assert command("server status").exit_code == 0
    with world.coordinator_dir.running_lock():
        serve("Modena")
        assert events(command, "server") == (False, [("silent", "Modena")])
        serve()
        assert events(command, "server") == (True, [])
        roll = last_roll(world.coordinator_dir)
        earlier = roll.heard | {"Leeds": datetime.now(UTC) - timedelta(minutes=4)}
        write_record(roll.model_copy(update={"heard": earlier}), world.coordinator_dir.path / ROLL_FILE)
        assert "FAULT  Leeds has not been heard since" in command("server status").stdout


def test_a_hospital_is_well_only_if_it_runs_hears_the_coordinator_and_has_fresh_exports(world, command, serve):
    leeds = world.site_dirs["Leeds"]
    assert events(command, "client") == (False, [("not running", "Leeds")])
    with leeds.running_lock():
        assert events(command, "client") == (False, [("silent", "Leeds")])
        serve()
        assert events(command, "client") == (True, [])
        found = json.loads(command("client status --json").stdout)
        assert datetime.fromisoformat(found["certificate_expires"]) == world.coordinator_dir.certificate_expires()
        assert found["budgets"] == [{"population": "", "spent": 0, "committed": 0, "most_epsilon": 10}]
        last = date.today() - timedelta(50)
        stale = Findings(since=last, last_export=last, readable=True, unreadable=False, implausible=False)
        write_record(stale, leeds.deployment_path(world.proposal) / FINDINGS_FILE)
        assert events(command, "client") == (False, [("exports", "Leeds")])
        assert f"no export has been written since {last}" in command("client status").stdout


def test_the_command_gets_each_event_once_as_json_and_through_no_shell(world, command, serve, tmp_path, monkeypatch):
    folder, log = world.coordinator_dir.path, tmp_path / "events; $(x).log"
    script = "import sys; open(sys.argv[1], 'a').write(sys.stdin.read())"
    (folder / "notify.toml").write_text(f"command = {json.dumps([sys.executable, '-Sc', script, str(log)])}")
    monkeypatch.setattr(server_health, "PAUSED_SECONDS", 0)
    serve("Modena")
    world.submit().set_state(State(phase="paused", text="waiting for Modena"))
    with Registry(registry_path(folder, world.proposal.digest)) as registry:
        registry.deploy(SCORE, "a", "first")
        registry.propose(Version(number=1, score=SCORE, reason="drift"))
        signals = [Signal(fault="predictions too low")]
        registry.record(Alarm(number=1, version=1, time=registry.now(), signals=signals, state="waiting", candidate=2))

    def told(**options):
        log.write_text("")
        with world.coordinator_dir.running_lock():
            notify(folder, server_health.health(world.coordinator_dir), **options)
        return [json.loads(line)["event"] for line in log.read_text().splitlines()]

    assert told(has_settled=False) == ["paused job", "alarm", "waiting update"]
    assert told() == ["silent"]
    assert told() == []
    command("server try-notify")
    assert json.loads(log.read_text())["consortium"] == "Renal network"


def test_an_event_that_the_command_failed_on_is_given_again(world):
    folder, found = world.coordinator_dir.path, server_health.health(world.coordinator_dir)
    for _ in range(2):
        (folder / "notify.toml").write_text('command = ["false"]')
        with pytest.raises(InputError, match="the command failed"):
            notify(folder, found)


@pytest.mark.parametrize(("other", "older"), [("0.1.9", "Modena"), ("0.10.0", "the coordinator")])
def test_the_coordinator_names_who_must_upgrade(world, command, serve, monkeypatch, other, older):
    reply = RealHospital.reply

    def in_another_version(self, received):
        return Frame.of(OtherVersion(version=other)).seal(self.keys) if self.name == "Modena" else reply(self, received)

    monkeypatch.setattr(RealHospital, "reply", in_another_version)
    serve()
    with world.coordinator_dir.running_lock():
        assert events(command, "server") == (False, [("upgrade", "Modena")])
        assert f"so {older} must upgrade" in command("server status").stdout


@pytest.mark.parametrize(
    ("header", "older"), [(b'{"nonce": "0"}', "the coordinator"), (b'{"version": "9.0.0", "new": 1}', "Leeds")]
)
def test_a_hospital_names_who_must_upgrade_whatever_else_the_roll_call_holds(world, command, header, older):
    assert Frame.read(world.reply(Frame(RollCall.kind, header).seal(world.coordinator_dir.keys))).holds(OtherVersion)
    assert f"so {older} must upgrade" in command("client status").stdout


def test_a_score_that_too_few_will_monitor_is_a_fault_on_both_sides(world, study, tables, command, serve):
    for site, table in tables.items():
        table.assign(seen=date.today().isoformat()).to_csv(world.table(site), index=False)
    outcome = study.outcome.model_copy(update={"window_days": 30})
    world.agree(
        world.coordinator_dir.propose(study.model_copy(update={"name": "dated", "date": "seen", "outcome": outcome}))
    )
    predictors = {"age": {"unit": "years", "typical": 65}}
    Score(outcome="died", form="linear", terms=SCORE.terms, predictors=predictors).save("s.json")
    command("server deploy s.json --study dated")
    with world.coordinator_dir.running_lock():
        serve()
        serve("Modena")
        assert ("not monitored", None) not in events(command, "server")[1]
        (world.site_dirs["Leeds"].path / "policy.toml").write_text("allow_exact = false")
        serve()
        assert events(command, "server") == (False, [("not monitored", None), ("monitoring", "Leeds")])
        assert "Not monitored: 2 of its hospitals can be asked" in command("server versions").stdout
    with world.site_dirs["Modena"].running_lock():
        assert "2 of its hospitals can be asked" in command("client score", "Modena").stdout
    assert "takes no part in the batches, since the study is exact" in command("client status").stdout
