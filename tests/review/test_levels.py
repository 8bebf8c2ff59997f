"""Edits and trees keep a category's order, and its levels with no prediction."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fedscore.development.editing.card_items import card_items
from fedscore.development.editing.refitting import Draft, refit
from fedscore.development.tree import grow_tree
from fedscore.errors import InputError
from fedscore.scores.printing.layout import items


@pytest.fixture(scope="module")
def study(trial):
    random = np.random.default_rng(0)
    grade = random.choice(["I", "II", "III", "other"], 2000)
    ward = random.permutation(np.repeat(["medical", "surgical", "burns"], [1200, 795, 5]))
    eta = (grade == "II") + 2 * (grade == "III") + 1.5 * (ward == "medical") - 2
    table = pd.DataFrame({"grade": grade, "ward": ward, "death": 1 * (eta > random.logistic(size=2000))})
    return trial(table, declared={"grade": {"ordered": True}}, forms=["card"], select="best")


@pytest.mark.parametrize(
    ("direction", "points", "printed"),
    [
        (None, (0, 2, 0, 2), {"I": 0, "II or other": 2, "III": 0}),
        ("increasing", (1, 2, 3, 0), {"I": 1, "II": 2, "III": 3, "other": 0}),
    ],
)
def test_an_edited_card_joins_only_neighbours(study, direction, points, printed):
    result = study.develop()
    grade, ward = card_items(result.score, result.binning)
    (grade := replace(grade, points=points)).check_direction(direction)
    draft = Draft("card", grade.steps(direction) | ward.steps(None), {"grade": direction}, refit=False)
    card = study.consortium().run(refit(study.context(), draft, "card", result.score, None), "", result.binning).score
    assert {label: row.weight for label, row in items(card)[0].rows} == printed
    with pytest.raises(InputError, match="no prediction where ward is burns"):
        card.explain({"ward": "burns"})


def test_a_tree_and_its_card_name_the_level_with_no_prediction(study):
    context = study.context()
    tree = study.consortium().run(grow_tree(context), "", context.binning)
    for text in (str(tree), str(tree.card())):
        assert "There is no prediction where ward is burns" in text
        assert text.count("burns") == 1
