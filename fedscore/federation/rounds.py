"""The scheduler: procedures ask queries, and independent procedures share rounds."""

import gc
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar

import numpy as np

from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.privacy.bounded import BoundedQuery
from fedscore.federation.query import Query, Total
from fedscore.study.bins import Binning
from fedscore.study.study import Study

Result = TypeVar("Result")
First = TypeVar("First")
Second = TypeVar("Second")

Procedure: TypeAlias = Generator[list[Query[Any]], list[Any], Result]
"""Yields the queries of a round, is sent their totals, and returns its result in the end."""

Progress: TypeAlias = Callable[[int, str], None]
"""Told the number of each round as it starts, and what the round is for."""
_COLLECTION_THRESHOLD = 200_000
"""Allocations between garbage collections. A search makes many small terms and no cycles."""
_KEPT_BYTES = 30 << 20
"""glibc gives memory back to the system, and must fault it in anew, unless it has once freed a block so large."""


def ask(query: Query[Total]) -> Procedure[Total]:
    """The total of one query over all sites."""
    totals: list[Total] = yield [query]
    return totals[0]


def together(procedures: Iterable[Procedure[Result]]) -> Procedure[list[Result]]:
    """Run procedures side by side, in as many rounds as the longest needs."""
    running = list(procedures)
    results: dict[int, Result] = {}
    totals: dict[int, Any] = dict.fromkeys(range(len(running)))
    while True:
        asked = {}
        for index, total in totals.items():
            try:
                asked[index] = running[index].send(total)
            except StopIteration as finished:
                results[index] = finished.value
        if not asked:
            return [results[index] for index in range(len(running))]
        received = iter((yield [query for queries in asked.values() for query in queries]))
        totals = {index: [next(received) for _ in queries] for index, queries in asked.items()}


def both(first: Procedure[First], second: Procedure[Second]) -> Procedure[tuple[First, Second]]:
    """`together`, for two procedures whose results differ in type."""
    pair: list[Procedure[Any]] = [first, second]
    results = yield from together(pair)
    return results[0], results[1]


def metered(procedure: Procedure[Result]) -> Procedure[tuple[Result, float]]:
    """A procedure's result, with the sum of its charges."""
    spent, totals = 0.0, None
    while True:
        try:
            queries = procedure.send(totals) if totals else next(procedure)
        except StopIteration as finished:
            return finished.value, spent
        spent += sum(each.rho for each in queries if isinstance(each, BoundedQuery))
        totals = yield queries


@contextmanager
def _rare_collections() -> Iterator[None]:
    """Run the garbage collector less often, and have freed memory kept for the next round's arrays."""
    np.empty(_KEPT_BYTES, np.uint8)
    usual = gc.get_threshold()
    gc.set_threshold(_COLLECTION_THRESHOLD)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


class Consortium(ABC):
    """The sites as a procedure sees them: it asks queries, and gets their totals."""

    colluders = 0
    """How many of the sites might add no noise."""
    simulated = False
    """Whether their noise rests on a seed, and so protects nobody."""

    def __init__(self, sites: Iterable[str], progress: Progress | None = None) -> None:
        self.sites = tuple(sorted(sites))
        self.rounds = 0
        self._progress = progress

    def allowance(self, study: Study) -> Allowance:
        """The whole of a study's privacy budget."""
        return Allowance.of(study, len(self.sites), self.colluders)

    @abstractmethod
    def totals(self, queries: Sequence[Query[Any]], binning: Binning | None) -> list[Any]:
        """One round: each query's total over every site. `binning` is None until one has been agreed."""

    def run_all(self, procedures: Sequence[Procedure[Result]], stage: str, binning: Binning | None) -> list[Result]:
        """Run exact procedures that do not depend on each other, in as many rounds as the longest needs."""
        return self.run(together(procedures), stage, binning)

    @_rare_collections()
    def run(self, procedure: Procedure[Result], stage: str, binning: Binning | None = None) -> Result:
        """Run a procedure to its end, and return its result. `stage` names the work in reports of progress."""
        totals: Any = None
        while True:
            try:
                queries = procedure.send(totals)
            except StopIteration as finished:
                result: Result = finished.value
                return result
            self.rounds += 1
            if self._progress:
                self._progress(self.rounds, stage)
            totals = self.totals(queries, binning)
