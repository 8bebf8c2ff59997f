"""Sites' monitors and the coordinator together, on patients whose true risks are known."""

import sqlite3
from datetime import date

import numpy as np
import pytest

from fedscore.errors import InputError, RefusalError
from fedscore.monitoring.batches import Batch
from fedscore.monitoring.input_drift import InputMonitor
from fedscore.monitoring.messages import Level
from fedscore.monitoring.outcome_windows import check_monitorable
from fedscore.monitoring.queries import DeploymentStatus, DriftStatus, MonitoredSite, Status
from fedscore.monitoring.site_monitor import SiteMonitor
from fedscore.monitoring.state import MonitorState
from fedscore.monitoring.versions import Alarm, Signal, Version
from fedscore.study.study import with_privacy
from fedscore_server.monitoring.alarms import Alarms
from fedscore_server.monitoring.registry import Registry
from fedscore_server.monitoring.schedule import next_end
from fedscore_simulations.replay.monitoring import MonitoringSimulation

EARLIER, WEEK = 1500, 150


@pytest.fixture
def registry(tmp_path, truth):
    with Registry(tmp_path / "registry.sqlite") as opened:
        opened.deploy(truth.score, "the committee", "first")
        yield opened


def watched(truth, registry, before, after, weeks=10, epsilon=None, each_week=lambda monitoring: None, **rules):
    """Each site's true log odds are raised by its entry in `before`, and from the deployment by that in `after`."""
    cohorts = {}
    for site, (first, then) in enumerate(zip(before, after, strict=True)):
        later = truth.table(
            weeks * WEEK, 10 + site, then if callable(then) else lambda table, then=then: then, "2021-01-01"
        )
        cohorts[f"site {site}"] = truth.cohort(truth.table(EARLIER, site, lambda table, first=first: first), later)

    def by(week):
        return {site: cohort.take(np.arange(EARLIER + week * WEEK)) for site, cohort in cohorts.items()}

    monitoring = MonitoringSimulation(
        with_privacy(truth.study(**{"highest": "weights"} | rules), epsilon), registry, by(0)
    )
    for week in range(1, weeks + 1):
        monitoring.advance(by(week))
        each_week(monitoring)
    return monitoring


def intercepts(monitoring):
    return [monitor.score.intercept for monitor in monitoring.monitors.values()]


def test_a_shift_gives_one_update_which_moves_no_bedside_until_a_person_approves(truth, registry):
    monitoring = watched(truth, registry, [0.3, 0, -0.3], [1.1, 0.8, 0.5])
    (alarm,) = registry.alarms()
    assert (alarm.state, str(alarm.signals[0])) == ("waiting", "predictions too low at all sites together")
    assert 0 < alarm.evidence.patients <= 3 * WEEK * alarm.evidence.batches
    assert intercepts(monitoring) == pytest.approx([-1.2, -1.5, -1.8], abs=0.2)
    assert all(monitor.report().fault == "predictions too low" for monitor in monitoring.monitors.values())

    registry.approve(alarm.candidate, "the committee")
    monitoring.exchange()
    assert intercepts(monitoring) == pytest.approx([-0.4, -0.7, -1.0], abs=0.3)
    assert monitoring.monitors["site 0"].score.own.site == "site 0"
    registry.roll_back("the committee")
    monitoring.exchange()
    assert intercepts(monitoring) == pytest.approx([-1.2, -1.5, -1.8], abs=0.2)


def test_an_update_that_waits_until_the_wave_has_passed_is_withdrawn(truth, registry):
    watched(truth, registry, [0] * 3, [lambda table: 1.0 * (table.index < 4 * WEEK)] * 3)
    assert "out of date" in registry.alarms()[0].outcome
    assert [entry.state for entry in registry.entries()][:2] == ["deployed", "overtaken"]
    assert not registry.open_alarm()


def test_a_step_that_the_study_allows_goes_out_by_itself(truth, registry):
    watched(truth, registry, [0] * 3, [0.8] * 3, automatic=["intercept"], highest="intercept")
    assert registry.entries()[1].approver == "fedscore"
    assert registry.deployed().score.intercept == pytest.approx(-0.7, abs=0.2)


@pytest.mark.parametrize("epsilon", [None, 4])
def test_sites_that_always_differed_have_their_own_tables_and_raise_no_alarm(truth, registry, epsilon):
    monitoring = watched(truth, registry, [0.5, 0, -0.6], [0.5, 0, -0.6], epsilon=epsilon)
    assert not registry.alarms()
    assert not registry.warnings()
    assert intercepts(monitoring) == pytest.approx([-1.0, -1.5, -2.1], abs=0.2)


