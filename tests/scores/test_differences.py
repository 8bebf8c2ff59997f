"""What is shown of the differences between two scores."""

import math

from fedscore.scores.printing.differences import change_phrases, effect_sentences, marked_differences
from fedscore.scores.printing.document import Formula, Table
from fedscore.scores.risk_bands import Band
from fedscore.scores.score import Score

PREDICTORS = {"age": {"typical": 60}, "pulse": {"typical": 80}, "urea": {"typical": 5}}


def card(intercept=-3, **rows):
    terms = [{"term": term, "weight": weight} for term, weight in rows.items()]
    return Score(outcome="death", form="card", intercept=intercept, scale=0.3, terms=terms, predictors=PREDICTORS)


def table(blocks, role):
    return next(block.rows for block in blocks if isinstance(block, Table) and block.role == role)


def test_two_tables_of_risks_stand_side_by_side_in_the_order_of_their_totals():
    old, new = card(**{"age >= 70": 2, "pulse >= 100": 9}), card(-2, **{"age >= 70": 2, "pulse >= 100": 10})
    blocks = marked_differences(old, new, ("old", "new"))
    header, *rows = table(blocks, "risks")

    def risks(intercept, totals):
        shown = {total: f"{1 / (1 + math.exp(-intercept - 0.3 * total)):.1%}" for total in totals}
        return tuple(shown.get(total, "") for total in (0, 2, 9, 10, 11, 12))

    assert header == ("total", "risk, old", "risk, new")
    assert list(zip(*rows, strict=True)) == [
        ("0", "2", "9", "10", "11", "12"),
        risks(-3, (0, 2, 9, 11)),
        risks(-2, (0, 2, 10, 12)),
    ]
    assert [(row[0], row[1], row[-1]) for row in table(blocks, "marked")[1:] if row[2] != "not measured"] == [
        ("", "age", "2"),
        ("-", "pulse", "9"),
        ("+", "pulse", "10"),
    ]


def marks(old, new):
    found = set()
    for block in marked_differences(old, new, ("a", "b")):
        lines = [block] if isinstance(block, str) else block.lines if isinstance(block, Formula) else block.rows
        found |= {line[0] for line in lines}
    return found & {"-", "+"}


def test_any_two_scores_can_be_compared_and_only_what_differs_is_marked(score, scores):
    assert change_phrases(score, score) == []
    assert marks(score, score) == set()
    assert marks(score, scores["formula" if score.has_points else "card"]) == {"-", "+"}


def test_the_phrases_name_what_was_done():
    old = card(**{"age >= 70": 2, "pulse >= 100": 1, "age >= 70 and pulse >= 100": 1})
    assert change_phrases(old, card(-1, **{"age >= 75": 2, "urea >= 9": 1})) == [
        "drops pulse",
        "adds urea",
        "changes the rows of age",
        "drops “age >= 70 and pulse >= 100”",
    ]
    assert change_phrases(card(**{"age >= 70": 2}), card(**{"age >= 70": 3})) == ["changes the points of age"]


def test_a_card_with_the_same_rows_says_whether_its_risks_and_bands_move():
    def banded(intercept):
        bands = [Band(name="low"), Band(name="high", from_risk=0.2)]
        return card(intercept, **{"age >= 70": 2, "pulse >= 100": 9}).with_bands(bands)

    assert effect_sentences(banded(-3), banded(-3)) == []
    assert effect_sentences(banded(-3), banded(-2.9)) == ["The risk for a total changes."]
    # At -1.9, two points give a risk of 21%.
    assert "bands change" in effect_sentences(banded(-3), banded(-1.9))[1]
