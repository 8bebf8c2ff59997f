from random import Random

import numpy as np
import pytest
import statsmodels.api as sm

from fedscore.evolution.screening import offers
from fedscore.queries.bounds import on_grid
from fedscore.queries.parts import EVERYONE, Model
from fedscore.queries.proposals import Evolve
from fedscore.queries.rounds import ask
from fedscore.queries.screens import BinScreen, TermScreen
from fedscore.terms import Program, parse

UNITS = {"lactate": {"unit": "mmol/L"}, "sodium": {"unit": "mmol/L"}, "age": {"direction": "increasing"}}


@pytest.fixture(scope="module")
def setting(trial, simulated):
    return trial(simulated(2000), declared=UNITS).setting()


@pytest.mark.parametrize(
    "text",
    ["lactate - sodium", "lactate*age/height", 'log(age)*(sex == "male")', '(sex == "male") + (age >= 70)', "1/height"],
)
def test_terms_that_make_sense(setting, text):
    assert setting.sense.admits(parse(text))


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
def test_terms_that_mix_units_are_undefined_or_cannot_keep_a_direction(setting, text):
    assert not setting.sense.admits(parse(text))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("lactate/height*age", "age*lactate/height"),
        ("age/(height/lactate)", "age*lactate/height"),
        ("log(age) + 3", "log(age)"),
        ('(age >= 70) - (sex == "female")', '(age >= 70) + (sex == "male")'),
    ],
)
def test_one_term_has_one_spelling(setting, one, other):
    assert setting.spelling.simplified(parse(one)) == other


def test_offspring_are_finite_on_the_grid_and_bounded_whatever_the_patient(setting):
    random, terms = Random(0), list(setting.vocabulary.plain)
    for _ in range(4):
        terms += setting.variation.offspring(terms, terms, 150, set(terms), random)
    assert len(set(terms)) > 500
    assert all(on_grid(term, setting.grid) for term in terms)
    generator = np.random.default_rng(0)
    wild = {
        name: generator.choice([np.nan, *(range(len(each.levels)) if each.levels else (-1e9, 0, 1e9))], 400)
        for name, each in setting.grid.variables.items()
    }
    assert np.abs(setting.designs.make(tuple(terms)).values(wild, np.arange(400))).max() <= 25 + 1e-9


def null_model(setting):
    return Model(terms=(), parameters=tuple(setting.outcome.start))


def test_for_least_squares_an_offer_is_the_exact_fall_in_loss(trial, simulated):
    table = simulated(900).drop(columns="death")
    table["y"] = table["age"] * table["lactate"] / 100 + np.random.default_rng(1).normal(size=900)
    study = trial(table, "y", baseline="common")
    setting, anchors, candidates = study.setting(), (parse("age"),), (parse("lactate"), parse("age*lactate"))
    query = TermScreen(part=EVERYONE, model=null_model(setting), anchors=anchors, candidates=candidates)
    sums = study.consortium().run(ask(query), "screening", setting.grid)
    worth = offers(sums, np.zeros(1), [0], np.zeros(1), np.zeros(2), 0).worth

    columns = {name: table[name].to_numpy(float) for name in ("age", "lactate")}
    age, *others = Program.of(anchors + candidates, setting.grid.variables).run(columns, np.arange(900))
    y = table["y"] / setting.outcome.unit
    falls = [sm.OLS(y, sm.add_constant(age)).fit().ssr - sm.OLS(y, np.c_[age**0, age, x]).fit().ssr for x in others]
    assert worth == pytest.approx(np.array(falls) / 2, rel=2e-3)


def test_sums_over_bins_equal_sums_over_the_terms_that_they_stand_for(trial, simulated):
    study = trial(simulated(900, gaps=0.2), missing="informative")
    setting, anchors = study.setting(), (parse("age >= 70"), parse('sex == "male"'))
    at = {"part": EVERYONE, "model": Model(terms=anchors, parameters=(-1, 1.5, 0.5)), "anchors": anchors}
    queries = BinScreen(**at, predictors=tuple(setting.grid.axes)), TermScreen(**at, candidates=setting.bins.terms)
    binned, direct = study.consortium().totals(queries, setting.grid)
    assert parse("missing(lactate)") in setting.bins.terms
    for field in ("gradient", "curvature", "cross"):
        np.testing.assert_allclose(getattr(binned, field), getattr(direct, field), atol=1e-3)


@pytest.mark.parametrize(("sites", "proposes"), [(1, True), (40, False)])
def test_a_site_evolves_the_true_ratio_unless_it_is_small(trial, simulated, sites, proposes):
    table = simulated(1600).drop(columns="death")
    table["y"] = table["age"] / table["lactate"].clip(2.5) + np.random.default_rng(1).normal(size=1600)
    study = trial(table, "y", sites)
    setting = study.setting()
    query = Evolve(part=EVERYONE, model=null_model(setting), anchors=(parse("age"),), cycle=0, price=1)
    proposed = study.consortium().run(ask(query), "evolving", setting.grid).terms
    assert ("age/lactate" in proposed) == bool(proposed) == proposes
