import os
from importlib.resources import files

import pytest
from flwr.app import Message, MessageType

from fedscore.binning.census import Census
from fedscore.errors import FedscoreError, InputError, RefusalError
from fedscore.federation.flower.message import wrap
from fedscore.federation.frames import Frame
from fedscore.federation.identity import Keys
from fedscore.federation.messages import Proposal, Question, RollCall
from fedscore.federation.privacy.policy import Policy
from fedscore.federation.subsets import EVERYONE, Subset
from fedscore.fitting.derivatives import Derivatives
from fedscore.fitting.model import Model
from fedscore.search.screening import TermScreen
from fedscore.study.bins import BinCounts
from fedscore.terms import parse
from fedscore_client.directory import SiteDirectory
from fedscore_client.policy_file import load_policy
from fedscore_client.real_hospital import RealHospital

CENSUS = [Census()]


def fit(*terms, subset=EVERYONE, models=1):
    model = Model(terms=[parse(term) for term in terms], parameters=[0.0] * (len(terms) + 1))
    return [Derivatives(subset=subset, models=[model] * models)]


def test_the_policy_file_that_a_hospital_gets_states_every_default():
    policy = load_policy(files("fedscore_client") / "policy.toml")
    assert policy == Policy()
    assert policy.model_fields_set == set(Policy.model_fields)


def test_a_retry_gets_the_stored_bytes_and_an_earlier_round_is_refused(world, binning):
    first, rival = world.question(CENSUS), world.question(fit("creatinine"), binning)
    assert world.reply(first) == world.reply(first)
    second = world.question(fit("age"), binning, round=2)
    assert world.refusal(second) is None
    assert "replay" in world.refusal(first)
    assert "replay" in world.refusal(rival)
    assert "current nonce" in world.refusal(world.question(CENSUS, nonces=None))


def test_only_the_coordinator_is_answered(world):
    posing = world.site_dirs["Modena"].keys
    assert "not signed" in world.refusal(Frame.read(world.question(CENSUS)).seal(posing))
    with pytest.raises(FedscoreError, match="signs with another key"):
        world.reply(Frame.of(RollCall(nonce="0" * 32)).seal(posing))


def test_malformed_messages_and_unknown_queries_are_refused(world):
    assert "format" in world.refusal(b"\x80\x04pickle")
    question = Question.of(world.proposal, "0" * 32, 1, CENSUS, None)
    for update, reason in (({"query_texts": (("rows", "{}"),)}, "does not know"), ({"run": "../x"}, "malformed")):
        assert reason in world.refusal(Frame.of(question.model_copy(update=update)).seal(world.coordinator_dir.keys))


def test_an_unapproved_altered_or_withdrawn_study_is_refused(world, study):
    site_dir, approved = world.site_dirs["Leeds"], world.proposal
    for altered in ({"seed": 1}, {"study": study.model_copy(update={"patient": None})}):
        world.proposal = Proposal(**approved.model_dump() | altered)
        assert "not approved" in world.refusal(world.question(CENSUS))
        site_dir.store_proposals([world.proposal])
        assert "not approved" in world.refusal(world.question(CENSUS))
    world.proposal = approved
    assert world.refusal(world.question(CENSUS)) is None
    assert site_dir.decline(approved) == "withdrawn"
    assert "withdrawn" in world.refusal(world.question(CENSUS))


@pytest.mark.parametrize(
    ("policy", "queries", "reason"),
    [
        ("", fit("age >= 71.5"), "typed_terms"),
        ("", fit("age * 1.23456"), "typed_terms"),
        ("", fit("age", subset=Subset(sites=["Modena"])), "does not leave sites out"),
        ("refused_queries = ['derivatives']", fit("age"), "refuses the query 'derivatives'"),
        ("fewest_sites = 4", fit("age"), "fewest_sites"),
        ("site_level = false", fit("age"), "site_level"),
        ("most_queries = 1", fit("age") * 2, "most_queries"),
        ("most_scores = 2", fit("age", models=3), "most_scores"),
        ("most_nodes = 2", fit("age * creatinine"), "most_nodes"),
        ("most_sums = 5", fit("age"), "most_sums"),
        ("", CENSUS, "comes before the binning"),
        (
            "",
            [
                TermScreen(
                    subset=EVERYONE, model=Model(terms=(), parameters=[0]), active_terms=(), candidates=["age"] * 91
                )
            ],
            "at most 90 terms",
        ),
    ],
)
def test_a_query_outside_the_policy_is_refused(world, binning, policy, queries, reason):
    world.policy(policy)
    assert reason in world.refusal(world.question(queries, binning))


def test_a_policy_can_allow_typed_terms_and_limit_rounds(world, binning):
    world.policy("typed_terms = true\nmost_rounds = 1")
    assert world.refusal(world.question(fit("age >= 71.5"), binning)) is None
    assert "most_rounds" in world.refusal(world.question(fit("age"), binning, round=2))


