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
from fedscore.estimators.estimator import ScoreEstimator, column_name, one_column
from fedscore.scores.links import Grades
from fedscore.study.spelling import as_text


class ScoreOrdinal(ClassifierMixin, ScoreEstimator):  # type: ignore[misc]
    """A proportional-odds score. The parameters are those of `ScoreEstimator`.

    Attributes
    ----------
    grades_ : the grades in rising order, which the score and `thresholds_` follow
    classes_ : the same grades sorted, as scikit-learn's metrics expect the columns of `predict_proba`
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        # One ordered score cannot tell apart classes that have no order.
        tags.classifier_tags.poor_score = True
        return tags

    def fit(self, X: Any, y: Any, sites: Any = None) -> Self:
        """Develop the score. `y` holds numbers, or is an ordered category: pandas' Categorical or polars' Enum."""
        y = one_column(y, "y")
        self.classes_, grades = read_classes(y)
        self.grades_ = self.classes_
        if getattr(getattr(y, "dtype", None), "ordered", False):
            ordered = pd.Categorical(y).remove_unused_categories()
            self.grades_, grades = ordered.categories.to_numpy(), ordered.codes
        elif isinstance(self.classes_[0], str) and len(self.classes_) > 2:
            # scikit-learn requires that a bare array of text be taken, with its classes sorted.
            if not isinstance(y, np.ndarray):
                raise InputError("y holds text, which has no order; give numbers, an ordered Categorical or an Enum")
            warn(f"The grades are taken as {' < '.join(self.classes_)}.", FedscoreWarning, stacklevel=2)
        declared = {"kind": "ordinal", "column": column_name(y), "levels": list(map(as_text, self.grades_.tolist()))}
        return self._fit(X, sites, declared, grades.astype(float))

    def predict_proba(self, X: Any) -> Floats:
        """For each patient, the probability of each of `classes_`."""
        eta = self._linear_predictor(X)
        return cast(Grades, self.model_.link).probabilities(eta)[:, np.argsort(self.grades_)]

    def predict(self, X: Any) -> NDArray[Any]:
        """The likeliest grade."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likeliest])

    @property
    def thresholds_(self) -> Floats:
        """The log odds of reaching each of `grades_` but the lowest are the score's weighted terms less these."""
        return np.subtract(cast(Grades, self.model_.link).thresholds, self.intercept_, dtype=float)
