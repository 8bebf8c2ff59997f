"""The instability of a private study's score, from the error of the additive model that it was searched on."""

import numpy as np

from fedscore.scores.score import Score
from fedscore.synthesis.patients import SyntheticPatients
from fedscore.validation.findings import Instability
from fedscore.validation.instability import instability
from fedscore.validation.private.population import population_shares
from fedscore.validation.queries import HISTOGRAM_EDGES


def instability_from_model(synthetic: SyntheticPatients, score: Score) -> Instability | None:
    """It asks the hospitals nothing.

    Two studies' scores differ by each one's error in the model, of sampling and noise, and by how each departs from its
    model. About half of that departure is shared, since both have the same size and leave out much the same.
    """
    outcome, model, eta = synthetic.real.outcome, synthetic.model, synthetic.eta(score)
    if model.error_variance is None or not score.terms or not eta.var():
        return None
    (modelled,) = model.effects.values(synthetic.drawn_on, synthetic.cohort.columns, synthetic.size)
    difference = 2 * model.error_variance + np.var(modelled - eta)
    heights = outcome.scale.heights(score.link.predict(outcome.centre + outcome.unit * eta), eta)
    found, places = np.unique(heights.clip(*HISTOGRAM_EDGES[[0, -1]]).round(3), return_inverse=True)
    patients = np.bincount(places, population_shares(outcome.binning, synthetic.cohort.outcome))
    return instability(outcome, score, found, patients.astype(float), max(float(1 - difference / (2 * eta.var())), 0))
