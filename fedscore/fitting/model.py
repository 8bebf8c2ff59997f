"""A model: terms and their parameters in standard units, as they are while being fitted."""

from collections.abc import Iterable

import numpy as np

from fedscore.arrays import Floats
from fedscore.federation.context import StudyContext
from fedscore.records import Record
from fedscore.terms import Imputation, Term, TermField


class Model(Record):
    """The outcome's nuisance parameters, such as an intercept, and then a weight for each standardised term."""

    terms: tuple[TermField, ...]
    parameters: tuple[float, ...]
    imputation: Imputation | None = None
    """Without one, a term with imputed gaps takes its mean. An empty one leaves it to the typical values."""

    @property
    def imputed_terms(self) -> tuple[Term, ...]:
        """The terms that its imputation works out."""
        return tuple(self.imputation.terms) if self.imputation else ()

    def at(self, parameters: Iterable[float]) -> "Model":
        """The model with other parameters."""
        return Model(terms=self.terms, parameters=tuple(map(float, parameters)), imputation=self.imputation)

    @property
    def nuisance(self) -> Floats:
        """The parameters that the outcome owns."""
        return np.array(self.parameters[: len(self.parameters) - len(self.terms)])

    @property
    def weights(self) -> Floats:
        """The terms' weights."""
        return np.array(self.parameters[len(self.parameters) - len(self.terms) :])

    def weights_on(self, terms: tuple[Term, ...]) -> Floats:
        """The weights along some other list of terms, with 0 for those that the model lacks."""
        own = dict(zip(self.terms, self.weights, strict=True))
        return np.array([own.get(term, 0.0) for term in terms])

    @property
    def in_use(self) -> "Model":
        """The model without the terms whose weight is 0."""
        return self.on(tuple(term for term, weight in zip(self.terms, self.weights, strict=True) if weight))

    def on(self, terms: tuple[Term, ...]) -> "Model":
        """The model along some other list of terms."""
        parameters = (*self.nuisance.tolist(), *self.weights_on(terms).tolist())
        return Model(terms=terms, parameters=parameters, imputation=self.imputation)


def null_model(context: StudyContext) -> Model:
    """The model with no terms, at the outcome's starting values."""
    return Model(terms=(), parameters=tuple(context.outcome.start))
