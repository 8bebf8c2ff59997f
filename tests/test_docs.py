"""The manual's examples run, and its links and lists are whole."""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import typer.main

import fedscore
from fedscore.cli import build
from fedscore.study.search import OBJECTIVES, Search
from fedscore.study.study import read_toml

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text(name):
    return (ROOT / "docs" / name).read_text(encoding="utf-8")


def blocks(name, language):
    found = re.findall(rf"(?s)```{language}\n(.*?)```", text(name))
    assert found
    return found


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, fragment in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if fragment:
            titles = re.findall(r"(?m)^#+ (.*)", linked.read_text(encoding="utf-8"))
            assert fragment in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in PAGES[0].read_text(encoding="utf-8")] == []


def test_every_command_and_key_is_described():
    assert [
        name for name in typer.main.get_command(build()).commands if f"`fedscore {name}" not in text("commands.md")
    ] == []
    assert [key for key in (*Search.model_fields, *OBJECTIVES) if f"`{key}`" not in text("search.md")] == []


def test_the_search_examples_are_valid(tmp_path):
    for block in blocks("search.md", "toml"):
        (tmp_path / "example.toml").write_text(block)
        assert Search.model_validate(read_toml(tmp_path / "example.toml")["search"]).objectives


@pytest.mark.parametrize("name", ["python.md", "architecture.md"])
def test_the_python_examples_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(blocks(name, "python")), {})


def test_the_tutorial_runs_from_a_table_to_a_deployed_score(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    script = "\n".join(blocks("tutorial.md", "sh")).replace(":9443", f":{port}")
    (tmp_path / "fedscore").write_text(f'#!/bin/sh\nexec "{sys.executable}" -m fedscore "$@"\n')
    (tmp_path / "fedscore").chmod(0o755)
    environment = os.environ | {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    with (tmp_path / "log").open("w") as log:
        shell = subprocess.Popen(
            ["bash", "-ec", script], cwd=tmp_path, env=environment, stdout=log, stderr=log, start_new_session=True
        )
        try:
            assert shell.wait(600) == 0, (tmp_path / "log").read_text()[-3000:]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
            shell.wait()
    (deployed,) = (tmp_path / "city").glob("deployed/*/score.json")
    assert fedscore.load(deployed).terms == fedscore.load(tmp_path / "network-result").terms
