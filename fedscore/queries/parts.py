"""Which patients a query is about, and which models or scores."""

from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
from pydantic import Field

from fedscore.arrays import Floats
from fedscore.outcomes.projection import HazardShape
from fedscore.queries.query import Demands
from fedscore.records import Record
from fedscore.scores.batch import Scores
from fedscore.scores.score import Score
from fedscore.terms import Term, TermField

FOLDS = 5


class Part(Record):
    """Every patient but those of one fold, or of some sites; or, if `held_out`, just those."""

    fold: int | None = Field(None, ge=0, lt=FOLDS)
    sites: tuple[str, ...] = ()
    held_out: bool = False

    @property
    def rest(self) -> Self:
        """The patients who are not in this part."""
        return self.model_copy(update={"held_out": not self.held_out})

    def demands(self, terms: tuple[Term, ...], scores: int) -> Demands:
        """The demands of a query about this part."""
        return Demands(tuple(dict.fromkeys(terms)), scores, leaves_sites_out=bool(self.sites))


EVERYONE = Part()


class Model(Record):
    """A score while it is being fitted: the outcome's nuisance parameters, then a weight for each standardised term."""

    terms: tuple[TermField, ...]
    parameters: tuple[float, ...]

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
        return Model(terms=terms, parameters=(*self.nuisance.tolist(), *self.weights_on(terms).tolist()))


class Scored(Record):
    """Scores, and the patients whom they are to predict."""

    part: Part
    scores: tuple[Score, ...]
    shapes: tuple[HazardShape, ...] = ()
    """For each score of a time to an event, the shape along which short follow-up is projected to the horizon."""

    @cached_property
    def batch(self) -> Scores:
        """The scores, ready to be computed together."""
        return Scores(self.scores)


Predictions: TypeAlias = tuple[Scored, ...]
"""Parts that do not overlap, each with as many scores. Line i is what each part's i-th score says of that part."""


def demands_of(predictions: Predictions) -> Demands:
    """The demands of a query about predictions."""
    scores = [score for scored in predictions for score in scored.scores]
    terms = tuple(dict.fromkeys(each.term for score in scores for each in score.terms))
    return Demands(terms, len(scores), leaves_sites_out=any(scored.part.sites for scored in predictions))
