"""The commands, and real processes on loopback."""

import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from typer.testing import CliRunner

from fedscore.cli import build
from fedscore.errors import FedscoreError
from fedscore.study.study import save_study
from fedscore_client.directory import SiteDirectory
from fedscore_server.directory import CoordinatorDirectory
from fedscore_server.jobs.queue import queued_jobs
from fedscore_simulations.loopback import simulate_on_loopback
from fedscore_simulations.simulate import simulate


def fedscore(*arguments):
    result = CliRunner().invoke(build(), list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def until(condition):
    for _ in range(12_000):
        if condition():
            return
        time.sleep(0.01)
    pytest.fail("it never happened")


@pytest.fixture
def start():
    started = []

    def process(*arguments):
        started.append(subprocess.Popen([sys.executable, "-m", "fedscore", *arguments]))
        return started[-1]

    yield process
    for each in started:
        each.kill()
        each.wait()


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_consortium_set_up_by_its_commands_survives_kills(
    tmp_path, monkeypatch, start, listener, study, tables, expected
):
    monkeypatch.chdir(tmp_path)
    address = f"127.0.0.1:{listener.getsockname()[1]}"
    listener.close()
    consortium = fedscore("server", "create", "Renal network", "--address", address).split()[-1]
    for site in tables:
        fedscore("server", "invite", site, "--out", "invitation.json")
        joined = fedscore("client", "join", "invitation.json", "--folder", site).splitlines()
        assert joined[0].endswith(consortium)
        fedscore("server", "admit", "application.json", "--fingerprint", joined[1].split()[-1])
    coordinator = start("server", "start")
    hospitals = {site: start("client", "start", "--folder", site) for site in tables}
    save_study(study, "study.toml")
    fedscore("server", "propose", "study.toml")

    for site, table in tables.items():
        until(SiteDirectory(tmp_path / site).proposals)
        assert "creatinine: a number in mg/dL" in (shown := fedscore("client", "show", "--folder", site))
        assert joined[1].split()[-1] in shown
        local = table.rename(columns={"creatinine": "krea"}).replace({"f": "w"})
        local.assign(krea=local["krea"] * 4).to_csv(f"{site}.csv", index=False)
        fedscore("client", "map", "--out", mapping := tmp_path / f"{site}.toml", "--folder", site)
        drafted = mapping.read_text().replace('name = "creatinine"\nfactor = 1', 'name = "krea"\nfactor = 0.25')
        mapping.write_text(drafted.replace('f = "f"', 'w = "f"'))
        options = "kidneys", "--table", f"{site}.csv", "--mapping", mapping, "--folder", site
        assert f"{len(table)} rows" in fedscore("client", "check", *options)
        (tmp_path / site / "policy.toml").write_text("allow_exact = true")
        fedscore("client", "approve", *options)
    until(lambda: "approved: Leeds, Modena, São Paulo" in fedscore("server", "status"))
    assert fedscore("server", "status").count(" online ") == 3

    operator, coordinator_dir = start("server", "run"), CoordinatorDirectory(tmp_path / "fedscore-coordinator")
    until(lambda: queued_jobs(coordinator_dir) and queued_jobs(coordinator_dir)[0].state().round >= 2)
    hospitals["Modena"].kill()
    operator.kill()
    (queued_job,) = queued_jobs(coordinator_dir)
    until(lambda: queued_job.state().text.startswith("waiting for a reply from Modena"))
    paused = queued_job.state().round
    start("client", "start", "--folder", "Modena")
    until(lambda: queued_job.state().round > paused + 1)
    coordinator.kill()
    coordinator.wait()
    assert not queued_job.state().over
    start("server", "start")

    assert fedscore("server", "resume", "--out", "networked").strip() == str(expected)
    expected.save("in-process")
    assert contents(tmp_path / "networked") == contents(tmp_path / "in-process")
    assert "entries is whole" in fedscore("client", "audit", "--folder", "Modena")
    assert "withdrawn" in fedscore("client", "withdraw", "--folder", "Leeds")
    hospitals["Leeds"].terminate()
    assert hospitals["Leeds"].wait() == 0
    until(lambda: ["Leeds", "offline"] in [line.split()[:2] for line in fedscore("server", "status").splitlines()])


def test_processes_on_loopback_give_the_simulation_s_bytes(study, cohorts, tmp_path):
    rounds = []
    simulate_on_loopback(study, cohorts, seed=3, progress=lambda number, stage: rounds.append(number)).save(
        tmp_path / "networked"
    )
    (result := simulate(study, cohorts, seed=3)).save(tmp_path / "in-process")
    assert contents(tmp_path / "networked") == contents(tmp_path / "in-process")
    assert rounds == list(range(1, result.validation.rounds + 1))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it finds the hospitals' processes in /proc")
def test_a_hospital_s_process_that_dies_is_named_and_the_others_are_ended(study, cohorts):
    def children(pid):
        found = []
        for status in Path("/proc").glob("[0-9]*/status"):
            with suppress(OSError):
                found += [int(status.parent.name)] * (f"\nPPid:\t{pid}\n" in status.read_text())
        return sorted(found)

    earlier, hospitals = set(children(os.getpid())), []

    def kill_the_second(number, stage):
        if not hospitals:
            (parent,) = set(children(os.getpid())) - earlier
            hospitals.extend(children(parent))
            os.kill(hospitals[1], signal.SIGKILL)

    with pytest.raises(FedscoreError, match=f"the process of {list(cohorts)[1]} has ended"):
        simulate_on_loopback(study, cohorts, progress=kill_the_second)
    assert len(hospitals) == len(cohorts)
    assert not any(Path(f"/proc/{pid}").exists() for pid in hospitals)


def test_ctrl_c_on_loopback_leaves_no_traceback_file_or_process(study, tables, tmp_path):
    save_study(study, tmp_path / "study.toml")
    for site, table in tables.items():
        table.to_csv(tmp_path / f"{site}.csv", index=False)
    before = contents(tmp_path)
    files = ["study.toml", *(f"{site}.csv" for site in tables)]
    with subprocess.Popen(
        [sys.executable, "-m", "fedscore", "simulate", *files, "--network", "--out", "result"],
        cwd=tmp_path,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        next(line for line in process.stderr if "Searching" in line)
        os.killpg(process.pid, signal.SIGINT)
        # The hospitals share this pipe, so it ends only when the last of them has.
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 130
    assert contents(tmp_path) == before
