"""Imputation and encoding of a table for the peers, and calibration of their output."""

from typing import TypeAlias

import numpy as np
import pandas as pd
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

from fedscore.arrays import Floats
from fedscore_simulations.benchmark.datasets import Sample

Pair: TypeAlias = tuple[pd.DataFrame, pd.DataFrame]
"""Training and test rows. A column's label is its predictor's name, and then which of that predictor's it is."""

LARGE = 5000
"""Past so many training rows, the slowest peers take lighter settings."""
_EM_STEPS = 50


def is_text(column: pd.Series) -> bool:
    """Whether a predictor is a category."""
    return not pd.api.types.is_numeric_dtype(column)


def filled(train: Sample, test: Sample) -> Pair:
    """Impute the training median or mode, and add an indicator for each predictor that is missing in training."""
    both, columns = pd.concat([train.x, test.x], ignore_index=True), {}
    for name, seen in train.x.items():
        if seen.notna().any():
            columns[name, ""] = both[name].fillna(seen.mode()[0] if is_text(seen) else seen.median())
            if seen.isna().any():
                columns[name, "missing"] = both[name].isna().astype(float)
    return _parted(pd.DataFrame(columns), len(train.x))


def numeric(train: Sample, test: Sample, *, reference: bool = False) -> Pair:
    """Imputed, with a column a level. The commonest level has none if there are two, or if a `reference` is wanted."""
    seen, unseen = filled(train, test)
    columns = {}
    for label, values in pd.concat([seen, unseen]).items():
        if is_text(values):
            levels = seen[label].value_counts().index
            for level in levels[1:] if reference or len(levels) <= 2 else levels:
                columns[label[0], f"= {level}"] = values == level  # type: ignore[index]
        elif seen[label].nunique() > 1:
            columns[label] = values  # type: ignore[index]
    return _parted(pd.DataFrame(columns, dtype=float), len(seen))


def calibrated(scores: Floats, outcomes: pd.Series) -> Pipeline:
    """Platt's scaling: a logistic regression on a column of scores."""
    return make_pipeline(StandardScaler(), LogisticRegression(C=1e6)).fit(np.c_[scores], outcomes)


def with_site_intercepts(train: Sample, fitted: Floats, test: Sample, risks: Floats) -> Floats:
    """The test patients' risks with a random intercept for each site, fitted to the training patients by EM."""
    places, names = pd.factorize(train.sites)
    shifts, mean, variance = np.zeros(len(names)), 0.0, 1.0
    for _ in range(_EM_STEPS):
        own = expit(logit(fitted) + shifts[places])
        precision = np.bincount(places, own * (1 - own)) + 1 / variance
        shifts += ((np.bincount(places, train.y - own) - (shifts - mean) / variance) / precision).clip(-1, 1)
        mean = float(shifts.mean())
        variance = float(np.mean((shifts - mean) ** 2 + 1 / precision))
    return np.asarray(expit(logit(risks) + np.append(shifts, mean)[names.get_indexer(pd.Index(test.sites))]))


def _parted(rows: pd.DataFrame, first: int) -> Pair:
    return rows.iloc[:first], rows.iloc[first:]
