"""Real hospitals' side of a deployment, asked in one process by a coordinator that may ask anything."""

import os
import shutil
import time
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from fedscore.cli import build
from fedscore.errors import InputError, RefusalError
from fedscore.federation.directory import read_record, write_record
from fedscore.federation.enrolment import Application
from fedscore.federation.frames import Frame
from fedscore.federation.messages import Question
from fedscore.federation.privacy.accounting import study_rho
from fedscore.federation.privacy.bounded import SummedQuery
from fedscore.federation.privacy.contributions import Vectors
from fedscore.federation.query import Demands
from fedscore.monitoring.batches import Batch, BatchQuery, SearchRun
from fedscore.monitoring.messages import MonitorRequest
from fedscore.monitoring.queries import DeploymentStatus
from fedscore.monitoring.site_monitor import SiteMonitor
from fedscore.monitoring.versions import Version
from fedscore.queries import QUERIES
from fedscore.scores.files import load
from fedscore.study.monitoring import Monitoring
from fedscore.study.privacy import Privacy
from fedscore.study.study import load_study, save_study
from fedscore_client.directory import SiteDirectory
from fedscore_client.real_hospital import RealHospital
from fedscore_server.consortium import MaskedConsortium
from fedscore_server.directory import CoordinatorDirectory
from fedscore_server.monitoring.rosters import Rosters
from fedscore_server.transport.link import Link, give_up_after
from fedscore_simulations.flower_grid import InProcessGrid

SINCE = date(2021, 1, 1)
SITES = "Leeds", "Modena", "Oslo"


class Count(SummedQuery):
    """The patients."""

    name = "test count"

    def contributions(self, rows, known):
        return Vectors(np.ones((1, len(rows))))

    def demands(self):
        return Demands()


class CountBatch(BatchQuery, Count):
    """The patients of a batch."""

    name = "test count batch"
    stage = "monitoring"


