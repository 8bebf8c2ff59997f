import numpy as np
import pytest
import statsmodels.api as sm

from fedscore.binning.agreement import agree_binning
from fedscore.data.cohort import Cohort
from fedscore.federation.context import study_context
from fedscore.federation.local import LocalConsortium
from fedscore.federation.subsets import EVERYONE
from fedscore.fitting.fitted import score_of
from fedscore.fitting.forms import FORMS
from fedscore.fitting.intercept import fit_intercept
from fedscore.fitting.model import Model
from fedscore.fitting.scored import Scored
from fedscore.fitting.slopes import fit_slopes, rescaled
from fedscore.fitting.weights import fit_weights
from fedscore.study.study import Study
from fedscore.terms import parse
from fedscore.terms.grammar import significant

ROWS = np.arange(2000)


@pytest.fixture(scope="module")
def fitted():
    random = np.random.default_rng(0)
    age, sodium = random.integers(40, 91, 2000) * 1.0, random.integers(130, 151, 2000) * 1.0
    events = 1.0 * (0.06 * age - 0.13 * sodium + 13 > random.logistic(size=2000))
    cohort = Cohort({"age": age, "sodium": sodium}, events)
    study = Study.model_validate(
        {
            "name": "test",
            "outcome": {"kind": "binary", "column": "y", "event": 1, "non_event": 0},
            "predictors": {"age": {}, "sodium": {}},
            "search": {"baseline": "common"},
        }
    )
    consortium = LocalConsortium(study, {"A": cohort.take(ROWS[:700]), "B": cohort.take(ROWS[700:])}, 0)
    context = study_context(study, consortium.run(agree_binning(study), "").binning)

    def run(procedure):
        return consortium.run(procedure, "", context.binning)

    terms = (parse("log(age)"), parse("sodium"))
    (solution,) = run(fit_weights(context, EVERYONE, [Model(terms=terms, parameters=(0, 0, 0))], ridge=0, rounds=9))
    return run, context, cohort, score_of(context, Model(terms=terms, parameters=tuple(solution.parameters)), "formula")


def risks(score, cohort):
    return score.link.predict(score.linear_predictor(score.totals(cohort.columns, ROWS)))


def test_a_formula_is_the_regression_on_its_terms(fitted):
    _, _, cohort, score = fitted
    design = np.column_stack([np.ones(2000), np.log(cohort.columns["age"]), cohort.columns["sodium"]])
    reference = sm.Logit(cohort.outcome, design).fit(disp=0).params
    np.testing.assert_allclose([score.intercept, *(each.weight for each in score.terms)], reference, rtol=1e-5)


def test_the_slope_undoes_a_rescaling(fitted):
    run, context, _, score = fitted
    scored = Scored(subset=EVERYONE, scores=(score, rescaled(context, score, 0.5)))
    assert [each.parameters[-1] for each in run(fit_slopes(context, (scored,), 6))] == pytest.approx([1, 2], abs=1e-4)


@pytest.mark.parametrize("miss", [-30, -3, 0.4, 2, 12])
def test_the_intercept_is_found_from_any_start(fitted, miss):
    run, context, _, score = fitted
    (anchored,) = run(
        fit_intercept(context, EVERYONE, [score.model_copy(update={"intercept": score.intercept + miss})])
    )
    assert anchored.intercept == pytest.approx(score.intercept, abs=0.01)


def test_round_constants_leave_the_risks_nearly_as_they_were(fitted):
    run, context, cohort, score = fitted
    rounded = FORMS[score.form].with_round_intercept(
        context, *run(fit_intercept(context, EVERYONE, [FORMS[score.form].with_round_weights(score)]))
    )
    assert all(significant(each, 3) == each for each in (rounded.intercept, *(term.weight for term in rounded.terms)))
    assert np.abs(risks(rounded, cohort) - risks(score, cohort)).max() < 0.01
    assert risks(rounded, cohort).mean() == pytest.approx(cohort.outcome.mean(), abs=0.002)
