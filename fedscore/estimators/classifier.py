"""A score for a yes/no outcome."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, column_or_1d

from fedscore.arrays import Floats, Integers
from fedscore.errors import InputError
from fedscore.estimators.estimator import ScoreEstimator, column_name, one_column
from fedscore.study.spelling import as_text


class ScoreClassifier(ClassifierMixin, ScoreEstimator):  # type: ignore[misc]
    """A risk score. It predicts the second of `classes_`, and names it. The parameters are `ScoreEstimator`'s."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any, sites: Any = None) -> Self:
        """Develop the score. `X` may hold text and gaps, and `sites` names each row's hospital."""
        y = one_column(y, "y")
        self.classes_, events = read_classes(y)
        if len(self.classes_) > 2:
            raise InputError(f"Only binary classification is supported. y has {len(self.classes_)} classes.")
        non_event, event = ([as_text(label)] for label in self.classes_.tolist())
        declared = {"kind": "binary", "column": column_name(y), "event": event, "non_event": non_event}
        return self._fit(X, sites, declared, events.astype(float))

    def predict_proba(self, X: Any) -> Floats:
        """For each patient, the probability of no event and then the risk."""
        risk = self._predict(X)
        return np.column_stack([1 - risk, risk])

    def predict(self, X: Any) -> NDArray[Any]:
        """The likelier class."""
        likelier = (self._predict(X) > 0.5).astype(int)
        return np.asarray(self.classes_[likelier])


def read_classes(y: Any) -> tuple[NDArray[Any], Integers]:
    """The sorted classes, and each patient's place among them."""
    labels = column_or_1d(y, warn=True)
    if (gaps := pd.isna(labels)).any():
        raise InputError(f"y contains NaN: the outcome is missing at position {int(gaps.argmax())}")
    assert_all_finite(labels, input_name="y")
    check_classification_targets(labels)
    classes, places = np.unique(labels, return_inverse=True)
    if len(classes) < 2:
        raise InputError("y has only one class, so nothing can be predicted")
    return classes, places
