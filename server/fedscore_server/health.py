"""The coordinator's health, from its folder alone: the hospitals, the studies, the jobs, and what needs attention."""

import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta

from fedscore.federation.health import Event, Health, certificate_events, in_minutes
from fedscore.federation.messages import Proposal
from fedscore.federation.privacy.accounting import study_rho
from fedscore.records import Record
from fedscore.version import __version__, who_must_upgrade
from fedscore_server.consortium import least_left
from fedscore_server.directory import CoordinatorDirectory
from fedscore_server.jobs.queue import QueuedJob, queued_jobs
from fedscore_server.monitoring.holdings import Rollout, willing_shortfall
from fedscore_server.monitoring.registry import Registry, registry_path
from fedscore_server.monitoring.restores import held_at_sites, lost_version
from fedscore_server.monitoring.rosters import Rosters
from fedscore_server.roll import Roll, last_roll

PAUSED_SECONDS = 60.0
"""A job that has waited for less is only in a slow round."""
_RECENT = timedelta(days=7)
"""For so long, an alarm that is closed or a job that has stopped is still an event."""


class HospitalHealth(Record):
    """One member, as the coordinator last heard it."""

    name: str
    fingerprint: str
    online: bool
    last_heard: datetime | None
    version: str | None


class StudyHealth(Record):
    """One proposal."""

    code: str
    name: str
    proposed: datetime
    retired: bool
    stances: dict[str, str]
    epsilon: float | None
    budget_left: float | None
    """The share of a private study's budget, at the hospital that has least."""
    deployed_version: int | None = None


class JobHealth(Record):
    """One job in the queue."""

    number: int
    kind: str
    study: str
    phase: str
    text: str


class CoordinatorHealth(Health):
    """What `fedscore server status --json` prints."""

    fingerprint: str
    hospitals: tuple[HospitalHealth, ...]
    invited: tuple[str, ...]
    studies: tuple[StudyHealth, ...]
    jobs: tuple[JobHealth, ...]


def health(coordinator_dir: CoordinatorDirectory) -> CoordinatorHealth:
    """The coordinator's health at present."""
    charter, register, roll = coordinator_dir.charter, coordinator_dir.register(), last_roll(coordinator_dir)
    running, expires = coordinator_dir.is_running(), coordinator_dir.certificate_expires()
    jobs = queued_jobs(coordinator_dir)
    events = [] if running else [Event(event="not running", fault=True, text="the coordinator is not running")]
    events += [*certificate_events(expires), *_hospital_events(coordinator_dir, roll, running)]
    events += [event for job in jobs for event in _job_events(job, running)]
    studies = []
    for proposal in coordinator_dir.proposals().values():
        study = _study(coordinator_dir, roll, proposal)
        if not proposal.continues and coordinator_dir.is_deployed(proposal) and not study.retired:
            with Registry(registry_path(coordinator_dir.path, proposal.digest), read_only=True) as registry:
                events += _deployment_events(coordinator_dir, roll, proposal, registry)
                current = registry.current_decision()
            study = study.model_copy(update={"deployed_version": current and current.version})
        studies.append(study)
    hospitals = (
        HospitalHealth(
            name=site,
            fingerprint=member.fingerprint,
            online=running and site in roll.online,
            last_heard=roll.heard.get(site),
            version=roll.versions.get(site),
        )
        for site, member in sorted(register.members.items())
    )
    return CoordinatorHealth(
        consortium=charter.name,
        address=charter.address,
        running=running,
        certificate_expires=expires,
        events=tuple(events),
        fingerprint=charter.fingerprint,
        hospitals=tuple(hospitals),
        invited=tuple(sorted(register.tokens)),
        studies=tuple(studies),
        jobs=tuple(map(_job, jobs)),
    )


def _study(coordinator_dir: CoordinatorDirectory, roll: Roll, proposal: Proposal) -> StudyHealth:
    study = proposal.study
    has_budget = study.is_private and not proposal.continues
    return StudyHealth(
        code=proposal.code,
        name=study.name,
        proposed=coordinator_dir.proposed_at(proposal),
        retired=coordinator_dir.is_retired(proposal),
        stances={site: roll.stances.get(site, {}).get(proposal.digest, "not heard from") for site in proposal.members},
        epsilon=study.privacy and study.privacy.epsilon,
        budget_left=least_left(proposal, proposal.members, roll.standings) / study_rho(study) if has_budget else None,
    )


def _job(job: QueuedJob) -> JobHealth:
    order, state = job.order(), job.state()
    return JobHealth(number=job.number, kind=order.kind, study=order.proposal[:8], phase=state.phase, text=str(state))


def _hospital_events(coordinator_dir: CoordinatorDirectory, roll: Roll, running: bool) -> Iterator[Event]:
    for site in sorted(coordinator_dir.register().members):
        if upgrade := who_must_upgrade(__version__, site, roll.versions.get(site, __version__)):
            yield Event(event="upgrade", fault=True, site=site, text=upgrade)
        elif running and roll.is_silent(site):
            since = f"has not been heard since {roll.last_heard(site)}" if site in roll.heard else "was never heard"
            yield Event(event="silent", fault=True, site=site, text=f"{site} {since}")
    if lost := coordinator_dir.lost_key():
        yield Event(event="lost key", fault=True, text=lost)
    elif unconfirmed := coordinator_dir.unconfirmed():
        yield Event(event="restored", fault=True, text=unconfirmed)


def _job_events(job: QueuedJob, running: bool) -> Iterator[Event]:
    if (state := job.state()).phase not in ("paused", "stopped") or job.cancelled:
        return
    seconds, text, study = time.time() - job.changed, f"job {job.number} {state}", job.order().proposal[:8]
    if state.phase == "paused" and running and seconds >= PAUSED_SECONDS:
        yield Event(event="paused job", study=study, number=job.number, text=text)
    elif state.phase == "stopped" and seconds < _RECENT.total_seconds():
        yield Event(event="stopped job", study=study, number=job.number, text=text)


def _deployment_events(
    coordinator_dir: CoordinatorDirectory, roll: Roll, proposal: Proposal, registry: Registry
) -> Iterator[Event]:
    code, label = proposal.code, proposal.label
    if lost := lost_version(registry, held_at_sites(coordinator_dir, roll, proposal)):
        yield Event(event="restored", fault=True, study=code, text=f"{label}: {lost}")
    if not registry.current_decision():
        return
    # A hospital that is only away is `silent` in its time, so all count as online.
    lasting = Rosters(coordinator_dir, proposal, coordinator_dir.register().members, roll.stances)
    if proposal.study.date and (shortfall := willing_shortfall(registry, lasting)):
        yield Event(event="not monitored", fault=True, study=code, text=f"{label} is not monitored: {shortfall}")
    for alarm in registry.alarms():
        if alarm.state != "closed" or alarm.time > in_minutes(datetime.now(UTC) - _RECENT):
            yield Event(event="alarm", study=code, number=alarm.number, text=f"{label}: {alarm}")
        if alarm.state == "waiting":
            text = f"{label}: approve or reject version {alarm.candidate}"
            yield Event(event="waiting update", study=code, number=alarm.candidate, text=text)
    for each in Rollout.of(coordinator_dir, registry, proposal).expected:
        if faults := "; ".join(each.faults) * (each.site in roll.online):
            yield Event(event="monitoring", site=each.site, study=code, text=f"{label}: {each.site} {faults}")
