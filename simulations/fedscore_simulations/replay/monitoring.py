"""The sites' drift monitors and the coordinator's alarms, run in step in one process."""

from collections.abc import Mapping

from fedscore.data.cohort import Cohort
from fedscore.errors import InputError
from fedscore.federation.local import LocalConsortium
from fedscore.federation.rounds import Progress
from fedscore.monitoring.queries import DriftEvidence, DriftStatus, MonitoredSite
from fedscore.monitoring.site_monitor import SiteMonitor
from fedscore.monitoring.updating.procedure import update_score
from fedscore.study.study import Study
from fedscore_server.monitoring.alarms import Alarms
from fedscore_server.monitoring.registry import Registry


class MonitoringSimulation:
    """Monitors the registry's deployed score, from the patients so far. An update awaits the caller's approval."""

    def __init__(
        self,
        study: Study,
        registry: Registry,
        cohorts: Mapping[str, Cohort],
        seed: int = 0,
        progress: Progress | None = None,
    ) -> None:
        self._study, self._seed, self.progress = study, seed, progress
        self._alarms = Alarms(registry, study.monitoring)
        self.monitors = {
            site: SiteMonitor(site, study, cohort, self._alarms.request()) for site, cohort in cohorts.items()
        }
        self.exchange(with_evidence=True)
        self.exchange()

    def advance(self, cohorts: Mapping[str, Cohort]) -> None:
        """Take in each site's patients so far, and do all that follows from them."""
        for site, monitor in self.monitors.items():
            monitor.take(cohorts[site])
        self.exchange()
        self.exchange(with_evidence=True)
        self.exchange()
        registry = self._alarms.registry
        if (alarm := registry.open_alarm()) and alarm.run and alarm.state == "testing":
            arrivals = {
                site: own for site, monitor in self.monitors.items() if len(own := monitor.arrivals(monitor.cohort))
            }
            consortium = LocalConsortium(self._study, arrivals, self._seed, self.progress)
            try:
                self._alarms.conclude(
                    alarm.run, update_score(consortium, self._study, registry.deployed(), alarm.sites, self._seed)
                )
            except InputError as error:
                self._alarms.abandon(alarm.run, str(error))
            self.exchange()

    def exchange(self, with_evidence: bool = False) -> None:
        """Send a monitor request to every site, and receive the answers."""
        request = self._alarms.request(with_evidence)
        for site, monitor in self.monitors.items():
            monitor.receive(request)
            status = DriftStatus(request=request).answer(MonitoredSite(monitor))
            self._alarms.receive_report(request, site, status.report())
        if request.batch:
            query = DriftEvidence(request=request)
            self._alarms.add_evidence(
                request, query.total(query.answer(MonitoredSite(each)) for each in self.monitors.values())
            )
