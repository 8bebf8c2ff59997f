import numpy as np
import pandas as pd
import pytest

CARD = {"forms": ["card"], "select": "best"}


def response(score, table, name, values):
    """The prediction for one patient as one predictor takes each value."""
    return score.predict(table.iloc[[0] * len(values)].assign(**{name: values}))


def drawn(table, log_odds, seed=0):
    risk = 1 / (1 + np.exp(-np.asarray(log_odds, float)))
    return table.assign(death=(np.random.default_rng(seed + 99).random(len(table)) < risk).astype(int))


def test_a_true_card_is_found_with_its_cuts_and_points(trial, simulated):
    table = simulated(30_000)
    points = 3 * (table["age"] >= 75) + 2 * (table["lactate"] >= 6) + 1 * (table["sex"] == "male")
    score = trial(drawn(table, -2 + 0.6 * points), max_terms=3, max_points=3, **CARD).develop().score
    assert (score.tabulate(table)["points"] == points).all()
    assert score.scale == pytest.approx(0.6, abs=0.03)


@pytest.mark.parametrize(("terms", "variables", "points"), [(1, None, 1), (6, 2, 3), (12, None, 5), (20, 3, 15)])
def test_limits_hold_on_the_whole_front(trial, simulated, terms, variables, points):
    table = simulated(3000)
    front = trial(table, max_terms=terms, max_variables=variables, max_points=points, **CARD).develop().front
    for card in (member.score for member in front):
        assert card.size <= terms and len(card.variables) <= (variables or 7)
        for name in card.variables:
            rows = [row.weight for row in card.terms if name in row.term.variables]
            assert min(rows) == 0 and all(weight.is_integer() for weight in rows)
            assert card.predictors[name].levels or np.abs(np.diff(rows)).max() <= points
        assert card.predict(table).mean() == pytest.approx(table["death"].mean(), abs=1e-3)


def test_points_change_direction_at_most_once(trial, simulated):
    table = simulated(8000)
    score = trial(drawn(table, 2 * np.sin(table["age"] / 3)), **CARD).develop().score
    steps = np.diff(response(score, table, "age", np.arange(30, 100)))
    assert np.count_nonzero(np.diff(np.sign(steps[steps != 0]))) == 1


def test_declared_cuts_and_directions_are_kept(trial, simulated):
    table = drawn(table := simulated(4000), (table["age"] - 67) / 8 + (table["lactate"] - 5) ** 2 - 1)
    declared = {"age": {"cuts": [58, 73]}, "lactate": {"direction": "increasing"}}
    score = trial(table, declared=declared, **CARD).develop().score
    ages = np.arange(30, 100)
    assert list(ages[1:][np.diff(response(score, table, "age", ages)) != 0]) == [58, 73]
    steps = np.diff(response(score, table, "lactate", np.linspace(1, 9, 50)))
    assert steps.min() == 0 < steps.max()


def test_levels_that_act_alike_share_one_row(trial):
    table = pd.DataFrame({"group": np.random.default_rng(0).choice(list("abcdefgh"), 4000)})
    score = trial(drawn(table, 2 * table["group"].isin(list("bdg")) - 1), max_terms=1, **CARD).develop().score
    assert [row.term.levels for row in score.terms if row.weight] == [("b", "d", "g")]


def test_a_continuous_card_adds_round_steps_to_its_base(trial, simulated):
    table = simulated(2000).drop(columns="death")
    table["stay"] = table["age"] / 20 + (table["sex"] == "male") + np.random.default_rng(0).normal(size=2000)
    score = trial(table, "stay", **CARD).develop().score
    given = score.tabulate(table)
    assert given["prediction"].to_numpy() == pytest.approx(score.intercept + given["points"].to_numpy())
    assert given["points"].min() >= 0 and float(f"{score.scale:.2g}") == score.scale
    assert np.std(given["prediction"] - table["stay"]) < 1.03


@pytest.mark.parametrize("interactions", [True, [["sex", "weekend"]], False])
def test_a_pair_of_tests_earns_a_row_only_where_allowed(trial, simulated, interactions):
    table = simulated(4000)
    table = drawn(table, 3 * ((table["sex"] == "female") & (table["weekend"] == "yes")) - 1.5)
    score = trial(table, max_terms=2, interactions=interactions, **CARD).develop().score
    assert ('sex == "female" and weekend == "yes"' in [row.term for row in score.terms]) == bool(interactions)


def test_a_missing_value_that_marks_one_site_earns_nothing_by_default(trial, simulated):
    table = simulated(3000)
    marked = np.arange(3000) % 3 == 0
    table = drawn(table.assign(sodium=table["sodium"].mask(marked)), (table["age"] - 67) / 10 + 2.5 * marked)
    result = trial(table, max_terms=4, **CARD).develop()
    assert "sodium" not in result.score.variables
    assert any("'sodium' is mostly missing at 1 of 3 sites" in note for note in result.validation.notes)
    pooled = trial(table, max_terms=4, missing="informative", baseline="common", **CARD).develop()
    assert "sodium" in pooled.score.variables


def test_a_wide_table_is_narrowed_to_what_matters_however_it_bends(trial):
    generator = np.random.default_rng(0)
    table = pd.DataFrame(generator.normal(size=(3000, 200)).round(2)).add_prefix("x")
    for copy in range(70):
        table[f"x{copy + 1}"] = table["x0"] + 0.1 * table[f"x{copy + 1}"]
    table = drawn(table, 2 * table["x0"] + 0.8 * (table["x199"] ** 2 - 1) + 0.6 * table["x150"])
    assert {"x199", "x150"} <= set(trial(table, **CARD).develop().score.variables)


def test_one_column_under_two_codings_earns_one_row(trial, simulated):
    table = simulated(400)
    table = drawn(table.assign(dose=2 * (table["sex"] == "male")), 3 * (table["sex"] == "male") + table["age"] / 20 - 5)
    for member in trial(table, **CARD).develop().front:
        assert len({"sex", "dose"} & set(member.score.variables)) == 1
