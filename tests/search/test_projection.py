from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from fedscore.federation.subsets import EVERYONE
from fedscore.fitting.model import null_model
from fedscore.search.formulas.candidates import FormulaCandidates
from fedscore.search.formulas.projection import project
from fedscore.search.formulas.reference import reference_weights
from fedscore.search.formulas.sharing import Parts, shared
from fedscore.search.formulas.vocabulary import vocabulary_of
from fedscore.search.stepwise import expand

FORMULA = {"forms": ["formula"], "select": "best"}


def regression(truth, patients, seed=0):
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(patients, len(truth)))
    return x, x @ truth + generator.normal(size=patients)


def test_the_reference_halves_the_error_of_least_squares_in_many_small_effects():
    truth = np.random.default_rng(1).normal(0, 0.05, 60)
    x, y = regression(truth, 200)
    found = reference_weights(x.T @ x, x.T @ y, np.zeros(60, int))
    assert np.sum((found - truth) ** 2) < np.sum((LinearRegression().fit(x, y).coef_ - truth) ** 2) / 2


def test_the_reference_leaves_a_strong_effect_whole_among_none():
    x, y = regression(np.eye(60)[0], 200)
    found = reference_weights(x.T @ x, x.T @ y, np.zeros(60, int))
    assert found[0] == pytest.approx(LinearRegression().fit(x[:, :1], y).coef_[0], abs=0.05)
    assert np.abs(found[1:]).max() < 0.1


def parts_of(x, y, **changes):
    count, ones = x.shape[1], np.ones(x.shape[1], int)
    return Parts(
        hessian=x.T @ x,
        target=x.T @ y,
        ridge=1e-3,
        size=2 * ones,
        weight_size=2 * ones,
        selection_penalty=0.0 * ones,
        node_penalty=1e-3,
        shares=ones > 0,
        subtracts=True,
        listed=np.zeros((count, count)),
        sign=0 * ones,
        uses=np.eye(count),
        clashes=np.eye(count),
        longest=21,
    )._replace(**changes)


@pytest.mark.parametrize(
    ("changes", "variables", "allowed"),
    [
        ({}, 6, lambda weights: True),
        ({}, 2, lambda weights: np.count_nonzero(weights) <= 2),
        ({"longest": 5}, 3, lambda weights: np.count_nonzero(weights) <= 3),
        ({"subtracts": False}, 6, lambda weights: weights.min() * weights.max() >= 0),
        ({"sign": np.array([0, 1, 0, 0, 0, 0])}, 6, lambda weights: weights[1] >= 0),
        ({"clashes": np.eye(6) + np.eye(6)[::-1]}, 6, lambda weights: not (weights * weights[::-1]).any()),
    ],
)
def test_sharing_is_as_good_as_trying_every_count(changes, variables, allowed):
    x, y = regression(np.array([0.6, -0.5, 0.5, 0.02, 0, 0.45]), 300)
    formula = shared(parts_of(x, y, **changes), np.zeros((6, 0)), 10, variables, 0.1)

    def fitted(columns):
        return columns @ np.linalg.lstsq(x @ columns, y)[0]

    def error(weights):
        return np.sum((y - x @ weights) ** 2)

    counts = (fitted(np.c_[[*signs]]) for signs in product((-1, 0, 1), repeat=6) if np.count_nonzero(signs) <= 4)
    assert 2 * np.count_nonzero(formula) + 2 * formula.shape[1] <= 10
    assert formula.shape[1] > 1 or allowed(fitted(formula))
    assert error(fitted(formula)) <= min(map(error, filter(allowed, counts))) + 1e-6


@pytest.fixture(scope="module")
def signs():
    generator = np.random.default_rng(0)
    table = pd.DataFrame({name: generator.choice(["no", "yes"], 1500) for name in "abcde"})
    table["ward"] = generator.choice(["east", "north", "south", "west"], 1500)
    count = (table[[*"abcd"]] == "yes").sum(axis=1) + (table["ward"] == "east") - (table["ward"] == "west")
    return table.assign(y=0.5 * count + generator.normal(size=1500))


def test_tests_of_equal_effect_share_one_weight(trial, signs):
    (found,) = trial(signs, "y", max_nodes=15, **FORMULA).develop().score.terms
    assert found.term == " + ".join(f'({name} == "yes")' for name in "abcd") + ' + (ward == "east") - (ward == "west")'
    assert found.weight == pytest.approx(0.5, abs=0.05)


def test_the_sums_of_a_count_follow_from_those_of_its_tests(trial, signs):
    table = signs.assign(y=signs["y"] > 1, a=signs["a"].mask(signs.index % 9 == 0), b=1 * (signs["b"] == "no"))
    study = trial(table, "y", max_nodes=13, baseline="common", **FORMULA)
    context = study.context()
    source = FormulaCandidates(context, EVERYONE, 0)

    def sums(terms):
        return study.consortium().run(expand(source, [null_model(context)], terms), "fitting", context.binning)[0]

    wide = sums(vocabulary_of(context).plain)
    derived = project(context, wide, wide.model.terms, wide.model.terms, (), source.budgets(0), {}).unshrunk
    direct = sums(derived.model.terms)
    order = [0, *(1 + direct.model.terms.index(term) for term in derived.model.terms)]
    assert {"a", "b", "ward"} <= {name for term in derived.model.terms if term.args for name in term.variables}
    np.testing.assert_allclose(derived.gradient, direct.gradient[order], atol=1e-6)
    np.testing.assert_allclose(derived.hessian, direct.hessian[np.ix_(order, order)], atol=1e-6)
