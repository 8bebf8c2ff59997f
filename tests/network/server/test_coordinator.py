import errno
import os
import threading
from contextlib import contextmanager

import pytest

from fedscore.binning.agreement import agree_binning
from fedscore.errors import FedscoreError, InputError, RefusalError
from fedscore.federation.identity import Keys
from fedscore_client.directory import SiteDirectory
from fedscore_client.real_hospital import RealHospital
from fedscore_server import coordinator
from fedscore_server.coordinator import Coordinator
from fedscore_server.directory import CoordinatorDirectory
from fedscore_server.jobs.queue import follow
from fedscore_server.review.relay import RelayedConsortium
from fedscore_server.transport import link


class Killed(BaseException):
    pass


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(coordinator, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(link, "RETRY_SECONDS", 0.01)


@contextmanager
def running(world):
    serving = Coordinator(world.coordinator_dir, world.flower_grid())
    thread = threading.Thread(target=serving.serve)
    with world.coordinator_dir.running_lock():
        thread.start()
        try:
            yield
        finally:
            serving.stop.set()
            thread.join()


def test_every_party_killed_in_the_middle_of_every_round_gives_the_same_result(world, expected):
    queued_job, killed_in, reached = world.submit(), set(), [0]

    class Doomed(RealHospital):
        def audit(self, received, sent):
            super().audit(received, sent)
            if self.name == "Modena" and reached[-1] not in killed_in:
                killed_in.add(reached[-1])
                raise Killed

    while True:
        grid = world.flower_grid()
        grid.hospitals = {node: Doomed(hospital.site_dir) for node, hospital in grid.hospitals.items()}
        try:
            result = world.perform(queued_job, lambda state: reached.append(state.round), grid)
            break
        except Killed:
            continue
    assert killed_in == set(range(1, expected.validation.rounds + 1))
    assert result == expected


def test_a_lost_site_pauses_the_run_by_name_until_it_returns(world, expected):
    grid, pauses = world.flower_grid(), []

    def report(state):
        if state.round == 5 and not pauses:
            grid.hospitals.pop(3, None)
        if state.round and state.phase == "paused":
            pauses.append(str(state))
            grid.hospitals.setdefault(77, RealHospital(world.site_dirs["Modena"]))

    assert world.perform(world.submit(), report, grid) == expected
    assert pauses[0] == "paused in round 5: waiting for a reply from Modena (offline)"


@pytest.mark.parametrize("party", ["Modena", "coordinator"])
def test_a_full_disk_leaves_no_half_written_file_and_the_run_goes_on_later(world, expected, monkeypatch, party):
    queued_job, full, pauses, opened = world.submit(), [], [], {}
    open_file, flush = os.open, os.fsync

    def remembered(path, *arguments, **options):
        opened[descriptor := open_file(path, *arguments, **options)] = str(path)
        return descriptor

    def failing(descriptor):
        if full and f"{os.sep}{party}{os.sep}" in opened[descriptor]:
            os.ftruncate(descriptor, 3)
            raise OSError(errno.ENOSPC, "No space left on device")
        flush(descriptor)

    def report(state):
        if state.round == 5 and state.phase == "paused":
            pauses.append(state.text)
        full[:] = [True] * (state.round == 5 and not pauses)

    monkeypatch.setattr(os, "open", remembered)
    monkeypatch.setattr(os, "fsync", failing)
    if party == "coordinator":
        with pytest.raises(InputError, match="No space left"):
            world.perform(queued_job, report)
        full.clear()
        assert world.perform(queued_job) == expected
    else:
        assert world.perform(queued_job, report) == expected
        assert pauses[0] == "waiting for a reply from Modena (it has a fault; see its log)"
    assert [
        path for path in world.coordinator_dir.path.parent.rglob("*") if path.stat().st_size == 3 or path.name[0] == "."
    ] == []
    assert list(world.site_dirs["Modena"].log.verified())


def test_a_job_waits_for_approval_and_stops_on_a_refusal(world, study):
    world.agree(world.coordinator_dir.propose(study, seed=1), "Leeds", "São Paulo")
    site_dir = world.site_dirs["Modena"]

    def report(state):
        if state.text == "waiting for the approval of Modena" and world.proposal.digest in site_dir.proposals():
            site_dir.decline(world.proposal)

    with pytest.raises(RefusalError, match="Modena has refused"):
        world.perform(world.submit(), report)


@pytest.mark.parametrize(
    ("act", "reason"),
    [
        (lambda world, queued_job: world.coordinator_dir.revoke("Modena"), "Modena: revoked"),
        (lambda world, queued_job: world.site_dirs["Modena"].decline(world.proposal), "Modena: it has withdrawn"),
        (lambda world, queued_job: queued_job.cancel(), "cancelled"),
    ],
)
def test_no_result_comes_from_a_run_that_is_cut_short(world, act, reason):
    queued_job = world.submit()
    with pytest.raises(FedscoreError, match=reason):
        world.perform(queued_job, lambda state: state.round == 4 and act(world, queued_job))
    assert not queued_job.result.exists()


def test_a_stopped_job_can_be_resumed(world, expected):
    world.policy("most_rounds = 4")
    queued_job = world.submit()
    with running(world):
        with pytest.raises(FedscoreError, match=r"job 1 stopped in round 5: Leeds: .*most_rounds"):
            follow(world.coordinator_dir, queued_job, print)
        world.policy("")
        queued_job.resume()
        assert follow(world.coordinator_dir, queued_job, print) == str(expected)


def test_another_process_asks_by_way_of_the_coordinator(world, study, binning):
    relayed = RelayedConsortium(CoordinatorDirectory(world.coordinator_dir.path), world.proposal)
    with pytest.raises(FedscoreError, match="not running"):
        relayed.run(agree_binning(study), "")
    with running(world):
        assert relayed.run(agree_binning(study), "").binning == binning
        world.site_dirs["Leeds"].decline(world.proposal)
        with pytest.raises(RefusalError, match="Leeds: it has withdrawn"):
            relayed.run(agree_binning(study), "")


def test_only_an_invited_hospital_is_admitted_and_only_once(world, tmp_path):
    coordinator_dir = world.coordinator_dir
    application = SiteDirectory.join(tmp_path / "Oslo", coordinator_dir.invite("Oslo")).application()
    with pytest.raises(InputError, match="the fingerprint in the application"):
        coordinator_dir.admit(application, world.proposal.roster[0].fingerprint)
    for forged in ({"token": "guess"}, {"member": Keys.new().member("Leeds")}):
        with pytest.raises(InputError, match="no open invitation"):
            coordinator_dir.admit(application.model_copy(update=forged))
    coordinator_dir.admit(application, application.member.fingerprint.upper())
    coordinator_dir.revoke("Oslo")
    with pytest.raises(InputError, match="was revoked"):
        coordinator_dir.admit(application.model_copy(update={"token": coordinator_dir.invite("Oslo").token}))


def test_folders_are_private_and_keys_are_never_replaced(world):
    world.perform(world.submit())
    site_dir = world.site_dirs["Leeds"]
    for folder in (world.coordinator_dir.path, site_dir.path):
        assert [path.stat().st_mode & 0o077 for path in (folder, *folder.glob("*key.pem"))] in ([0, 0], [0, 0, 0])
    with pytest.raises(InputError, match="already holds files"):
        CoordinatorDirectory.create(world.coordinator_dir.path, "again", "localhost:1")
    with pytest.raises(InputError, match="already holds files"):
        SiteDirectory.join(site_dir.path, world.coordinator_dir.invite("Oslo"))
    assert SiteDirectory.join(site_dir.path, site_dir.invitation).keys.identity == site_dir.keys.identity
