"""Patients' predictions and outcomes in order of arrival, with a likelihood for each patient, as monitoring needs."""

from dataclasses import dataclass, replace

from fedscore.arrays import Floats, Integers
from fedscore.outcomes.families import Family
from fedscore.outcomes.likelihood_terms import LikelihoodTerms


@dataclass(frozen=True, eq=False)
class Stream:
    """Predictions and outcomes, in order. A time to event counts as a Poisson trial on the score's own baseline."""

    family: Family
    eta: Floats
    """The log odds, the prediction, or the log of the cumulative hazard at the horizon."""
    observed: Floats
    exposure: Floats
    """The share of that hazard which the patient was followed through."""
    weights: Floats | None = None
    """Sampling weights. Only a site's own score is fitted with any: a monitor counts every patient."""

    def __len__(self) -> int:
        return len(self.eta)

    def __getitem__(self, rows: slice | Integers) -> "Stream":
        weights = None if self.weights is None else self.weights[rows]
        return Stream(self.family, self.eta[rows], self.observed[rows], self.exposure[rows], weights)

    def shifted(self, change: Floats | float) -> "Stream":
        """With `change` added to each patient's linear predictor."""
        return replace(self, eta=self.family.bounded(self.eta + change))

    def standardised(self, unit: float) -> "Stream":
        """With its residuals in multiples of the outcome's unit."""
        eta, observed = self.family.standardised(self.eta, self.observed, unit)
        return replace(self, eta=eta, observed=observed)

    @property
    def expected(self) -> Floats:
        """What the score expects of each patient."""
        return self.family.means(self.eta, self.exposure)

    @property
    def losses(self) -> Floats:
        """Minus each patient's log likelihood; for a continuous outcome, half the squared error."""
        losses = self.family.losses(self.eta, self.observed, self.exposure)
        return losses if self.weights is None else self.weights * losses

    def likelihood(self, *, own_intercept: bool = False) -> LikelihoodTerms:
        """The loss, with what its derivatives need."""
        return self.family.terms(
            self.eta, self.observed, self.exposure, own_intercept=own_intercept, weights=self.weights
        )

    def own_intercept(self, prior: float, precision: float) -> tuple[float, float]:
        """The shift that fits best under a normal prior, and its precision afterwards."""
        return self.family.site_intercept(self.eta, self.observed, self.exposure, prior, precision, self.weights)
