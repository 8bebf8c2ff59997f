"""No mask covers two different answers, whatever is sent again and whatever the hospital has been through."""

import os
import time

import pandas as pd
import pytest

from fedscore.binning.census import Census
from fedscore.errors import InputError
from fedscore.federation.fixed_point import MaskedSum, unpack, words_of
from fedscore.federation.frames import Frame
from fedscore.federation.messages import Question, Reply
from fedscore.federation.privacy.ledger import Ledger
from fedscore.monitoring.messages import MonitorRequest
from fedscore.monitoring.queries import DriftEvidence
from fedscore.monitoring.versions import Version
from fedscore.queries import QUERIES
from fedscore.scores.score import Score
from fedscore_client.real_hospital import RealHospital

SCORE = Score(
    outcome="died",
    form="linear",
    intercept=-8.2,
    terms=[{"term": "age", "weight": 0.11}],
    predictors={"age": {"unit": "years", "typical": 65}},
)


@pytest.fixture
def admit(world, study, tables, patients):
    """Agrees a study with dates, and gives a function that adds a later month's patients to the table of Leeds."""
    months = [tables["Leeds"].assign(admitted="2020-01-01")]

    def export(site, table):
        table.to_csv(world.table(site), index=False)
        os.utime(world.table(site), (time.time() - 60,) * 2)

    def add(count):
        months.append(patients(count, 10 + len(months)).assign(admitted=f"2020-{len(months) + 1:02}-01"))
        export("Leeds", pd.concat(months))

    for site, table in tables.items():
        export(site, table.assign(admitted="2020-01-01"))
    world.agree(world.coordinator_dir.propose(study.model_copy(update={"date": "admitted"})))
    return add


def evidence_question(world, batch, nonce, decision=1):
    version = Version(number=1, score=SCORE, reason="deployed")
    request = MonitorRequest(decision=decision, version=version, level=0, batch=batch)
    return world.question([DriftEvidence(request=request)], run=f"{nonce:032}")


def sums(reply):
    return bytes(Frame.read(reply).sums)


def pooled(world, data):
    total = MaskedSum()
    for site in world.site_dirs:
        frame = Frame.read(world.reply(data, site))
        reply = frame.claim(Reply)
        total.add(site, reply, words_of(reply, frame))
    return unpack(*total.total(), Frame.read(data).claim(Question).queries(QUERIES), None, len(world.site_dirs))[0]


def test_an_earlier_request_for_evidence_sent_again_gets_no_sums_and_costs_no_patients(world, admit):
    first = evidence_question(world, 1, nonce=1)
    assert pooled(world, first).patients == pooled(world, evidence_question(world, 2, nonce=2)).patients == 0
    admit(300)
    assert sums(world.reply(first)) == b""
    assert pooled(world, evidence_question(world, 3, nonce=3)).patients == 300


def test_a_request_that_is_tried_again_gets_the_same_sums_although_patients_have_come(world, admit):
    pooled(world, evidence_question(world, 1, nonce=1))
    admit(300)
    second = evidence_question(world, 2, nonce=2)
    sent = sums(world.reply(second))
    admit(200)
    assert sums(world.reply(second)) == sent != b""
    assert pooled(world, evidence_question(world, 2, nonce=3)).patients == 300
    assert pooled(world, evidence_question(world, 3, nonce=4)).patients == 200


def test_a_new_decision_counts_tallies_afresh_and_ends_those_before_it(world, admit):
    earlier = evidence_question(world, 5, nonce=1)
    pooled(world, earlier)
    pooled(world, evidence_question(world, 1, nonce=2, decision=2))
    admit(300)
    assert "replay" in world.refusal(earlier)
    assert pooled(world, evidence_question(world, 2, nonce=3, decision=2)).patients == 300


def test_a_coordinator_that_is_restored_from_a_backup_can_go_on_pooling_evidence(world, admit):
    pooled(world, evidence_question(world, 7, nonce=1))
    admit(300)
    assert pooled(world, evidence_question(world, 4, nonce=2)).patients == 300


def test_no_sums_leave_while_the_ledger_is_damaged(world, admit):
    questions = evidence_question(world, 1, nonce=1), world.question([Census()])
    (world.site_dirs["Leeds"].path / "ledger.sqlite").write_text("not a database")
    for question in questions:
        with pytest.raises(InputError, match=r"ledger\.sqlite"):
            world.reply(question)


def test_a_monitor_that_is_put_back_to_an_earlier_state_uses_no_mask_again(world, admit):
    pooled(world, evidence_question(world, 1, nonce=1))
    path = world.site_dirs["Leeds"].path / "deployed" / world.proposal.digest / "watch.json"
    earlier, second = path.read_bytes(), evidence_question(world, 2, nonce=2)
    sent = sums(world.reply(second))
    path.write_bytes(earlier)
    admit(300)
    assert sums(world.reply(second)) == sent != b""
    assert pooled(world, evidence_question(world, 2, nonce=3)).patients == 300


def test_two_processes_on_one_folder_do_not_answer_one_request_differently(world, admit):
    pooled(world, first := evidence_question(world, 1, nonce=1))
    other = RealHospital(world.site_dirs["Leeds"])
    other.reply(first)
    sent = sums(world.reply(second := evidence_question(world, 2, nonce=2)))
    admit(300)
    assert sums(other.reply(second)) == sent != b""


def test_a_hospital_that_has_lost_its_ledger_answers_no_earlier_question(world):
    question = world.question([Census()])
    assert sums(world.reply(question))
    (world.site_dirs["Leeds"].path / "ledger.sqlite").unlink()
    assert "replay" in world.refusal(question)
    assert sums(world.reply(world.question([Census()], run="1" * 32)))


@pytest.mark.parametrize("step", [(Ledger, "commit"), (RealHospital, "audit")])
def test_a_hospital_that_is_killed_before_it_replies_answers_the_retry(world, monkeypatch, step):
    def kill(*_):
        raise KeyboardInterrupt

    question = world.question([Census()])
    with monkeypatch.context() as patched:
        patched.setattr(*step, kill)
        with pytest.raises(KeyboardInterrupt):
            world.reply(question)
    assert sums(world.reply(question))


def test_a_hospital_that_is_killed_once_its_nonce_is_used_up_gives_the_same_evidence_on_the_retry(
    world, admit, monkeypatch
):
    commit = Ledger.commit

    def commit_and_kill(*arguments):
        commit(*arguments)
        raise KeyboardInterrupt

    pooled(world, evidence_question(world, 1, nonce=1))
    admit(300)
    question = evidence_question(world, 2, nonce=2)
    with monkeypatch.context() as patched:
        patched.setattr(Ledger, "commit", commit_and_kill)
        with pytest.raises(KeyboardInterrupt):
            world.reply(question)
    assert pooled(world, question).patients == 300
