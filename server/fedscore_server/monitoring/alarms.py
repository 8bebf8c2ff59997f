"""Alarms at the coordinator: from the sites' reports and their pooled evidence to one alarm and one update."""

import secrets
from typing import Literal

import numpy as np

from fedscore.monitoring import shiryaev_roberts
from fedscore.monitoring.messages import DriftReport, MonitorRequest
from fedscore.monitoring.queries import DriftTotals
from fedscore.monitoring.updating.procedure import Verdict
from fedscore.monitoring.versions import Alarm, Signal
from fedscore.records import Record, stored_as
from fedscore.study.monitoring import Monitoring
from fedscore_server.monitoring.registry import AUTOMATIC, Registry

_LONGEST_WAIT = 4
"""Times the patients that an update needs, after which it no longer waits for a small alarming site."""
_LARGEST_LOG_RATIO, _LARGEST_STATISTIC = 100, 1e100
"""Far past any threshold. They keep the pooled statistics finite, so that they can be stored."""


class PooledDetector(Record):
    """The state of the Shiryaev–Roberts detector that runs on the sites' pooled evidence."""

    format: Literal[1] = 1
    decision: int = 0
    batch: int = stored_as("tally", 1)
    """The number of the next batch of evidence to ask for."""
    statistics: tuple[float, ...] = (0.0,) * shiryaev_roberts.ALTERNATIVES
    levels: dict[int, float] = {}  # noqa: RUF012
    ready: tuple[str, ...] = ()


class Alarms:
    """Raises and closes a deployed score's alarms. Its state is in the registry, so a restart loses nothing."""

    def __init__(self, registry: Registry, rules: Monitoring) -> None:
        self.registry, self._rules = registry, rules

    def request(self, with_evidence: bool = False) -> MonitorRequest:
        """The monitor request for the sites; optionally one that asks for their next batch of evidence."""
        with self.registry.transaction():
            version, alarm, pool = self.registry.deployed(), self.registry.open_alarm(), self._pool()
        return MonitorRequest(
            decision=pool.decision,
            version=version,
            level=0 if version.run else pool.levels.get(version.number),
            alarm=alarm is not None,
            run=alarm and alarm.run,
            batch=pool.batch if with_evidence else None,
        )

    def receive_report(self, request: MonitorRequest, site: str, report: DriftReport) -> None:
        """Receive a site's report, in answer to a monitor request."""
        with self.registry.transaction():
            if request.decision != (pool := self._pool()).decision:
                return
            for drift in report.inputs:
                self.registry.warn(request.version.number, site, str(drift))
            if report.fault:
                self._raise(Signal(site=site, fault=report.fault))
            if report.ready and site not in pool.ready:
                self._keep(pool, ready=(*pool.ready, site))

    def add_evidence(self, request: MonitorRequest, total: DriftTotals) -> None:
        """Add the sites' pooled evidence to the detector, and raise or advance an alarm."""
        with self.registry.transaction():
            pool, alarm = self._pool(), self.registry.open_alarm()
            if (request.decision, request.batch) != (pool.decision, pool.batch):
                return
            levels = pool.levels
            if request.level is None:
                levels = levels | {request.version.number: float(total.shift) / max(float(total.precision), 1)}
            # A Shiryaev–Roberts statistic's mean grows by one a patient.
            statistics = (np.array(pool.statistics) + total.patients) * np.exp(
                np.minimum(total.evidence, _LARGEST_LOG_RATIO)
            )
            self._keep(
                pool,
                batch=pool.batch + 1,
                levels=levels,
                statistics=tuple(statistics.clip(max=_LARGEST_STATISTIC).tolist()),
            )
            if total.patients and statistics.mean() > self._rules.alarm_threshold:
                self._raise(Signal(fault=shiryaev_roberts.fault(statistics)))
            if alarm and alarm.state == "collecting":
                self._collect(self.registry.open_alarm() or alarm, total, pool)

    def conclude(self, run: str, verdict: Verdict) -> None:
        """Record what the test of updates found, unless a person's decision has overtaken it."""
        with self.registry.transaction():
            if not (alarm := self._testing(run)):
                return
            alarm = alarm.model_copy(update={"evidence": verdict.evidence, "patients": verdict.evidence.patients})
            if not (draft := verdict.candidate):
                self.registry.record(alarm)
                self.registry.keep("fresh patients support no change")
                return
            version = self.registry.propose(draft.model_copy(update={"run": run}))
            self.registry.record(alarm.model_copy(update={"state": "waiting", "candidate": version.number}))
            needs = {version.step, "site intercept" if version.refitted_sites else version.step}
            if needs <= set(self._rules.automatic):
                self.registry.approve(version.number, AUTOMATIC, "the study allows this step to go out by itself")

    def abandon(self, run: str, cause: str) -> None:
        """Go back to monitoring after a run that failed. A drift that is real will raise a new alarm."""
        with self.registry.transaction():
            if self._testing(run):
                self.registry.keep(f"no update could be tested: {cause}")

    def _testing(self, run: str) -> Alarm | None:
        alarm = self.registry.open_alarm()
        return alarm if alarm and (alarm.run, alarm.state) == (run, "testing") else None

    def _pool(self) -> PooledDetector:
        text = self.registry.recall("pool")
        pool = PooledDetector.model_validate_json(text) if text else PooledDetector()
        current = self.registry.current_decision()
        decision = current.number if current else 0
        return pool if pool.decision == decision else PooledDetector(decision=decision, levels=pool.levels)

    def _keep(self, pool: PooledDetector, **changes: object) -> None:
        self.registry.remember("pool", pool.model_copy(update=changes).model_dump_json())

    def _raise(self, signal: Signal) -> None:
        registry = self.registry
        if not (alarm := registry.open_alarm()):
            number, version = len(registry.alarms()) + 1, registry.deployed().number
            registry.record(Alarm(number=number, version=version, time=registry.now(), signals=(signal,)))
        elif alarm.state == "collecting" and all(each.site != signal.site for each in alarm.signals):
            registry.record(alarm.model_copy(update={"signals": (*alarm.signals, signal)}))

    def _collect(self, alarm: Alarm, total: DriftTotals, pool: PooledDetector) -> None:
        patients, events = float(total.fresh_patients), float(total.fresh_events)
        share = min(patients / self._rules.fresh_patients, events / self._rules.fresh_events)
        alarm = alarm.model_copy(update={"patients": round(patients)})
        if share >= (1 if any(each.site in (None, *pool.ready) for each in alarm.signals) else _LONGEST_WAIT):
            alarm = alarm.model_copy(update={"state": "testing", "run": secrets.token_hex(16)})
        self.registry.record(alarm)
