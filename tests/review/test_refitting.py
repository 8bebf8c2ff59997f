"""Edits and trees from sums, against the same fits on the pooled rows."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.tree import DecisionTreeClassifier

from fedscore.data.sites import read_sites
from fedscore.development.editing.card_items import card_items
from fedscore.development.editing.refitting import Draft, refit
from fedscore.development.editing.typed import compound_test, example_condition, formula_terms
from fedscore.development.procedure import develop
from fedscore.development.tree import grow_tree
from fedscore.errors import InputError
from fedscore.federation.context import study_context
from fedscore.federation.local import LocalConsortium
from fedscore.study.study import Study
from fedscore.terms import TermError, parse

OUTCOMES = {
    "binary": {"column": "death", "event": 1, "non_event": 0},
    "continuous": {"column": "stay"},
    "survival": {"column": "ended", "time": "days", "event": 1, "non_event": 0, "horizon": 30},
    "ordinal": {"column": "grade", "levels": [0, 1, 2]},
}


@pytest.fixture(scope="module")
def table():
    generator, count = np.random.default_rng(5), 3000
    table = pd.DataFrame(
        {
            "site": generator.choice(["a", "b", "c"], count),
            "age": generator.integers(30, 95, count),
            "urea": generator.uniform(2, 20, count).round(1),
            "state": generator.choice(["alert", "drowsy", "coma"], count),
        }
    )
    x = 0.05 * (table["age"] - 60) + 0.9 * np.log(table["urea"]) + 1.5 * (table["state"] == "coma") - 3
    latent, days = x + generator.logistic(size=count), generator.exponential(30 * np.exp(-x))
    table.loc[(generator.random(count) < 0.6) & (latent > 0.5) & (days < 10), "urea"] = np.nan
    outcomes = {"death": (latent > 0).astype(int), "stay": 100 + 10 * latent, "grade": np.digitize(latent, [-1, 1])}
    return table.assign(**outcomes, days=days.clip(max=60).round(1), ended=(days < 60).astype(int))


class Developed:
    def __init__(self, table, kind, others=None, **search):
        study = Study(
            name="test",
            site="site",
            outcome={"kind": kind} | OUTCOMES[kind],
            predictors={"age": {}, "urea": {}, "state": {"levels": ["alert", "drowsy", "coma"]}} | (others or {}),
            search={"forms": ["card"], "select": "best", "max_terms": 6, "baseline": "common"} | search,
        )
        self.sites = LocalConsortium(study, read_sites(study, table), 0)
        result = develop(self.sites, study, 0, compare=False)
        self.card, self.binning, self.context = result.score, result.binning, study_context(study, result.binning)
        self.card_items = {each.name: each for each in card_items(self.card, self.binning)}

    def edit(self, draft):
        return self.sites.run(refit(self.context, draft, "parent", self.card, None), "", self.binning)

    def steps(self, **changed):
        return {
            term: worth for each in (self.card_items | changed).values() for term, worth in each.steps(None).items()
        }


@pytest.fixture(scope="module")
def binary(table):
    return Developed(table, "binary")


@pytest.mark.parametrize("kind", OUTCOMES)
def test_an_edit_that_changes_nothing_gives_the_same_card(table, kind):
    own = Developed(table, kind, missing="informative")
    assert own.card.scored_when_missing
    kept, refitted = (own.edit(Draft("card", own.steps(), {}, refit)) for refit in (False, True))
    assert kept.score.terms == own.card.terms
    np.testing.assert_allclose(kept.score.predict(table), own.card.predict(table), rtol=0.04)
    patient = {"age": 70, "urea": 9, "state": "alert"}
    assert kept.score.explain(patient).interval == pytest.approx(own.card.explain(patient).interval, rel=0.05)
    for edit in (kept, refitted):
        assert edit.figures.headline[1].value == pytest.approx(edit.parent_figures.headline[1].value, rel=0.01)
    tree = own.sites.run(grow_tree(own.context, 2), "", own.binning)
    assert np.corrcoef(tree.score.predict(table), own.card.predict(table))[0, 1] > 0.6


def test_kept_points_are_calibrated_as_on_the_pooled_rows(binary, table):
    state = replace(binary.card_items["state"], points=(0, 6, 12))
    card = binary.edit(Draft("card", binary.steps(state=state), {}, refit=False)).score
    pooled = sm.Logit(table["death"], sm.add_constant(card.tabulate(table)["points"])).fit(disp=0)
    assert (card.intercept, card.scale) == pytest.approx(tuple(pooled.params), rel=0.02)


def test_a_typed_formula_has_the_pooled_weights(table):
    binary = Developed(table, "binary", missing="typical")
    terms = formula_terms("3 - 2*age + log(urea)/4 + 0.1*(state == 'coma')", binary.binning)
    formula = binary.edit(Draft("formula", dict.fromkeys(terms, 0), {})).score
    urea = table["urea"].fillna(formula.predictors["urea"].typical).clip(*formula.predictors["urea"].fitted)
    columns = np.column_stack([table["age"], np.log(urea), table["state"] == "coma"])
    pooled = sm.Logit(table["death"], sm.add_constant(columns)).fit(disp=0)
    assert [formula.intercept, *(row.weight for row in formula.terms)] == pytest.approx(list(pooled.params), rel=0.03)


def test_a_declared_direction_is_kept_against_the_data(binary):
    against = {"urea": "decreasing"}
    edit = binary.edit(Draft("formula", dict.fromkeys(formula_terms("age + urea", binary.binning), 0), against))
    assert (edit.score.variables, len(edit.notes)) == (["age"], 1)
    edit = binary.edit(Draft("card", binary.steps(), against))
    assert edit.score.variables == ["age", "state"]
    assert "the data go against the declared direction: urea >=" in edit.notes[0]
    assert not any("asked for" in note for note in edit.notes)


def test_a_condition_that_no_patient_meets_gets_no_point_and_a_useless_variable_is_named(table):
    ward = np.where(table["age"] < 60, np.random.default_rng(1).choice(["day", "night"], len(table)), "day")
    own = Developed(table.assign(ward=ward), "binary", {"ward": {"levels": ["day", "night"]}})
    nobody = compound_test("age >= 70 and ward == 'night'", own.binning)
    edit = own.edit(Draft("card", own.steps() | {nobody: 0}, {}))
    assert "ward" not in edit.score.variables
    assert edit.notes == ("Left out, since the fit gives it no point: age >= 70 and ward is night.",)
    edit = own.edit(Draft("card", own.steps() | {parse("ward == 'night'"): 0}, {}))
    assert "ward" in edit.score.variables
    assert "only because it was asked for" in edit.notes[-1]


def test_typed_points_of_a_condition_keep_the_declared_directions(binary):
    joint = {compound_test("age >= 70 and state == 'coma'", binary.binning): -1}
    with pytest.raises(InputError, match="go against a declared direction"):
        binary.edit(Draft("card", binary.steps() | joint, {"age": "increasing"}, refit=False))


def test_points_that_run_backward_are_refused(binary):
    with pytest.raises(InputError, match="higher total"):
        binary.edit(Draft("card", {term: -worth for term, worth in binary.steps().items()}, {}, refit=False))


@pytest.mark.parametrize(
    ("text", "rest"),
    [
        ("age + ag", "ag"),
        ("age + state", "state"),
        ("age + (state=='comma')", "state=='comma')"),
        ("age + 1/(age - 60)", "1/(age - 60)"),
        ("age + urea*(age >= 200)", "age >= 200)"),
        ("urea + (age >= 70 and age < 50)", "age >= 70 and age < 50)"),
        ("urea + min(age, 5)", "min(age, 5)"),
    ],
)
def test_a_mistake_is_placed(binary, text, rest):
    with pytest.raises(TermError) as raised:
        formula_terms(text, binary.binning)
    assert text[raised.value.position :] == rest


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("age >= 70 AND state is Coma", 'age >= 70 and state == "coma"'),
        ("age >= 70 & state = 'COMA'", 'age >= 70 and state == "coma"'),
        ("urea > 9 Or state is not alert", 'urea > 9 or state != "alert"'),
    ],
)
def test_a_condition_may_be_typed_as_it_is_spoken(binary, typed, meant):
    assert compound_test(typed, binary.binning) == parse(meant)


def test_a_wrong_answer_is_told_the_right_ones_and_the_example_is_a_condition(binary):
    with pytest.raises(TermError, match='never “awake”; its answers are "alert", "drowsy", "coma"'):
        compound_test("age >= 70 and state is awake", binary.binning)
    assert compound_test(example_condition(binary.binning), binary.binning).variables == {"age", "urea"}


def test_the_tree_is_carts_on_the_same_bins_and_converts(binary, table):
    tree, binned_predictors = (
        binary.sites.run(grow_tree(binary.context, 2), "", binary.binning),
        binary.binning.predictors,
    )
    filled = table.fillna({"urea": binned_predictors["urea"].variable.typical})
    binned = pd.get_dummies(filled["state"]).assign(
        **{name: np.digitize(filled[name], binned_predictors[name].cuts) for name in ("age", "urea")}
    )
    cart = DecisionTreeClassifier(max_depth=2, min_samples_leaf=30, random_state=0).fit(binned, table["death"])
    risks = tree.score.predict(table)
    np.testing.assert_allclose(risks, cart.predict_proba(binned)[:, 1], atol=0.005)
    assert sorted(leaf.patients for _, leaf in tree.leaves()) == sorted(np.unique(risks, return_counts=True)[1])
    assert list(tree.card().tabulate(table)["band"]) == [tree.score.link.shown(risk) for risk in risks]


def test_noise_grows_no_tree(table):
    own = Developed(table.assign(death=np.random.default_rng(0).permutation(table["death"])), "binary")
    with pytest.raises(InputError, match="no tree"):
        own.sites.run(grow_tree(own.context), "", own.binning)


@pytest.mark.parametrize("kind", OUTCOMES)
@pytest.mark.parametrize("refitted", [False, True])
def test_the_size_of_the_points_does_not_change_the_predictions(table, kind, refitted):
    own = Developed(table, kind)
    small, large = (
        own.edit(Draft("card", {term: factor * worth for term, worth in own.steps().items()}, {}, refitted)).score
        for factor in (1, 100)
    )
    spread = np.ptp(small.predict(table))
    assert np.abs(large.predict(table) - small.predict(table)).max() < (0.1 if refitted else 0.005) * spread


@pytest.mark.parametrize("kind", OUTCOMES)
@pytest.mark.parametrize("text", ["exp(age)", "log(age + 1000000)", "age^8 + exp(urea)"])
def test_a_wild_typed_formula_is_still_right_on_average(table, kind, text):
    own = Developed(table, kind)
    predicted = own.edit(Draft("formula", dict.fromkeys(formula_terms(text, own.binning), 0), {})).score.predict(table)
    usual = own.card.predict(table)
    assert abs(predicted.mean() - usual.mean()) < 0.1 * usual.std()
    assert predicted[table["age"] < 40].mean() < usual.mean() + 0.1 * usual.std()


def test_a_term_too_large_for_a_float_is_refused(binary):
    with pytest.raises(TermError, match="grows too large"):
        formula_terms("exp(5*age)", binary.binning)
