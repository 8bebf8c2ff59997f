from random import Random

import numpy as np
import pytest
import statsmodels.api as sm

from fedscore.binning.bin_terms import bin_terms_of
from fedscore.federation.privacy.limits import within_binning
from fedscore.federation.rounds import ask
from fedscore.federation.subsets import EVERYONE
from fedscore.fitting.design import designs_of
from fedscore.fitting.model import Model
from fedscore.search.canonical_form import canonical_form_of
from fedscore.search.constraints import constraints_of
from fedscore.search.formulas.proposals import Evolve
from fedscore.search.formulas.variation import variation_of
from fedscore.search.formulas.vocabulary import vocabulary_of
from fedscore.search.score_test import offers
from fedscore.search.screening import BinScreen, TermScreen
from fedscore.terms import Program, parse

UNITS = {"lactate": {"unit": "mmol/L"}, "sodium": {"unit": "mmol/L"}, "age": {"direction": "increasing"}}


@pytest.fixture(scope="module")
def context(trial, simulated):
    return trial(simulated(2000), declared=UNITS).context()


@pytest.mark.parametrize(
    "text",
    ["lactate - sodium", "lactate*age/height", 'log(age)*(sex == "male")', '(sex == "male") + (age >= 70)', "1/height"],
)
def test_terms_that_meet_the_constraints(context, text):
    assert constraints_of(context).admits(parse(text))


@pytest.mark.parametrize(
    "text",
    [
        "age + height",
        'square(sex == "male")',
        'lactate + (sex == "male")',
        "log(log(age))",
        "age*age",
        "log(lactate - 5)",
        "square(age - 65)",
        "age*(lactate - 5)",
        "min(age, 500)",
    ],
)
def test_terms_that_mix_units_are_undefined_or_cannot_keep_a_direction(context, text):
    assert not constraints_of(context).admits(parse(text))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("lactate/height*age", "age*lactate/height"),
        ("age/(height/lactate)", "age*lactate/height"),
        ("log(age) + 3", "log(age)"),
        ('(age >= 70) - (sex == "female")', '(age >= 70) + (sex == "male")'),
    ],
)
def test_one_term_has_one_canonical_form(context, one, other):
    assert canonical_form_of(context).simplified(parse(one)) == other


def test_offspring_are_finite_on_the_binning_and_bounded_whatever_the_patient(context):
    random, terms = Random(0), list(vocabulary_of(context).plain)
    for _ in range(5):
        terms += variation_of(context).offspring(terms, terms, 150, set(terms), random)
    assert len(set(terms)) > 500
    assert all(within_binning(term, context.binning) for term in terms)
    generator = np.random.default_rng(0)
    wild = {
        name: generator.choice([np.nan, *(range(len(each.levels)) if each.levels else (-1e9, 0, 1e9))], 400)
        for name, each in context.binning.variables.items()
    }
    assert np.abs(designs_of(context).make(tuple(terms)).values(wild, np.arange(400))).max() <= 25 + 1e-9


def null_model(context):
    return Model(terms=(), parameters=tuple(context.outcome.start))


def test_for_least_squares_an_offer_is_the_exact_fall_in_loss(trial, simulated):
    table = simulated(900).drop(columns="death")
    table["y"] = table["age"] * table["lactate"] / 100 + np.random.default_rng(1).normal(size=900)
    study = trial(table, "y", baseline="common")
    context, active_terms, candidates = study.context(), (parse("age"),), (parse("lactate"), parse("age*lactate"))
    query = TermScreen(subset=EVERYONE, model=null_model(context), active_terms=active_terms, candidates=candidates)
    sums = study.consortium().run(ask(query), "screening", context.binning)
    worth = offers(sums, np.zeros(1), [0], np.zeros(1), np.zeros(2), 0).worth

    columns = {name: table[name].to_numpy(float) for name in ("age", "lactate")}
    age, *others = Program.of(active_terms + candidates, context.binning.variables).run(columns, np.arange(900))
    y = table["y"] / context.outcome.unit
    falls = [sm.OLS(y, sm.add_constant(age)).fit().ssr - sm.OLS(y, np.c_[age**0, age, x]).fit().ssr for x in others]
    assert worth == pytest.approx(np.array(falls) / 2, rel=2e-3)


def test_sums_over_bins_equal_sums_over_the_terms_that_they_stand_for(trial, simulated):
    study = trial(simulated(900, gaps=0.2), missing="informative")
    context, active_terms = study.context(), (parse("age >= 70"), parse('sex == "male"'))
    at = {
        "subset": EVERYONE,
        "model": Model(terms=active_terms, parameters=(-1, 1.5, 0.5)),
        "active_terms": active_terms,
    }
    queries = (
        BinScreen(**at, predictors=tuple(context.binning.predictors)),
        TermScreen(**at, candidates=bin_terms_of(context).terms),
    )
    binned, direct = study.consortium().totals(queries, context.binning)
    assert parse("missing(lactate)") in bin_terms_of(context).terms
    for field in ("gradient", "curvature", "cross"):
        np.testing.assert_allclose(getattr(binned, field), getattr(direct, field), atol=1e-3)


@pytest.mark.parametrize(("sites", "proposes"), [(1, True), (40, False)])
def test_a_site_evolves_the_true_ratio_unless_it_is_small(trial, simulated, sites, proposes):
    table = simulated(1600).drop(columns="death")
    table["y"] = table["age"] / table["lactate"].clip(2.5) + np.random.default_rng(1).normal(size=1600)
    study = trial(table, "y", sites)
    context = study.context()
    query = Evolve(subset=EVERYONE, model=null_model(context), active_terms=(parse("age"),), cycle=0, price=1)
    proposed = study.consortium().run(ask(query), "evolving", context.binning).terms
    assert ("age/lactate" in proposed) == bool(proposed) == proposes
