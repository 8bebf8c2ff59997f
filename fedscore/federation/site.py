"""One site, answering queries from its own cohort."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache, cached_property
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from fedscore.arrays import Flags, Floats, Integers
from fedscore.data.cohort import Cohort
from fedscore.errors import RefusalError
from fedscore.federation.context import StudyContext, study_context
from fedscore.federation.query import Query
from fedscore.federation.subsets import Subset, assign_folds
from fedscore.study.bins import Binning
from fedscore.study.study import Study
from fedscore.study.weight_bounds import row_bounds

_pools = cache(ThreadpoolController)
_is_limited = ContextVar("is_limited", default=False)


@contextmanager
def one_thread() -> Iterator[None]:
    """A context in which matrix products use one thread, so that their last digits never vary."""
    with nullcontext() if _is_limited.get() else _pools().limit(limits=1, user_api="blas"):
        token = _is_limited.set(True)
        try:
            yield
        finally:
            _is_limited.reset(token)


def bounded_weights(study: Study, cohort: Cohort) -> Floats:
    """What each row counts for in a bounded total: 1, or its sampling weight as a share of the study's `max_weight`."""
    if cohort.weight is None:
        return np.ones(len(cohort))
    if study.max_weight is None:
        raise RefusalError("the study gives its sampling weights no `max_weight`")
    bounds = row_bounds(study.max_weight, cohort.outcome)
    return np.asarray(np.nan_to_num(cohort.weight.clip(0, bounds) / bounds))


class Site:
    """A site's cohort and caches. An answer depends on the cohort, study, seed, binning and query alone."""

    def __init__(self, name: str, cohort: Cohort, study: Study, seed: int, held_out: Flags | None = None) -> None:
        self.name, self.cohort, self.study, self.seed = name, cohort, study, seed
        self.held_out = held_out
        """In a private study, which rows are kept for validation."""
        self.kept: dict[str, float] = {}
        """Noised figures of its own, such as its intercept, which are never sent."""
        self.cache: dict[object, Any] = {}
        """What has been `derived` on the present binning."""
        self.binning: Binning | None = None
        self._rows: dict[tuple[int | None, bool, bool], Integers] = {}

    def answers(self, queries: Sequence[Query[Any]], binning: Binning | None) -> list[Any]:
        """This site's share of one round of exact queries."""
        with self.on(binning):
            return [query.answer(self) for query in queries]

    def on(self, binning: Binning | None) -> Any:
        """A context manager in which the site answers on this binning."""
        if binning is not self.binning and binning != self.binning:
            self.cache.clear()
            self.__dict__.pop("context", None)
            self.__dict__.pop("weights", None)
        self.binning = binning
        return one_thread()

    @cached_property
    def shares(self) -> Floats:
        """Each row's share of the bound on a total. A patient counts once at most, however many rows they have."""
        numbers = self.cohort.patient_numbers
        return np.asarray(bounded_weights(self.study, self.cohort) / np.bincount(numbers)[numbers])

    @cached_property
    def weights(self) -> Floats:
        """Each row's sampling weight, scaled to a mean of 1 over the consortium. Without any, each is 1."""
        return self.context.outcome.weights(self.cohort, np.arange(len(self.cohort)))

    @cached_property
    def context(self) -> StudyContext:
        """The study on the agreed binning."""
        if self.binning is None:
            raise RefusalError("no binning has been agreed")
        return study_context(self.study, self.binning)

    def key(self, purpose: str) -> int:
        """A seed that the coordinator cannot work out, since it rests on the cohort, yet is the same on a rerun."""
        return int.from_bytes(hashlib.sha256(f"{self.seed} {purpose}".encode() + self.cohort.digest).digest())

    @cached_property
    def folds(self) -> Integers:
        """Each row's fold of the cross-validation."""
        return assign_folds(self.cohort, np.random.default_rng(self.key("folds")))

    def rows(self, *subsets: Subset) -> Integers:
        """The rows of these subsets, one after another."""
        found = [self._rows_of(each.fold, self.name in each.sites, each.held_out) for each in subsets]
        return found[0] if len(found) == 1 else np.concatenate(found)

    def _rows_of(self, fold: int | None, is_named: bool, held_out: bool) -> Integers:
        if (key := (fold, is_named, held_out)) not in self._rows:
            out = np.full(len(self.cohort), is_named)
            if fold is not None:
                out |= self.folds == fold
            self._rows[key] = np.flatnonzero(out == held_out)
        return self._rows[key]
