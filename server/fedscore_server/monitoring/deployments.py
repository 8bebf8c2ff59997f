"""Deploying a score, and the overview of its versions and alarms."""

import getpass
from collections.abc import Iterator
from pathlib import Path

from fedscore.errors import InputError
from fedscore.federation.messages import Proposal
from fedscore.monitoring.outcome_windows import check_monitorable, require_time_unit
from fedscore.monitoring.versions import Version
from fedscore.scores.files import FRONT_FILE, load, read
from fedscore.scores.front import Front
from fedscore.scores.printing.text import aligned
from fedscore_server.directory import CoordinatorDirectory
from fedscore_server.monitoring.registry import Registry, registry_path


def open_registry(coordinator_dir: CoordinatorDirectory, proposal: Proposal) -> Registry:
    """The registry of a study for which a score has been deployed."""
    if not (path := registry_path(coordinator_dir.path, proposal.digest)).exists():
        raise InputError(f"no score has been deployed for {proposal.label}; use `fedscore server deploy`")
    return Registry(path)


def decider(name: str | None) -> str:
    """The name that a decision is recorded under: as given, or else the user's login."""
    return getpass.getuser() if name is None else name


def deploy(
    coordinator_dir: CoordinatorDirectory, proposal: Proposal, source: Path, member: str | None, by: str, reason: str
) -> Version:
    """Deploy a score file, or a score from a result folder."""
    score, front = load(source, member), read(source / FRONT_FILE) if (source / FRONT_FILE).exists() else None
    check_monitorable(proposal.study, score)
    require_time_unit(score.link.declaring(proposal.study.outcome))
    if not score.terms:
        raise InputError(f"{source}: this score uses no predictor")
    with Registry(registry_path(coordinator_dir.path, proposal.digest)) as registry:
        return registry.deploy(score, by, reason, front if isinstance(front, Front) else None)


def overview(registry: Registry, proposal: Proposal) -> Iterator[str]:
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
    yield "\nHospitals"
    yield aligned([(site, registry.recall(f"site {site}") or "not heard from") for site in proposal.members], "<<")
    yield "\nDecisions"
    decisions = (each for each in registry.history() if each.act != "proposed")
    yield aligned(
        [(each.time, f"{each.by} {each.act} version {each.version}", each.reason) for each in decisions], "<<<"
    )
    for alarm in registry.alarms():
        yield f"\n{alarm.time}: {alarm}" + (f"\n{alarm.evidence}" if alarm.evidence else "")
    if warnings := [(time, site, text) for time, _, site, text in registry.warnings()]:
        yield f"\nInputs that changed\n{aligned(warnings, '<<<')}"
