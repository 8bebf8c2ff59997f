"""The one query from which a private study's figures come."""

import math
from typing import Annotated, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from fedscore.arrays import Floats
from fedscore.data.cohort import Cohort
from fedscore.federation.privacy.bounded import Known, SummedQuery
from fedscore.federation.privacy.contributions import Cells
from fedscore.federation.query import Demands
from fedscore.records import Record
from fedscore.scores.score import Score
from fedscore.validation.private.bootstrap import Noised
from fedscore.validation.private.cells.cells import Histogram
from fedscore.validation.private.cells.classes import Classes
from fedscore.validation.private.cells.exposures import Exposures
from fedscore.validation.private.cells.halves import Halves
from fedscore.validation.private.cells.lifetimes import Lifetimes
from fedscore.validation.private.cells.moments import Moments
from fedscore.validation.private.cells.residual_bins import ResidualBins
from fedscore.validation.private.population import population_shares
from fedscore.validation.private.splits import NOWHERE, AnySplit, ByScore, standard_predictions

_OFFSET_SHARE = 0.15
"""Buys each group's mean prediction. It needs less than the counts do, since a group's predictions are alike."""
_MOST_CELLS = 100_000
"""Far more than any study asks for, and few enough that a question cannot exhaust a site's memory."""


class SiteAdjustment(Record):
    """Takes each site's own level out of predictions and outcomes, by two noised levels that the site has kept.

    `null` is the site's level with no predictors, and `model` the same beside the score, each less the
    consortium's. The linear predictor plus `model` less `null` then says how a patient stands within their site.
    """

    model: str = "development model"
    null: str = "development null"
    share: float = 1.0
    """How much of their difference applies to this score, if they were fitted beside a stronger one."""

    def shifts(self, known: Known) -> tuple[float, float]:
        """What is added to the linear predictor, and what is taken from a measured outcome."""
        model, null = known.kept.get(self.model, 0.0), known.kept.get(self.null, 0.0)
        return self.share * (model - null), null


class NoisedTable(SummedQuery):
    """For one score: patients by group of like predictions and by outcome, and each group's summed predictions.

    There is a table for each stratum. A row on which the score cannot be worked out adds nothing.
    """

    name = "noised table"

    score: Score
    groups: AnySplit
    strata: AnySplit = ByScore()
    cells: Annotated[Classes | Exposures | Halves | Lifetimes | Moments | ResidualBins, Field(discriminator="kind")]
    centres: tuple[float, ...] = ()
    """For each group, the linear predictor from which its rows' own are measured; none if they are not wanted."""
    reaches: tuple[PositiveFloat, ...] = ()
    """For each group, the distance from its centre at which they are clipped."""
    adjustment: SiteAdjustment | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.centres) != len(self.reaches) or len(self.centres) not in (0, self.groups.count):
            raise ValueError("give each group a centre and a reach, or none")
        if self.strata.count * sum(each.size for each in self._histograms) > _MOST_CELLS:
            raise ValueError(f"a table has at most {_MOST_CELLS:,} cells")
        return self

    @property
    def _histograms(self) -> list[Histogram]:
        """Those of one stratum, with shares that add up to 1. The summed predictions come last."""
        count = self.groups.count
        histograms = self.cells.histograms(count) + [Histogram(count, _OFFSET_SHARE)] * bool(self.centres)
        whole = sum(each.share for each in histograms)
        return [Histogram(each.size, each.share / whole) for each in histograms]

    def contributions(self, rows: Cohort, known: Known) -> Cells:
        outcome = known.context.outcome
        shift, level = self.adjustment.shifts(known) if self.adjustment else (0.0, 0.0)
        eta = standard_predictions(outcome, self.score, rows) + shift
        group, stratum = self.groups.of(rows, eta, outcome), self.strata.of(rows, eta, outcome)
        counts = np.isfinite(eta) & (group != NOWHERE) & (stratum != NOWHERE)
        entries = self.cells.entries(rows, group, outcome.standardised(rows.outcome) - level - eta)
        shares = population_shares(known.context.binning, rows.outcome)
        if not isinstance(self.cells, Classes | Halves):
            # Counts by class are weighted once they are released, so that the noise does not swamp the cases.
            entries = [(cell, shares * value) for cell, value in entries]
        if self.centres:
            apart = (eta - np.take(self.centres, group)) / np.take(self.reaches, group)
            entries.append((group, shares * apart.clip(-1, 1)))
        lines = list(zip(self._histograms, entries, strict=True))
        return Cells(
            tuple(self.strata.count * each.size for each in self._histograms),
            np.array([np.where(counts, stratum * each.size + cell, NOWHERE) for each, (cell, _) in lines]),
            np.array([np.full(len(rows), math.sqrt(each.share)) * value for each, (_, value) in lines]),
        )

    def read(self, total: Floats, sd: float) -> list[list[Noised]]:
        """Each stratum's histograms, in the units of their entries, from a total with noise of this size."""
        histograms, strata = self._histograms, self.strata.count
        parts = np.split(total, np.cumsum([strata * each.size for each in histograms])[:-1])
        weights = [math.sqrt(each.share) for each in histograms]
        return [
            [
                Noised(np.split(part, strata)[stratum] / weight, sd / weight)
                for part, weight in zip(parts, weights, strict=True)
            ]
            for stratum in range(strata)
        ]

    def demands(self) -> Demands:
        scores = self.score, *self.groups.scores, *self.strata.scores
        return Demands(tuple(dict.fromkeys(term for score in scores for term in score.all_terms)), len(scores))
