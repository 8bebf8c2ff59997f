"""The sites' watches and the coordinator's oversight, in one process and in step."""

from collections.abc import Mapping

import numpy as np

from fedscore.errors import InputError
from fedscore.monitoring.bulletins import Sums
from fedscore.monitoring.ladder import climb
from fedscore.monitoring.watch import Watch
from fedscore.queries.local import LocalConsortium
from fedscore.queries.rounds import Progress
from fedscore.study.cohort import Cohort
from fedscore.study.study import Study
from fedscore_server.monitoring.oversight import Oversight
from fedscore_server.monitoring.registry import Registry


class Campaign:
    """Starts from the registry's deployed score and the patients so far. An update waits for the caller's approval."""

    def __init__(
        self,
        study: Study,
        registry: Registry,
        cohorts: Mapping[str, Cohort],
        seed: int = 0,
        progress: Progress | None = None,
    ) -> None:
        self._study, self._seed, self.progress = study, seed, progress
        self._oversight = Oversight(registry, study.monitoring)
        self.watches = {
            site: Watch(site, study, cohort, self._oversight.bulletin()) for site, cohort in cohorts.items()
        }
        self.exchange(tally=True)
        self.exchange()

    def advance(self, cohorts: Mapping[str, Cohort]) -> None:
        """Take in each site's patients so far, and do all that follows from them."""
        for site, watch in self.watches.items():
            watch.take(cohorts[site])
        self.exchange()
        self.exchange(tally=True)
        self.exchange()
        registry = self._oversight.registry
        if (alarm := registry.open_alarm()) and alarm.run and alarm.state == "testing":
            arrivals = {site: own for site, watch in self.watches.items() if len(own := watch.arrivals(watch.cohort))}
            consortium = LocalConsortium(self._study, arrivals, self._seed, self.progress)
            try:
                self._oversight.conclude(
                    alarm.run, climb(consortium, self._study, registry.deployed(), alarm.sites, self._seed)
                )
            except InputError as error:
                self._oversight.abandon(alarm.run, str(error))
            self.exchange()

    def exchange(self, tally: bool = False) -> None:
        """Send a bulletin to every site, and take in the answers."""
        bulletin = self._oversight.bulletin(tally)
        for site, watch in self.watches.items():
            watch.hear(bulletin)
            self._oversight.hear(bulletin, site, watch.report())
        if bulletin.tally:
            total = np.sum([watch.sums(bulletin.tally).flat for watch in self.watches.values()], axis=0)
            self._oversight.count(bulletin, Sums.of(total))
