"""Each reference is the column `Samp_size` that pmsampsize gives."""

import math

import pytest
from scipy import stats

from fedscore.data.sites import read_sites
from fedscore.development.procedure import develop
from fedscore.federation.local import LocalConsortium
from fedscore.outcomes.sample_size import for_classes, for_measurement, for_time_to_event
from fedscore.report.cohort import cohort_section
from fedscore.report.subject import Subject


def test_a_measurement_against_pmsampsize():
    # pmsampsize(type = "c", rsquared = 0.2, parameters = 25, intercept = 1.9, sd = 0.6)
    assert list(for_measurement(25, 0.2).needed.values()) == [918, 401, 259]


def test_a_measurement_that_is_nearly_determined_still_needs_patients():
    assert max(for_measurement(2, 0.97).needed.values()) == 236


def test_a_binary_outcome_against_pmsampsize():
    # pmsampsize(type = "b", csrsquared = 0.288, parameters = 24, prevalence = 0.174)
    assert list(for_classes(24, 0.288, [0.826, 0.174], 0.174).needed.values()) == [623, 662, 221]


@pytest.mark.parametrize(
    ("parameters", "r2", "rate", "horizon", "follow_up", "expected"),
    [(20, 0.3, 0.15, 0.5, 4, (494, 391)), (30, 0.051, 0.065, 2, 2.07, (5143, 1039))],
)
def test_a_time_to_event_against_pmsampsize(parameters, r2, rate, horizon, follow_up, expected):
    # pmsampsize(type = "s", csrsquared = r2, parameters = parameters, rate = rate, timepoint = horizon,
    #            meanfup = follow_up)
    needed = for_time_to_event(parameters, r2, rate * follow_up, -math.expm1(-rate * horizon)).needed
    assert (needed["shrinkage"], needed["optimism"]) == pytest.approx(expected, abs=1)
    assert max(needed.values()) == expected[0]


def test_the_risk_by_a_horizon_gets_the_precision_that_is_promised():
    rate, horizon, follow_up = 0.2, 3, 2
    risk = stats.expon.cdf(rate * horizon)
    patients = for_time_to_event(3, 0.3, rate * follow_up, risk).needed["overall_risk"]
    lowest = stats.expon.cdf(horizon * (rate - 1.96 * math.sqrt(rate / (patients * follow_up))))
    assert risk - lowest == pytest.approx(0.05, abs=2e-4)


@pytest.mark.parametrize("kind", ["binary", "continuous", "ordinal", "survival", "competing"])
def test_the_report_prints_the_r2_from_which_its_sample_size_follows(draw, study, kind):
    frame, declared = draw(600, 0), study(kind, search={"forms": ["linear"]})
    result = develop(LocalConsortium(declared, read_sites(declared, frame), 0), declared, 0)
    size, risk = result.validation.sample_size, result.validation.overall.observed.value
    column = frame[declared.outcome.column]
    if kind == "continuous":
        expected = for_measurement(4, size.r2)
    elif declared.outcome.time:
        expected = for_time_to_event(4, size.r2, (column == 1).mean(), risk)
    else:
        expected = for_classes(4, size.r2, column.value_counts(normalize=True).tolist(), risk)
    assert size.needed == expected.needed
    parts = cohort_section(Subject(result.score, result.validation, declared, result.front)).parts
    assert any(f"R² of {size.r2:#.3g}" in part for part in parts if isinstance(part, str))
