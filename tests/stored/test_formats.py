"""What a release has stored opens in every later one. `make.py` wrote each folder, and nothing may change them."""

import json
import shutil
import ssl
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fedscore
from fedscore.data.patient_ids import hashed_ids
from fedscore.data.sites import read_site
from fedscore.development.result import Result
from fedscore.errors import RefusalError
from fedscore.federation.directory import read_record
from fedscore.federation.enrolment import Application
from fedscore.monitoring.export_reader import read_export
from fedscore.monitoring.shadow.search import Verdict
from fedscore.study.mapping import load_mapping
from fedscore_client.deployment import Deployment
from fedscore_client.directory import SiteDirectory
from fedscore_client.followed_exports import FollowedExports
from fedscore_client.opt_outs import forget_patients
from fedscore_server.directory import CoordinatorDirectory
from fedscore_server.jobs.queue import queued_jobs
from fedscore_server.monitoring.alarms import Alarms
from fedscore_server.monitoring.registry import Registry, registry_path
from fedscore_server.status import status
from fedscore_simulations.reviewing import open_review

RESULT = "coordinator/jobs/000001/result"


@pytest.fixture(autouse=True, params=sorted(Path(__file__).parent.glob("format-*")), ids=lambda path: path.name)
def inside_a_copy(request, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "stored"))


@pytest.fixture
def coordinator_dir():
    return CoordinatorDirectory(Path("coordinator"))


@pytest.fixture
def site_dir():
    return SiteDirectory(Path("north"))


def assert_predicts(score, stored):
    pd.testing.assert_frame_equal(
        score.tabulate("patients.csv").drop(columns="missing"),
        pd.read_csv(stored),
        check_dtype=False,
        check_categorical=False,
        rtol=1e-12,
    )


@pytest.mark.parametrize("link", ["logistic", "identity", "hazards", "grades", "points", "table"])
def test_a_score_of_each_link_predicts_what_it_did(link):
    assert_predicts(fedscore.load(f"scores/{link}.json"), f"scores/{link}.csv")


def test_the_study_and_its_mapping_read_the_table(coordinator_dir):
    study = fedscore.load_study("study.toml")
    proposed = coordinator_dir.proposal("sample").study
    # The file leaves `missing` to the default. What hospitals have approved keeps the one of its time.
    assert (study.search.missing, proposed.search.missing) == ("imputed", "typical")
    assert study.model_dump(exclude={"search": {"missing"}}) == proposed.model_dump(exclude={"search": {"missing"}})
    assert (study.predictors["age"].cuts, study.monitoring.highest) == ((60, 70), "intercept")
    cohort, table = read_site(study, "north.csv", "mapping.toml"), pd.read_csv("north.csv")
    assert (cohort.columns["age"].tolist(), cohort.outcome.tolist()) == (table.age.tolist(), table.died.tolist())


def test_the_rules_convert():
    patients = pd.DataFrame({"age": [70, 69, 60, 59], "sex": ["f", "f", "m", "m"]})
    assert fedscore.convert("rules.toml").tabulate(patients).band.tolist() == ["ward", "home", "ward", "home"]


def test_the_result_opens_and_gives_its_report_again():
    result = Result.load(RESULT)
    assert_predicts(result.score, "recommended.csv")
    assert_predicts(fedscore.load(f"{RESULT}/front.json"), "recommended.csv")
    assert (result.validation.patients, result.binning.patients, result.binning.predictors["age"].cuts) == (
        300,
        300,
        (60, 70),
    )
    stored = json.loads(Path(RESULT, "validation.json").read_bytes())["cross_validation"]["pooled"]["auc"]["value"]
    assert result.validation.cross_validation.pooled["auc"].value == stored
    result.save("again")
    assert f"{stored:.3f}" in Path("again/report.html").read_text("utf-8")


def test_an_intercept_that_was_fitted_beside_a_slope_is_still_called_so():
    stored = json.loads(Path(RESULT, "validation.json").read_bytes())["cross_validation"]["pooled"]
    Result.load(RESULT).save("again")
    pooled = Result.load("again").validation.cross_validation.pooled
    assert pooled["intercept_with_slope"].value == stored["calibration_intercept"]["value"]
    assert "calibration_intercept" not in pooled
    assert "calibration intercept" not in Path("again/report.html").read_text("utf-8")


