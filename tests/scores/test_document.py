"""A reader who has only the printed text must get what `predict` gives."""

import itertools
import math
import re

import numpy as np
import pandas as pd
import pytest

from fedscore import ScoreClassifier, ScoreRegressor
from fedscore.scores.score import Score

pytestmark = pytest.mark.filterwarnings("ignore::fedscore.errors.FedscoreWarning")

NUMBER = r"(-?[\d.]+)"
ANSWERS = {
    f"under {NUMBER}": lambda x, high: x < high,
    f"{NUMBER} or more": lambda x, low: x >= low,
    f"{NUMBER} to under {NUMBER}": lambda x, low, high: low <= x < high,
    f"{NUMBER} to {NUMBER}": lambda x, low, high: low <= x <= high,
    NUMBER: lambda x, only: x == only,
}


def cells(paragraph):
    return [re.split(r"\s{3,}", line[2:]) for line in paragraph.splitlines()[1:]]


def is_true(answer, value):
    if answer in ("not measured", "measured") or value is None:
        return answer == ("not measured" if value is None else "measured")
    for pattern, test in ANSWERS.items():
        if found := re.fullmatch(pattern, answer):
            return test(float(value), *map(float, found.groups()))
    return str(value).lower() in answer.split(" or ")


def read_card(text, patient):
    """The total, and the rows that are true under each item."""
    _, table, rule, *_ = text.split("\n\n")
    typical = dict(
        each.rsplit(" ", 1) for found in re.findall(r"counts as: (.*)\.$", rule) for each in found.split("; ")
    )
    total, true, name = 0, {}, None
    for item, answer, points in cells(table):
        name = item or name
        value = typical.get(name) if pd.isna(patient[name]) else patient[name]
        true[name] = true.get(name, 0) + is_true(answer, value)
        total += float(points) * is_true(answer, value)
    return total, true


def read_formula(text, patient):
    _, formula, table, *_ = text.split("\n\n")
    values = {}
    for name, typical, *held in cells(table):
        values[name] = typical if pd.isna(patient[name]) else patient[name]
        if held:
            low, high = map(float, held[0].split(" to "))
            values[name] = min(max(float(values[name]), low), high)
        else:
            values[name] = str(values[name]).lower()
    x, risk = (part.split(" = ", 1)[1] for part in re.split(r"\n(?=  risk)", formula))
    names = "|".join(f'`{re.escape(name)}`|(?<![\\w"]){re.escape(name)}(?![\\w"(])' for name in values)
    x = re.sub(names, lambda found: f"({values[found[0].strip('`')]!r})", " ".join(x.split()))
    known = {"log": math.log, "exp": math.exp, "sqrt": math.sqrt, "square": lambda x: x * x}
    return eval(risk, known | {"x": eval(x, known)})


@pytest.fixture(scope="module")
def cohort():
    generator, count = np.random.default_rng(1), 2500
    table = pd.DataFrame(
        {
            "âge": generator.normal(65, 12, count).round(),
            "N": generator.poisson(1.2, count),
            "O2 sat (%)": generator.normal(94, 3, count).round(1),
            "exp": 1 + generator.random(count) / 1000,
            "class": generator.choice(["a", "b", "c"], count),
            "frail": generator.random(count) < 0.3,
        }
    )
    odds = 0.06 * (table["âge"] - 65) + 0.7 * table["N"] - 0.2 * (table["O2 sat (%)"] - 94) + 2500 * (table["exp"] - 1)
    odds += 1.2 * (table["class"] == "c") + table["frail"] - 3.5
    gaps = generator.random(count) < 0.15
    table.loc[gaps, "O2 sat (%)"] = np.nan
    odds += 1.5 * gaps
    return table, odds, generator.random(count) < 1 / (1 + np.exp(-odds))


def on_cut_points(score, table):
    """Real patients, each with one value moved onto a constant of the score, beside it, or taken away."""
    rows, patients = [], itertools.cycle(table.to_dict("records"))
    for name in score.variables:
        parts = [part for row in score.terms if name in row.term.variables for part in row.term.walk()]
        cuts = {part.value for part in parts if part.op == "number"} | {*(score.predictors[name].fitted or ())}
        step = 1 if score.predictors[name].whole else 1e-9
        near = [cut + move for cut in cuts for move in (-step, 0, step) if not score.predictors[name].levels]
        rows += [next(patients) | {name: value} for value in [*near, None]]
    return rows + list(itertools.islice(patients, 100))


@pytest.mark.parametrize("missing", ["typical", "informative"])
def test_a_printed_card_equals_predict(cohort, missing):
    table, _, events = cohort
    card = ScoreClassifier(select="best", missing=missing).fit(table, events).model_
    assert len(card.variables) == 6
    assert bool(card.scored_when_missing) == (missing == "informative")
    text, patients = card.export("text"), on_cut_points(card, table)
    risks = {float(row[0]): row[1] for row in (line.split() for line in text.split("\n\n")[-1].splitlines()[1:])}
    for patient, scored in zip(patients, card.tabulate(pd.DataFrame(patients)).itertuples(), strict=True):
        total, true = read_card(text, patient)
        assert set(true.values()) == {1}
        assert total == scored.points
        assert float(risks[total].strip("<>%")) == pytest.approx(100 * scored.risk, abs=0.1)
    assert not re.search(r"\.", "".join(re.findall(r"(?m)^  (?:âge|N) .*(?:\n   .*)*", text)))


def test_a_continuous_card_adds_up_to_the_prediction(cohort):
    table, values, _ = cohort
    card = ScoreRegressor(select="best").fit(table, values).model_
    text, patients = str(card), on_cut_points(card, table)
    base = float(re.search(f"Prediction = {NUMBER} ", text)[1])
    read = [base + read_card(text, patient)[0] for patient in patients]
    np.testing.assert_allclose(read, card.predict(pd.DataFrame(patients)), atol=1e-12)


@pytest.mark.parametrize("missing", ["typical", "imputed"])
def test_a_printed_formula_equals_predict(cohort, missing):
    table, _, events = cohort
    formula = ScoreClassifier(form="formula", select="best", missing=missing).fit(table, events).model_
    # An imputation's equations are not printed.
    patients = [each for each in on_cut_points(formula, table) if missing == "typical" or pd.Series(each).notna().all()]
    assert patients
    read = [read_formula(str(formula), patient) for patient in patients]
    np.testing.assert_allclose(read, formula.predict(pd.DataFrame(patients)), rtol=1e-9)


def test_the_text_is_ascii_but_for_the_users_own_names(score):
    assert str(score).replace("âge", "").isascii()


def test_the_text_defines_derived_predictors_and_catch_alls(score):
    assert "bmi = weight/height^2." in str(score)
    assert "counts as rest." in str(score)


def test_a_test_of_two_values_gets_every_total_that_it_can_reach():
    terms = [{"term": "pulse > sbp", "weight": 2}, {"term": "pulse/sbp >= 1.4", "weight": 3}]
    card = Score(outcome="shock", form="card", intercept=-2, terms=terms, predictors={"pulse": {}, "sbp": {}})
    assert {"0", "2", "5"} <= {line.split()[0] for line in str(card).split("\n\n")[-1].splitlines()}


def test_a_name_cannot_command_the_terminal(scores):
    assert "\x1b" not in str(scores["card"].model_copy(update={"outcome": "\x1b[2J"}))
