"""Widening out-of-fold intervals by the error that comes of each fold's choosing its own terms.

The usual variance takes the predictions as fixed. But every patient also helps to choose the other folds' scores, which
makes the folds' figures depend on each other, and none of those scores is the one that is published.
"""

import math

from fedscore.federation.subsets import FOLDS
from fedscore.scores.performance import TRANSFORMED, Estimate, Performance

_VARIANCE_FOR_OVERFIT = 3.0
"""The share that is added to a variance for each unit by which the out-of-fold calibration slope falls short of 1.

That shortfall is half of the share of its gain that a score owes to chance, which the usual variance counts only once.
"""

_LIMITS = {
    **dict.fromkeys(["auc", "c_index", "uno_c"], (0.0, 1.0)),
    **dict.fromkeys(["r2", f"{TRANSFORMED}r2", "nagelkerke_r2", "scaled_brier"], (-math.inf, 1.0)),
    "dxy": (-1.0, 1.0),
    "calibration_slope": (-math.inf, math.inf),
}
"""The figures that measure a score against using no predictor, with their possible values."""


def slope_on_everyone(slope: float) -> float:
    """The calibration slope to expect of a score that is fitted on all patients, given the folds' scores'.

    Overfitting is in inverse proportion to the patients, and a fold's score has fewer.
    """
    return slope + max(1 - slope, 0) / FOLDS


def with_selection_error(performance: Performance, slope: float) -> Performance:
    """A searched score's out-of-fold figures, given its out-of-fold calibration slope."""
    factor = math.sqrt(1 + _VARIANCE_FOR_OVERFIT * min(max(1 - slope, 0), 1))

    def widened(name: str, figure: Estimate) -> Estimate:
        if name not in _LIMITS or figure.value is None or figure.low is None or figure.high is None:
            return figure
        low, high = (figure.value + factor * (end - figure.value) for end in (figure.low, figure.high))
        if name == "calibration_slope":
            high += slope_on_everyone(figure.value) - figure.value
        return figure.model_copy(update={"low": max(low, _LIMITS[name][0]), "high": min(high, _LIMITS[name][1])})

    within_site, pooled = (
        {name: widened(name, figure) for name, figure in figures.items()}
        for figures in (performance.within_site, performance.pooled)
    )
    return Performance(within_site=within_site, pooled=pooled)
