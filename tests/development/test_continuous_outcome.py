"""What development makes of a continuous outcome: its range, its patients' scatter, and the shrinkage it reports."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from fedscore.development.procedure import develop
from fedscore.development.shrinkage import calibrate
from fedscore.report.page import report_files
from fedscore.report.subject import Subject
from fedscore.search.budgets import Budget
from fedscore.validation.external.validate import validate

OUTCOMES = {
    "normal": lambda mean, noise: 30 + 10 * mean + 13 * noise,
    "skewed": lambda mean, noise: np.exp(1 + mean + 0.6 * noise),
    "dose": lambda mean, noise: np.maximum(0, 1 + 3 * mean + 1.5 * noise),
    "scale": lambda mean, noise: np.clip(np.round(12 + 5 * mean + 2 * noise), 3, 15),
}


def draw(outcome, count, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(count, 3)).round(2), columns=list("abc"))
    return table.assign(y=OUTCOMES[outcome](0.6 * table["a"] - 0.4 * table["b"], random.normal(size=count)))


def intervals(score, table):
    totals = score.totals({name: table[name].to_numpy() for name in score.variables}, np.arange(len(table)))
    return score.link.patient_interval(score.linear_predictor(totals), score.interval(totals))


@pytest.mark.parametrize("form", ["card", "formula", "linear"])
@pytest.mark.parametrize("outcome", OUTCOMES)
def test_the_interval_covers_new_patients_and_predictions_stay_in_range(trial, outcome, form):
    fitted, new = draw(outcome, 1200, 0), draw(outcome, 6000, 1)
    score = trial(fitted, "y", forms=[form]).develop().score
    (low, high), predicted = intervals(score, new), score.predict(new)
    assert np.mean(new["y"] < low) < 0.045
    assert np.mean(new["y"] > high) < 0.045
    covered = new["y"].between(low, high).to_numpy()
    assert covered.mean() == pytest.approx(0.955, abs=0.02)
    assert min(part.mean() for part in np.array_split(covered[np.argsort(predicted, kind="stable")], 3)) > 0.9
    least, most = {"normal": (-np.inf, np.inf), "scale": (3, 15)}.get(outcome, (0, np.inf))
    assert least <= low.min() <= predicted.min()
    assert predicted.max() <= high.max() <= most


def test_a_regression_has_the_weights_and_about_the_prediction_interval_of_least_squares(trial):
    table, new = draw("normal", 4000, 0), draw("normal", 200, 1)
    score = trial(table, "y", forms=["linear"], baseline="common").develop().score
    fit = sm.OLS(table["y"], sm.add_constant(table[list("abc")])).fit()
    assert [score.intercept, *(each.weight for each in score.terms)] == pytest.approx(list(fit.params), rel=1e-7)
    expected = fit.get_prediction(sm.add_constant(new[list("abc")])).conf_int(obs=True)
    assert np.abs(np.transpose(intervals(score, new)) - expected).mean() < 0.05 * np.diff(expected).mean() / 2


def test_a_regression_that_is_held_to_the_range_is_measured_as_it_predicts(trial):
    table = draw("dose", 1500, 0)
    result = trial(table, "y", forms=["linear"], baseline="common").develop()
    fit = sm.OLS(table["y"], sm.add_constant(table[list("abc")])).fit()
    assert fit.fittedvalues.min() < -2
    np.testing.assert_allclose(result.score.predict(table), fit.fittedvalues.clip(lower=0), atol=1e-7)
    error = np.sqrt(np.mean((table["y"] - result.score.predict(table)) ** 2))
    assert result.validation.performance.pooled["rmse"].value == pytest.approx(error, rel=0.01)


@pytest.mark.parametrize(
    ("values", "ends"),
    [
        (np.tile(np.arange(3, 16), 40), (3, 15)),
        (np.concatenate([[43, 87], np.tile([45, 46, 47, 48, 49, 80, 81, 82, 83, 84], 50)]), (40, 90)),
        (np.linspace(-2.34, 100, 500), (-3, 100)),
    ],
)
def test_the_range_is_round_and_gives_away_no_lone_patient(trial, values, ends):
    table = pd.DataFrame({"a": np.arange(len(values)) % 7, "y": values})
    assert trial(table, "y").context().binning.outcome.range == ends


@pytest.mark.parametrize(
    ("form", "binary", "slope"),
    [("card", False, 0.96), ("card", False, 0.5), ("card", True, 0.96), ("formula", False, 0.9), ("formula", True, 0)],
)
def test_the_recorded_shrinkage_is_what_happened_to_the_predictions(trial, form, binary, slope):
    table = draw("normal", 900, 0)
    own = trial(table.assign(y=(table["y"] > 30) * 1) if binary else table, "y", forms=[form], select="best")
    result, context, budget = own.develop(), own.context(), Budget(form, 3)
    member = result.front[result.front.recommended]
    members = own.consortium().run(calibrate(context, {budget: member}, {budget: slope}), "", context.binning)

    def spread(score):
        columns = {name: table[name].to_numpy() for name in score.variables}
        return score.linear_predictor(score.totals(columns, np.arange(len(table)))).std()

    assert members[budget].shrinkage == pytest.approx(spread(members[budget].score) / spread(member.score), rel=0.02)
    assert (members[budget].shrinkage == 1) == (form == "card" and not binary and slope > 0.95)


def test_the_report_states_the_recorded_shrinkage_and_claims_none_without(trial):
    own = trial(draw("normal", 400, 0), "y", forms=["card"])
    result = develop(own.consortium(), own.study, 0)
    assert result.front.comparator.shrinkage == 1

    def report(shrinkage):
        members = tuple(each.model_copy(update={"shrinkage": shrinkage}) for each in result.front)
        front = result.front.model_copy(update={"members": members})
        return report_files(Subject(result.score, result.validation, result.study, front))["report.html"]

    assert report(1).count("was not shrunk") == report(0.8).count("multiplied by 0.8") == 2
    assert "shrunk" not in report(None)


def test_the_calibration_intercept_is_the_mean_residual_of_predictions_held_to_their_range(trial):
    study, new = trial(draw("dose", 1200, 0), "y", forms=["formula"], max_nodes=9), draw("dose", 3000, 1)
    score, low = study.develop().score, new[new["a"] < -0.5]
    assert (score.predict(low) == score.link.range[0]).mean() > 0.2
    figures = validate(score, study.study, low).validation.external.pooled
    assert figures["calibration_intercept"].value == pytest.approx((low["y"] - score.predict(low)).mean(), abs=1e-6)
