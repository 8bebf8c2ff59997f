"""One site, answering queries from its own cohort."""

import hashlib
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from fedscore.arrays import Floats, Integers
from fedscore.errors import RefusalError
from fedscore.outcomes.point import Likelihood, Point
from fedscore.queries.blurring import blurred
from fedscore.queries.parts import FOLDS, Model, Part, Predictions
from fedscore.queries.query import Query
from fedscore.queries.setting import Setting, setting_of
from fedscore.study.cohort import Cohort
from fedscore.study.grid import Grid
from fedscore.study.search import Baseline
from fedscore.study.study import Study
from fedscore.terms import Term

_FURTHEST = 40.0
"""No prediction counts as further out than this, in standard units, so that one wild value cannot overflow a sum."""


def one_thread() -> Any:
    """A context in which matrix products use one thread, so that their last digits are the same on every run."""
    return _pools().limit(limits=1, user_api="blas")


_pools = cache(ThreadpoolController)


class Site:
    """An answer depends on the cohort, the study, the seed, the grid and the query, and never on earlier queries."""

    def __init__(self, name: str, cohort: Cohort, study: Study, seed: int) -> None:
        self.name, self.cohort, self.study, self.seed = name, cohort, study, seed
        self._grid: Grid | None = None
        self._rows: dict[Part, Integers] = {}
        self._likelihoods: dict[tuple[tuple[Part, ...], Baseline], Likelihood] = {}

    def answers(self, queries: Sequence[Query[Any]], grid: Grid | None) -> list[Any]:
        """This site's share of one round."""
        if grid is not self._grid and grid != self._grid:
            self._likelihoods.clear()
            for derived in ("setting", "codes"):
                self.__dict__.pop(derived, None)
        self._grid = grid
        with one_thread():
            return [query.answer(self) for query in queries]

    @cached_property
    def setting(self) -> Setting:
        """The study on the agreed grid."""
        if self._grid is None:
            raise RefusalError("no grid has been agreed")
        return setting_of(self.study, self._grid)

    @cached_property
    def codes(self) -> Integers:
        """Each patient's bins."""
        return self.setting.bins.codes(self.cohort.columns, len(self.cohort))

    def key(self, purpose: str) -> int:
        """A seed that the coordinator cannot work out, since it rests on the cohort, yet is the same on a rerun."""
        return int.from_bytes(hashlib.sha256(f"{self.seed} {purpose}".encode() + self.cohort.digest).digest())

    @cached_property
    def folds(self) -> Integers:
        """Each row's fold. Patients are sorted by outcome and dealt out five at a time, in random order."""
        cohort, generator = self.cohort, np.random.default_rng(self.key("folds"))
        patients = np.arange(len(cohort)) if cohort.patient is None else cohort.patient
        _, first_rows, patient_of_row = np.unique(patients, return_index=True, return_inverse=True)
        strata = [each[first_rows] for each in (cohort.time, cohort.outcome) if each is not None]
        order = np.lexsort([generator.random(len(first_rows)), *strata])
        deals = generator.permuted(np.tile(np.arange(FOLDS), (len(order) // FOLDS + 1, 1)), axis=1)
        folds = np.empty(len(order), np.int8)
        folds[order] = deals.ravel()[: len(order)]
        return folds[patient_of_row]

    def rows(self, *parts: Part) -> Integers:
        """The rows of these parts, one part after another."""
        for part in parts:
            if part not in self._rows:
                out = np.full(len(self.cohort), self.name in part.sites)
                if part.fold is not None:
                    out |= self.folds == part.fold
                self._rows[part] = np.flatnonzero(out == part.held_out)
        return self._rows[parts[0]] if len(parts) == 1 else np.concatenate([self._rows[part] for part in parts])

    def likelihood(self, parts: tuple[Part, ...], baseline: Baseline | None = None) -> Likelihood:
        """The likelihood of the rows of these parts, on the study's baseline unless another is named."""
        key = parts, baseline or self.study.search.baseline
        if key not in self._likelihoods:
            rows = self.rows(*parts)
            at = self.setting.outcome.likelihood(self.cohort, rows, key[1]) if len(rows) else _nobody
            if parts[0].fold is not None and not parts[0].held_out:
                at = blurred(at, np.random.default_rng(self.key(f"blur {parts[0].fold}")).uniform(0.5, 1.5, len(rows)))
            self._likelihoods[key] = at
        return self._likelihoods[key]

    def values(self, terms: tuple[Term, ...], part: Part, held: bool = True) -> Floats:
        """The terms as standardised columns."""
        return self.setting.designs.of(terms, held).values(self.cohort.columns, self.rows(part))

    def anchored(self, part: Part, model: Model, anchors: tuple[Term, ...]) -> tuple[Point, Floats]:
        """The likelihood at a model, and the columns of the anchors, which include the model's terms."""
        values = self.values(anchors, part)
        return self.likelihood((part,))(model.weights_on(anchors) @ values, model.nuisance), values

    def linear_predictors(self, predictions: Predictions) -> tuple[Integers, Floats]:
        """The rows that are predicted, and their linear predictors in standard units."""
        outcome = self.setting.outcome
        lines = [scored.batch.linear_predictors(self.cohort.columns, self.rows(scored.part)) for scored in predictions]
        eta = lines[0] if len(lines) == 1 else np.hstack(lines)
        eta -= outcome.centre
        eta /= outcome.unit
        np.clip(eta, -_FURTHEST, _FURTHEST, out=eta)
        return self.rows(*(scored.part for scored in predictions)), eta


def _nobody(eta: Floats, nuisance: Floats) -> Point:
    """The likelihood of no rows, whatever the outcome."""
    return Point(0.0, eta, eta, 0.0)
