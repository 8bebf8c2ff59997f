import pandas as pd
import pytest

from fedscore.errors import InputError
from fedscore_simulations.benchmark.running import run_benchmark
from fedscore_simulations.benchmark.scale import Load


def run(data, **options):
    told = []
    settings = {"rows": ["distillation"], "datasets": ["levels"]} | options
    return run_benchmark(data, data.parent / "out", progress=told.append, note=told.append, **settings), told


def test_it_resumes_and_measures_fedscore_again_against_the_stored_peers(data):
    text, told = run(data, run_fedscore=False)
    assert len(told) == 10 and "not measured" in text
    text, told = run(data)
    assert len(told) == 5 and "not measured" not in text
    assert run(data) == (text, [])
    assert ["card of 16 variables" in line for line in run(data, again=True, run_peers=False)[1]] == [True] * 5
    results = pd.read_csv(data.parent / "out" / "results.csv").query("measure == 'r2'")
    assert len(results) == 15 and results["value"].min() > 0.6


def test_results_for_a_table_that_has_changed_are_not_used(data):
    run(data, run_fedscore=False)
    pd.read_csv(data / "table.csv")[:500].to_csv(data / "table.csv", index=False)
    assert len(run(data, run_fedscore=False)[1]) == 10


def test_a_peer_that_cannot_run_is_named(data):
    told = run(data, rows=["cards"], datasets=["deaths"], run_fedscore=False)[1]
    assert len(told) == 1 and "cannot run FasterRisk 10, FasterRisk 5" in told[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": ["card"]}, "did you mean 'cards'"),
        ({"datasets": ["x"]}, "no data set 'x'"),
        ({"rows": ["cards"]}, "applies"),
    ],
)
def test_a_wrong_choice_is_refused(data, options, message):
    with pytest.raises(InputError, match=message):
        run(data, **options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda table: table.drop(columns="fold"), "fold"),
        (lambda table: table.astype({"sodium": object}).fillna("NA"), "'sodium' holds 'NA' among numbers"),
        (lambda table: table.assign(death=table["death"] + 1), "'death' should hold"),
        (lambda table: table.assign(ward=table["ward"].mask(table.index == 3)), "'ward' has missing values"),
    ],
)
def test_a_wrong_table_is_refused_before_any_fit(data, change, message):
    change(pd.read_csv(data / "table.csv")).to_csv(data / "table.csv", index=False)
    with pytest.raises(InputError, match=f"table.csv.*{message}"):
        run(data, rows=["cards"], datasets=["deaths"])


@pytest.mark.slow
def test_jobs_at_scale_report_their_cost():
    fit = Load("card", 3000, 12, 4).measure()
    assert fit["size"] > 3 and fit["rounds"] > 3 and 0.05 < fit["peak_gb"] < 20
    assert Load("predict", 3000, 12, 1).measure().keys() == {"cpu_s", "wall_s"}
