"""The bounded residuals of a private study, against outcomes that are generated here from known models."""

import numpy as np
import pytest
from scipy.special import expit

from fedscore.binning.life_table import life_curves
from fedscore.data.cohort import Cohort
from fedscore.outcomes.row_models import GradedRows, MeasuredRows, TimedRows

COUNT = 200_000
ENDS = np.arange(0.1, 2.01, 0.1)


def graded(random, eta, thresholds):
    grades = np.digitize(eta + random.logistic(size=COUNT), thresholds)
    return GradedRows(tuple(np.bincount(grades).tolist())), Cohort({}, grades * 1.0)


def timed(random, eta, share):
    """Fine and Gray's own design, which with a share of 1 is an exponential model."""
    ratio, drawn = np.exp(eta), random.random(COUNT)
    is_event = drawn < 1 - (1 - share) ** ratio
    reached = np.minimum((1 - (1 - drawn) ** (1 / ratio)) / share, 1 - 1e-15)
    time = np.where(is_event, -np.log1p(-reached), random.exponential(1, COUNT))
    lost = random.uniform(0, 4, COUNT)
    status, time = np.where(lost < time, 0, np.where(is_event, 1, 2)), np.minimum(time, lost)
    counts = [np.bincount(np.searchsorted(ENDS, time[status == each]), minlength=len(ENDS) + 1) for each in range(3)]
    table = life_curves(ENDS, np.array([counts], float), 0.0)
    return TimedRows(table, 1.0), Cohort({}, status * 1.0, time)


MODELS = {
    "binary": lambda random, eta: graded(random, eta, [1.5]),
    "ordinal": lambda random, eta: graded(random, eta, [-1, 0.5, 2]),
    "continuous": lambda random, eta: (
        MeasuredRows(lambda value: (value - 10) / 2, lambda standard: 10 + 2 * standard),
        Cohort({}, 10 + 2 * (eta + random.normal(size=COUNT))),
    ),
    "survival": lambda random, eta: timed(random, eta, 1.0),
    "competing": lambda random, eta: timed(random, eta, 0.5),
}


@pytest.mark.parametrize("kind", MODELS)
@pytest.mark.parametrize("leniency", [0, 1])
def test_a_residual_is_bounded_has_no_bias_and_falls_by_its_information(kind, leniency):
    random = np.random.default_rng(0)
    eta = random.normal(size=COUNT)
    model, cohort = MODELS[kind](random, eta)
    nuisance = model.nuisance(eta, leniency)
    residuals = model.residuals(cohort, eta, nuisance)
    assert np.all(np.abs(residuals) <= model.reach(eta, nuisance) + 1e-12)
    for group in (eta < -0.5, np.abs(eta) <= 0.5, eta > 0.5):
        assert residuals[group].mean() == pytest.approx(0, abs=0.015)
    slope = (model.residuals(cohort, eta - 0.05, nuisance) - model.residuals(cohort, eta + 0.05, nuisance)).mean() / 0.1
    clipped = kind == "continuous" and not leniency
    assert slope == pytest.approx(model.information(eta, nuisance).mean() * (0.806 if clipped else 1), rel=0.12)


@pytest.mark.parametrize("kind", MODELS)
def test_drawn_outcomes_are_distributed_like_the_real_ones(kind):
    random = np.random.default_rng(1)
    eta = random.normal(size=COUNT)
    model, real = MODELS[kind](random, eta)
    outcome, time = model.draw(eta, model.nuisance(eta), random.uniform(1e-9, 1 - 1e-9, (3, COUNT)), 1.0)
    observed = real.outcome
    if time is not None:
        outcome, observed = (outcome == 1) & (time < 1), (real.outcome == 1) & (real.time < 1)
    for group in (eta < 0, eta > 1):
        assert outcome[group].mean() == pytest.approx(observed[group].mean(), abs=0.03)


def test_a_level_gives_the_census_its_share_of_events_and_a_rare_grade_is_drawn():
    eta = np.random.default_rng(0).normal(0, 2, 5000)
    assert expit(eta + GradedRows((900, 100)).nuisance(eta).levels[0]).mean() == pytest.approx(0.1, abs=1e-3)
    model = GradedRows((500_000, 1, 500_000, 1))
    grades, _ = model.draw(eta, model.nuisance(eta), np.full((3, 5000), 0.5), 1.0)
    assert set(grades) == {0, 1, 2, 3}
