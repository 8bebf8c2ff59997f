"""Sharing a gradient's bound among the columns, so that the noise falls where it does least harm (water-filling)."""

import numpy as np
import scipy

from fedscore.arrays import Floats

MOST_FEATURES = 90
"""In one gradient, once the predictors have been screened. A site's work grows with their square."""


def allocate(prior: Floats, unmeasured: Floats, precision: float, most: int = MOST_FEATURES) -> tuple[Floats, float]:
    """Each column's scale, and the noise's variance in a measured column.

    Variances are in units of a column's sampling variance: that of its prior, and that which is still unmeasured.
    `precision` is what one column would get with the bound to itself.
    """
    worth = prior / (1 + prior)
    worth = worth * (np.argsort(np.argsort(-worth * unmeasured, kind="stable")) < most)

    def precisions(level: float) -> Floats:
        return np.maximum(worth * level - 1 / unmeasured, 0)

    best = np.argmax(worth)
    level = scipy.optimize.brentq(
        lambda level: precisions(level).sum() - precision, 0, 2 * (precision + 1 / unmeasured[best]) / worth[best]
    )
    found = precisions(level)
    return np.sqrt(found / precision), np.count_nonzero(found) / precision
