"""The sites' monitors and the coordinator's shadow, run in step in one process."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import date, timedelta
from typing import Any

import numpy as np

from fedscore.arrays import Integers
from fedscore.data.cohort import Cohort
from fedscore.errors import FedscoreError
from fedscore.federation.local import SimulatedLocally
from fedscore.federation.privacy.accounting import colluders
from fedscore.federation.privacy.bounded import Noise, noised_answers
from fedscore.federation.privacy.noise import simulated_source
from fedscore.federation.query import Query
from fedscore.federation.rounds import Consortium, Progress
from fedscore.federation.site import Site
from fedscore.monitoring.batches import EARLIER, NO_BATCH, SearchRun
from fedscore.monitoring.shadow.search import Verdict, search_again
from fedscore.monitoring.site_monitor import SiteMonitor
from fedscore.study.bins import Binning
from fedscore.study.study import Study
from fedscore_server.monitoring.alarms import Alarms
from fedscore_server.monitoring.registry import Registry
from fedscore_server.monitoring.schedule import batch_days

_FIRST_DAY = date(2000, 1, 1)
"""Only the days between batches matter, so a simulation may start on any."""


def simulated(study: Study, cohorts: Mapping[str, Cohort], seed: int, progress: Progress | None) -> Consortium:
    """The sites in one process. In a private study one that has no patients still adds its noise."""
    return SimulatedLocally(
        study, {site: own for site, own in cohorts.items() if len(own) or study.is_private}, seed, progress
    )


class _PooledBatch(Consortium):
    """A batch's queries rest on no site's own figures, so the sites' totals are those of their rows taken together."""

    def __init__(self, study: Study, cohorts: Mapping[str, Cohort], *labels: object) -> None:
        super().__init__(cohorts)
        self.colluders, self._source = colluders(len(cohorts)), simulated_source(*labels)
        own = list(cohorts.values())
        columns = {name: np.concatenate([each.columns[name] for each in own]) for name in own[0].columns}
        times = None if own[0].time is None else np.concatenate([np.asarray(each.time) for each in own])
        self._site = Site("all", Cohort(columns, np.concatenate([each.outcome for each in own]), times), study, 0)

    def totals(self, queries: Sequence[Query[Any]], binning: Binning | None) -> list[Any]:
        # One draw stands for the sum of every site's share, so it is that of a smaller charge.
        share = 1 - self.colluders / len(self.sites)
        louder = [query.model_copy(update={"rho": dict(query)["rho"] * share}) for query in queries]
        return noised_answers(self._site, louder, binning, Noise(self._source, 1))


class MonitoringSimulation:
    """Monitors the registry's deployed score, from the patients so far. An update awaits the caller's approval.

    Those patients count as the ones that the score was developed on, so a private study releases none of them again.
    """

    def __init__(
        self,
        study: Study,
        registry: Registry,
        cohorts: Mapping[str, Cohort],
        seed: int = 0,
        progress: Progress | None = None,
    ) -> None:
        self._study, self._seed, self.progress = study, seed, progress
        self.alarms, self._days, self._cohorts = Alarms(registry, study), 0.0, cohorts
        self._batches = {site: np.full(len(cohort), EARLIER) for site, cohort in cohorts.items()}
        self._pool(_FIRST_DAY, 0)
        request = self.alarms.request()
        self.monitors = {site: SiteMonitor(site, study, cohort, request) for site, cohort in cohorts.items()}

    def advance(
        self, cohorts: Mapping[str, Cohort], days: float = 7, days_late: float = 0, report: bool = True
    ) -> None:
        """Take in each site's patients so far, so many days on, and do all that follows from them.

        A site's patients grow only at their end. The last of them came `days_late` ago.
        """
        self._days, self._cohorts, closed = self._days + days, cohorts, self.alarms.pooling().closed
        assert closed
        until = _FIRST_DAY + timedelta(round(self._days))
        if (until - closed.until).days >= batch_days(self._study):
            self._batches = {
                site: _numbered(cohorts[site], own, closed.number + 1) for site, own in self._batches.items()
            }
            self._pool(until, days_late)
        for site, monitor in self.monitors.items():
            numbers = self._batches[site]
            monitor.take(cohorts[site].take(rows := np.flatnonzero(numbers != NO_BATCH)), numbers[rows])
        self.exchange(report)

    def exchange(self, report: bool = False) -> None:
        """Send the coordinator's request to every site and, with `report`, record what their own detectors find."""
        request = self.alarms.request()
        for site, monitor in self.monitors.items():
            monitor.receive(request)
            if report:
                self.alarms.receive_report(request, site, monitor.report())

    def _pool(self, until: date, days_late: float) -> None:
        self.alarms.close(until)
        batch = self.alarms.pooling().closed
        assert batch
        number = NO_BATCH - 1 if batch.number == EARLIER and self._study.is_private else batch.number
        self.alarms.pool(
            _PooledBatch(self._study, self._patients(number, number), self._seed, batch.number), days_late / 7
        )
        if search := self.alarms.pooling().search:
            self.alarms.conclude(search.run, self._search(search))

    def _search(self, search: SearchRun) -> Verdict:
        patients = self._patients(search.first, search.last)
        consortium = simulated(self._study, patients, self._seed + search.last, self.progress)
        try:
            return search_again(consortium, self._study, self.alarms.registry.deployed(), self._seed)
        except FedscoreError:
            return Verdict()

    def _patients(self, first: int, last: int) -> dict[str, Cohort]:
        rows = {site: np.flatnonzero((own >= first) & (own <= last)) for site, own in self._batches.items()}
        return {site: replace(self._cohorts[site].take(own), patient=None) for site, own in rows.items()}


def _numbered(cohort: Cohort, known: Integers, batch: int) -> Integers:
    """Each row's batch, where the new rows join this one. A patient's later admissions are in none."""
    numbers, earlier = np.append(known, np.full(len(cohort) - len(known), batch)), int(np.sum(known == EARLIER))
    if cohort.patient is not None:
        is_first = np.zeros(len(cohort), bool)
        is_first[np.unique(cohort.patient, return_index=True)[1]] = True
        numbers[earlier:][~is_first[earlier:]] = NO_BATCH
    return numbers
