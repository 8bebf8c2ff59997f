"""The queries about a deployed score: each site's own alarm, and the evidence of drift that sites pool."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from pydantic import ValidationError

from fedscore.arrays import Floats
from fedscore.errors import RefusalError
from fedscore.federation.frames import WireError
from fedscore.federation.query import Demands, Query, Total
from fedscore.federation.site import Site
from fedscore.monitoring.messages import DriftReport, MonitorRequest

if TYPE_CHECKING:
    # It imports river, which a hospital that only develops scores need not wait for.
    from fedscore.monitoring.site_monitor import SiteMonitor


class MonitoredSite(Site):
    """A site with its monitor of a deployed score, which has received the request that the queries carry."""

    def __init__(self, monitor: "SiteMonitor", *, reports_alarms: bool = True, unreadable: bool = False) -> None:
        super().__init__(monitor.site, monitor.cohort, monitor.study, seed=0)
        self.monitor, self.reports_alarms, self.unreadable = monitor, reports_alarms, unreadable


class AboutDeployment(Query[Total]):
    """A query that brings a site the deployed score and the coordinator's latest decision."""

    stage = "monitoring"

    request: MonitorRequest

    def demands(self) -> Demands:
        return Demands(tuple(each.term for each in self.request.version.score.terms), scores=1)


class Status(NamedTuple):
    """Texts, each field of which is empty if there is nothing to say."""

    alarm: tuple[str, ...]
    """What the site's own detector finds wrong."""
    ready: tuple[str, ...]
    """The site's name, once enough patients have come since its alarm."""
    changed_predictors: tuple[str, ...]
    changes: tuple[str, ...]
    """How each of those has changed."""
    unreadable_export: tuple[str, ...]
    """The site's name, while it passes over an export, so that its silence may mean nothing."""

    def report(self) -> DriftReport:
        """One site's status, checked."""
        pairs = zip(self.changed_predictors, self.changes, strict=False)
        inputs = [{"predictor": name, "change": change} for name, change in pairs]
        try:
            found = {"fault": next(iter(self.alarm), None), "ready": bool(self.ready), "inputs": inputs}
            return DriftReport.model_validate(found)
        except ValidationError:
            raise WireError("the status is malformed") from None


class DriftStatus(AboutDeployment[Status]):
    """Not masked: whether the site's alarm has fired, which predictors have changed, and if an export is faulty."""

    name = "drift status"
    Answer = Status

    alarms: bool = True
    """Without them it asks only about the exports."""

    def answer(self, site: Site) -> Status:
        site = _monitored(site)
        found = site.monitor.report() if self.alarms else DriftReport()
        return Status(
            alarm=(found.fault,) if found.fault else (),
            ready=(site.name,) * found.ready,
            changed_predictors=tuple(each.predictor for each in found.inputs),
            changes=tuple(each.change for each in found.inputs),
            unreadable_export=(site.name,) * site.unreadable,
        )

    def demands(self) -> Demands:
        return replace(super().demands(), site_level=self.alarms)


class DriftTotals(NamedTuple):
    """`DriftSums` as arrays."""

    shift: Floats
    precision: Floats
    fresh_patients: Floats
    fresh_events: Floats
    patients: Floats
    evidence: Floats


class DriftEvidence(AboutDeployment[DriftTotals]):
    """Log likelihood ratios of miscalibration over the site's next batch of 100 patients or more."""

    name = "drift evidence"
    Answer = DriftTotals

    def answer(self, site: Site) -> DriftTotals:
        site = _monitored(site)
        if self.request.batch is None:
            raise RefusalError("the request does not say which batch it is for")
        sums = site.monitor.sums(self.request.batch, site.reports_alarms)
        return DriftTotals._make(np.array(each, float) for each in sums)


def _monitored(site: Site) -> MonitoredSite:
    if not isinstance(site, MonitoredSite):
        raise RefusalError("it monitors no score")
    return site
