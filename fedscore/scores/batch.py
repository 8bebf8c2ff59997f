"""The totals of several scores on the same patients."""

from collections.abc import Sequence
from functools import cached_property

from fedscore.arrays import Columns, Floats, Integers
from fedscore.scores.score import Score
from fedscore.scores.weighted_sums import WeightedSums


class Scores:
    """Several scores computed in one pass, so that a term that they share is computed once."""

    def __init__(self, scores: Sequence[Score]) -> None:
        self._scores = scores

    @cached_property
    def _sums(self) -> WeightedSums:
        return WeightedSums([score.weighted_sum for score in self._scores])

    def totals(self, columns: Columns, rows: Integers) -> Floats:
        """Σ weight × term, a line a score."""
        return self._sums.totals(columns, rows)

    def linear_predictors(self, columns: Columns, rows: Integers, *, as_fitted: bool = False) -> Floats:
        """What each score's link is applied to, a line a score. `as_fitted` leaves any competing hazard out."""
        values = self.totals(columns, rows)
        for line, score in enumerate(self._scores):
            if as_fitted:
                values[line] = score.intercept + score.scale * values[line]
            else:
                values[line] = score.linear_predictor(values[line], score.competing_totals(columns, rows))
        return values
