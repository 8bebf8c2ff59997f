"""Ways of splitting the predicted patients into strata, each of which gets sums of its own."""

from abc import abstractmethod
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fedscore.arrays import Floats, Integers
from fedscore.binning.assignment import assign_bins
from fedscore.binning.imputation import impute
from fedscore.errors import RefusalError
from fedscore.federation.context import StudyContext
from fedscore.federation.site import Site
from fedscore.fitting.predictions import Placed
from fedscore.records import Record
from fedscore.scores.score import Score
from fedscore.study.bins import SMALL_CELL, BinCounts, PredictorBins, Variable


def is_large(site: Site) -> bool:
    """Whether the site's own figures pass the small-cell rule: enough patients, with the event and without it."""
    patients = len(site.cohort)
    known = site.context.outcome.observed(site.cohort, np.arange(patients))
    events = int(np.count_nonzero(known[0])) if known else None
    return (patients if events is None else min(events, patients - events)) >= SMALL_CELL


def bins_of(context: StudyContext, name: str) -> PredictorBins:
    """A predictor's agreed bins. A subgroup that is not in the binning, as a forbidden one is not, has its levels."""
    if name in context.binning.predictors or name not in context.study.subgroups:
        return context.binning.predictors[name]
    declared = context.study.predictors[name]
    groups = tuple((level,) for level in declared.all_levels)
    return PredictorBins(variable=Variable(**dict(declared)), spread=BinCounts(edges=(), counts=()), groups=groups)


class Split(Record):
    """A division of the patients, each of whom falls into one stratum."""

    @property
    @abstractmethod
    def count(self) -> int:
        """How many strata there are."""

    @abstractmethod
    def strata(self, site: Site, line: Placed) -> Integers:
        """Each patient's stratum."""

    def values(self, site: Site, line: Placed) -> Floats:
        """If patients are split by a number, each one's value as a share of its agreed range."""
        return np.zeros(len(line.rows))


class BySite(Split):
    """By site. Each fills only its own slot of the answer, and small sites share one."""

    kind: Literal["site"] = "site"
    slots: tuple[tuple[str, ...], ...]

    @property
    def count(self) -> int:
        return len(self.slots)

    def slot(self, site: Site) -> int:
        """Where this site's sums go."""
        place = next(place for place, sites in enumerate(self.slots) if site.name in sites)
        if self.count > 1 and len(set(self.slots[place])) == 1 and not is_large(site):
            raise RefusalError("it is too small to have figures of its own")
        return place

    def strata(self, site: Site, line: Placed) -> Integers:
        return np.full(len(line.rows), self.slot(site))


class ByPredictor(Split):
    """By one predictor's agreed bins, or by the bands that the study names as subgroups."""

    kind: Literal["predictor"] = "predictor"
    name: str
    cuts: tuple[float, ...] = ()
    into: tuple[int, ...]
    """The stratum of each bin, and then that of a missing value."""

    @property
    def count(self) -> int:
        return max(self.into) + 1

    def strata(self, site: Site, line: Placed) -> Integers:
        binned, values = bins_of(site.context, self.name), site.cohort.columns[self.name][line.rows]
        if not set(self.cuts) <= {*binned.cuts, *site.study.subgroups.get(self.name, ())}:
            raise RefusalError(f"{self.name!r} may be split only at the agreed cuts")
        bins = assign_bins(binned, values, self.cuts)
        strata: Integers = np.array(self.into)[np.where(np.isnan(values), -1, bins)]
        return strata

    def values(self, site: Site, line: Placed) -> Floats:
        declared, values = bins_of(site.context, self.name).variable, site.cohort.columns[self.name][line.rows]
        if not declared.fitted:
            return super().values(site, line)
        return np.interp(impute(declared, values), declared.fitted, (0, 1))


class ByGaps(Split):
    """By whether any of some predictors is missing."""

    kind: Literal["gaps"] = "gaps"
    names: tuple[str, ...] = Field(min_length=1)

    @property
    def count(self) -> int:
        return 2

    def strata(self, site: Site, line: Placed) -> Integers:
        return site.cohort.lacks_any(self.names)[line.rows].astype(np.intp)


class ByPrediction(Split):
    """By the height of the prediction or, given a card, by its total points."""

    kind: Literal["prediction"] = "prediction"
    edges: tuple[float, ...]
    card: Score | None = None

    @property
    def count(self) -> int:
        return len(self.edges) + 1

    def strata(self, site: Site, line: Placed) -> Integers:
        heights = self.card.totals(site.cohort.columns, line.rows) if self.card else line.height
        return np.searchsorted(self.edges, heights, side="right")


AnySplit = Annotated[BySite | ByPredictor | ByGaps | ByPrediction, Field(discriminator="kind")]
