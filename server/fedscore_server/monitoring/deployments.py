"""Deploying a score, and the overview of its versions and alarms."""

import getpass
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path

from fedscore.development.result import RUN_FILE, Run
from fedscore.errors import InputError
from fedscore.federation.directory import read_record
from fedscore.federation.messages import Proposal
from fedscore.monitoring.outcome_windows import check_monitorable, require_time_unit
from fedscore.monitoring.versions import Version
from fedscore.scores.files import FRONT_FILE, load, read
from fedscore.scores.front import Front
from fedscore.scores.printing.differences import NEW, OLD, marked_differences
from fedscore.scores.printing.document import Block, plain
from fedscore.scores.printing.text import aligned
from fedscore_server.directory import CoordinatorDirectory
from fedscore_server.monitoring.alarms import Alarms
from fedscore_server.monitoring.holdings import Rollout, willing_shortfall
from fedscore_server.monitoring.registry import Registry, registry_path
from fedscore_server.monitoring.restores import catch_up, held_at_sites, lost_version
from fedscore_server.monitoring.rosters import Rosters
from fedscore_server.monitoring.schedule import batch_days, days_late
from fedscore_server.roll import last_roll


def open_registry(coordinator_dir: CoordinatorDirectory, proposal: Proposal) -> Registry:
    """The registry of a study for which a score has been deployed."""
    if not (path := registry_path(coordinator_dir.path, proposal.deployment)).exists():
        raise InputError(f"no score has been deployed for {proposal.label}; use `fedscore server deploy`")
    return Registry(path)


def decider(name: str | None) -> str:
    """The name that a decision is recorded under: as given, or else the user's login."""
    return getpass.getuser() if name is None else name


def deploy(
    coordinator_dir: CoordinatorDirectory,
    proposal: Proposal,
    source: Path,
    member: str | None,
    by: str,
    reason: str,
    since: date | None = None,
) -> Version:
    """Deploy a score file, or a score from a result folder. Patients from the day `since` on are monitored."""
    coordinator_dir.check_not_retired(proposal)
    if unconfirmed := coordinator_dir.unconfirmed():
        raise InputError(unconfirmed)
    score, folder = load(source, member), source if source.is_dir() else source.parent
    front = read(source / FRONT_FILE) if (source / FRONT_FILE).exists() else None
    check_monitorable(proposal.study, score)
    require_time_unit(score.link.declaring(proposal.study.outcome))
    if not score.terms:
        raise InputError(f"{source}: this score uses no predictor")
    if score.own:
        raise InputError(f"{source}: this is the own score of {score.own.site}, which is for use there only")
    if since and since > date.today():
        raise InputError(f"--since {since} has yet to come")
    run = read_record(Run, folder / RUN_FILE) if (folder / RUN_FILE).exists() else None
    binning = run.binning if run and run.study.predictors == proposal.study.predictors else None
    with Registry(registry_path(coordinator_dir.path, proposal.deployment)) as registry:
        if since and registry.current_decision():
            raise InputError("--since is for a study's first deployment; its batches have begun, and go on")
        alarms = Alarms(registry, proposal.study)
        catch_up(alarms, held_at_sites(coordinator_dir, last_roll(coordinator_dir), proposal))
        return alarms.deploy(
            score, by, reason, since or date.today(), front if isinstance(front, Front) else None, binning
        )


def standing(coordinator_dir: CoordinatorDirectory, registry: Registry, proposal: Proposal) -> str:
    """Whether the score is being monitored, in a line."""
    if coordinator_dir.is_retired(proposal):
        return "Not monitored: the study is retired."
    held = held_at_sites(coordinator_dir, last_roll(coordinator_dir), proposal)
    if restored := coordinator_dir.unconfirmed() or lost_version(registry, held):
        return f"Not monitored: {restored}."
    if not proposal.study.date:
        return "Not monitored: the study names no `date` column."
    if not coordinator_dir.is_running():
        return "Not monitored: the coordinator is not running."
    if shortfall := willing_shortfall(registry, Rosters.stored(coordinator_dir, proposal)):
        return f"Not monitored: {shortfall}."
    pooling = Alarms(registry, proposal.study).pooling()
    if pooling.failure:
        return f"Not monitored: batch {pooling.taken} gave no totals.\n{pooling.failure}"
    last = pooling.learnt_until or pooling.since
    due = last + timedelta(batch_days(proposal.study) + days_late(proposal.study, pooling.shadow.deployed))
    pooled = (
        f"Patients from {pooling.since} to before {last} are pooled"
        if last > pooling.since
        else "No batch is pooled yet"
    )
    return f"Monitored. {pooled}; the next batch closes on {due}."


def overview(coordinator_dir: CoordinatorDirectory, registry: Registry, proposal: Proposal) -> Iterator[str]:
    """The versions, who has which, the alarms and the warnings."""
    rows = [
        (
            str(each.version.number),
            each.state,
            str(each.version.parent or ""),
            each.time,
            each.approver or "",
            each.version.reason,
        )
        for each in registry.entries()
    ]
    yield aligned([("version", "state", "parent", "made", "approved by", "reason"), *rows], "><><<<")
    rollout = Rollout.of(coordinator_dir, registry, proposal)
    yield f"\n{rollout}\n{standing(coordinator_dir, registry, proposal)}\n\nHospitals"
    yield aligned(
        [
            (each.site, each.holds, each.last_heard and f"last heard {each.last_heard}", "; ".join(each.faults))
            for each in rollout.hospitals
        ],
        "<<<<",
    )
    yield "\nDecisions"
    decisions = (each for each in registry.history() if each.act != "proposed")
    yield aligned([(each.time, str(each), each.reason) for each in decisions], "<<<")
    for alarm in registry.alarms():
        yield f"\n{alarm.time}: {alarm}" + (f"\n{alarm.evidence}" if alarm.evidence else "")
    if warnings := [(time, site, text) for time, _, site, text in registry.warnings()]:
        yield f"\nHospitals' own alarms, and inputs that changed\n{aligned(warnings, '<<<')}"


def differences(old: Version, new: Version) -> list[Block]:
    """Two versions as they are printed, with what differs marked."""
    blocks = marked_differences(old.score, new.score, (f"version {old.number}", f"version {new.number}"))
    return blocks + [
        f"With an intercept of its own in version {each.number}: {', '.join(each.local_sites)}."
        for each in (old, new)
        if each.local_sites
    ]


def comparison(old: Version, new: Version) -> str:
    """What `fedscore server compare` prints."""
    return f"{OLD} version {old.number}\n{NEW} version {new.number}\n\n{plain(differences(old, new))}"
