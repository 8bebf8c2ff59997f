"""The same apps under Flower's own SuperLink and SuperNodes, as the coordinator's page describes."""

import os
import re
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import pytest

from fedscore.study.search import Search
from fedscore_simulations.simulate import simulate

PROGRAMS = Path(sys.executable).parent


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as bound:
        return str(bound.getsockname()[1])


@pytest.fixture
def launch(tmp_path):
    started = []

    def launched(home, program, *arguments):
        settings = os.environ | {
            "FLWR_HOME": str(tmp_path / home),
            "PATH": f"{PROGRAMS}{os.pathsep}{os.environ['PATH']}",
        }
        started.append(subprocess.Popen([PROGRAMS / program, *arguments], env=settings, start_new_session=True))
        return started[-1]

    yield launched
    for process in started:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


@pytest.mark.slow
def test_a_stock_superlink_gives_the_same_result(world, study, cohorts, launch, tmp_path):
    short = study.model_copy(update={"search": Search(forms=["linear"], select="best")})
    world.agree(world.coordinator_dir.propose(short))
    page = (Path(__file__).parents[2] / "docs" / "coordinator.md").read_text(encoding="utf-8")
    project = re.search(r"```toml\n(\[project].*?)```", page, re.DOTALL)[1]
    (app := tmp_path / "app").mkdir()
    (app / "pyproject.toml").write_text(
        project.replace("/path/to/fedscore-coordinator", str(world.coordinator_dir.path))
    )

    address = f"127.0.0.1:{(port := free_port())}"
    launch("link", "flower-superlink", "--insecure", "--host", "127.0.0.1", "--port", port)
    for place, site_dir in enumerate(world.site_dirs.values()):
        options = "--superlink", address, "--port", free_port(), "--node-config", f'folder="{site_dir.path}"'
        launch(f"node-{place}", "flower-supernode", "--insecure", *options)
    (tmp_path / "operator").mkdir()
    (tmp_path / "operator" / "config.toml").write_text(
        f'[superlink]\ndefault = "own"\n[superlink.own]\naddress = "{address}"\ninsecure = true\n'
    )
    assert any(launch("operator", "flwr", "run", app, "own").wait() == 0 for _ in range(20))

    queued_job = world.submit()
    for _ in range(1800):
        if queued_job.state().over:
            break
        time.sleep(1)
    expected = simulate(short, cohorts, leave_sites_out=False)
    assert queued_job.state().text == str(expected)
    assert (queued_job.result / "score.json").read_text(encoding="utf-8") == expected.score.to_json()
