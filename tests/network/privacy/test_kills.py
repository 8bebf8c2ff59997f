"""Kills, retries and rival processes never spend less than was released, nor give two noises for one charge."""

import contextlib
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from fedscore.errors import RefusalError
from fedscore.federation.frames import Frame
from fedscore.federation.privacy import ledger, release
from fedscore.federation.privacy.ledger import Ledger
from fedscore_client.audit import AuditLog
from fedscore_server.jobs import journal
from fedscore_server.jobs.journal import JournalledConsortium
from fedscore_server.transport.link import give_up_after


class Killed(BaseException):
    pass


STEPS = [
    (Ledger, "check"),
    (release, "noised_answers"),
    (ledger._Tables, "store"),
    (ledger._Tables, "nonce"),
    (Ledger, "commit"),
    (AuditLog, "add"),
    (journal, "write_record"),
    (journal, "write_files"),
]


def run(world, ask, budget, folder):
    """Two rounds that need the whole budget, by a coordinator and hospitals that have only just started."""
    sites = JournalledConsortium(world.link(), world.proposal, give_up_after(0), None, "0" * 32, folder)
    rounds = [ask.keep(rho=budget / 4), ask.count(rho=budget / 4)], [ask.use(rho=budget / 2)]
    return [sites.totals(queries, None)[-1].total[0] for queries in rounds]


def released(site_dir):
    """The distinct replies with sums that the audit log holds."""
    sent = (site_dir.log.exchange(entry.number)[1] for entry in site_dir.log.verified())
    return {each for each in sent if each and Frame.read(each).sums}


@pytest.mark.parametrize("after", [False, True])
@pytest.mark.parametrize(("owner", "step"), STEPS, ids=[step for _, step in STEPS])
def test_a_kill_at_any_step_costs_nothing_and_stalls_nothing(
    ask, world, budget, tmp_path, monkeypatch, owner, step, after
):
    done, calls = getattr(owner, step), []

    def doomed(*arguments, **options):
        calls.append(None)
        is_killed = len(calls) in (2, 5, 9, 14)
        if is_killed and not after:
            raise Killed
        result = done(*arguments, **options)
        if is_killed:
            raise Killed
        return result

    monkeypatch.setattr(owner, step, doomed)
    totals, kills = None, -1
    while totals is None:
        kills += 1
        with contextlib.suppress(Killed):
            totals = run(world, ask, budget, tmp_path / "journal")
        for site, site_dir in world.site_dirs.items():
            assert world.spent(site) >= len(released(site_dir)) * budget / 2
    assert kills
    assert totals == pytest.approx([360, 3], abs=25)
    assert run(world, ask, budget, tmp_path / "journal") == totals
    for site, site_dir in world.site_dirs.items():
        assert (world.spent(site), len(released(site_dir))) == (budget, 2)


def test_a_retry_gets_the_stored_bytes_also_once_the_budget_is_spent(ask, world, budget):
    question = world.question([ask.keep(rho=budget / 2), ask.count(rho=budget / 2)])
    sent, kept = world.reply(question), world.site_dirs["Leeds"].ledger.kept(world.proposal.digest)
    assert Frame.read(sent).sums
    assert world.reply(question) == sent
    assert (world.spent(), world.site_dirs["Leeds"].ledger.kept(world.proposal.digest)) == (budget, kept)


def test_a_job_that_one_site_refused_goes_on_at_no_further_cost_to_the_others(ask, world, budget, tmp_path):
    world.policy('refused_queries = ["test use"]', "Modena")
    with pytest.raises(RefusalError, match=r"^Modena"):
        run(world, ask, budget, tmp_path / "journal")
    assert (world.spent(), world.spent("Modena")) == (budget, budget / 2)
    assert [said.rows for _, said in world.open().each(ask.deliver(), ["Leeds", "Modena"])] == [("0",)] * 2
    world.policy("", "Modena")
    assert run(world, ask, budget, tmp_path / "journal") == pytest.approx([360, 3], abs=25)


@pytest.mark.parametrize("same", [True, False])
def test_two_processes_that_answer_at_once_release_one_reply(ask, world, budget, monkeypatch, same):
    both, answers = threading.Barrier(2, timeout=60), release.noised_answers

    def together(*arguments):
        both.wait()
        return answers(*arguments)

    monkeypatch.setattr(release, "noised_answers", together)
    questions = [world.question([ask.count(rho=budget, zeros=zeros)]) for zeros in (0, int(not same))]
    with ThreadPoolExecutor(2) as threads:
        replies = [sent for sent in threads.map(world.reply, questions) if Frame.read(sent).sums]
    assert (len(replies), len(set(replies)), world.spent()) == (1 + same, 1, budget)


def test_a_ledger_that_cannot_be_written_lets_nothing_leave(ask, world, monkeypatch):
    question, connect = world.question([ask.keep(rho=0.1), ask.count(rho=0.1)]), sqlite3.connect

    def full(*arguments):
        database = connect(*arguments)
        database.set_authorizer(
            lambda act, table, *_: sqlite3.SQLITE_DENY * (act == sqlite3.SQLITE_INSERT and table == "kept")
        )
        return database

    with monkeypatch.context() as patched:
        patched.setattr(sqlite3, "connect", full)
        with pytest.raises(ValueError, match="nothing can be sent without this ledger"):
            world.reply(question)
    assert (world.spent(), released(world.site_dirs["Leeds"])) == (0, set())
    assert world.refusal(question) is None
