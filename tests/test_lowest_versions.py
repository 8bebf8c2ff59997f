"""fedscore works with the oldest release of each dependency that pyproject.toml allows."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]

SUBSET = [
    "tests/cli",
    "tests/data",
    "tests/estimators/test_data_frames.py",
    "tests/estimators/test_pooling.py",
    "tests/federation/test_frames.py",
    "tests/federation/test_secure_aggregation.py",
    "tests/monitoring/test_drift_detector.py",
    "tests/network/server/test_fleet.py",
    "tests/review/test_pages.py",
    "tests/stored",
    "tests/study",
    "tests/validation/test_report.py",
]
"""Between them, these use every dependency."""


def run(*words):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    ran = subprocess.run(list(map(str, words)), cwd=ROOT, env=environment, capture_output=True, text=True)
    assert ran.returncode == 0, ran.stdout + ran.stderr


def test_the_subset_names_tests_that_exist():
    assert [path for path in SUBSET if not (ROOT / path).exists()] == []


@pytest.mark.slow
def test_the_lowest_versions_pass_a_subset_of_the_tests(tmp_path):
    uv, python, lowest = [sys.executable, "-m", "uv"], tmp_path / "venv/bin/python", tmp_path / "lowest.txt"
    run(*uv, "venv", "--python", sys.executable, tmp_path / "venv")
    run(*uv, "pip", "compile", "--python", python, "--resolution", "lowest-direct", "pyproject.toml", "-o", lowest)
    run(*uv, "pip", "install", "--python", python, "--constraints", lowest, "--editable", ".[test]")
    # Old releases call what their own, newest dependencies have since deprecated.
    run(python, "-m", "pytest", "-q", "--tb=short", "-W", "ignore::DeprecationWarning", *SUBSET)