@pytest.mark.parametrize("epsilon", [None, 4])
def test_a_score_that_was_always_wrong_everywhere_is_mended_once_and_not_twice(truth, registry, epsilon):
    monitoring = watched(truth, registry, [0.8] * 3, [0.8] * 3, epsilon=epsilon, automatic=["intercept", "slope"])
    assert registry.deployed().score.intercept == pytest.approx(-0.7, abs=0.2)
    assert intercepts(monitoring) == pytest.approx([-0.7] * 3, abs=0.25)


@pytest.mark.parametrize("fault", [20, -20], ids=["all events", "none"])
def test_a_month_of_faulty_outcomes_moves_no_site_s_table(truth, registry, fault):
    seen = []
    faulty = [lambda table: fault * (table.index >= 3 * WEEK) * (table.index < 7 * WEEK), 0, 0]
    monitoring = watched(truth, registry, [0] * 3, faulty, each_week=lambda now: seen.append(intercepts(now)))
    assert np.array(seen) == pytest.approx(-1.5, abs=0.35)
    assert [len(each.passed_over) for each in monitoring.monitors.values()] == [4 * WEEK, 0, 0]


def test_a_huge_change_is_followed_once_it_has_lasted(truth, registry):
    monitoring = watched(truth, registry, [0] * 4, [2.4, 0, 0, 0], weeks=14, automatic=["intercept", "slope"])
    assert intercepts(monitoring)[0] == pytest.approx(0.9, abs=0.3)


def test_an_own_table_s_interval_holds_the_error_of_following_the_site(truth, registry):
    registry.deploy(truth.score.model_copy(update={"form": "formula"}), "the committee", "one with no standard errors")
    monitor = watched(truth, registry, [0] * 3, [0.7, 0, 0], weeks=3).monitors["site 0"]
    assert monitor.score.uncertainty.at_centre > 1.15 * monitor.first_score.uncertainty.at_centre


@pytest.mark.parametrize("truth", ["binary", "continuous", "survival"], indirect=True)
def test_a_change_at_one_site_reaches_its_own_table_and_no_other(truth, registry):
    unit = 2 if truth.kind == "continuous" else 1
    monitoring = watched(truth, registry, [0] * 4, [1.3 * unit, 0, 0, 0], weeks=14, automatic=["intercept", "slope"])
    assert intercepts(monitoring) == pytest.approx([1.3 * unit - 1.5, -1.5, -1.5, -1.5], abs=0.35 * unit)


def test_old_exports_from_a_time_of_lower_risk_move_no_table_that_rests_on_the_study_s_patients(truth, registry):
    monitor = watched(truth, registry, [0] * 3, [0] * 3).monitors["site 0"]
    right = monitor.score.intercept
    monitor.receive(monitor.state.request.model_copy(update={"first_level": -1.1}))
    monitor.take(monitor.cohort, monitor.batches, monitor.batches == 0)
    assert monitor.score.intercept == pytest.approx(right, abs=0.1)


def test_a_site_that_joins_after_an_update_does_not_count_the_shift_twice(truth, registry):
    monitoring = watched(truth, registry, [0] * 3, [1.0] * 3, automatic=["intercept"], highest="intercept")
    request = monitoring.monitors["site 0"].state.request
    assert request.version.score.intercept == pytest.approx(-0.5, abs=0.2)
    patients = truth.cohort(truth.table(3000, 7, lambda table: 1.3, "2021-01-01"))
    level, end = -0.5 - request.version.score.intercept, patients.date.max().astype("datetime64[D]").item()
    calendar = {"since": date(2021, 1, 1), "closed": Batch(number=2, until=end)}
    request = request.model_copy(update=calendar | {"levels": (Level(1, level, 1), Level(2, level, 1))})
    assert SiteMonitor("late", truth.study(), patients, request).score.intercept == pytest.approx(-0.2, abs=0.15)


def test_a_corrected_outcome_corrects_the_site_s_table(truth, registry):
    monitor = watched(truth, registry, [0] * 3, [0] * 3, weeks=4).monitors["site 0"]
    right, cohort, batches = monitor.score, monitor.cohort, monitor.batches
    faulty = np.where((batches > 2) & (np.arange(len(cohort)) % 4 == 0), 1.0, cohort.outcome)
    monitor.take(type(cohort)(cohort.columns, faulty, date=cohort.date), batches)
    assert monitor.score.intercept > right.intercept + 0.4
    shuffled = np.random.default_rng(0).permutation(len(cohort))
    monitor.take(cohort.take(shuffled), batches[shuffled])
    assert monitor.score.intercept == pytest.approx(right.intercept)


