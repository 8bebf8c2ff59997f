"""Subsets of the patients that a query is about: cross-validation folds, and sites left out."""

from typing import Literal, Self

import numpy as np
from pydantic import Field

from fedscore.arrays import Integers
from fedscore.data.cohort import Cohort
from fedscore.federation.query import Demands
from fedscore.records import Record
from fedscore.terms import Term

FOLDS = 5
"""The folds of the cross-validation. Each costs a whole search."""


class Subset(Record):
    """Every patient but those of one fold, or of some sites; or, if `held_out`, just those."""

    fold: int | None = Field(None, ge=0, lt=FOLDS)
    sites: tuple[str, ...] = ()
    held_out: bool = False
    cause: Literal[1, 2] | None = None
    """With cause-specific hazards: the code of the one kind of event that a baseline's sums are about."""

    @property
    def rest(self) -> Self:
        """The patients who are not in this subset."""
        return self.model_copy(update={"held_out": not self.held_out})

    def demands(self, terms: tuple[Term, ...], scores: int) -> Demands:
        """The demands of a query about this subset."""
        return Demands(tuple(dict.fromkeys(terms)), scores, leaves_sites_out=bool(self.sites))


EVERYONE = Subset()


def assign_folds(cohort: Cohort, generator: np.random.Generator) -> Integers:
    """Each row's fold, stratified by outcome. A patient's rows stay together."""
    _, first_rows, patient_of_row = np.unique(cohort.patient_numbers, return_index=True, return_inverse=True)
    strata = [each[first_rows] for each in (cohort.time, cohort.outcome) if each is not None]
    order = np.lexsort([generator.random(len(first_rows)), *strata])
    shuffled = generator.permuted(np.tile(np.arange(FOLDS), (len(order) // FOLDS + 1, 1)), axis=1)
    folds = np.empty(len(order), np.int8)
    folds[order] = shuffled.ravel()[: len(order)]
    return folds[patient_of_row]