def test_the_review_finds_its_minutes():
    review, _ = open_review(Path("coordinator"), (), None, print)
    review_log = review.log_file.read()
    assert [(each.label, each.by, each.reason) for each in review_log.choices] == [
        ("edit-1", "the committee", "it is short")
    ]
    assert "age" in str(review_log.trees[0])
    assert_predicts(review.candidates()["edit-1"].score, "chosen.csv")
    assert_predicts(fedscore.load(f"{RESULT}/chosen.json"), "chosen.csv")


def test_both_sides_keep_their_keys_and_fingerprints(coordinator_dir, site_dir):
    consortium, hospital = Path("fingerprints.txt").read_text().split()
    assert coordinator_dir.charter.fingerprint == site_dir.charter.fingerprint == consortium
    assert coordinator_dir.keys.identity == site_dir.charter.identity
    member = coordinator_dir.register().members["north"]
    assert (
        member.identity == site_dir.keys.identity == read_record(Application, Path("application.json")).member.identity
    )
    assert member.fingerprint == hospital
    member.check()
    ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(
        "coordinator/tls-certificate.pem", "coordinator/tls-key.pem"
    )


def test_the_coordinator_keeps_its_jobs(coordinator_dir):
    development, update = queued_jobs(coordinator_dir)
    assert (development.state().phase, update.state().phase) == ("finished", "finished")
    assert development.order().proposal == coordinator_dir.proposal("sample").digest
    assert update.job().alarming == ("north",)
    assert read_record(Verdict, update.result / "verdict.json").evidence.patients >= 100
    assert "approved: north, south, west" in "\n".join(status(coordinator_dir))


def test_the_approval_still_holds_once_the_policy_allows_exact_studies(site_dir):
    proposal = site_dir.proposal("sample")
    decision = site_dir.decision(proposal.digest)
    assert (decision.stance, decision.table.name) == ("approved", "north.csv")
    assert (site_dir.policy().fewest_sites, site_dir.policy().typed_terms) == (3, False)
    assert not proposal.study.is_private
    with pytest.raises(RefusalError, match="allow_exact"):
        site_dir.check_proposal(proposal)
    with Path("north/policy.toml").open("a") as policy:
        policy.write("allow_exact = true")
    site_dir.check_proposal(proposal)


def test_a_policy_may_still_refuse_a_query_that_is_retired(site_dir):
    Path("north/policy.toml").write_text('refused_queries = ["contest", "refit"]')
    assert site_dir.policy().refused_queries == ("contest", "refit")


def test_the_audit_log_verifies_and_goes_on(site_dir):
    site_dir.log.add("a later event")
    events = [entry.event for entry in site_dir.log.verified()]
    assert len(events) == 6
    assert events[0].startswith("joined sample network")
    assert any(line.startswith("asked census") for line in site_dir.log.detail(3))


def test_the_registry_and_the_watch_agree_on_the_update(coordinator_dir, site_dir):
    proposal = coordinator_dir.proposal("sample")
    with Registry(registry_path(coordinator_dir.path, proposal.digest)) as registry:
        first, second = registry.entries()
        assert (first.state, second.state, second.approver) == ("retired", "deployed", "the committee")
        assert_predicts(first.version.score, "recommended.csv")
        assert str(registry.alarms()[0].signals[0]) == "predictions too low at north"
        request = Alarms(registry, proposal.study).request()
    deployment = Deployment(site_dir, proposal)
    assert deployment.monitor.state.request.version == request.version == second.version
    deployment.update_monitor()
    assert len(deployment.monitor.cohort) == 350
    assert deployment.monitor.score == fedscore.load(deployment.path / "score.json")
    assert deployment.monitor.score.intercept > first.version.score.intercept + 1


def test_the_record_of_patients_opens_whole_and_goes_on(site_dir):
    proposal = site_dir.proposal("sample")
    exports, table = FollowedExports(site_dir, proposal), pd.read_csv("north.csv")
    stored = pd.read_parquet(exports.folder / "ledger.parquet").drop(columns="place").astype({"patient": "int64"})
    assert [path.name for path in exports.followed.paths] == ["exports"]

    def assert_holds(expected):
        found = FollowedExports(site_dir, proposal).current().standing[list(expected)]
        assert sorted(found.itertuples(index=False)) == sorted(expected.itertuples(index=False))

    assert_holds(stored)
    again = read_export(proposal.study, "north.csv", np.datetime64("now"), load_mapping("mapping.toml"))
    assert (len(again.patients), len(exports.current().with_export(again).patients)) == (len(table), len(stored))
    assert forget_patients(site_dir, [str(table["id"][0])]) == []
    assert_holds(stored[stored["patient"] != hashed_ids([str(table["id"][0])])[0]])