def test_a_misspelt_policy_answers_nothing(world):
    world.policy("refused_queries = ['evolv']")
    with pytest.raises(InputError, match="did you mean 'evolve'"):
        world.reply(world.question(CENSUS))
    assert "census; failed, and sent nothing" in list(world.site_dirs["Leeds"].log.verified())[-1].event


def test_every_binning_of_a_run_is_checked(world, binning):
    assert "comes before the binning" in world.refusal(world.question(fit("age")))
    hospital = RealHospital(world.site_dirs["Leeds"])
    assert Frame.read(hospital.reply(world.question(fit("age"), binning))).sums
    other = binning.model_copy(update={"patients": 10})
    assert b"does not fit the study" in hospital.reply(world.question(fit("age"), other, round=2))


@pytest.mark.parametrize(
    "change",
    [
        {"cuts": (63.5,)},
        {"cuts": (90.0,), "spread": BinCounts(edges=(30, 90, 100), counts=(357, 3))},
        {"cuts": tuple(range(51, 80)), "spread": BinCounts(edges=range(50, 81), counts=[12] * 30)},
    ],
)
def test_a_binning_finer_than_the_rules_is_refused(world, binning, change):
    finer = binning.model_copy(
        update={"predictors": binning.predictors | {"age": binning.predictors["age"].model_copy(update=change)}}
    )
    assert "finer than" in world.refusal(world.question(fit("age"), finer))


def test_a_changed_table_stops_a_run_but_one_saved_again_does_not(world, tables):
    assert world.refusal(world.question(CENSUS)) is None
    tables["Leeds"].iloc[:, ::-1].to_csv(world.table("Leeds"), index=False, sep=";")
    assert world.refusal(world.question(CENSUS, round=2)) is None
    tables["Leeds"][20:].to_csv(world.table("Leeds"), index=False)
    with pytest.raises(InputError, match="half written"):
        world.reply(world.question(CENSUS, round=2))
    os.utime(world.table("Leeds"), (0, 0))
    assert "changed since this run began" in world.refusal(world.question(CENSUS, round=2))


def test_a_rerun_after_a_correction_or_with_one_more_site_is_answered(world, study, tables, tmp_path):
    assert world.refusal(world.question(CENSUS)) is None
    tables["Leeds"][1:].to_csv(world.table("Leeds"), index=False)
    assert world.refusal(world.question(CENSUS, run="1" * 32)) is None
    world.coordinator_dir.admit(
        SiteDirectory.join(tmp_path / "Oslo", world.coordinator_dir.invite("Oslo")).application()
    )
    world.agree(world.coordinator_dir.propose(study), "Leeds")
    assert world.refusal(world.question(CENSUS, run="2" * 32)) is None


def test_approval_checks_the_roster_s_keys(world, study):
    site_dir, (leeds, modena, third) = world.site_dirs["Leeds"], world.proposal.roster

    def approve(*roster, **options):
        site_dir.approve(Proposal(study=study, roster=roster), world.table("Leeds"), **options)

    with pytest.raises(RefusalError, match="mask key of Modena"):
        approve(leeds, dict(modena) | {"mask_key": Keys.new().member("Modena").mask_key}, third)
    with pytest.raises(RefusalError, match="does not hold the key of Leeds"):
        approve(Keys.new().member("Leeds"), modena, third)
    with pytest.raises(RefusalError, match="fewest_sites"):
        approve(leeds, modena)
    renewed = Keys.new().member("Modena")
    with pytest.raises(InputError, match="Modena has another key"):
        approve(leeds, renewed, third)
    with pytest.raises(InputError, match="'Modna' has no effect"):
        approve(leeds, renewed, third, new_keys=("Modena", "Modna"))
    approve(leeds, renewed, third, new_keys=("Modena",))
    approve(leeds, renewed, third)


def test_sites_cannot_be_left_out_of_a_study_with_no_folds(world, study):
    unfolded = study.model_copy(update={"search": study.search.model_copy(update={"select": "best"})})
    with pytest.raises(InputError, match="--leave-sites-out has no effect"):
        world.coordinator_dir.propose(unfolded, leave_sites_out=True)


def test_no_error_s_text_leaves_the_hospital(world, tables, monkeypatch, caplog):
    monkeypatch.setattr(Census, "answer", lambda self, site: float("Ada Quill"))
    assert b"Quill" not in (sent := world.reply(world.question(CENSUS)))
    assert b"own log" in sent
    tables["Leeds"].astype(str).replace({"age": {"65.0": "see Bo Wren"}}).to_csv(world.table("Leeds"), index=False)
    grid = world.flower_grid()
    (reply,) = grid.send_and_receive(
        [Message(wrap(world.question(CENSUS)), min(grid.get_node_ids()), MessageType.QUERY)]
    )
    assert (reply.has_content(), reply.error.reason) == (False, "the reason is in the hospital's own log")
    assert "Ada Quill" in caplog.text
    assert "Bo Wren" in caplog.text


def test_a_stored_reply_is_not_sent_again_once_the_policy_refuses_it(world):
    question = world.question(CENSUS)
    assert world.refusal(question) is None
    world.policy('refused_queries = ["census"]')
    assert "refuses the query 'census'" in world.refusal(question)
