import os
import shutil
import time

import numpy as np
import pandas as pd
import pytest

from fedscore.data.patient_ids import hashed_ids
from fedscore.errors import InputError
from fedscore.monitoring.patient_record import PatientRecord
from fedscore_client.directory import SiteDirectory
from fedscore_client.followed_exports import FollowedExports
from fedscore_client.opt_outs import forget_patients
from fedscore_client.snapshot import Snapshot
from fedscore_server.directory import CoordinatorDirectory


def write(path, table, age=60):
    path.parent.mkdir(exist_ok=True)
    path.write_text(table if isinstance(table, str) else table.to_csv(index=False))
    os.utime(path, (time.time() - age,) * 2)
    return path


@pytest.fixture
def approved(tmp_path, truth):
    """A hospital that has approved a study with 200 patients."""
    coordinator_dir = CoordinatorDirectory.create(tmp_path / "coordinator", "network", "127.0.0.1:1")
    site_dir = SiteDirectory.join(tmp_path / "Leeds", coordinator_dir.invite("Leeds"))
    coordinator_dir.admit(site_dir.application())
    site_dir.store_proposals([proposal := coordinator_dir.propose(truth.study())])
    (site_dir.path / "policy.toml").write_text("fewest_sites = 1")
    site_dir.approve(proposal, write(tmp_path / "table.csv", truth.table(200, 0), age=600))
    return site_dir, proposal


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "exports").mkdir()
    return tmp_path / "exports"


@pytest.fixture
def running(approved, folder):
    """The running client's view. A command has another."""
    FollowedExports(*approved).follow(folder)
    return FollowedExports(*approved)


@pytest.fixture
def new(truth):
    return truth.table(300, 1, start="2021-01-01")


def held(exports):
    """The patients and the deaths that the record holds beyond the approved table."""
    exports.refresh()
    patients = exports.record.patients
    later = patients.outcome[patients.date >= np.datetime64("2021-01-01")]
    return len(later), later.sum()


def test_a_second_follow_adds_to_the_first(approved, running, folder, new, tmp_path):
    write(folder / "a.csv", new[:100])
    FollowedExports(*approved).follow(write(tmp_path / "ward.csv", new[100:]))
    assert held(running) == (300, new["y"].sum())
    FollowedExports(*approved).unfollow(folder)
    write(folder / "b.csv", new.assign(y=1))
    assert held(running) == (300, new["y"].sum())
    with pytest.raises(InputError, match="is not followed"):
        running.unfollow(folder)


def test_a_file_that_is_being_written_waits_and_a_restart_loses_nothing(approved, running, folder, new):
    text = new.to_csv(index=False)
    for content, age, count in ((text, -1, 0), (text[: text.index("P1-100") + 3], 60, 100), (text, 60, 300)):
        write(folder / "a.csv", content, age)
        assert held(running)[0] == count
    (folder / "a.csv").unlink()
    assert held(FollowedExports(*approved)) == (300, new["y"].sum())


def test_a_last_line_with_no_line_break_counts_once_its_file_has_been_left_alone(running, folder, new):
    for age, count in ((60, 299), (2 * 86400, 300)):
        write(folder / "a.csv", new.to_csv(index=False).rstrip(), age)
        assert held(running)[0] == count


def test_a_good_export_that_is_copied_back_brings_back_what_the_faulty_one_hid_in_other_files(running, folder, new):
    write(folder / "a.csv", new[:100], 500)
    good = write(folder.parent / "good.csv", new[100:], 400)
    shutil.copy2(good, folder / "b.csv")
    held(running)
    for age in range(300, 200, -20):
        write(folder / "b.csv", new.assign(y=1, c=age / 100), age)
        assert held(running) == (300, 300)
    shutil.copy2(good, folder / "b.csv")
    assert held(running) == (300, new["y"].sum())


def test_a_vanished_folder_and_a_renamed_column_are_named_until_they_are_mended(running, folder, new):
    write(folder / "a.csv", new.rename(columns={"b": "beta"}))
    assert held(running)[0] == 0
    assert "no column 'b'" in running.unreadable[folder / "a.csv"]
    shutil.rmtree(folder)
    held(running)
    assert list(running.unreadable) == [folder]
    write(folder / "a.csv", new)
    assert (held(running)[0], running.unreadable) == (300, {})


def test_a_forgotten_export_goes_with_its_copies_until_it_changes_or_is_followed(approved, running, folder, new):
    write(folder / "a.csv", new[:200], 100)
    shutil.copy2(write(folder / "b.csv", new.assign(y=1)), folder / "b copy.csv")
    assert held(running) == (300, 300)
    FollowedExports(*approved).forget_exports(folder / "b.csv")
    assert held(running) == held(FollowedExports(*approved)) == (200, new["y"][:200].sum())
    write(folder / "b.csv", new)
    assert held(running) == (300, new["y"].sum())
    FollowedExports(*approved).forget_exports(folder)
    assert held(running)[0] == 0
    FollowedExports(*approved).follow(folder / "a.csv")
    assert held(running)[0] == 200
    with pytest.raises(InputError, match="no export is or was followed there"):
        running.forget_exports(folder / "c.csv")


def test_a_rebuild_keeps_only_the_present_files_and_changes_nothing_if_one_is_unreadable(
    approved, running, folder, new
):
    write(folder / "a.csv", new, 100)
    held(running)
    write(folder / "a.csv", new[30:])
    write(folder / "notes.txt", "exported by hand\nask the ward\n")
    with pytest.raises(InputError, match=r"(?s)notes\.txt.*nothing was changed"):
        FollowedExports(*approved).rebuild()
    assert held(running)[0] == 300
    FollowedExports(*approved).forget_exports(folder / "notes.txt")
    FollowedExports(*approved).rebuild()
    assert (held(running), running.unreadable) == ((270, new["y"][30:].sum()), {})


def test_an_opt_out_leaves_every_stored_file_and_stays_out_of_later_ones(approved, running, folder, new, tmp_path):
    site_dir, proposal = approved
    write(folder / "a.csv", new, 100)
    held(running)
    before, keys = site_dir.snapshot(proposal), hashed_ids(["P0-7", "P1-7"])
    assert forget_patients(SiteDirectory(site_dir.path), ["P0-7", " P1-7", "nobody"]) == ["nobody"]

    (path,) = site_dir.path.glob("snapshots/*/*")
    for snapshot in (site_dir.snapshot(proposal), Snapshot.load(path, proposal.study)):
        assert snapshot.name == before.name
        assert np.array_equal(snapshot.cohort.patient, np.delete(before.cohort.patient, 7))
        assert np.array_equal(snapshot.held_out, np.delete(before.held_out, 7))
    assert not PatientRecord.load(proposal.study, running.folder / "ledger.parquet").rows["patient"].isin(keys).any()

    write(folder / "b.csv", pd.concat([new, new[7:8].assign(admitted=pd.Timestamp("2021-06-01"))]))
    running.rebuild()
    assert len(running.record.patients) == 498
    assert len(site_dir.approve(proposal, tmp_path / "table.csv")) == 199
    assert not any("P0-7" in str(entry) for entry in site_dir.log.verified())
