import pytest

from fedscore import ScoreClassifier


@pytest.mark.parametrize("offset", [1e7, 1.23456789e8, 1e9, 1e10])
def test_a_huge_offset_leaves_a_weight_as_it_was(simulated, offset):
    table = simulated(800)
    x, y = table[["age", "lactate"]], table["death"]
    moved = ScoreClassifier("linear").fit(x.assign(lactate=x["lactate"] + offset), y)
    assert list(moved.coef_) == pytest.approx(list(ScoreClassifier("linear").fit(x, y).coef_), rel=1e-4)
