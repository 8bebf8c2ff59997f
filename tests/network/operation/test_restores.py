"""Backups, restores on either side, and pruning."""

import shutil
import tarfile
from datetime import date, timedelta
from pathlib import Path

import pytest

from fedscore.errors import FedscoreError, InputError
from fedscore.scores.score import Score
from fedscore_client.deployment_state import held
from fedscore_client.directory import SiteDirectory


@pytest.fixture
def deploy(command, tmp_path):
    def deploy(weight):
        predictors = {"age": {"unit": "years", "typical": 65}}
        score = Score(outcome="died", form="linear", terms=[{"term": "age", "weight": weight}], predictors=predictors)
        score.save(tmp_path / "score.json")
        return command("server deploy score.json").stdout

    return deploy


def versions(world):
    holdings = [held(each.deployment_path(world.proposal)) for each in world.site_dirs.values()]
    return {(each.version, each.digest) for each in holdings}


@pytest.mark.parametrize("by_command", [True, False], ids=["restore", "a plain copy"])
@pytest.mark.parametrize("before", [0, 1], ids=["before the first version", "after it"])
def test_a_restored_coordinator_reuses_no_version_s_number(world, command, serve, deploy, by_command, before):
    for _ in range(before):
        deploy(0.01)
    command("server backup b.tar.gz") if by_command else shutil.copytree("coordinator", "copy")
    deploy(0.02)
    serve()
    deploy(0.03)
    serve("Leeds", "Modena")
    shutil.rmtree("coordinator")
    command("server restore b.tar.gz") if by_command else shutil.copytree("copy", "coordinator")

    serve("São Paulo")
    with pytest.raises(InputError, match="restored or copied"):
        deploy(0.04)
    serve()
    assert {number for number, _ in versions(world)} == {before + 1, before + 2}
    assert not before or f"got version {before + 2} by a decision that it lacks" in command("server status").stdout
    assert deploy(0.04) == f"Version {before + 3} is deployed.\n"
    serve()
    assert [number for number, _ in versions(world)] == [before + 3]
    assert "decision that it lacks" not in command("server status").stdout + command("server versions").stdout
    if before:
        assert command("server roll-back").stdout == "Version 1 is deployed again.\n"


def test_hospitals_keep_their_score_where_a_restore_went_unnoticed(world, command, serve, deploy):
    deploy(0.01)
    (registry,) = world.coordinator_dir.path.glob("registry/*")
    earlier = registry.read_bytes()
    deploy(0.02)
    serve()
    kept = versions(world)
    registry.write_bytes(earlier)
    (world.coordinator_dir.path / "roll.json").unlink()
    assert deploy(0.03) == "Version 2 is deployed.\n"
    serve()
    assert versions(world) == kept
    said = command("server versions").stdout
    assert "behind the hospitals" in said
    assert "confirmed by 0 of 3" in said
    assert said.count("has version 2, by a decision that is lost") == 3
    assert deploy(0.03) == "Version 3 is deployed.\n"


def test_a_hospital_restored_in_the_middle_of_an_exact_run_lets_it_finish(world, command, expected):
    job = world.submit()

    def restore_in_round_six(state):
        if state.round == 3 and not Path("b.tar.gz").exists():
            command("client backup b.tar.gz")
        if state.round == 6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        world.perform(job, restore_in_round_six)
    shutil.rmtree("Leeds")
    command("client restore b.tar.gz")
    world.site_dirs["Leeds"] = SiteDirectory(world.site_dirs["Leeds"].path)
    assert world.perform(job) == expected
    assert "is whole" in command("client audit").stdout


def test_a_restore_overwrites_nothing_and_takes_only_a_whole_backup_of_its_own_side(world, command, tmp_path):
    command("client backup b.tar.gz")
    assert (tmp_path / "b.tar.gz").stat().st_mode & 0o077 == 0
    whole = (tmp_path / "b.tar.gz").read_bytes()
    (tmp_path / "cut").write_bytes(whole[:-6])
    (tmp_path / "flipped").write_bytes(whole[:-7] + bytes([whole[-7] ^ 1]) + whole[-6:])
    command("server backup other.tar.gz")
    for words, site, message in [
        ("client backup b.tar.gz", "Leeds", "exists already"),
        ("client backup Leeds/b.tar.gz", "Leeds", "inside the folder"),
        ("client restore b.tar.gz", "Leeds", "already holds files"),
        ("client restore cut", "new", "is damaged"),
        ("client restore flipped", "new", "is damaged"),
        ("client restore other.tar.gz", "new", "no backup of this side"),
    ]:
        with pytest.raises(FedscoreError, match=message):
            command(words, site)
    assert not [path for path in tmp_path.iterdir() if "new" in path.name]


def test_pruning_moves_old_entries_to_an_archive_and_the_chain_goes_on(world, command):
    log, tomorrow = world.site_dirs["Leeds"].log, date.today() + timedelta(2)
    entries, head = {f"audit/{path.name}" for path in world.site_dirs["Leeds"].path.glob("audit/*.entry")}, log.head()
    assert "no entry" in command("client prune --before 2020-01-01 --archive old.tar.gz").stdout
    assert head.digest in command(f"client prune --before {tomorrow} --archive old.tar.gz").stdout
    with tarfile.open("old.tar.gz") as archive:
        assert set(archive.getnames()) == entries
    (entry,) = log.verified()
    assert (entry.number, entry.previous) == (head.number + 1, head.digest)
    with pytest.raises(InputError, match="moved to an archive"):
        command("client audit 1")
