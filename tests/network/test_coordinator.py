import errno
import os
import threading
from contextlib import contextmanager

import pytest

from fedscore.errors import FedscoreError, InputError, RefusalError
from fedscore.search.agreeing import agree_grid
from fedscore.wire.identity import Keys
from fedscore_client.office import Office
from fedscore_client.resident import ResidentHospital
from fedscore_server import coordinator
from fedscore_server.coordinator import Coordinator
from fedscore_server.jobs.queue import follow
from fedscore_server.review.relay import RelayedConsortium
from fedscore_server.seat import Seat
from fedscore_server.transport import link


class Killed(BaseException):
    pass


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(coordinator, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr(link, "RETRY_SECONDS", 0.01)


@contextmanager
def running(world):
    serving = Coordinator(world.seat, world.flower_grid())
    thread = threading.Thread(target=serving.serve)
    with world.seat.occupied():
        thread.start()
        try:
            yield
        finally:
            serving.stop.set()
            thread.join()


def test_every_party_killed_in_the_middle_of_every_round_gives_the_same_result(world, expected):
    ticket, killed_in, reached = world.submit(), set(), [0]

    class Doomed(ResidentHospital):
        def audit(self, received, sent):
            super().audit(received, sent)
            if self.name == "Modena" and reached[-1] not in killed_in:
                killed_in.add(reached[-1])
                raise Killed

    while True:
        grid = world.flower_grid()
        grid.hospitals = {node: Doomed(hospital.office) for node, hospital in grid.hospitals.items()}
        try:
            result = world.perform(ticket, lambda state: reached.append(state.round), grid)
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
            grid.hospitals.setdefault(77, ResidentHospital(world.offices["Modena"]))

    assert world.perform(world.submit(), report, grid) == expected
    assert pauses[0] == "paused in round 5: waiting for a reply from Modena (offline)"


@pytest.mark.parametrize("party", ["Modena", "coordinator"])
def test_a_full_disk_leaves_no_half_written_file_and_the_run_goes_on_later(world, expected, monkeypatch, party):
    ticket, full, pauses, opened = world.submit(), [], [], {}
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
            world.perform(ticket, report)
        full.clear()
        assert world.perform(ticket) == expected
    else:
        assert world.perform(ticket, report) == expected
        assert pauses[0] == "waiting for a reply from Modena (it has a fault; see its log)"
    assert [path for path in world.seat.path.parent.rglob("*") if path.stat().st_size == 3 or path.name[0] == "."] == []
    assert list(world.offices["Modena"].log.verified())


def test_a_job_waits_for_approval_and_stops_on_a_refusal(world, study):
    world.agree(world.seat.propose(study, seed=1), "Leeds", "São Paulo")
    office = world.offices["Modena"]

    def report(state):
        if state.text == "waiting for the approval of Modena" and world.proposal.digest in office.proposals():
            office.decline(world.proposal)

    with pytest.raises(RefusalError, match="Modena has refused"):
        world.perform(world.submit(), report)


@pytest.mark.parametrize(
    ("act", "reason"),
    [
        (lambda world, ticket: world.seat.revoke("Modena"), "Modena: revoked"),
        (lambda world, ticket: world.offices["Modena"].decline(world.proposal), "Modena: it has withdrawn"),
        (lambda world, ticket: ticket.cancel(), "cancelled"),
    ],
)
def test_no_result_comes_from_a_run_that_is_cut_short(world, act, reason):
    ticket = world.submit()
    with pytest.raises(FedscoreError, match=reason):
        world.perform(ticket, lambda state: state.round == 4 and act(world, ticket))
    assert not ticket.result.exists()


def test_a_stopped_job_can_be_resumed(world, expected):
    world.policy("most_rounds = 4")
    ticket = world.submit()
    with running(world):
        with pytest.raises(FedscoreError, match=r"job 1 stopped in round 5: Leeds: .*most_rounds"):
            follow(world.seat, ticket, print)
        world.policy("")
        ticket.resume()
        assert follow(world.seat, ticket, print) == str(expected)


def test_another_process_asks_by_way_of_the_coordinator(world, study, grid):
    relayed = RelayedConsortium(Seat(world.seat.path), world.proposal)
    with pytest.raises(FedscoreError, match="not running"):
        relayed.run(agree_grid(study), "")
    with running(world):
        assert relayed.run(agree_grid(study), "").grid == grid
        world.offices["Leeds"].decline(world.proposal)
        with pytest.raises(RefusalError, match="Leeds: it has withdrawn"):
            relayed.run(agree_grid(study), "")


def test_only_an_invited_hospital_is_admitted_and_only_once(world, tmp_path):
    seat = world.seat
    application = Office.join(tmp_path / "Oslo", seat.invite("Oslo")).application()
    with pytest.raises(InputError, match="the fingerprint in the application"):
        seat.admit(application, world.proposal.roster[0].fingerprint)
    for forged in ({"token": "guess"}, {"member": Keys.new().member("Leeds")}):
        with pytest.raises(InputError, match="no open invitation"):
            seat.admit(application.model_copy(update=forged))
    seat.admit(application, application.member.fingerprint.upper())
    seat.revoke("Oslo")
    with pytest.raises(InputError, match="was revoked"):
        seat.admit(application.model_copy(update={"token": seat.invite("Oslo").token}))


def test_folders_are_private_and_keys_are_never_replaced(world):
    world.perform(world.submit())
    office = world.offices["Leeds"]
    for folder in (world.seat.path, office.path):
        assert [path.stat().st_mode & 0o077 for path in (folder, *folder.glob("*key.pem"))] in ([0, 0], [0, 0, 0])
    with pytest.raises(InputError, match="already holds files"):
        Seat.create(world.seat.path, "again", "localhost:1")
    with pytest.raises(InputError, match="already holds files"):
        Office.join(office.path, world.seat.invite("Oslo"))
    assert Office.join(office.path, office.invitation).keys.identity == office.keys.identity
