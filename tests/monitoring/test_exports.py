import os
import time

import numpy as np
import pandas as pd
import pytest

from fedscore.errors import RefusalError
from fedscore.monitoring.exports import ExportedPatients, read_export
from fedscore.monitoring.messages import MonitorRequest
from fedscore.monitoring.outcome_windows import days, window
from fedscore.monitoring.versions import Version
from fedscore.study.privacy import Privacy
from fedscore_client.deployment import Deployment
from fedscore_client.directory import SiteDirectory
from fedscore_server.directory import CoordinatorDirectory

FIRST = np.datetime64("2020-01-01")


def taken(exported, table, day):
    export = read_export(exported.study, table, FIRST + days(day))
    return exported.with_export(export, str(day)).admitted(window(exported.study.outcome))


@pytest.fixture
def table(truth):
    """Twenty patients a day, for fifty days."""
    return truth.table(1000, 0)


@pytest.fixture(params=["id", None])
def exported(request, truth):
    return ExportedPatients.empty(truth.study().model_copy(update={"patient": request.param}))


def test_a_patient_counts_only_from_an_export_written_after_their_window(exported, table):
    assert len(taken(exported, table[:600], 29).cohort) == 16 * 20


def test_overlapping_exports_count_each_patient_once_and_in_the_same_place(exported, table):
    first = taken(exported, table[:600], 100)
    second = taken(taken(first, table[400:], 101), table, 102)
    assert np.array_equal(second.cohort.columns["a"][:600], first.cohort.columns["a"])
    assert sorted(second.cohort.columns["a"]) == sorted(table["a"])


def test_a_late_outcome_holds_up_later_patients_until_it_comes_or_patience_ends(exported, table):
    late = table.assign(y=table["y"].mask(table.index == 405))
    held = taken(exported, late, 63)
    assert len(held.cohort) == 400
    assert len(taken(held, table, 64).cohort) == 1000
    passed = taken(held, late, 65)
    assert (len(passed.cohort), passed.waiting) == (999, 1)
    assert taken(passed, table, 90).cohort.columns["a"][-1] == table["a"][405]


def test_a_correction_changes_the_row_but_an_older_export_or_a_blank_does_not(exported, table):
    corrected = table.assign(y=1 - table["y"])
    exported = taken(taken(exported, table, 100), corrected, 102)
    for stale, day in ((table, 101), (table.assign(y=np.nan), 103)):
        assert taken(exported, stale, day).cohort.outcome.sum() == corrected["y"].sum()


def test_a_day_sorted_by_outcome_is_shuffled(exported, table):
    outcomes = taken(exported, table.assign(admitted=FIRST).sort_values("y"), 100).cohort.outcome
    assert outcomes[:500].mean() == pytest.approx(outcomes[500:].mean(), abs=0.08)


def test_an_export_pasted_in_twice_counts_once_and_a_row_added_below_corrects_it(truth, table):
    corrected = table[:1].assign(a=9.5)
    cohort = taken(ExportedPatients.empty(truth.study()), pd.concat([table, table, corrected]), 100).cohort
    assert (len(cohort), cohort.columns["a"].max()) == (1000, 9.5)


def write(path, text, age=60):
    path.write_text(text)
    os.utime(path, (time.time() - age,) * 2)


@pytest.fixture
def deployment(tmp_path, truth, table):
    coordinator_dir = CoordinatorDirectory.create(tmp_path / "seat", "network", "127.0.0.1:1")
    coordinator_dir.admit(
        (site_dir := SiteDirectory.join(tmp_path / "office", coordinator_dir.invite("Leeds"))).application()
    )
    exact = truth.study().model_copy(update={"privacy": Privacy(exact=True)})
    site_dir.store_proposals([proposal := coordinator_dir.propose(exact)])
    (site_dir.path / "policy.toml").write_text("fewest_sites = 1\nallow_exact = true")
    write(tmp_path / "table.csv", table.to_csv(index=False))
    site_dir.approve(proposal, tmp_path / "table.csv")
    (tmp_path / "exports").mkdir()
    (made := Deployment(site_dir, proposal)).follow(tmp_path / "exports")
    return made


def test_a_half_written_export_waits_and_a_restart_loses_nothing(deployment, truth, tmp_path):
    deployment.receive(MonitorRequest(decision=1, version=Version(number=1, score=truth.score, reason=""), level=0))
    text, path = (
        truth.table(600, 1, lambda table: 1.5, "2021-01-01").to_csv(index=False),
        tmp_path / "exports" / "new.csv",
    )
    for content, age in ((text, 0), (text[: text.index("P1-300")], 60), ("", 60)):
        write(path, content, age)
        deployment.read_new_exports()
        assert len(deployment.monitor.cohort) in (1000, 1300)
        assert (len(deployment.monitor.cohort) == 1000) or age
    assert deployment.unreadable
    write(path, text)
    deployment.read_new_exports()
    assert not deployment.unreadable
    restarted = Deployment(deployment.site_dir, deployment.proposal)
    restarted.read_new_exports()
    assert len(restarted.monitor.cohort) == 1600
    assert restarted.monitor.state == deployment.monitor.state
    assert restarted.monitor.report().fault == "predictions too low"


def test_no_monitoring_begins_while_the_table_cannot_be_read(deployment, truth, tmp_path):
    write(tmp_path / "table.csv", "a,b\n1,2\n")
    with pytest.raises(RefusalError, match="cannot be read"):
        deployment.receive(MonitorRequest(decision=1, version=Version(number=1, score=truth.score, reason="")))
