"""The runbook's commands run, in its order."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from fedscore.cli import build
from fedscore.version import __version__
from fedscore_server.directory import CoordinatorDirectory

ROOT = Path(__file__).parents[3]


def blocks(language):
    return re.findall(rf"(?s)```{language}\n(.*?)```", (ROOT / "docs" / "runbook.md").read_text(encoding="utf-8"))


def test_every_command_runs(world, study, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    world.coordinator_dir.propose(study.model_copy(update={"name": "stroke"}))
    folder = world.coordinator_dir.path.rename("fedscore-coordinator")
    world.site_dirs["Leeds"].path.rename("fedscore-hospital")
    (folder / "notify.toml").write_text(*blocks("toml"))
    for line in "".join(blocks("sh")).splitlines():
        if "FINGERPRINT" in line:
            line = line.replace("FINGERPRINT", CoordinatorDirectory(folder).charter.fingerprint)
        program, *words = shlex.split(line)
        if program == "mv":
            Path(words[0]).rename(words[1])
        else:
            # Neither process runs here, which is a fault.
            assert CliRunner().invoke(build(), words, catch_exceptions=False).exit_code == ("--check" in words), line
    assert json.loads(Path("events.jsonl").read_text()).keys() == json.loads(*blocks("json")).keys()
    assert CoordinatorDirectory(folder).charter.address == "scores.example.org:9443"


@pytest.mark.slow
def test_the_pinned_wheels_install_with_no_index(tmp_path):
    script = "".join(blocks("console")).replace("/opt/fedscore", f"{tmp_path}/venv").replace("python3", sys.executable)
    subprocess.run(["bash", "-ec", script.replace(" wheels", f" {tmp_path}/wheels")], cwd=ROOT, check=True)
    ran = subprocess.run([tmp_path / "venv/bin/fedscore", "--version"], capture_output=True, text=True, check=True)
    assert ran.stdout == f"fedscore {__version__}\n"
    frozen = subprocess.run([tmp_path / "venv/bin/pip", "freeze"], capture_output=True, text=True, check=True).stdout
    pinned = (ROOT / "constraints.txt").read_text().split()
    assert {re.sub(r"[_.](?=.*==)", "-", line.lower()) for line in frozen.split()} - {*pinned} == {
        f"fedscore=={__version__}"
    }
