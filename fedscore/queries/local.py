"""A consortium within one process, for a user who holds every table anyway."""

from collections.abc import Mapping, Sequence
from typing import Any

from fedscore.queries.query import Query
from fedscore.queries.rounds import Consortium, Progress
from fedscore.queries.site import Site
from fedscore.study.cohort import Cohort
from fedscore.study.grid import Grid
from fedscore.study.study import Study


class LocalConsortium(Consortium):
    """The same queries and sums as across hospitals, with no messages and no masks."""

    def __init__(
        self, study: Study, cohorts: Mapping[str, Cohort], seed: int, progress: Progress | None = None
    ) -> None:
        super().__init__(cohorts, progress)
        self._sites = [Site(name, cohorts[name], study, seed) for name in self.sites]

    def totals(self, queries: Sequence[Query[Any]], grid: Grid | None) -> list[Any]:
        totals = self._sites[0].answers(queries, grid)
        for site in self._sites[1:]:
            pairs = zip(totals, site.answers(queries, grid), strict=True)
            totals = [query.total(pair) for query, pair in zip(queries, pairs, strict=True)]
        return totals
