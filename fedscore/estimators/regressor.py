"""A score for a measured outcome."""

from typing import Any, Self

from sklearn.base import RegressorMixin
from sklearn.utils.validation import check_array, column_or_1d

from fedscore.arrays import Floats
from fedscore.estimators.docstrings import with_shared_passages
from fedscore.estimators.estimator import ScoreEstimator, column_name, one_column


@with_shared_passages
class ScoreRegressor(RegressorMixin, ScoreEstimator):  # type: ignore[misc]
    """A score for a continuous outcome, in the outcome's own units, as a scikit-learn regressor.

    It searches for points cards or short formulas of every size by least squares, and recommends one by
    cross-validation.

    $notes

    Parameters
    ----------
    form : {"card", "formula", "linear"}, default="card"
        A points card, a formula, or a linear regression on every column.
    $parameters

    Attributes
    ----------
    $attributes

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> import fedscore
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    >>> X = X[["bmi", "bp", "s5"]]
    >>> model = fedscore.ScoreRegressor(max_size=4).fit(X, y.rename("progression"))
    >>> print(model.model_)
    Predicted progression: a card of ...
    """

    def fit(self, X: Any, y: Any, sites: Any = None, sample_weight: Any = None) -> Self:
        """Develop the score.

        Parameters
        ----------
        $X
        y : column of shape (n_patients,)
            The outcome, as numbers with no missing value.
        $sites
        $sample_weight

        Returns
        -------
        ScoreRegressor
            The estimator itself, fitted.

        Examples
        --------
        >>> fedscore.ScoreRegressor("linear").fit(X, y).coef_.round(1).to_dict()
        {'bmi': 6.5, 'bp': 0.9, 's5': 49.6}
        """
        y = one_column(y, "y")
        values = check_array(column_or_1d(y, warn=True), dtype=float, ensure_2d=False, input_name="y")
        return self._fit(
            X, sites, {"kind": "continuous", "column": column_name(y)}, values, sample_weight=sample_weight
        )

    def predict(self, X: Any, sites: Any = None) -> Floats:
        """Predict the outcome.

        Parameters
        ----------
        $X
        $own_sites

        Returns
        -------
        ndarray of shape (n_patients,)
            The predictions, held within the training outcomes' range as rounded outward.

        Examples
        --------
        >>> model.predict(X[:2]).round(-1)
        array([240., 100.])
        """
        return self._predict(X, sites)
