"""A score's whole life, with a real coordinator and real hospitals on loopback."""

import os
import socket
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import fedscore as library
from fedscore.cli import build
from fedscore.study.privacy import Privacy
from fedscore_client.directory import SiteDirectory
from fedscore_server.directory import CoordinatorDirectory
from fedscore_server.monitoring.registry import Registry, registry_path


def fedscore(*arguments):
    result = CliRunner().invoke(build(), list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def until(condition):
    for _ in range(3000):
        if found := condition():
            return found
        time.sleep(0.1)
    return pytest.fail("it never happened")


def export(table, path):
    table.to_csv(path, index=False)
    os.utime(path, (time.time() - 60,) * 2)


@pytest.fixture
def processes():
    started = []
    yield started
    for each in started:
        each.kill()
        each.wait()


def test_deploy_drift_at_one_site_alarm_update_approve_and_roll_back(tmp_path, monkeypatch, processes, truth):
    def start(*arguments):
        processes.append(subprocess.Popen([sys.executable, "-m", "fedscore", *arguments]))
        return processes[-1]

    def intercepts():
        paths = [site_dir.path / "deployed" / proposal.digest / "score.json" for site_dir in site_dirs]
        return [library.load(path).intercept if path.exists() else None for path in paths]

    monkeypatch.chdir(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as free:
        coordinator_dir = CoordinatorDirectory.create(
            tmp_path / "fedscore-coordinator", "network", f"127.0.0.1:{free.getsockname()[1]}"
        )
    site_dirs = [
        SiteDirectory.join(tmp_path / site, coordinator_dir.invite(site)) for site in ("Leeds", "Modena", "Oslo")
    ]
    for site_dir in site_dirs:
        coordinator_dir.admit(site_dir.application())
    study = truth.study(pooling_hours=0, fresh_patients=1000)
    proposal = coordinator_dir.propose(study.model_copy(update={"privacy": Privacy(exact=True)}))
    tables = [truth.table(1000, seed) for seed in range(3)]
    for site_dir, table in zip(site_dirs, tables, strict=True):
        export(table, path := tmp_path / f"{site_dir.name}.csv")
        site_dir.store_proposals([proposal])
        (site_dir.path / "policy.toml").write_text("allow_exact = true")
        site_dir.approve(proposal, path)
    (tmp_path / "exports").mkdir()
    fedscore("client", "follow", "exports", "--folder", "Leeds")
    coordinator = start("server", "start")
    leeds, *_ = [start("client", "start", "--folder", site_dir.name) for site_dir in site_dirs]

    truth.score.save("score.json")
    fedscore("server", "deploy", "score.json", "--by", "the committee")
    until(lambda: intercepts() == [-1.5] * 3)

    with Registry(registry_path(coordinator_dir.path, proposal.digest)) as registry:
        drifted = truth.table(1000, 10, lambda table: 1.2, "2021-01-01")
        export(drifted[:400], tmp_path / "exports" / "january.csv")
        (alarm,) = until(registry.alarms)
        assert str(alarm.signals[0]) == "predictions too low at Leeds"
        until(lambda: "raised elsewhere" in fedscore("client", "score", "--folder", "Modena"))

        leeds.kill()
        leeds.wait()
        export(drifted[:400], tmp_path / "exports" / "january again.csv")
        export(drifted[300:], tmp_path / "exports" / "february.csv")
        grown = truth.table(600, 11, start="2021-01-01")
        export(pd.concat([tables[1], grown]), tmp_path / "Modena.csv")
        until(lambda: "Monitored: 600 patients" in fedscore("client", "score", "--folder", "Modena"))
        start("client", "start", "--folder", "Leeds")
        until(lambda: registry.alarms()[0].state not in ("collecting", "testing"))
        (alarm,) = registry.alarms()
        assert alarm.state == "waiting", str(alarm)
        assert 1200 <= alarm.evidence.patients < 1600
        assert "Monitored: 1,000 patients" in fedscore("client", "score", "--folder", "Leeds")
        assert intercepts() == [-1.5] * 3
        assert "a new intercept at Leeds" in fedscore("server", "versions")

        fedscore("server", "approve", 2, "--by", "the committee")
        until(lambda: intercepts()[0] != -1.5)
        assert intercepts() == [pytest.approx(-0.3, abs=0.25), -1.5, -1.5]
        assert "+ With an intercept of its own: Leeds" in fedscore("server", "compare", 1, 2)

        fedscore("server", "roll-back", "--reason", "a coding error")
        until(lambda: intercepts() == [-1.5] * 3)
        assert [entry.state for entry in registry.entries()] == ["deployed", "retired"]
        assert len(registry.alarms()) == 1

    coordinator.kill()
    coordinator.wait()
    score = library.load(site_dirs[0].path / "deployed" / proposal.digest / "score.json")
    assert np.array_equal(score.predict(drifted), truth.score.predict(drifted))
    audit = fedscore("client", "audit", "--folder", "Leeds")
    assert "sent alarm: predictions too low" in audit
    assert "entries is whole" in audit
