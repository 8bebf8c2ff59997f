"""A score for a yes/no outcome."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import assert_all_finite, column_or_1d

from fedscore.arrays import Floats, Integers
from fedscore.data.meaning.events import plain_events
from fedscore.errors import InputError
from fedscore.estimators.docstrings import with_shared_passages
from fedscore.estimators.estimator import ScoreEstimator, column_name, one_column
from fedscore.study.spelling import as_text


@with_shared_passages
class ScoreClassifier(ClassifierMixin, ScoreEstimator):  # type: ignore[misc]
    """A clinical risk score for a yes/no outcome, as a scikit-learn classifier.

    It searches for points cards or short formulas of every size, recommends one by cross-validation, and calibrates it.
    The score gives the risk of the second of `classes_`, unless the first is plainly the event: "died" beside
    "survived", or 0 in a column named CNSR.

    $notes

    Parameters
    ----------
    form : {"card", "formula", "linear"}, default="card"
        A points card, a formula, or a logistic regression on every column.
    $parameters

    Attributes
    ----------
    classes_ : ndarray of shape (2,)
        The sorted classes.
    $attributes

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> import fedscore
    >>> X, benign = load_breast_cancer(return_X_y=True, as_frame=True)
    >>> X, y = X[["worst radius", "worst texture", "worst smoothness"]], (1 - benign).rename("malignancy")
    >>> model = fedscore.ScoreClassifier(max_size=3).fit(X, y)
    >>> print(model.model_)
    Risk of malignancy: a card of 3 terms on ...
    >>> round(model.validation_.cross_validation.within_site["auc"].value, 2)
    0.96

    With differential privacy:

    >>> private = fedscore.ScoreClassifier(max_size=3, epsilon=8).fit(X, y)
    >>> private.validation_.privacy
    Guarantee(epsilon=8.0, delta=1e-06, simulated=False)
    """

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: Any, y: Any, sites: Any = None, sample_weight: Any = None) -> Self:
        """Develop the score.

        Parameters
        ----------
        $X
        y : column of shape (n_patients,)
            The outcome, with two classes and no missing value.
        $sites
        $sample_weight

        Returns
        -------
        ScoreClassifier
            The estimator itself, fitted.

        Examples
        --------
        >>> hospital = ["north"] * 300 + ["south"] * 269
        >>> fedscore.ScoreClassifier(max_size=2).fit(X, y, sites=hospital).validation_.sites
        2
        """
        y = one_column(y, "y")
        self.classes_, places = read_classes(y, declared=self.epsilon is not None)
        if len(self.classes_) > 2:
            raise InputError(f"Only binary classification is supported. y has {len(self.classes_)} classes.")
        name, labels = column_name(y), list(map(as_text, self.classes_.tolist()))
        self._event = 0 if plain_events(name, labels) == labels[:1] else 1
        declared = {
            "kind": "binary",
            "column": name,
            "event": labels[self._event],
            "non_event": labels[1 - self._event],
        }
        return self._fit(X, sites, declared, (places == self._event).astype(float), sample_weight=sample_weight)

    def predict_proba(self, X: Any, sites: Any = None) -> Floats:
        """Predict the probability of each class.

        Parameters
        ----------
        $X
        $own_sites

        Returns
        -------
        ndarray of shape (n_patients, 2)
            The probability of each of `classes_`.

        Examples
        --------
        >>> model.predict_proba(X.iloc[[0, 20]]).round(1)
        array([[0., 1.],
               [1., 0.]])
        """
        risk = self._predict(X, sites)
        return np.column_stack([1 - risk, risk] if self._event else [risk, 1 - risk])

    def predict(self, X: Any, sites: Any = None) -> NDArray[Any]:
        """Predict the likelier class.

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
        >>> model.predict(X.iloc[[0, 20]])
        array([1, 0])
        """
        likelier = np.where(self._predict(X, sites) > 0.5, self._event, 1 - self._event)
        return np.asarray(self.classes_[likelier])


def read_classes(y: Any, *, declared: bool) -> tuple[NDArray[Any], Integers]:
    """The sorted classes, and each patient's place among them. If `declared`, a categorical type's all count."""
    labels = column_or_1d(y, warn=True)
    if (missing := pd.isna(labels)).any():
        raise InputError(f"y contains NaN: the outcome is missing at position {int(missing.argmax())}")
    assert_all_finite(labels, input_name="y")
    check_classification_targets(labels)
    categorical = declared and isinstance(getattr(y, "dtype", None), pd.CategoricalDtype)
    classes = np.unique(y.dtype.categories.to_numpy() if categorical else labels)
    if len(classes) < 2:
        raise InputError("y has only one class, so nothing can be predicted")
    return classes, np.searchsorted(classes, labels)
