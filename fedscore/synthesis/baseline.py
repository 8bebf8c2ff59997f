"""Measuring a baseline hazard again beside a model of the predictors, under delayed entry or by cause.

The census's hazards are those of whoever is at risk at each time. Where patients who enter late, or who escape a
competing event, differ from the others, those hazards are not the baseline of any one patient.
"""

import numpy as np

from fedscore.data.cohort import Cohort
from fedscore.errors import RefusalError
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.privacy.bounded import Known, SummedQuery, Sums
from fedscore.federation.privacy.contributions import Vectors
from fedscore.federation.rounds import Procedure, ask
from fedscore.outcomes.delayed_rows import DelayedRows
from fedscore.outcomes.hazard_smoothing import smoothed_ratios
from fedscore.outcomes.row_models import bounded_hazard
from fedscore.study.bins import RiskCurve
from fedscore.synthesis.additive import AdditiveFit
from fedscore.synthesis.queries import AtAdditiveModel

_LENIENCY = 0.5
"""Follow-up counts up to two expected events, which nearly all of it is within."""
_SPREAD = 0.3
"""How much of the census's doubt about the hazard's shape is left."""


class NoisedBaseline(AtAdditiveModel[Sums], SummedQuery):
    """In each interval of time: the events, less those that a model expects."""

    name = "noised baseline"

    def contributions(self, rows: Cohort, known: Known) -> Vectors:
        model = known.context.outcome.rows
        if not isinstance(model, DelayedRows):
            raise RefusalError("the study has no delayed entry and no cause-specific hazards")
        return Vectors(model.residuals_by_interval(rows, self.eta(rows, known), self.nuisance) / self.nuisance.limit)


def measure_baseline(fit: AdditiveFit, allowance: Allowance) -> Procedure[RiskCurve]:
    """One round, for the mean risk over time of patients like the model's, were they followed from the start."""
    context, weights = fit.context, fit.posterior.weights
    eta, model = weights @ fit.population.values, fit.population.basis.features(weights)
    curve, nuisance = context.binning.curve, context.outcome.rows.nuisance(eta, _LENIENCY)
    query = NoisedBaseline(
        rho=allowance.rho, part=fit.part, model=model, nuisance=nuisance, own_intercept=fit.own_intercepts
    )
    residuals = (yield from ask(query)).total * nuisance.limit
    share, noise = fit.population.patients / context.binning.patients, allowance.sd * nuisance.limit
    edges, events = np.array(curve.edges), share * np.array(curve.events)
    # The expected events hold the noise, so they are the ones to smooth: as a divisor they would bias the ratios.
    smoothed = smoothed_ratios(edges, events - residuals, events, noise, 0, _SPREAD)
    hazards = np.diff(np.exp(nuisance.levels), prepend=0) / smoothed.ratios
    incidence = -np.expm1(-np.outer(hazards.cumsum(), bounded_hazard(eta))).mean(axis=1)
    error = smoothed.error(hazards[: 1 + np.searchsorted(edges[1:], context.outcome.horizon or 0)])
    found = RiskCurve.of(edges, curve.status, incidence, np.array(curve.events), error, np.array(curve.followed))
    return found.model_copy(update={"noise": noise / share})
