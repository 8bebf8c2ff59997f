"""A card's rows for "not measured", gaps that mark a hospital, and predictors that most sites hardly measure."""

import re

import numpy as np
import pytest


def printed_points(card):
    """For each variable, the printed answers with their points."""
    found = {}
    for line in str(card).split("\n\n")[1].splitlines()[1:]:
        *title, answer, points = re.split(r"\s{2,}", line.strip())
        rows = found.setdefault(title[0], {}) if title else next(reversed(found.values()))
        rows[answer] = int(points)
    return found


def by_hand(rows, value):
    if np.isnan(value):
        return rows["not measured"]
    starts = {answer: -np.inf if answer.startswith("under") else answer.split()[0] for answer in rows}
    return [rows[answer] for answer, start in starts.items() if start != "not" and value >= float(start)][-1]


@pytest.mark.parametrize(
    ("gaps", "epsilon"), [("at random", None), ("in the well", None), ("at a site", None), ("in the well", 4)]
)
def test_a_card_adds_up_by_hand_and_suits_both_groups(draw, developed, observed_over_expected, gaps, epsilon):
    table = draw(gaps=gaps)
    card = developed(table, form="card", max_terms=8, epsilon=epsilon).score
    assert card.size <= 8
    np.testing.assert_allclose(observed_over_expected(card, table), 1, atol=0.1)
    patients, printed = table[:60].assign(sign=table["sign"].mask(table.index % 4 == 0)), printed_points(card)
    totals = [sum(by_hand(rows, patient[name]) for name, rows in printed.items()) for _, patient in patients.iterrows()]
    assert card.tabulate(patients)["points"].tolist() == totals


def test_a_variable_that_nobody_lacked_gets_its_mean_points(draw, developed):
    table = draw(gaps="none", count=6000)
    card = developed(table.assign(lab=1.0 * (table["lab"] > -0.3)), form="card", max_terms=4).score
    absent, present, unmeasured = printed_points(card)["lab"].values()
    assert card.predictors["lab"].typical == 1
    assert absent < unmeasured < present
    (lab,) = (each for each in card.explain({"sign": 0, "other": 0}).contributions if each.item == "lab")
    assert (lab.answer, lab.points) == ("not measured", unmeasured)


def test_scattered_gaps_earn_what_their_outcomes_show(draw, developed, observed_over_expected):
    table = draw(gaps="none", count=9000)
    table["lab"] = table["lab"].mask(table["lab"] + np.random.default_rng(1).normal(size=len(table)) < -0.5)
    card = developed(table, form="card", max_terms=8).score
    np.testing.assert_allclose(observed_over_expected(card, table), 1, atol=0.1)


@pytest.mark.parametrize(
    ("form", "baseline", "epsilon"),
    [("card", "site", None), ("card", "common", None), ("card", "site", 4), ("linear", "site", None)],
)
def test_a_gap_that_marks_a_hospital_earns_nothing_for_it(draw, developed, form, baseline, epsilon):
    table = draw(gaps="at a site", count=9000, site_effect=1.5)
    result = developed(table, form=form, baseline=baseline, epsilon=epsilon)
    assert "lab" in result.score.variables
    assert any("'lab'" in note and "nothing for showing which site" in note for note in result.validation.notes)
    measured = table.dropna()
    hidden = result.score.predict(measured.assign(lab=np.nan))
    assert hidden.mean() == pytest.approx(result.score.predict(measured).mean(), rel=0.12)


@pytest.mark.parametrize("epsilon", [None, 4])
def test_what_most_sites_hardly_measure_is_left_out_unless_required(draw, developed, epsilon):
    table = draw(gaps="none", count=9000)
    table["lab"] = table["lab"].where((table["site"] == "a") | (table.index % 31 == 0))
    result = developed(table, form="card", max_terms=6, epsilon=epsilon)
    assert not any("lab" in each.score.variables for each in result.front.members)
    assert any(
        note.startswith("'lab' is mostly missing at") and "`required`" in note for note in result.validation.notes
    )
    assert "lab" in developed(table, form="card", max_terms=6, required=["lab"], epsilon=epsilon).score.variables
