"""Finished scores, with the patients whom a query asks them to predict."""

from functools import cached_property
from typing import TypeAlias

from fedscore.federation.query import Demands
from fedscore.federation.subsets import Subset
from fedscore.outcomes.hazard_projection import HazardShape
from fedscore.records import Record
from fedscore.scores.batch import Scores
from fedscore.scores.score import Score


class Scored(Record):
    """Scores, and the patients whom they are to predict."""

    subset: Subset
    scores: tuple[Score, ...]
    shapes: tuple[HazardShape, ...] = ()
    """For each score of a time to an event, the shape along which short follow-up is projected to the horizon."""

    @cached_property
    def batch(self) -> Scores:
        """The scores, ready to be computed together."""
        return Scores(self.scores)


Predictions: TypeAlias = tuple[Scored, ...]
"""Disjoint subsets, each with as many scores. Line i holds each subset's predictions from its own i-th score."""


def demands_of(predictions: Predictions) -> Demands:
    """The demands of a query about predictions."""
    scores = [score for scored in predictions for score in scored.scores]
    terms = tuple(dict.fromkeys(term for score in scores for term in score.all_terms))
    return Demands(terms, len(scores), leaves_sites_out=any(scored.subset.sites for scored in predictions))
