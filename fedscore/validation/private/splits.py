"""Ways of dividing rows among the groups or the strata of a noised table."""

from typing import Annotated, Literal, TypeAlias

import numpy as np
from pydantic import Field, NonNegativeInt

from fedscore.arrays import Floats, Integers
from fedscore.data.cohort import Cohort
from fedscore.fitting.row_predictions import row_predictions
from fedscore.outcomes import Outcome
from fedscore.records import Record
from fedscore.scores.score import Score

NOWHERE = -1
"""The place of a row that adds nothing."""
Edges: TypeAlias = Annotated[tuple[float, ...], Field(max_length=256)]


def places(edges: tuple[float, ...], values: Floats) -> Integers:
    """How many edges each value reaches. A binary search would rest on the other rows were the edges out of order."""
    return np.asarray((values >= np.array(edges)[:, None]).sum(axis=0))


def standard_predictions(outcome: Outcome, score: Score, rows: Cohort) -> Floats:
    """Each row's linear predictor in standard units; NaN where the score cannot be worked out."""
    return outcome.eta_of(score.link, row_predictions(score, rows))


class ByScore(Record):
    """By a linear predictor in standard units: the table's own, unless another score is given."""

    kind: Literal["score"] = "score"
    edges: Edges = ()
    score: Score | None = None

    @property
    def count(self) -> int:
        """How many groups there are."""
        return len(self.edges) + 1

    @property
    def scores(self) -> tuple[Score, ...]:
        """The scores that it works out."""
        return (self.score,) if self.score else ()

    def of(self, rows: Cohort, eta: Floats, outcome: Outcome) -> Integers:
        """Each row's group."""
        values = standard_predictions(outcome, self.score, rows) if self.score else eta
        return np.where(np.isnan(values), NOWHERE, places(self.edges, values))


class ByColumn(Record):
    """By a predictor's value, or a category's code."""

    kind: Literal["column"] = "column"
    name: str
    cuts: Edges
    into: Annotated[tuple[Annotated[NonNegativeInt, Field(le=256)], ...], Field(min_length=1, max_length=258)]
    """The group of each bin, and then that of a missing value."""

    @property
    def count(self) -> int:
        """How many groups there are."""
        return max(self.into) + 1

    @property
    def scores(self) -> tuple[Score, ...]:
        """The scores that it works out."""
        return ()

    def of(self, rows: Cohort, eta: Floats, outcome: Outcome) -> Integers:
        """Each row's group."""
        values = rows.columns[self.name]
        return np.asarray(
            np.take(self.into, np.where(np.isnan(values), len(self.into), places(self.cuts, values)), mode="clip")
        )


class ByGaps(Record):
    """By whether any of some predictors is missing."""

    kind: Literal["gaps"] = "gaps"
    names: tuple[str, ...] = Field(min_length=1)

    @property
    def count(self) -> int:
        """How many groups there are."""
        return 2

    @property
    def scores(self) -> tuple[Score, ...]:
        """The scores that it works out."""
        return ()

    def of(self, rows: Cohort, eta: Floats, outcome: Outcome) -> Integers:
        """Each row's group."""
        return rows.lacks_any(self.names).astype(np.intp)


AnySplit: TypeAlias = Annotated[ByScore | ByColumn | ByGaps, Field(discriminator="kind")]