def fedscore(*arguments, code=0):
    result = CliRunner().invoke(build(), list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result.output


def export(table, path):
    Path(path).parent.mkdir(exist_ok=True)
    table.to_csv(path, index=False)
    os.utime(path, (time.time() - 60,) * 2)


class Network:
    """Leeds is started afresh for every question, so whatever it knows is on disk."""

    def __init__(self, truth, **changes):
        self.truth, self.sites, self.closed, self.search = truth, {}, None, None
        self.coordinator_dir = CoordinatorDirectory.create(Path("fedscore-coordinator"), "network", "127.0.0.1:1")
        for site in SITES:
            self.admit(site)
        # The noise is so slight that counts can be read through it.
        self.study = truth.study().model_copy(update={"privacy": Privacy(epsilon=1000)} | changes)
        self.first = self.coordinator_dir.propose(self.study)
        self.rho = study_rho(self.study) / 2
        self.approve(*SITES)

    def admit(self, site):
        self.coordinator_dir.admit(SiteDirectory.join(Path(site), self.coordinator_dir.invite(site)).application())
        Path(site, "policy.toml").write_text("most_epsilon = 3000\nallow_exact = true")
        export(self.truth.table(100, len(self.sites)), f"{site}.csv")
        self.sites[site] = RealHospital(SiteDirectory(Path(site)))

    def approve(self, *sites, options=()):
        self.link()
        for site in sites:
            fedscore("client", "approve", "--folder", site, "--table", f"{site}.csv", *options)
            Path(f"{site} exports").mkdir(exist_ok=True)
            if self.study.date:
                fedscore("client", "follow", f"{site} exports", "--folder", site)

    def link(self):
        self.sites["Leeds"] = RealHospital(SiteDirectory(Path("Leeds")))
        grid = InProcessGrid(list(self.sites.values()))
        link = Link(grid, self.coordinator_dir.keys, self.coordinator_dir.register().members)
        for _ in range(2):
            link.call_roll(self.coordinator_dir.proposals().values(), every=0)
        return link

    def tell(self):
        version, link = Version(number=1, score=self.truth.score, reason="the first"), self.link()
        request = MonitorRequest(decision=1, version=version, since=SINCE, closed=self.closed, search=self.search)
        for proposal, sites in Rosters.live(self.coordinator_dir, self.first, link).reachable():
            for _, answer in MaskedConsortium(link, proposal, give_up_after(0)).each(
                DeploymentStatus(request=request), sites
            ):
                if isinstance(answer, RefusalError):
                    raise answer

    def ask(self, query, run=None):
        link = self.link()
        proposal, sites = Rosters.live(self.coordinator_dir, self.first, link).current()
        consortium = MaskedConsortium(link, proposal, give_up_after(0), run=run, participants=sites)
        return round(consortium.totals([query], None)[0].total[0])

    def close(self, number):
        """The patients in the batch that ends so many times ten days after the deployment."""
        self.closed = Batch(number=number, until=SINCE + timedelta(10 * number))
        self.tell()
        return self.ask(CountBatch(batch=self.closed, rho=self.rho))

    def spent(self, site="Leeds"):
        accounts = SiteDirectory(Path(site)).ledger.accounts()
        assert list(accounts)[-1] == f"{self.first.digest} deployment"
        return float(list(accounts.values())[-1].cost) / study_rho(self.study)


@pytest.fixture
def start(tmp_path, monkeypatch, truth):
    monkeypatch.chdir(tmp_path)
    for query in (Count, CountBatch):
        monkeypatch.setitem(QUERIES, query.name, query)
    return lambda **changes: Network(truth, **changes)


@pytest.fixture
def network(start):
    return start()


@pytest.fixture
def new(truth):
    """Two hundred patients in each of the first four batches."""
    return truth.table(800, 10, start=str(SINCE))


def score(site="Leeds"):
    return fedscore("client", "score", "--folder", site)


@pytest.mark.parametrize("changes", [{}, {"patient": None}, {"privacy": Privacy(exact=True)}], ids=str)
def test_each_period_is_answered_and_old_exports_are_not_new_patients(start, truth, new, changes):
    network = start(**changes)
    assert network.close(0) == (0 if network.study.is_private else 300)
    export(truth.table(600, 20, start="2020-06-01"), "Leeds exports/last year.csv")
    export(new[200:400], "Leeds exports/new.csv")
    assert [network.close(number) for number in (1, 2, 3)] == [0, 200, 0]
    assert "Monitored: 200 patients since 2021-01-01" in (text := score())
    assert "Alarm: none" in text


def test_a_deployment_costs_one_budget_however_many_batches_it_has(network, new):
    assert "From its first batch your total is" in fedscore("client", "show", "--folder", "Leeds").replace("\n", " ")
    export(new, "Leeds exports/new.csv")
    assert [network.close(number) for number in (1, 2, 3)] == [200] * 3
    assert network.spent() == 0.5
    assert network.ask(CountBatch(batch=network.closed, rho=network.rho)) == 200
    with pytest.raises(RefusalError, match="would overdraw"):
        network.ask(CountBatch(batch=network.closed, rho=network.rho))
    with pytest.raises(RefusalError, match="not the latest"):
        network.ask(CountBatch(batch=Batch(number=2, until=SINCE + timedelta(20)), rho=network.rho))
    with pytest.raises(RefusalError, match="has yet to come"):
        network.close(100_000)


def test_no_batch_number_makes_the_reply_show_whether_a_patient_has_come(network, new):
    export(new[:1], "Leeds exports/new.csv")
    version = Version(number=1, score=network.truth.score, reason="the first")

    def replies(number):
        closed = Batch.model_construct(number=number, until=SINCE + timedelta(1))
        request = MonitorRequest(decision=1, version=version, since=SINCE).model_copy(update={"closed": closed})
        question = Question.of(network.first, "0" * 32, 1, [DeploymentStatus.model_construct(request=request)], None)
        sent = Frame.of(question).seal(network.coordinator_dir.keys)
        return [Frame.read(network.sites[site].reply(sent)).kind for site in ("Modena", "Leeds")]

    assert replies(2**63) == [b"Refusal"] * 2
    assert replies(2**31 - 1) == [b"Reply"] * 2


def test_a_hospital_sees_before_it_approves_that_monitoring_would_not_fit(network):
    Path("Leeds/policy.toml").write_text("most_epsilon = 1100")
    assert "would refuse the batches" in fedscore("client", "show", "--folder", "Leeds").replace("\n", " ")
    with pytest.raises(RefusalError, match="most_epsilon"):
        network.tell()
    assert "Not monitored: this hospital takes no part in the batches" in score()


@pytest.mark.parametrize("patient", ["id", None])
def test_the_patients_of_development_are_in_no_batch(start, new, patient):
    network = start(patient=patient)
    export(new[:50], "Leeds.csv")
    network.approve("Leeds")
    export(new, "Leeds.csv")
    assert network.close(1) == 150
    network.approve("Leeds")
    assert len(SiteDirectory(Path("Leeds")).snapshot(network.first).cohort) == 50
    assert network.close(2) == 200


def test_without_ids_a_patient_of_development_keeps_no_lookalike_out_and_is_not_released_once_corrected(start, new):
    network, alike = start(patient=None), new.assign(a=0, b=0, c=0)
    export(pd.concat([network.truth.table(100, 0), alike[:5]]), "Leeds.csv")
    network.approve("Leeds")
    export(pd.concat([network.truth.table(100, 0).assign(y=1), alike]), "Leeds.csv")
    assert [network.close(number) for number in (0, 1)] == [0, 195]


def test_nothing_that_the_staff_do_releases_a_patient_again_or_erases_a_charge(network, new):
    export(new[:200], "Leeds exports/new.csv")
    assert network.close(1) == 200
    moved = new[:200].assign(admitted=new["admitted"] + pd.Timedelta(days=10))
    export(moved, "Leeds exports/new.csv")
    assert "Monitored: 200 patients" in score()
    fedscore("client", "forget", "--patient", "P10-0", "--folder", "Leeds")
    assert network.ask(CountBatch(batch=network.closed, rho=network.rho)) == 199
    fedscore("client", "rebuild", "--folder", "Leeds")
    assert network.close(2) == 0
    shutil.rmtree("Leeds/deployed")
    fedscore("client", "follow", "Leeds exports", "--folder", "Leeds")
    assert (network.close(3), network.spent()) == (0, 1)
    assert "Monitored: 199 patients" in score()


@pytest.mark.parametrize(("patient", "expected"), [("id", 201), (None, 200)])
def test_a_faulty_row_is_named_takes_no_other_with_it_and_may_come_late(start, new, patient, expected):
    network = start(patient=patient)
    export(new.assign(a=new["a"].astype(str).mask(new.index == 5, "high")), "Leeds exports/new.csv")
    assert network.close(1) == 199
    assert "Passed over: 1 row" in (text := score())
    assert "column 'a', row 7: 'high' is not a number" in text
    export(new, "Leeds exports/new.csv")
    assert network.close(2) == expected
    assert ("and so in none: 1 patient" in (text := score()), "Passed over" in text) == (not patient, False)


def export_on(day, table):
    export(table, path := "Leeds exports/new.csv")
    for each in (path, "Leeds.csv"):
        os.utime(each, (pd.Timestamp(f"{day} 12:00").timestamp(),) * 2)


@pytest.mark.parametrize("patient", ["id", None])
def test_a_hospital_s_own_wait_keeps_early_news_of_deaths_out_of_the_batches_and_loses_nobody(start, new, patient):
    network = start(patient=patient)
    Path("Leeds/policy.toml").write_text("most_epsilon = 3000\npatience_days = 20")
    export_on("2021-02-01", new.assign(y=new["y"].where(new["y"] == 1)))
    assert network.close(1) == 0
    assert "Monitored: 0 patients since 2021-01-01, with 660 more waiting" in (text := score())
    assert "Late outcomes" not in text
    export(new, "Leeds exports/new.csv")
    assert network.close(2) == 400
    Path("Leeds/policy.toml").write_text("most_epsilon = 3000")
    assert network.close(3) == 200


def test_a_hospital_whose_outcomes_come_after_the_wait_is_told_and_its_own_figures_wait_for_them(network, new):
    assert "in your exports 7 days after its window" in fedscore("client", "show", "--folder", "Leeds")
    export_on("2021-01-31", new.assign(y=new["y"].where(new["y"] == 1))[:600])
    deaths = new["y"][:200].sum()
    assert network.close(1) == deaths
    assert f"Late outcomes: {200 - deaths} of the latest 200 patients had none 7 days after" in (text := score())
    assert "Monitored: 0 patients" in text
    export_on("2021-02-10", new)
    assert network.close(2) == 400 - deaths
    assert f"Late outcomes: {200 - deaths} of the latest 400 patients" in score()


def test_without_ids_a_hospital_that_exports_less_often_than_the_wait_loses_nobody(start, new):
    network = start(patient=None, monitoring=Monitoring(patience_days=7))
    export_on("2021-01-26", new[:500])
    assert [network.close(number) for number in (1, 2)] == [100, 0]
    export(new, "Leeds exports/new.csv")
    assert network.close(3) == 500
    assert "late" not in score().lower()


def test_without_ids_a_new_proposal_waits_a_month_since_a_late_survivor_would_be_in_no_batch(network, truth):
    save_study(truth.study().model_copy(update={"patient": None}), "study.toml")
    assert network.coordinator_dir.propose(load_study("study.toml")).study.monitoring.patience_days == 30


@pytest.mark.parametrize(("given", "expected"), [({}, 7), ({"patience_days": 30}, 30), ({"patience_days": 0}, 0)])
def test_a_new_proposal_waits_a_week_unless_its_study_file_says_otherwise(network, truth, given, expected):
    save_study(truth.study(**given), "study.toml")
    digest = network.coordinator_dir.propose(load_study("study.toml")).digest
    assert network.coordinator_dir.proposals()[digest].study.monitoring.patience_days == expected


def test_a_failure_of_the_hospitals_own_figures_changes_no_answer(network, new, monkeypatch):
    monkeypatch.setattr(SiteMonitor, "report", lambda *_: 1 / 0)
    export(new, "Leeds exports/new.csv")
    assert network.close(1) == 200
    assert next(Path("Leeds").glob("deployed/*/score.json")).read_text() == network.truth.score.to_json()


def test_the_staff_are_told_whatever_stops_the_watching(network, new):
    export(new.rename(columns={"b": "beta"}), "Leeds exports/renamed.csv")
    export(new.assign(admitted=pd.Timestamp.now().normalize() + pd.Timedelta(days=400)), "Leeds exports/future.csv")
    network.tell()
    assert "Not monitored: the client is not running" in (text := score())
    assert "no column 'b'" in text
    assert "Passed over: 800 rows" in text
    assert "is in the future" in text
    with SiteDirectory(Path("Leeds")).running_lock():
        assert "Not monitored" not in score()
        os.utime(next(Path("Leeds").glob("deployed/*/watch.json")), (0, 0))
        assert "Not monitored: the coordinator has not asked about this score since 1970" in score()
    shutil.rmtree("Leeds exports")
    assert "Leeds exports: No such file or directory" in score()
    Path("Leeds.csv").unlink()
    assert "Not monitored: no export can be read" in score()
    fedscore("client", "withdraw", "--folder", "Leeds")
    assert "Not monitored: this hospital has withdrawn" in score()


def test_a_score_that_is_not_monitored_still_gets_the_hospitals_own_risks(start, truth):
    network = start(date=None)
    export(truth.table(8000, 0, lambda table: 1).sort_values("y"), "Leeds.csv")
    network.tell()
    assert load(next(Path("Leeds").glob("deployed/*/score.json"))).intercept == pytest.approx(-0.5, abs=0.1)
    assert "It is not monitored" in score()


def test_a_search_is_charged_to_its_batches_once_and_loses_a_patient_who_opts_out(network, new):
    export(new, "Leeds exports/new.csv")
    assert [network.close(number) for number in (1, 2, 3)] == [200] * 3
    network.search = SearchRun(run="a" * 32, first=2, last=3)
    network.tell()
    parts = [network.ask(Count(rho=network.rho / 2, part=part), "a" * 32) for part in ("training", "held-out")]
    assert (sum(parts), min(parts) > 0, network.spent()) == (400, True, 0.75)
    fedscore("client", "forget", "--patient", "P10-300", "--folder", "Leeds")
    assert network.ask(Count(rho=network.rho / 4), "a" * 32) == 399
    network.search = SearchRun(run="b" * 32, first=3, last=3)
    network.tell()
    with pytest.raises(RefusalError, match="another search"):
        network.ask(Count(rho=network.rho / 4), "b" * 32)


def test_hospitals_join_and_leave_while_the_others_go_on(network, truth, new):
    export(new, "Leeds exports/new.csv")
    assert network.close(1) == 200
    network.admit("Graz")
    fedscore("server", "change-roster", "--add", "Graz")
    network.approve("Graz", "Modena")
    export(truth.table(400, 11, start=str(SINCE + timedelta(10)))[::2], "Graz exports/new.csv")
    assert "Joins: Graz" in fedscore("client", "show", "--folder", "Leeds").replace("\n", " ")
    assert "waits for your approval" in score()
    assert network.close(2) == 200
    network.approve("Leeds", "Oslo")
    fedscore("client", "withdraw", "--folder", "Oslo")
    assert network.close(3) == 300
    assert network.spent() == network.spent("Graz") == 0.5
    with pytest.raises(RefusalError, match="only for the deployed score"):
        network.ask(Count(rho=1))
    fedscore("server", "change-roster", "--remove", "Graz")
    rosters = Rosters.live(network.coordinator_dir, network.first, network.link())
    assert rosters.shortfall() == "2 of its hospitals can be asked, and 3 are needed"
    assert rosters.absences()["Graz"] == "has left the roster"


def test_refusing_a_new_roster_keeps_the_old_one(network, new):
    network.admit("Graz")
    fedscore("server", "change-roster", "--add", "Graz")
    network.link()
    assert "refused" in fedscore("client", "refuse", "--folder", "Leeds")
    export(new, "Leeds exports/new.csv")
    assert network.close(1) == 200


def test_a_new_key_needs_everyones_approval_and_keeps_the_account_and_the_released_ids(network, new):
    export(new, "Leeds exports/new.csv")
    assert network.close(1) == 200
    fedscore("server", "revoke", "Leeds")
    write_record(network.coordinator_dir.invite("Leeds"), Path("invitation.json"))
    with pytest.raises(InputError, match="--new-key"):
        fedscore("client", "join", "invitation.json", "--folder", "Leeds")
    fedscore("client", "join", "invitation.json", "--folder", "Leeds", "--new-key")
    network.coordinator_dir.admit(read_record(Application, Path("application.json")))
    fedscore("server", "change-roster")
    with pytest.raises(InputError, match="Leeds has another key"):
        network.approve("Modena")
    network.approve("Leeds")
    network.approve(*(site for site in SITES if site != "Leeds"), options=["--new-key", "Leeds"])
    assert (network.close(2), network.spent()) == (200, 0.5)
    assert "entries is whole" in fedscore("client", "audit", "--folder", "Leeds")
    with pytest.raises(RefusalError, match="key of Leeds has been replaced"):
        SiteDirectory(Path("Modena")).check_partners(network.first, SITES)


def test_a_roster_cannot_bring_another_study_under_the_same_account(network):
    changed = network.first.model_dump() | {"continues": network.first.digest, "repeat": 1, "seed": 7}
    with pytest.raises(RefusalError, match="differs in more than its roster"):
        SiteDirectory(Path("Leeds")).approve(type(network.first).model_validate(changed), Path("Leeds.csv"))
