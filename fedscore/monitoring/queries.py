"""The queries that bring a site the deployed score, and ask how it stands."""

from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from pydantic import ValidationError

from fedscore.errors import RefusalError
from fedscore.federation.frames import WireError
from fedscore.federation.query import Demands, Query
from fedscore.federation.site import Site
from fedscore.monitoring.messages import DriftReport, MonitorRequest

if TYPE_CHECKING:
    # It imports river, which a hospital that only develops scores need not wait for.
    from fedscore.monitoring.site_monitor import SiteMonitor


class MonitoredSite(Site):
    """A site with its monitor of a deployed score, which has received the request that the queries carry."""

    def __init__(self, monitor: "SiteMonitor", *, unreadable: bool = False) -> None:
        super().__init__(monitor.site, monitor.cohort.take(monitor.batches[:0]), monitor.study, seed=0)
        self.monitor, self.unreadable = monitor, unreadable


class Status(NamedTuple):
    """Texts, each field of which is empty if there is nothing to say."""

    alarm: tuple[str, ...] = ()
    """What the site's own detector finds wrong."""
    changed_predictors: tuple[str, ...] = ()
    changes: tuple[str, ...] = ()
    """How each of those has changed."""
    unreadable_export: tuple[str, ...] = ()
    """The site's name, while it passes over an export, so that its silence may mean nothing."""

    def report(self) -> DriftReport:
        """One site's status, checked."""
        pairs = zip(self.changed_predictors, self.changes, strict=False)
        inputs = [{"predictor": name, "change": change} for name, change in pairs]
        try:
            return DriftReport.model_validate({"fault": next(iter(self.alarm), None), "inputs": inputs})
        except ValidationError:
            raise WireError("the status is malformed") from None


class AboutDeployment(Query[Status]):
    """A query that brings a site the deployed score and the coordinator's latest decision."""

    stage = "monitoring"
    Answer = Status

    request: MonitorRequest

    def answer(self, site: Site) -> Status:
        return Status(unreadable_export=(site.name,) * _monitored(site).unreadable)

    def demands(self) -> Demands:
        return Demands(self.request.version.score.all_terms, scores=1)


class DeploymentStatus(AboutDeployment):
    """Reads no patient: it brings the deployed score, and asks only whether an export cannot be read."""

    name = "deployment status"
    reads_patients = False


class DriftStatus(AboutDeployment):
    """Exact studies only, and not masked: the site's own alarm, its changed predictors, and if an export is faulty."""

    name = "drift status"

    def answer(self, site: Site) -> Status:
        if site.study.is_private:
            raise RefusalError("in a private study its own alarms stay with it")
        found = _monitored(site).monitor.report()
        return (
            super()
            .answer(site)
            ._replace(
                alarm=(found.fault,) if found.fault else (),
                changed_predictors=tuple(each.predictor for each in found.inputs),
                changes=tuple(each.change for each in found.inputs),
            )
        )

    def demands(self) -> Demands:
        return replace(super().demands(), site_level=True)


def _monitored(site: Site) -> MonitoredSite:
    if not isinstance(site, MonitoredSite):
        raise RefusalError("it monitors no score")
    return site
