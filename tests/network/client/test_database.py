"""A hospital whose table is a query: a study is answered from a snapshot, and monitoring runs the query again."""

import logging
import os
import time

import numpy as np
import pytest
from typer.testing import CliRunner

from fedscore.cli import build
from fedscore.study.study import Study
from fedscore_client import followed_exports
from fedscore_client.directory import SiteDirectory
from fedscore_client.followed_exports import RETRY_SECONDS, FollowedExports
from fedscore_client.opt_outs import forget_patients
from fedscore_client.real_hospital import RealHospital


@pytest.fixture
def mapping(database, tables, write):
    database.execute("CREATE TABLE ward (id TEXT, age REAL, creatinine NUMERIC, sex TEXT, died TEXT, seen DATE)")
    database.cursor().executemany(
        "INSERT INTO ward VALUES (%s, %s, %s, %s, %s, '2024-01-01')", tables["Leeds"].to_numpy().tolist()
    )
    os.utime(write("SELECT * FROM ward", "ward.sql"), (0, 0))
    return write('[database]\nquery = "ward.sql"\nrefresh_minutes = 600', "mapping.toml")


def approve(world, mapping, **changes):
    if changes:
        world.proposal = world.coordinator_dir.propose(Study.model_validate(dict(world.proposal.study) | changes))
    (site_dir := world.site_dirs["Leeds"]).store_proposals([world.proposal])
    words = ["client", "approve", world.proposal.digest[:8], "--mapping", str(mapping), "--folder", str(site_dir.path)]
    assert CliRunner().invoke(build(), words, catch_exceptions=False).exit_code == 0
    return site_dir


def held(world):
    """The patients that a process which has only just started would answer from."""
    return RealHospital(SiteDirectory(world.site_dirs["Leeds"].path)).patients(world.proposal, "").cohort


def assert_no_secret(postgresql, folder, log=""):
    stored = b"".join(path.read_bytes() for path in folder.rglob("*") if path.is_file()) + log.encode()
    assert [secret for secret in (postgresql.password, str(postgresql.folder)) if secret.encode() in stored] == []


def test_a_study_gives_what_it_does_from_files_once_the_database_is_gone(
    world, mapping, database, postgresql, expected, monkeypatch, tmp_path
):
    approve(world, mapping)
    database.execute("DROP TABLE ward")
    monkeypatch.delenv("FEDSCORE_DATABASE_URL")
    assert world.perform(world.submit()) == expected
    assert_no_secret(postgresql, tmp_path)


@pytest.mark.parametrize("changes", [{}, {"privacy": {"epsilon": 4}}], ids=["exact", "private"])
def test_the_snapshot_follows_approvals_opt_outs_and_withdrawal(world, mapping, database, changes):
    site_dir = approve(world, mapping, **changes)
    database.execute("DELETE FROM ward WHERE id >= 'MRN1x00100'")
    assert len(held(world)) == 150
    approve(world, mapping)
    assert len(held(world)) == 100
    assert forget_patients(site_dir, ["MRN1x00007"]) == []
    assert len(held(world)) == 99
    assert len(list(site_dir.path.glob("snapshots/*/*"))) == 1
    site_dir.decline(world.proposal)
    assert list(site_dir.path.glob("snapshots/*/*")) == []


def test_monitoring_runs_the_query_when_it_is_due_and_outlasts_a_failure(
    world, mapping, database, postgresql, monkeypatch, caplog, tmp_path
):
    exports, start = (
        FollowedExports(approve(world, mapping, date="seen"), world.proposal),
        36000 * (time.time() // 36000),
    )
    caplog.set_level(logging.DEBUG, "fedscore")

    def patients_after(seconds):
        monkeypatch.setattr(followed_exports, "time", type("Clock", (), {"time": lambda: start + seconds}))
        exports.refresh()
        return len(exports.record.patients)

    assert patients_after(0) == 150
    database.execute("INSERT INTO ward VALUES ('new', 70, 1, 'f', 'no', '2024-02-01'), ('bad', 70, 1, 'x', 'no', NULL)")
    assert (patients_after(35000), patients_after(36000)) == (150, 151)
    assert exports.record.last_written == np.datetime64(int(start) + 36000, "s")
    assert exports.record.is_final(np.timedelta64(30, "D")).all()

    # The same rows in another order say nothing new, as a warehouse that is no longer loaded does not.
    database.execute("UPDATE ward SET age = age WHERE sex = 'f'")
    assert (patients_after(72000), len(exports.record.entries)) == (151, 2)

    database.execute("INSERT INTO ward VALUES ('newer', 70, 1, 'f', 'no', '2024-03-01')")
    monkeypatch.setenv("FEDSCORE_DATABASE_PASSWORD", f"{postgresql.password}!")
    assert patients_after(108000) == 151
    assert "refuses the user or the password" in caplog.text
    monkeypatch.setenv("FEDSCORE_DATABASE_PASSWORD", postgresql.password)
    assert (patients_after(108001), patients_after(108000 + RETRY_SECONDS)) == (151, 152)
    assert not exports.unreadable
    assert_no_secret(postgresql, tmp_path, caplog.text)


def test_a_query_in_a_followed_folder_is_not_run(world, mapping, tmp_path):
    exports = FollowedExports(approve(world, mapping, date="seen"), world.proposal)
    (tmp_path / "exports").mkdir()
    (dropped := tmp_path / "exports" / "other.sql").write_text("SELECT * FROM ward")
    exports.follow(dropped.parent)
    assert dropped not in exports.files()
    exports.follow(dropped)
    assert dropped in exports.files()