def test_a_search_on_recent_batches_finds_a_predictor_that_the_shadow_did_not_track(truth, registry):
    rules = {"highest": "search", "automatic": ["intercept", "slope", "weights", "search"]}
    monitoring = watched(truth, registry, [0] * 3, [lambda table: 0.8 + table["c"]] * 3, weeks=14, **rules)
    assert monitoring.alarms.pooling().searched > 0
    assert {each.term: each.weight for each in registry.deployed().score.terms}["c"] == pytest.approx(1, abs=0.25)


def test_in_a_private_deployment_a_site_s_own_alarm_stays_with_it(truth, registry):
    monitor = watched(truth, registry, [0] * 3, [1] * 3, weeks=4, epsilon=4).monitors["site 0"]
    site, request = MonitoredSite(monitor), monitor.state.request
    assert monitor.report().fault == "predictions too low"
    assert DeploymentStatus(request=request).answer(site) == Status()
    with pytest.raises(RefusalError, match="stay with it"):
        DriftStatus(request=request).answer(site)


def test_a_site_never_goes_back_to_an_earlier_request(truth, registry):
    alarms = Alarms(registry, truth.study())
    first = alarms.request()
    registry.keep("looked at")
    monitor = SiteMonitor("site", truth.study(), truth.cohort(truth.table(100, 0)), alarms.request())
    with pytest.raises(RefusalError, match="older"):
        monitor.receive(first)


def test_the_first_release_s_approved_intercept_holds_until_the_next_request(truth):
    version = Version(number=2, score=truth.score, reason="at one site", local_sites=("north",))
    request = {"format": 1, "decision": 4, "version": version.model_dump(mode="json"), "level": 0.0, "alarm": False}
    stored = {
        "format": 1,
        "bulletin": request,
        "footings": {"2": {"own": 0.9, "precision": 40}},
        "start": 9,
        "released": 9,
    }
    state, nobody = MonitorState.model_validate(stored), truth.cohort(truth.table(20, 0))
    assert SiteMonitor("north", truth.study(), nobody, state).score.intercept == -0.6
    assert SiteMonitor("south", truth.study(), nobody, state).score == truth.score
    assert MonitorState.model_validate_json(state.to_json()) == state


def test_the_first_release_s_alarm_that_waits_for_patients_is_closed(truth, registry):
    registry.record(Alarm(number=1, version=1, time="then", signals=[Signal(fault="predictions too low")]))
    request = Alarms(registry, truth.study()).request()
    assert (registry.open_alarm(), request.version.number, request.since) == (None, 1, date.today())


@pytest.mark.parametrize(
    ("epsilon", "today", "end"),
    [
        (None, "02-14", None),
        (None, "02-15", "01-02"),
        (None, "06-01", "01-08"),
        (4, "02-20", None),
        (4, "02-21", "01-08"),
    ],
)
def test_a_batch_closes_after_its_window_and_the_study_s_patience(truth, epsilon, today, end):
    found = next_end(
        with_privacy(truth.study(), epsilon), truth.score, date(2021, 1, 1), date.fromisoformat(f"2021-{today}")
    )
    assert found == (end and date.fromisoformat(f"2021-{end}"))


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
            (3, "overtaken", None),
        ]
    history = registry.history()
    for wrong, message in [
        (lambda: registry.approve(overtaken, "d"), "it is overtaken"),
        (lambda: registry.approve(10**30, "d"), "no version"),
        (lambda: registry.roll_back("d"), "none to go back to"),
        (lambda: registry.roll_back("d", to=2), "only a retired"),
        (lambda: registry.deploy(truth.score, " ", ""), "name of who"),
    ]:
        with pytest.raises(InputError, match=message):
            wrong()
    assert (registry.history(), len(registry.entries())) == (history, 4)


def test_what_the_first_release_stored_as_rejected_is_told_apart(truth, registry):
    for reason in ("overtaken: by events, we think", None):
        number = registry.propose(Version(number=1, score=truth.score, reason="drift", step="intercept")).number
        if reason:
            registry.reject(number, "Ada", reason)
    registry._decide("rejected", number, "Ada", "overtaken: rolled back to version 1")
    assert [each.state for each in registry.entries()] == ["deployed", "rejected", "overtaken"]
    assert [str(each) for each in registry.history() if each.version > 1 and each.act != "proposed"] == [
        "Ada rejected version 2",
        "version 3 was overtaken",
    ]


def test_a_version_cannot_be_changed_even_in_sql(registry):
    connection = sqlite3.connect(registry.path)
    with pytest.raises(sqlite3.IntegrityError, match="never changes"):
        connection.execute("UPDATE versions SET record = ''")
    connection.close()


def test_a_damaged_registry_is_named(tmp_path):
    (path := tmp_path / "other.sqlite").write_text("not a database, though long enough to be read as one")
    with pytest.raises(InputError, match=r"other\.sqlite"):
        Registry(path)
