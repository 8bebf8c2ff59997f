import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from fedscore.terms import parse
from fedscore.terms.intervals import Intervals
from fedscore_simulations.sepsis import true_log_odds

FORMULA = {"forms": ["formula"], "select": "best"}


@pytest.fixture(scope="module")
def front(trial, simulated):
    declared = {"lactate": {"direction": "increasing"}, "height": {"direction": "decreasing"}}
    return trial(simulated(1125, gaps=0.05), declared=declared, **FORMULA).develop().front


def test_the_recommended_formula_comes_within_a_hundredth_of_the_true_auc(trial, simulated):
    score, test = trial(simulated(1125), forms=["formula"]).develop().score, simulated(20_000, seed=1)
    true, found = (roc_auc_score(test["death"], each) for each in (true_log_odds(test), score.predict(test)))
    assert true - found < 0.01


def test_formulas_are_finite_within_their_size_and_have_short_constants(front):
    for score in (member.score for member in front):
        numbers = [part.value for each in score.terms for part in each.term.walk()]
        assert all(float(f"{x:.3g}") == x for x in [score.intercept, *numbers, *(each.weight for each in score.terms)])
        assert all(Intervals(score.predictors).bounds(each.term).finite for each in score.terms)
        printed = " ".join(str(score).split("x = ")[1].split("risk =")[0].split())
        assert score.size == parse(printed).size <= 40


def test_rounding_leaves_every_formula_right_on_average(front, simulated):
    table = simulated(1125, gaps=0.05)
    assert all(abs(member.score.predict(table).mean() - table["death"].mean()) < 0.002 for member in front)


@pytest.mark.parametrize(("name", "sign"), [("lactate", 1), ("height", -1)])
def test_a_declared_direction_holds_for_every_patient(front, simulated, name, sign):
    table = simulated(500, seed=3)
    for score in (member.score for member in front):
        risks = [score.predict(table.assign(**{name: table[name] * factor})) for factor in (0.3, 0.9, 1, 1.2, 3)]
        assert (sign * np.diff(risks, axis=0)).min() >= -1e-12


def test_sites_too_small_to_evolve_still_get_a_curved_formula(trial, simulated):
    table = simulated(600).drop(columns="death")
    table["y"] = (table["lactate"] - 5) ** 2 + np.random.default_rng(0).normal(0, 0.3, 600)
    score = trial(table, "y", sites=20, max_nodes=9, **FORMULA).develop().score
    assert [each.term for each in score.terms] == ["square(lactate - 5)"]


def test_only_the_allowed_operators_are_used(trial, simulated):
    front = trial(simulated(800), operators=["min", "max"], max_nodes=25, **FORMULA).develop().front
    used = {part.op for member in front for each in member.score.terms for part in each.term.walk() if part.args}
    assert used and used <= {"min", "max"}
