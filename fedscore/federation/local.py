"""A consortium within one process, for a user who holds every table anyway."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from fedscore.data.cohort import Cohort
from fedscore.federation.privacy.accounting import colluders
from fedscore.federation.privacy.bounded import Noise, draw_held_out, noised_answers
from fedscore.federation.privacy.noise import Source, simulated_source, system_source
from fedscore.federation.query import Query
from fedscore.federation.rounds import Consortium, Progress
from fedscore.federation.site import Site, one_thread
from fedscore.study.bins import Binning
from fedscore.study.study import Study

Given = TypeVar("Given")
Answer = TypeVar("Answer")

LARGE_SITE = 10_000
"""From this many patients a site's time goes to array operations, which can run side by side."""

_MOST_THREADS = 4
"""Sites that answer at once. Each holds its own working arrays, so this also bounds the memory."""


def each_site(answer: Callable[[Given], Answer], sites: Sequence[Given], mean_patients: float) -> Iterator[Answer]:
    """The sites' answers in order. Large sites answer a few at a time, a core each."""
    threads = min(os.cpu_count() or 1, _MOST_THREADS, len(sites)) if mean_patients >= LARGE_SITE else 1
    if threads == 1:
        yield from map(answer, sites)
        return
    with one_thread(), ThreadPoolExecutor(threads) as pool:
        yield from pool.map(answer, sites)


class LocalConsortium(Consortium):
    """The same queries and sums as across hospitals, with no messages and no masks. No site colludes."""

    def __init__(
        self,
        study: Study,
        cohorts: Mapping[str, Cohort],
        seed: int,
        progress: Progress | None = None,
        source: Source = system_source,
    ) -> None:
        super().__init__(cohorts, progress)
        self._sites = [
            Site(name, cohorts[name], study, seed, draw_held_out(cohorts[name], source) if study.is_private else None)
            for name in self.sites
        ]
        self._noise = Noise(source, len(self.sites) - self.colluders)
        self._mean_patients = sum(map(len, cohorts.values())) / len(cohorts)

    def totals(self, queries: Sequence[Query[Any]], binning: Binning | None) -> list[Any]:
        answers = each_site(
            lambda site: noised_answers(site, queries, binning, self._noise), self._sites, self._mean_patients
        )
        totals = next(answers)
        for more in answers:
            totals = [query.total(pair) for query, pair in zip(queries, zip(totals, more, strict=True), strict=True)]
        return totals


class SimulatedLocally(LocalConsortium):
    """With as much noise as real hospitals would add, of whom some might collude. It rests on the seed alone."""

    simulated = True

    def __init__(
        self, study: Study, cohorts: Mapping[str, Cohort], seed: int, progress: Progress | None = None
    ) -> None:
        self.colluders = colluders(len(cohorts))
        super().__init__(study, cohorts, seed, progress, simulated_source(seed))
