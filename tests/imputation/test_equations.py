"""A score's equations against the conditional means of a known normal distribution, and where they come from."""

import itertools

import numpy as np
import pandas as pd

from fedscore.data.sites import read_sites
from fedscore.development.searching import search
from fedscore.federation.context import study_context
from fedscore.federation.local import LocalConsortium
from fedscore.federation.subsets import Subset
from fedscore.study.bins import Variable
from fedscore.terms import Imputation, Program, parse

COVARIANCE = np.array([[1, 0.7, 0.5, -0.4], [0.7, 1, 0.6, -0.1], [0.5, 0.6, 1, -0.5], [-0.4, -0.1, -0.5, 1]])


def test_every_pattern_of_gaps_gets_its_conditional_mean(developed):
    random = np.random.default_rng(0)
    values = random.multivariate_normal(np.zeros(4), COVARIANCE, 40_000)
    table = pd.DataFrame(np.where(random.random(values.shape) < 0.25, np.nan, values), columns=[*"abcd"])
    score = developed(table.assign(y=values.sum(axis=1) + random.normal(size=len(table)), site="a"), "continuous").score
    program, patient = score.program(each.term for each in score.terms), np.array([1.0, -0.5, 0.8, -1.2])
    for known in map(np.array, itertools.product([False, True], repeat=4)):
        expected = COVARIANCE[:, known] @ np.linalg.solve(COVARIANCE[np.ix_(known, known)], patient[known])
        columns = dict(zip("abcd", np.where(known, patient, np.nan)[:, None], strict=True))
        np.testing.assert_allclose(program.run(columns, np.zeros(1, int))[:, 0], expected, atol=0.05)


def test_a_score_that_met_no_gaps_imputes_for_later_patients(draw, developed, observed_over_expected):
    score = developed(draw(gaps="none")).score
    assert score.imputation.sources("lab") >= {"sign"}
    np.testing.assert_allclose(observed_over_expected(score, draw(count=90_000)), 1, atol=0.06)


def test_a_formula_imputes_only_from_what_it_asks_for(draw, developed):
    table = draw(count=3000)
    front = developed(
        table.assign(copy=draw(gaps="none", count=3000)["sign"] + table["other"]), form="formula", max_nodes=13
    ).front
    assert all(each.score.imputation.variables == set(each.score.variables) for each in front.members)


def test_a_folds_equations_owe_nothing_to_its_held_out_patients(draw, developed):
    table = draw(count=1500).assign(site="a")
    result = developed(table)
    (cohort,), fold = read_sites(result.study, table).values(), Subset(fold=0)
    consortium = LocalConsortium(result.study, {"a": cohort}, 0)

    def imputation():
        found = search(study_context(result.study, result.binning), fold, ("linear",), 0)
        return [each.score.imputation for each in consortium.run(found, "", result.binning).scores.values()]

    before = imputation()
    cohort.columns["lab"][consortium._sites[0].rows(fold.rest)] *= -1
    assert imputation() == before
    assert any(each and each.terms["lab"].equations for each in before)


def test_a_predictor_that_is_dropped_counts_as_always_missing():
    needing = {"needs": ["b"], "intercept": 1, "slopes": {"b": 2, "c": 3}}
    equations = [needing, {"intercept": 5, "slopes": {"b": 1, "c": 4}}]
    imputation = Imputation(terms={"a": {"mean": 0, "equations": equations}, "b": {"mean": 10}, "c": {"mean": 0}})
    domains = dict.fromkeys("abc", Variable(typical=0))
    columns = {"a": np.full(2, np.nan), "b": np.array([1, np.nan]), "c": np.ones(2)}
    whole, narrowed = (Program.of([parse("a")], domains, each) for each in (imputation, imputation.within("ac")))
    assert whole.run(columns, np.arange(2)).tolist() == [[6, 19]]
    assert narrowed.run(columns, np.arange(2)).tolist() == [[19, 19]]
