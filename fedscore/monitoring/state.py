"""What a site keeps of its monitoring."""

from typing import Literal

from fedscore.monitoring.messages import DriftSums, MonitorRequest
from fedscore.monitoring.versions import Fault
from fedscore.outcomes.likelihood_terms import SITE_PRECISION
from fedscore.records import Record, stored_as


class SiteIntercept(Record):
    """A site's own intercept under one version. It never leaves the site."""

    own: float = 0.0
    precision: float = SITE_PRECISION
    reference: tuple[int, int] | None = None
    """The patients that it is taken from, until the consortium's level is known and it is final."""


class MonitorState(Record):
    """The state of a site's monitor. Its numbers are places in the order of patients."""

    format: Literal[1] = 1
    request: MonitorRequest = stored_as("bulletin")
    site_intercepts: dict[int, SiteIntercept] = stored_as("footings")
    start: int
    released: int
    """Where the next batch begins."""
    fault: Fault | None = None
    fresh: int | None = None
    frozen: int | None = None
    """The patients for an update begin at `fresh` and end here."""
    last_sums: tuple[int, DriftSums] | None = stored_as("tally", None)
    """The batch of pooled evidence that was asked for last, and the answer."""
