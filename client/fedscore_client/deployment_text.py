"""What `fedscore client score` prints of a deployed score: how it is doing, and what is wrong with the exports."""

import textwrap
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

import numpy as np

from fedscore.errors import RefusalError
from fedscore.federation.messages import Proposal, printable
from fedscore.monitoring.batches import EARLIER
from fedscore.monitoring.site_monitor import SiteMonitor
from fedscore.scores.files import SCORE_FILE
from fedscore.scores.printing.text import counted
from fedscore_client.deployment import Deployment
from fedscore_client.deployment_state import check_takes_part
from fedscore_client.directory import SHARED_FILE, SiteDirectory

SILENCE = timedelta(minutes=10)
"""The coordinator asks every few seconds. After this long it has stopped, or no longer asks this hospital."""


def deployed(
    site_dir: SiteDirectory, proposal: Proposal, deployment: Deployment, monitor: SiteMonitor
) -> Iterator[str]:
    """The deployed score, and how it is doing on the exports as they are now."""
    version, is_dated = deployment.request.version, bool(proposal.study.date)
    if is_dated:
        deployment.exports.look()
    deployment.update_monitor()
    yield f"{monitor.score}\n\nVersion {version.number}: {printable(version.reason)}"
    yield f"The score file is {deployment.path / SCORE_FILE}, and the shared one {deployment.path / SHARED_FILE}"
    if not is_dated and not site_dir.is_retired(proposal):
        yield "It is not monitored, since the study names no `date` column."
        return
    yield from (f"Not monitored: {reason}." for reason in _not_monitored(site_dir, proposal, deployment))
    if site_dir.is_retired(proposal):
        return
    latest = site_dir.rosters(proposal)[-1]
    if latest.continues and site_dir.decision(latest.digest).stance == "undecided":
        yield f"The new roster {latest.label} waits for your approval; read it with `fedscore client show`."
    yield from _counts(deployment)
    if len(stream := monitor.stream):
        link = version.score.link
        observed, expected = link.off_scale(np.array([stream.observed.mean(), stream.expected.mean()]))
        on_scale = f" (taken on the {link.scale_name} scale)" if link.scale_name else ""
        yield (
            f"Mean outcome {observed:.3g}{on_scale}, against {expected:.3g} expected here, "
            f"in the {counted(len(stream), 'patient')} since the last decision on the score"
        )
    report = monitor.report()
    yield f"Alarm: {report.fault or 'none'}"
    if len(doubted := monitor.passed_over) and doubted.date is not None:
        first, last = np.sort(doubted.date).astype("datetime64[D]")[[0, -1]]
        yield (
            f"Implausible outcomes: {counted(len(doubted), 'patient')} from {first} to {last} are far from their "
            "risks, so your own table has not followed them. Check their export."
        )
    yield from (f"Changed input: {drift}" for drift in report.inputs)
    yield from _faults(deployment)


def _not_monitored(site_dir: SiteDirectory, proposal: Proposal, deployment: Deployment) -> Iterator[str]:
    heard = deployment.last_heard()
    if site_dir.is_retired(proposal):
        yield "the coordinator has retired this study, so ask whether its score should still be used"
        return
    if site_dir.monitoring_decision(proposal).stance != "approved":
        yield "this hospital has withdrawn, so it gets no new version"
        return
    try:
        check_takes_part(site_dir, proposal)
    except RefusalError as refusal:
        yield f"this hospital takes no part in the batches, since {refusal}"
    if not site_dir.is_running():
        yield "the client is not running"
    elif datetime.now(UTC) - heard > SILENCE:
        yield f"the coordinator has not asked about this score since {heard:%Y-%m-%d %H:%M} UTC"
    elif deployment.request.paused:
        yield f"the consortium pools no evidence, since {printable(deployment.request.paused)}"
    if fault := deployment.findings().export_fault():
        yield fault


def _counts(deployment: Deployment) -> Iterator[str]:
    eligibility, batching = deployment.eligibility(), deployment.batching
    monitored, admitted = int(eligibility.is_monitored.sum()), int(eligibility.is_admitted.sum())
    yield (
        f"Monitored: {counted(monitored, 'patient')} since {batching.since}, "
        f"with {admitted - monitored:,} more waiting for their outcomes"
    )
    if counts := {number: count for number, count in deployment.released.counts().items() if number != EARLIER}:
        closed = sum(counts.values())
        yield f"Batches: {len(counts):,} closed before {batching.closed[-1].until}, with {counted(closed, 'patient')}"
        late = int(np.sum(batching.numbers(eligibility.releasable) > EARLIER)) - closed
        if late > 0 and not eligibility.record.study.patient:
            yield f"Too late for their batches, and so in none: {counted(late, 'patient')}"
    late, due = eligibility.late(batching)
    if late:
        yield (
            f"Late outcomes: {late:,} of the latest {counted(due, 'patient')} had none {eligibility.patience_days:g} "
            "days after their window. If events are recorded sooner than other outcomes, your batches hold too many, "
            "and can raise a false update for everyone. Set `patience_days` in policy.toml to the days that you need."
        )


def _faults(deployment: Deployment) -> Iterator[str]:
    exports = deployment.exports
    files = exports.files()
    yield from (f"Cannot be read:\n{textwrap.indent(fault, '  ')}" for fault in exports.unreadable.values())
    for path in files:
        if (entry := exports.record.latest.get(str(path))) and entry.faulty:
            faults = textwrap.indent("\n".join(entry.faults), "  ")
            yield f"Passed over: {counted(entry.faulty, 'row')} of {path}\n{faults}"
        if entry and exports.holds_back(entry):
            yield f"Held back for a day: the last line of {path}, which has no line break and may be cut short"
