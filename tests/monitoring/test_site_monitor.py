"""The sites' monitors with the coordinator's alarms."""

import sqlite3

import numpy as np
import pytest

from fedscore.errors import InputError, RefusalError
from fedscore.monitoring.input_drift import InputMonitor
from fedscore.monitoring.messages import DriftSums
from fedscore.monitoring.outcome_windows import check_monitorable
from fedscore.monitoring.versions import Version
from fedscore_server.monitoring.registry import Registry
from fedscore_simulations.replay.monitoring import MonitoringSimulation


@pytest.fixture
def registry(truth, tmp_path):
    with Registry(tmp_path / "registry.sqlite") as opened:
        opened.deploy(truth.score, "the committee", "first")
        yield opened


def lived(truth, registry, shifts, before=None, until=3000, **rules):
    """Each site's level moves by its shift after 2,000 patients."""
    cohorts = {}
    for seed, (earlier, later) in enumerate(zip(before or [0] * len(shifts), shifts, strict=True)):
        change = np.where(np.arange(until) < 2000, earlier, earlier + later)
        cohorts[str(seed)] = truth.cohort(truth.table(until, seed, lambda table, change=change: change))

    def by(count):
        return {site: cohort.take(np.arange(count)) for site, cohort in cohorts.items()}

    monitoring = MonitoringSimulation(truth.study(**rules), registry, by(2000))
    for count in range(2100, until + 1, 100):
        monitoring.advance(by(count))
    return monitoring


@pytest.mark.parametrize("truth", ["binary", "continuous", "survival"], indirect=True)
def test_one_shift_gives_one_alarm_and_one_update_which_waits(truth, registry):
    monitoring = lived(truth, registry, [0.7] * 3, until=4000)
    (alarm,) = registry.alarms()
    assert (alarm.state, registry.version(alarm.candidate).step) == ("waiting", "intercept")
    assert monitoring.monitors["0"].score == truth.score


def test_a_step_that_the_study_allows_goes_out_by_itself(truth, registry):
    monitoring = lived(truth, registry, [0.7] * 3, until=5000, automatic=["intercept"])
    assert [(each.state, each.approver) for each in registry.entries()][1:] == [("deployed", "fedscore")]
    assert len(registry.alarms()) == 1
    assert monitoring.monitors["0"].score.intercept == pytest.approx(-0.8, abs=0.15)


def test_sites_that_always_differed_raise_no_alarm(truth, registry):
    lived(truth, registry, [0] * 3, before=[-0.6, 0, 0.6], until=4000)
    assert not registry.alarms()


def test_a_score_that_was_always_wrong_everywhere_is_caught(truth, registry):
    lived(truth, registry, [0] * 3, before=[0.7] * 3, until=2400)
    assert registry.alarms()[0].signals[0].fault == "predictions too low"


def test_the_pool_sees_a_drift_too_small_for_any_site(truth, registry):
    lived(truth, registry, [0.26] * 10, until=2400)
    assert registry.alarms()[0].signals[0].site is None


def test_batches_are_large_and_disjoint_and_a_retry_gets_the_same(truth, registry):
    monitor, cohort = lived(truth, registry, [0], until=2000).monitors["0"], truth.cohort(truth.table(3000, 0))
    released = 2000
    for batch, count in enumerate(range(2010, 3000, 10), 10):
        monitor.take(cohort.take(np.arange(count)))
        if (sums := monitor.sums(batch)).patients:
            assert sums.patients == count - released >= 100
            assert cohort.outcome[released:count].sum() >= 10
            released = count
        else:
            assert sums == DriftSums()
        assert monitor.sums(batch) == sums
    assert released > 2800


def test_a_site_never_goes_back_to_an_earlier_request(truth, registry):
    monitoring = lived(truth, registry, [0], until=2000)
    old = monitoring.monitors["0"].state.request
    registry.deploy(truth.score, "the committee", "again")
    monitoring.exchange()
    with pytest.raises(RefusalError, match="older"):
        monitoring.monitors["0"].receive(old)


def test_input_drift_names_the_predictor_and_the_change(truth):
    later = truth.table(1500, 1)
    cohort = truth.cohort(
        truth.table(2000, 0), later.assign(a=later["a"] - 0.5, c=later["c"].mask(later.index % 4 == 0))
    )
    monitor = InputMonitor(truth.study().predictors, 2000)
    assert not monitor.follow(cohort.take(np.arange(2000)))
    assert list(map(str, monitor.follow(cohort))) == ["a: lower", "c: missing more often"]


@pytest.mark.parametrize(
    "change",
    [
        {"outcome": "z"},
        {"link": {"kind": "identity"}},
        {"predictors": {"a": {}, "b": {}, "d": {}}, "terms": [{"term": "d", "weight": 1}]},
    ],
)
def test_a_score_for_another_study_is_refused(truth, change):
    with pytest.raises(InputError, match="the score"):
        check_monitorable(truth.study(), truth.score.model_validate(dict(truth.score) | change))


def test_the_registry_keeps_each_version_s_parent_approver_and_fate(truth, registry):
    def propose():
        return registry.propose(Version(number=1, score=truth.score, reason="drift", step="intercept")).number

    registry.reject(propose(), "a", "too soon")
    registry.approve(propose(), "b")
    overtaken = propose()
    assert registry.roll_back("c").number == 1
    with Registry(registry.path) as reopened:
        assert [(each.version.parent, each.state, each.approver) for each in reopened.entries()] == [
            (None, "deployed", "the committee"),
            (1, "rejected", None),
            (1, "retired", "b"),
            (3, "rejected", None),
        ]
    history = registry.history()
    for wrong, message in [
        (lambda: registry.approve(overtaken, "d"), "it is rejected"),
        (lambda: registry.approve(10**30, "d"), "no version"),
        (lambda: registry.roll_back("d"), "none to go back to"),
        (lambda: registry.roll_back("d", to=2), "only a retired"),
        (lambda: registry.deploy(truth.score, " ", ""), "name of who"),
    ]:
        with pytest.raises(InputError, match=message):
            wrong()
    assert (registry.history(), len(registry.entries())) == (history, 4)


def test_a_version_cannot_be_changed_even_in_sql(registry):
    connection = sqlite3.connect(registry.path)
    with pytest.raises(sqlite3.IntegrityError, match="never changes"):
        connection.execute("UPDATE versions SET record = ''")
    connection.close()


def test_a_damaged_registry_is_named(tmp_path):
    (path := tmp_path / "other.sqlite").write_text("not a database, though long enough to be read as one")
    with pytest.raises(InputError, match=r"other\.sqlite"):
        Registry(path)
