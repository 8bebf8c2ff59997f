"""The peers that make cards."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder

from fedscore_simulations.benchmark.datasets import Sample
from fedscore_simulations.benchmark.peers.apart import run_apart
from fedscore_simulations.benchmark.peers.preparing import calibrated, filled, is_text, numeric, with_site_intercepts
from fedscore_simulations.benchmark.trial import Answer

_CUTS = 20
"""FasterRisk's cut points for each predictor. Its time grows with their number."""
_BANDS = [0.05, 0.2, 0.8, 0.95]
"""The quantiles at which AutoScore cuts a number by default."""


def fasterrisk(train: Sample, test: Sample, *, terms: int, python: Path) -> Answer:
    """FasterRisk (Liu et al., NeurIPS 2022) on up to 20 cuts a predictor, run by an interpreter that has it."""
    seen, unseen = numeric(train, test)
    cuts = [(label, cut) for label, values in seen.items() for cut in _cuts(values)]
    x, new = (np.column_stack([rows[label] <= cut for label, cut in cuts]) for rows in (seen, unseen))
    found = run_apart("FasterRisk", python, x=x, y=train.y.to_numpy(), new=new, terms=terms)
    asked = {cuts[place][0][0] for place in found["used"]}
    risks, about = np.array(found["risks"]), {"size": float(len(found["used"])), "variables": len(asked)}
    return Answer(risks, about, found["cpu_s"], with_site_intercepts(train, np.array(found["fitted"]), test, risks))


def _cuts(values: pd.Series) -> list[float]:
    places = np.unique(values)
    if len(places) > _CUTS + 1:
        places = np.unique(np.quantile(values, np.arange(1, _CUTS + 1) / (_CUTS + 1), method="lower"))
    return list(places[places < values.max()])


def autoscore(train: Sample, test: Sample, *, variables: int) -> Answer:
    """The recipe of AutoScore (Xie et al., JMIR Med Inform 2020), less its last step of tuning the cuts by hand."""
    seen, unseen = filled(train, test)
    outcomes = train.y.to_numpy()
    ranked = seen.apply(
        lambda values: pd.Series(outcomes).groupby(values).transform("mean") if is_text(values) else values
    )
    forest = RandomForestClassifier(100, random_state=0).fit(ranked.to_numpy(float), outcomes)
    bands = pd.concat([seen, unseen]).iloc[:, np.argsort(-forest.feature_importances_)[:variables]].copy()
    for label in bands:
        if not is_text(seen[label]) and seen[label].nunique() > 5:
            bands[label] = np.digitize(bands[label], np.unique(np.quantile(seen[label], _BANDS)))

    texts = bands.to_numpy().astype(str)
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False).fit(texts[: len(seen)])
    x, new = np.split(encoder.transform(texts), [len(seen)])
    weights = LogisticRegression(C=10, max_iter=2000).fit(x, outcomes).coef_[0]
    ends = np.cumsum([len(levels) for levels in encoder.categories_])
    raised = [own - own.min() for own in np.split(weights, ends[:-1])]
    points = np.round(100 * np.concatenate(raised) / sum(own.max() for own in raised))
    risks = calibrated(x @ points, train.y).predict_proba(np.c_[new @ points])[:, 1]
    return Answer(risks, {"size": float(np.count_nonzero(points)), "variables": bands.shape[1]})
