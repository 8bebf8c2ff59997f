"""A score for an outcome in ordered grades."""

from typing import Any, Self, cast
from warnings import warn

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin

from fedscore.arrays import Floats
from fedscore.errors import FedscoreWarning, InputError
from fedscore.estimators.classifier import read_classes
from fedscore.estimators.docstrings import with_shared_passages
from fedscore.estimators.estimator import ScoreEstimator, column_name, one_column
from fedscore.scores.links import Grades
from fedscore.study.spelling import as_text


@with_shared_passages
class ScoreOrdinal(ClassifierMixin, ScoreEstimator):  # type: ignore[misc]
    """A proportional-odds score for an outcome in ordered grades, as a scikit-learn classifier.

    It searches for points cards or short formulas of every size, and recommends one by cross-validation. One total
    gives the probability of every grade.

    $notes

    Parameters
    ----------
    form : {"card", "formula", "linear"}, default="card"
        A points card, a formula, or a proportional-odds regression on every column.
    $parameters

    Attributes
    ----------
    grades_ : ndarray
        The grades in rising order, which the score and `thresholds_` follow.
    classes_ : ndarray
        The same grades sorted, as scikit-learn's metrics expect the columns of `predict_proba`.
    thresholds_ : ndarray
        The log odds of reaching each of `grades_` but the lowest are the score's weighted terms less these.
    $attributes

    Examples
    --------
    >>> import pandas as pd
    >>> from sklearn.datasets import load_diabetes
    >>> import fedscore
    >>> X, progression = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    >>> X, y = X[["bmi", "bp", "s5"]], pd.qcut(progression, 3, labels=["slow", "moderate", "fast"])
    >>> model = fedscore.ScoreOrdinal(max_size=4).fit(X, y)
    >>> model.grades_.tolist(), model.classes_.tolist()
    (['slow', 'moderate', 'fast'], ['fast', 'moderate', 'slow'])
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # One ordered score cannot tell apart classes that have no order.
        tags.classifier_tags.poor_score = True
        return tags

    def fit(self, X: Any, y: Any, sites: Any = None, sample_weight: Any = None) -> Self:
        """Develop the score.

        Parameters
        ----------
        $X
        y : column of shape (n_patients,)
            The grades: numbers, or an ordered category such as pandas' Categorical or polars' Enum. With
            `epsilon`, prefer the category: the numbers that occur are taken as public, however rare.
        $sites
        $sample_weight

        Returns
        -------
        ScoreOrdinal
            The estimator itself, fitted.

        Examples
        --------
        >>> fedscore.ScoreOrdinal("linear").fit(X, y).coef_.round(2).to_dict()
        {'bmi': 0.17, 'bp': 0.03, 's5': 1.78}
        """
        y = one_column(y, "y")
        # Which grades occur is a fact about the rows, so a private fit keeps all that the type declares.
        private = self.epsilon is not None
        self.classes_, grades = read_classes(y, declared=private)
        self.grades_ = self.classes_
        if getattr(getattr(y, "dtype", None), "ordered", False):
            ordered = pd.Categorical(y) if private else pd.Categorical(y).remove_unused_categories()
            self.grades_, grades = ordered.categories.to_numpy(), ordered.codes
        elif isinstance(self.classes_[0], str) and len(self.classes_) > 2:
            # scikit-learn requires that a bare array of text be taken, with its classes sorted.
            if not isinstance(y, np.ndarray):
                raise InputError("y holds text, which has no order; give numbers, an ordered Categorical or an Enum")
            warn(f"The grades are taken as {' < '.join(self.classes_)}.", FedscoreWarning, stacklevel=2)
        declared = {"kind": "ordinal", "column": column_name(y), "levels": list(map(as_text, self.grades_.tolist()))}
        return self._fit(X, sites, declared, grades.astype(float), sample_weight=sample_weight)

    def predict_proba(self, X: Any, sites: Any = None) -> Floats:
        """Predict the probability of each grade.

        Parameters
        ----------
        $X
        $own_sites

        Returns
        -------
        ndarray of shape (n_patients, n_grades)
            The columns follow `classes_`, not `grades_`.

        Examples
        --------
        >>> pd.DataFrame(model.predict_proba(X[:2]), columns=model.classes_)[model.grades_].round(1)
           slow  moderate  fast
        0   0.0       0.2   0.8
        1   0.7       0.2   0.1
        """
        fitted = self._by_site(X, sites, lambda link, eta: cast(Grades, link).probabilities(eta))
        # A grade that only patients of weight 0 had is not among the score's.
        by_grade, names = np.zeros((len(fitted), len(self.grades_))), list(map(as_text, self.grades_.tolist()))
        by_grade[:, np.isin(names, cast(Grades, self.model_.link).grades)] = fitted
        return by_grade[:, np.argsort(self.grades_)]

    def predict(self, X: Any, sites: Any = None) -> NDArray[Any]:
        """Predict the likeliest grade.

        Parameters
        ----------
        $X
        $own_sites

        Returns
        -------
        ndarray of shape (n_patients,)
            One of `classes_` for each patient.

        Examples
        --------
        >>> model.predict(X[:2]).tolist()
        ['fast', 'slow']
        """
        likeliest = self.predict_proba(X, sites).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    @property
    def thresholds_(self) -> Floats:
        """The log odds of reaching each of `grades_` but the lowest are the score's weighted terms less these."""
        return np.subtract(cast(Grades, self.model_.link).thresholds, self.intercept_, dtype=float)
