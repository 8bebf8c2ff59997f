"""A private deployment's whole life, with a real coordinator and real hospitals on loopback, and real kills.

Every wait is for something that stays true once it has happened, and no assertion rests on when a process dies.
"""

import os
import socket
import subprocess
import sys
import time
from datetime import date, timedelta
from pathlib import Path

import pandas as pd
import pytest
from typer.testing import CliRunner

import fedscore as library
from fedscore.cli import build
from fedscore.federation.privacy.accounting import study_rho
from fedscore.monitoring.batches import SEARCH_SHARE
from fedscore_client.directory import SiteDirectory
from fedscore_client.released_patients import ReleasedPatients
from fedscore_server.directory import CoordinatorDirectory
from fedscore_server.monitoring.alarms import Alarms
from fedscore_server.monitoring.holdings import Holding
from fedscore_server.monitoring.registry import Registry, registry_path

SITES = "Leeds", "Modena", "Oslo"
WEEKS, WEEKLY = 6, 700
DYING = """
import os, signal, sys
from fedscore.cli import main
from {module} import {owner} as owner

original, calls = owner.{method}, []

def dying(*arguments, **options):
    calls.append(result := original(*arguments, **options))
    if len(calls) == {call}:
        os.kill(os.getpid(), signal.SIGKILL)
    return result

owner.{method} = dying
main()
"""
"""The command, but it is killed as soon as a method has returned so many times."""


def fedscore(*arguments):
    result = CliRunner().invoke(build(), list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def export(table, path):
    table.to_csv(path, index=False)
    os.utime(path, (time.time() - 60,) * 2)


class Services:
    """Processes that are started again when they are killed, as by a service manager."""

    def __init__(self):
        self.running, self.killed = {}, []

    def start(self, *arguments, dies_after=None, call=1):
        program = ["-m", "fedscore"]
        if dies_after:
            module, owner, method = dies_after.rsplit(".", 2)
            program = ["-c", DYING.format(module=module, owner=owner, method=method, call=call)]
        self.running[arguments] = subprocess.Popen([sys.executable, *program, *arguments])

    def until(self, condition):
        for _ in range(3000):
            for arguments, process in list(self.running.items()):
                if process.poll() is not None:
                    assert process.returncode == -9
                    self.killed.append(arguments[-1])
                    self.start(*arguments)
            if found := condition():
                return found
            time.sleep(0.1)
        return pytest.fail("it never happened")

    def stop(self):
        for process in self.running.values():
            process.kill()
            process.wait()


@pytest.fixture
def services():
    yield (made := Services())
    made.stop()


def test_deploy_drift_kills_alarm_approve_and_roll_back(tmp_path, monkeypatch, services, truth):
    def risks():
        """Each hospital's own risk for one patient, whom the deployed score gives 18%."""
        return [
            library.load(folder / "score.json").predict(pd.DataFrame({"a": [0], "b": [0]}))[0] for folder in folders
        ]

    def versions():
        return {Holding.stored(registry, site) for site in SITES}

    monkeypatch.chdir(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    coordinator_dir = CoordinatorDirectory.create(Path("fedscore-coordinator"), "network", address)
    site_dirs = [SiteDirectory.join(Path(site), coordinator_dir.invite(site)) for site in SITES]
    for site_dir in site_dirs:
        coordinator_dir.admit(site_dir.application())
    proposal = coordinator_dir.propose(truth.study(patience_days=0, highest="intercept"))
    folders = [site_dir.path / "deployed" / proposal.digest for site_dir in site_dirs]
    # The last week's window closed two days ago, so no further batch falls due, even if midnight passes.
    since = date.today() - timedelta(7 * WEEKS + 14 + 2)
    for seed, site_dir in enumerate(site_dirs):
        export(truth.table(500, seed), table := Path(f"{site_dir.name}.csv"))
        site_dir.store_proposals([proposal])
        site_dir.approve(proposal, table)
        drifted = truth.table(WEEKS * WEEKLY, 10 + seed, lambda table: 1.2)
        drifted["admitted"] = pd.Timestamp(since) + pd.to_timedelta(drifted.index * 7 // WEEKLY, "D")
        (exports := Path(f"{site_dir.name} exports")).mkdir()
        export(drifted[:3000], exports / "first.csv")
        export(drifted[2000:], exports / "second.csv")
        fedscore("client", "follow", exports, "--folder", site_dir.name)
    truth.score.save("score.json")
    fedscore("server", "deploy", "score.json", "--since", since, "--by", "the committee")

    # One dies with a total in hand, one with a batch closed and nothing else stored, and one charged but yet to reply.
    services.start("server", "start", dies_after="fedscore_server.consortium.MaskedConsortium.collect", call=4)
    deaths = (
        "fedscore_client.released_patients.ReleasedPatients.close",
        "fedscore.federation.privacy.ledger.Ledger.commit",
    )
    for site, dies_after, call in zip(SITES, (*deaths, None), (2, 3, 0), strict=True):
        services.start("client", "start", "--folder", site, dies_after=dies_after, call=call)

    with Registry(registry_path(coordinator_dir.path, proposal.digest)) as registry:
        pooling = Alarms(registry, proposal.study).pooling
        services.until(lambda: pooling().learnt_until == since + timedelta(7 * WEEKS))
        assert sorted(services.killed) == ["Leeds", "Modena", "start"]
        pooled = {each.batch: each.patients for each in pooling().shadow.history}
        assert pooled == dict.fromkeys(range(1, WEEKS + 1), pytest.approx(3 * WEEKLY, rel=0.2))
        for site_dir in site_dirs:
            counts = ReleasedPatients(site_dir.ledger, proposal.digest).counts()
            assert counts == {0: 0} | dict.fromkeys(range(1, WEEKS + 1), WEEKLY)
            spent = site_dir.ledger.accounts()[f"{proposal.digest} deployment"].spent.values()
            assert max(spent) <= (1 - SEARCH_SHARE) * study_rho(proposal.study)
        assert f"Monitored: {WEEKS * WEEKLY:,} patients" in (text := fedscore("client", "score", "--folder", "Leeds"))
        assert "Not monitored" not in text

        alarm = registry.open_alarm()
        assert (alarm.state, alarm.signals[0].fault) == ("waiting", "predictions too low")
        fedscore("server", "approve", alarm.candidate, "--by", "the committee")
        services.until(lambda: versions() == {Holding(version=alarm.candidate)})
        assert risks() == pytest.approx([0.43] * 3, abs=0.1)

        fedscore("server", "roll-back", "--reason", "a coding error")
        services.until(lambda: versions() == {Holding(version=1)})
        assert risks() == pytest.approx([0.18] * 3, abs=0.1)

    services.stop()
    assert "Not monitored: the coordinator is not running" in fedscore("server", "versions")
    assert "Not monitored: the client is not running" in fedscore("client", "score", "--folder", "Oslo")
    audit = fedscore("client", "audit", "--folder", "Modena")
    assert "entries is whole" in audit
    assert "predictions too" not in audit
