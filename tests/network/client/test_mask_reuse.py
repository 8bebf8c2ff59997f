"""No mask covers two different answers, whatever is sent again and whatever the hospital has been through."""

import os
import time
from datetime import date

import pandas as pd
import pytest

from fedscore.binning.census import Census
from fedscore.errors import InputError
from fedscore.federation.fixed_point import MaskedSum, unpack, words_of
from fedscore.federation.frames import Frame
from fedscore.federation.messages import Question, Reply
from fedscore.federation.privacy.ledger import Ledger
from fedscore.monitoring.batches import Batch
from fedscore.monitoring.messages import MonitorRequest
from fedscore.monitoring.queries import DeploymentStatus
from fedscore.monitoring.shadow.queries import BatchSummary
from fedscore.monitoring.versions import Version
from fedscore.queries import QUERIES
from fedscore.scores.score import Score
from fedscore.storage import write_files
from fedscore_client.opt_outs import forget_patients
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


def evidence_question(world, number):
    """The question on the batch that ends with a month's first day, which the sites are first told of."""
    batch = Batch(number=number, until=date(2020, number + 1, 2))
    version = Version(number=1, score=SCORE, reason="deployed")
    request = MonitorRequest(decision=1, version=version, since=date(2020, 1, 2), closed=batch)
    for site in world.site_dirs:
        assert not world.refusal(world.question([DeploymentStatus(request=request)], nonces=None), site)
    return world.question([BatchSummary(batch=batch, score=SCORE, nuisance=(), rho=0, count_scale=1)])


def sums(reply):
    return bytes(Frame.read(reply).sums)


def pooled(world, data):
    """The patients in the batch."""
    total = MaskedSum()
    for site in world.site_dirs:
        frame = Frame.read(world.reply(data, site))
        reply = frame.claim(Reply)
        total.add(site, reply, words_of(reply, frame))
    (found,) = unpack(*total.total(), Frame.read(data).claim(Question).queries(QUERIES), None, len(world.site_dirs))
    return round(found.total[0])


def test_an_earlier_question_sent_again_gets_no_sums_and_costs_no_patients(world, admit):
    admit(300)
    assert pooled(world, first := evidence_question(world, 1)) == 300
    assert pooled(world, evidence_question(world, 1)) == 300
    admit(200)
    assert sums(world.reply(first)) == b""
    assert pooled(world, evidence_question(world, 2)) == 200


def test_a_question_that_is_tried_again_gets_the_same_sums_although_a_patient_has_gone(world, admit):
    admit(300)
    question, other = evidence_question(world, 1), RealHospital(world.site_dirs["Leeds"])
    sent = sums(world.reply(question))
    assert forget_patients(world.site_dirs["Leeds"], ["MRN11x00000"]) == []
    assert sums(world.reply(question)) == sums(other.reply(question)) == sent != b""
    assert (pooled(world, question), pooled(world, evidence_question(world, 1))) == (300, 299)


def test_no_sums_leave_while_the_ledger_is_damaged(world, admit):
    questions = evidence_question(world, 1), world.question([Census()])
    (world.site_dirs["Leeds"].path / "ledger.sqlite").write_text("not a database")
    for question in questions:
        with pytest.raises(InputError, match=r"ledger\.sqlite"):
            world.reply(question)


def test_a_monitor_that_is_put_back_to_an_earlier_state_releases_nobody_again(world, admit):
    admit(300)
    pooled(world, evidence_question(world, 1))
    folder = world.site_dirs["Leeds"].path / "deployed" / world.proposal.digest
    earlier = {path: path.read_bytes() for path in folder.iterdir()}
    admit(200)
    assert pooled(world, evidence_question(world, 2)) == 200
    write_files(earlier)
    assert pooled(world, evidence_question(world, 3)) == 0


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

    admit(300)
    question = evidence_question(world, 1)
    with monkeypatch.context() as patched:
        patched.setattr(Ledger, "commit", commit_and_kill)
        with pytest.raises(KeyboardInterrupt):
            world.reply(question)
    assert pooled(world, question) == 300
