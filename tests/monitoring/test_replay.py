import json

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

import fedscore
from fedscore.cli import build
from fedscore.data.values.cells import ignore_note
from fedscore.errors import InputError
from fedscore.study.study import save_study
from fedscore_server.monitoring.registry import Registry, registry_paths
from fedscore_simulations.replay.periods import read_calendar
from fedscore_simulations.replay.results import replay
from fedscore_simulations.replay.timeline import Figures


@pytest.fixture
def table(truth):
    """Sixteen months, with a shift in the seventh."""
    table = truth.table(9700, 0, lambda table: 0.9 * (table["admitted"] >= "2020-07"))
    return table.assign(month=table["admitted"].dt.strftime("%Y-%m"))


@pytest.mark.parametrize("truth", ["binary", "continuous"], indirect=True)
def test_a_replay_finds_a_shift_mends_it_and_writes_its_page(truth, table, tmp_path):
    save_study(truth.study().model_copy(update={"name": "<b>drift</b>"}), study := tmp_path / "study.toml")
    table.sort_values("y").to_csv(path := tmp_path / "table.csv", index=False)
    arguments = ["replay", study, path, "--period", "month", "--out", out := tmp_path / "out"]
    printed = CliRunner().invoke(build(), list(map(str, arguments)), catch_exceptions=False).stdout
    assert printed.startswith("Updating helped")
    stored = json.loads((out / "replay.json").read_text())
    assert stored["alarms"][0]["time"] in ("2020-08", "2020-09")
    first_use = {period["version"]: period["label"] for period in reversed(stored["periods"])}
    assert stored["deployed"] == [first_use[version["number"]] for version in stored["versions"]]
    assert stored["periods"][-1]["watched"]["loss"] < 0.97 * stored["periods"][-1]["never"]["loss"]
    with Registry(*registry_paths(out)) as registry:
        assert registry.deployed().score == fedscore.load(out)
    page = (out / "replay.html").read_text()
    assert "<svg" in page
    assert "intercept -1." in page
    assert "<details" not in page
    assert "<b>drift" not in page
    assert "A deployment waits 7 days" in page


@pytest.mark.parametrize("days", [None, 28])
def test_a_replay_says_when_outcomes_count_as_known_at_admission(truth, table, days):
    study, notes = truth.study(), []
    study = study.model_copy(update={"outcome": study.outcome.model_copy(update={"window_days": days})})
    read_calendar(study, table, "month", 0, notes.append)
    assert any("window_days" in note for note in notes) == (days is None)


def test_a_replay_also_gives_the_figures_of_one_with_the_deployment_s_wait(truth, table, tmp_path):
    at_once, later = (replay(truth.study(), table, "month", tmp_path / str(lag), lag=lag) for lag in (0, 7))
    assert (at_once.lag, at_once.as_deployed, later.as_deployed) == (0, later.waiting, None)
    assert f"updating helped: the mean log loss was {later.mean_loss('monitored')}" in at_once.verdict


@pytest.mark.parametrize("truth", ["survival"], indirect=True)
def test_nothing_from_after_a_period_is_known_at_its_end(truth, table):
    calendar = read_calendar(truth.study(), table, "month", 0, ignore_note)
    (known,) = calendar.closed(3, np.timedelta64(100, "D")).values()
    assert known.date.max() == np.datetime64("2020-01-21")
    assert (known.date + (known.time * 86400).astype("timedelta64[s]")).max() < np.datetime64("2020-05-01")


@pytest.mark.parametrize(
    ("periods", "labels"),
    [
        ([1993, 1991], ["1991", "1993"]),
        (["2020-03-02", "2020-03-09"], ["2020-03-02", "2020-03-09"]),
        ([10, 9], ["9", "10"]),
        (pd.date_range("2020-01-01", periods=1500), ["2020-01", "2020-02"]),
    ],
)
def test_periods_are_read_in_their_order(truth, periods, labels):
    table = truth.table(1500, 0).assign(period=np.resize(periods, 1500))
    assert read_calendar(truth.study(), table, "period", 0, ignore_note).labels[:2] == labels


@pytest.mark.parametrize(
    ("period", "start", "message"),
    [("monht", None, "did you mean 'month'"), ("month", "2019", "no period '2019'"), ("month", "2020-01", "final")],
)
def test_a_replay_that_cannot_run_says_why_and_writes_nothing(truth, table, tmp_path, period, start, message):
    with pytest.raises(InputError, match=message):
        replay(truth.study(), table, period, tmp_path / "out", start=start)
    assert not (tmp_path / "out").exists()


def test_a_period_with_no_events_is_not_estimable():
    assert Figures(patients=30, expected=2.5).calibration("binary").text() == "not estimable"
