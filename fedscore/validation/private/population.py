"""From a private case-control study's totals, which count a case and a control alike, back to the population."""

import numpy as np

from fedscore.arrays import Floats
from fedscore.study.bins import Binning


def class_weights(binning: Binning) -> Floats:
    """How many patients a count in each class of the outcome stands for. The lightest class's stands for one.

    In any other study there is one entry, for every class alike.
    """
    weights = np.array([binning.control_weight or 1.0, 1.0])
    return weights / weights.min() if binning.control_weight else np.ones(1)


def population_shares(binning: Binning, outcome: Floats) -> Floats:
    """What rows with these outcomes must be multiplied by, up to 1, for their total to be the population's."""
    if not binning.control_weight:
        return np.ones(len(outcome))
    weights = class_weights(binning)
    return np.asarray(np.where(outcome == 1, weights[1], weights[0]) / weights.max())
