"""A score for a measured outcome."""

from typing import Any, Self

from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_array, column_or_1d

from fedscore.arrays import Floats
from fedscore.estimators.estimator import ScoreEstimator, column_name, one_column


class ScoreRegressor(RegressorMixin, ScoreEstimator):  # type: ignore[misc]
    """A score in the outcome's own units. The parameters are those of `ScoreEstimator`."""

    def fit(self, X: Any, y: Any, sites: Any = None) -> Self:
        """Develop the score. `X` may hold text and gaps, and `sites` names each row's hospital."""
        y = one_column(y, "y")
        values = check_array(column_or_1d(y, warn=True), dtype=float, ensure_2d=False, input_name="y")
        return self._fit(X, sites, {"kind": "continuous", "column": column_name(y)}, values)

    def predict(self, X: Any) -> Floats:
        """Each patient's predicted value."""
        return self._predict(X)
