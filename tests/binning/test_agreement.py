import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedscore.binning.agreement import agree_binning
from fedscore.data.cohort import Cohort
from fedscore.errors import InputError
from fedscore.federation.local import LocalConsortium
from fedscore.study.bins import most_bins
from fedscore.study.study import Study
from fedscore.terms.grammar import digits, significant

SHAPES = {
    "normal": lambda random, count: random.normal(size=count),
    "age": lambda random, count: random.normal(67, 10, count).round(),
    "skewed": lambda random, count: random.lognormal(0, 3, count),
    "negative": lambda random, count: -random.exponential(size=count),
    "narrow": lambda random, count: random.normal(7.4, 0.05, count),
    "few values": lambda random, count: random.poisson(1.5, count) * 1.0,
    "mostly zero": lambda random, count: random.exponential(size=count) * (random.random(count) < 0.3),
    "outliers": lambda random, count: random.standard_cauchy(count),
}
TIMED = {"kind": "survival", "event": 1, "non_event": 0, "time": "days"}
quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)
seeds, sizes = st.integers(0, 2**16), st.sampled_from([30, 60, 227, 1000, 12_000])


def agreement(columns, sites=1, *, events=None, time=None, declared=None, search=None, **outcome):
    count = len(next(iter(columns.values())))
    cohort = Cohort(columns, np.arange(count) % 2.0 if events is None else events * 1.0, time)
    study = Study.model_validate(
        {
            "name": "test",
            "outcome": {"column": "y", **TIMED, **({"kind": "binary", "time": None} if time is None else outcome)},
            "predictors": {name: (declared or {}).get(name, {}) for name in columns},
            "search": search or {},
        }
    )
    shares = np.array_split(np.argsort(next(iter(columns.values()))), sites)
    cohorts = {f"site {index}": cohort.take(rows) for index, rows in enumerate(shares)}
    return LocalConsortium(study, cohorts, 0).run(agree_binning(study), "")


@quick
@given(st.sampled_from(list(SHAPES)), sizes, st.sampled_from([1e-6, 1, 1, 1e7]), seeds)
def test_bins_are_few_full_and_round_however_rows_are_split(shape, patients, magnitude, seed):
    values = SHAPES[shape](np.random.default_rng(seed), patients) * magnitude
    binning = agreement({"x": values}).binning
    assert agreement({"x": values}, 7).binning == binning
    if patients > 60:
        assert binning.predictors["x"].cuts
    for binned in binning.predictors.values():
        counts = np.bincount(np.searchsorted(binned.cuts, values, side="right"))
        assert tuple(counts) == binned.spread.counts
        assert counts.min() >= 10
        assert len(counts) <= most_bins(patients)
        assert all(significant(cut, 4 if shape == "narrow" else 3) == cut for cut in binned.cuts)
        assert len(set(map(digits, binned.cuts))) == len(binned.cuts)
        assert all(cut.is_integer() for cut in binned.cuts) or (values % 1).any()
        low, high = binned.variable.fitted
        assert low <= binned.variable.typical <= high
        assert np.mean((values >= low) & (values <= high)) >= 0.98
        assert np.mean(values < binned.variable.typical) < 0.75 > np.mean(values > binned.variable.typical)


@quick
@given(st.sampled_from(["normal", "skewed", "negative", "outliers"]), sizes, seeds)
def test_the_binning_does_not_tell_where_the_extremes_lie(shape, patients, seed):
    values = SHAPES[shape](np.random.default_rng(seed), patients)
    moved = values.copy()
    moved[[values.argmin(), values.argmax()]] *= 1 + 1e-7
    assert agreement({"x": moved}).binning == agreement({"x": values}).binning


def test_rare_levels_merge_and_ordered_ones_only_with_neighbours():
    codes = np.repeat(np.arange(5.0), [4, 100, 100, 100, 7])
    levels = {"levels": list("abcde")}
    assert agreement({"x": codes}, declared={"x": levels}).binning.predictors["x"].groups == (
        ("a", "e"),
        ("b",),
        ("c",),
        ("d",),
    )
    ordered = agreement({"x": codes}, declared={"x": levels | {"direction": "increasing"}})
    assert ordered.binning.predictors["x"].groups == (("a", "b"), ("c",), ("d", "e"))


def test_declared_cuts_are_kept_where_bins_are_full():
    agreed = agreement({"x": np.arange(200.0)}, declared={"x": {"cuts": [3, 72.5, 140]}})
    assert agreed.binning.predictors["x"].cuts == (72.5, 140)
    assert "not cut at 3" in agreed.notes[0]


def test_a_forbidden_predictor_has_no_bins():
    agreed = agreement({"x": np.arange(200.0), "z": np.arange(200.0) % 7}, search={"forbidden": ["x"]})
    assert (list(agreed.binning.predictors), agreed.notes) == (["z"], ())


def test_values_beyond_the_round_numbers_are_refused_by_name():
    with pytest.raises(InputError, match="'x' holds values beyond"):
        agreement({"x": np.arange(50) * 1e15})


@quick
@given(sizes, st.sampled_from([[], [30], [365, 30, 31], [2]]), st.booleans(), seeds)
def test_no_interval_has_only_a_few_events(patients, horizon, whole, seed):
    random = np.random.default_rng(seed)
    time, events = np.append(900, 400 * random.weibull(0.7, patients - 1)), np.arange(patients) % 3 > 0
    time = np.floor(time) if whole else time
    timeline, split = (
        agreement({"x": time}, sites, events=events, time=time, horizon=horizon).binning.timeline for sites in (1, 5)
    )
    assert timeline == split
    assert timeline.events == tuple(np.diff([0, *((time[events] <= end).sum() for end in timeline.ends)]))
    assert min(timeline.events) >= 10
    assert timeline.ends[-1] >= max(timeline.horizons)
    assert whole or not np.isin(timeline.ends, time[events]).any()
    if patients >= 1000 and horizon != [2]:
        assert timeline.horizons[0] in timeline.ends


def test_the_usual_horizon_follows_the_calendar():
    time = np.minimum(np.arange(600.0), 183)
    agreed = agreement({"x": time}, time=time)
    assert agreed.binning.timeline.horizons == (180,)
    assert agreed.notes == ("No `horizon` is declared, so risks are by 'days' = 180.",)


@pytest.mark.parametrize(
    ("longest", "events", "horizon", "message"),
    [
        (
            183,
            1,
            184,
            "horizon 184 is beyond follow-up: no patient's 'days' reaches it; 10 or more are followed for 100",
        ),
        (0, 1, [], "every patient's 'days' is 0"),
    ],
)
def test_follow_up_that_cannot_give_a_risk_is_refused(longest, events, horizon, message):
    x = np.arange(300.0)
    with pytest.raises(InputError, match=message):
        agreement({"x": x}, events=x % 2 * events, time=np.minimum(x, longest), horizon=horizon)


def test_the_fitted_range_reaches_below_the_lowest_cut():
    binned = agreement({"x": np.repeat([0.0, 1.0], [12, 30_000])}).binning.predictors["x"]
    assert (binned.cuts, binned.variable.fitted) == ((1,), (0, 1))
