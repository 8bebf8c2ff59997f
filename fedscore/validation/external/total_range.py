"""How far a score's total can go."""

from collections.abc import Mapping

import numpy as np

from fedscore.scores.score import Score
from fedscore.scores.structure.enumeration import attainable
from fedscore.terms.intervals import Intervals


def total_range(score: Score, ranges: Mapping[str, tuple[float, float] | None]) -> tuple[float, float] | None:
    """Bounds on Σ weight × term, if it has any. `ranges` stand in for those that the score lacks."""
    if score.has_points:
        totals = attainable(score)
        return totals[0], totals[-1]
    held = {
        name: each.model_copy(update={"fitted": each.fitted or each.range or ranges.get(name)})
        for name, each in score.predictors.items()
    }
    bounds = Intervals(held).bounds
    ends = [sorted(each.weight * end for end in bounds(each.term)) for each in score.weighted_terms if each.weight]
    low, high = (sum(each[side] for each in ends) for side in (0, 1))
    return (low, high) if np.isfinite([low, high]).all() else None
