"""The peers with differential privacy. They see the pooled rows, and get each predictor's range and scale for free."""

import warnings
from pathlib import Path

import numpy as np

from fedscore_simulations.benchmark.datasets import Sample
from fedscore_simulations.benchmark.peers.apart import run_apart
from fedscore_simulations.benchmark.peers.preparing import Pair, filled, is_text, numeric
from fedscore_simulations.benchmark.trial import Answer

_RANGE = [0.001, 0.999]
"""The quantiles that stand for a declared range. The least and the greatest value would leave it to outliers."""


def dp_ebm(train: Sample, test: Sample, *, epsilon: float, delta: float) -> Answer:
    """InterpretML's differentially private EBM (Nori et al., ICML 2021), with its default settings."""
    from interpret.privacy import DPExplainableBoostingClassifier

    seen, unseen = (rows.droplevel(1, axis=1) for rows in _within_range(filled(train, test)))
    named = {name: is_text(values) or values.nunique() <= 2 for name, values in seen.items()}
    model = DPExplainableBoostingClassifier(
        feature_types=["nominal" if each else "continuous" for each in named.values()],
        privacy_bounds={name: (values.min(), values.max()) for name, values in seen.items() if not named[name]},
        epsilon=epsilon,
        delta=delta,
        n_jobs=1,
        random_state=train.seed,
    )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Privacy violation: using a fixed random_state")
        return Answer(model.fit(seen, train.y).predict_proba(unseen)[:, 1])


def diffprivlib(train: Sample, test: Sample, *, epsilon: float, python: Path) -> Answer:
    """diffprivlib's logistic regression, by objective perturbation, run by an interpreter that has it."""
    seen, unseen = _within_range(numeric(train, test, reference=True))
    # By its range alone, a skewed number would be far smaller than a yes/no column, and be lost in the noise.
    scale = (2 * seen.std()).where(seen.nunique() > 2, seen.max() - seen.min()).replace(0, 1)
    x, new = (((rows - seen.mean()) / scale).to_numpy() for rows in (seen, unseen))
    found = run_apart("diffprivlib", python, x=x, y=train.y.to_numpy(), new=new, epsilon=epsilon, seed=train.seed)
    return Answer(np.array(found["risks"]), cpu_elsewhere=found["cpu_s"])


def _within_range(pair: Pair) -> Pair:
    """Numbers cut to their range. As in a default study, that a value is missing is no predictor."""
    seen, unseen = (rows.loc[:, rows.columns.get_level_values(1) != "missing"].copy() for rows in pair)
    for label, values in list(seen.items()):
        if not is_text(values) and values.nunique() > 2:
            low, high = np.quantile(values, _RANGE)
            seen[label], unseen[label] = values.clip(low, high), unseen[label].clip(low, high)
    return seen, unseen
