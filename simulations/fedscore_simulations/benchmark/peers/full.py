"""Models on every predictor, with no limit on size, and the lasso."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from lifelines import CoxPHFitter
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge, lars_path
from sklearn.preprocessing import SplineTransformer, StandardScaler

from fedscore.arrays import Floats
from fedscore_simulations.benchmark.datasets import Sample
from fedscore_simulations.benchmark.peers.preparing import LARGE, is_text, numeric
from fedscore_simulations.benchmark.trial import Answer

_KNOTS = [0.05, 0.35, 0.65, 0.95]
"""The quantiles that Harrell recommends for four knots."""


def regression(train: Sample, test: Sample, *, splines: bool = False) -> Answer:
    """Logistic, linear or (cause-specific) Cox regression with a light ridge; with `splines`, on four knots."""
    seen, unseen = numeric(train, test, reference=True)
    blocks = []
    for label, values in seen.items():
        column, knots = np.c_[np.r_[values, unseen[label]]], np.unique(np.quantile(values, _KNOTS))
        if splines and values.nunique() > 10 and len(knots) > 2:
            basis = SplineTransformer(degree=2, knots=np.c_[knots], extrapolation="linear", include_bias=False)
            column = basis.fit_transform(column)
        blocks.append(column)
    x, new = _standardised(*np.split(np.hstack(blocks), [len(seen)]))
    if train.time is None:
        model = LogisticRegression(max_iter=2000) if train.task == "binary" else Ridge()
        return Answer(_predicted(model.fit(x, train.y), new))
    rows = pd.DataFrame(x).assign(time=train.time.to_numpy(), event=train.y.to_numpy() == 1)
    # Full steps can diverge on a skewed predictor.
    cox = CoxPHFitter(penalizer=0.01).fit(rows, "time", "event", fit_options={"step_size": 0.5})
    return Answer(new @ cox.params_.to_numpy())


def explainable_boosting(train: Sample, test: Sample) -> Answer:
    """InterpretML's EBM, which reads text and missing values itself."""
    from interpret import glassbox

    kind = glassbox.ExplainableBoostingClassifier if train.task == "binary" else glassbox.ExplainableBoostingRegressor
    types = ["nominal" if is_text(values) else "continuous" for _, values in train.x.items()]
    model = kind(feature_types=types, outer_bags=4 if len(train.y) > LARGE else 8, n_jobs=1, random_state=0)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Missing values detected")
        return Answer(_predicted(model.fit(train.x, train.y), test.x))


def gradient_boosting(train: Sample, test: Sample) -> Answer:
    """The size and number of trees are chosen on 15% of the training rows; then all of them are fitted."""
    x, new = (each.to_numpy() for each in numeric(train, test))
    kind = HistGradientBoostingClassifier if train.task == "binary" else HistGradientBoostingRegressor
    fixed = {"learning_rate": 0.04, "max_features": 0.3, "l2_regularization": 1, "random_state": 0}
    stopping = {"early_stopping": True, "max_iter": 1500, "validation_fraction": 0.15, "n_iter_no_change": 30}
    tried = (kind(max_leaf_nodes=leaves, **fixed, **stopping).fit(x, train.y) for leaves in (4, 12, 31))
    best = max(tried, key=lambda model: model.validation_score_[-1])
    final = kind(max_leaf_nodes=best.max_leaf_nodes, max_iter=best.n_iter_, early_stopping=False, **fixed)
    return Answer(_predicted(final.fit(x, train.y), new))


def lasso(train: Sample, test: Sample, *, variables: int, refit: bool = False) -> Answer:
    """The least penalised point of the lasso's path within so many predictors; with `refit`, least squares on them."""
    seen, unseen = numeric(train, test, reference=True)
    x, new = _standardised(seen.to_numpy(), unseen.to_numpy())
    path = lars_path(x, (train.y - train.y.mean()).to_numpy(), method="lasso")[2].T
    asked = [seen.columns[weights != 0].get_level_values(0).nunique() for weights in path]
    last = max(step for step, count in enumerate(asked) if count <= variables)
    kept, about = path[last] != 0, {"variables": float(asked[last])}
    if refit:
        return Answer(LinearRegression().fit(x[:, kept], train.y).predict(new[:, kept]), about)
    return Answer(train.y.mean() + new @ path[last], about)


def _standardised(seen: Floats, unseen: Floats) -> tuple[Floats, Floats]:
    scaler = StandardScaler().fit(seen)
    return scaler.transform(seen), scaler.transform(unseen)


def _predicted(model: Any, x: Any) -> Floats:
    return np.asarray(model.predict_proba(x)[:, 1] if hasattr(model, "predict_proba") else model.predict(x))
