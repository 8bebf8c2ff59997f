"""A registry that was restored from a backup: it learns from the hospitals what it has lost, and reuses no number."""

from fedscore.federation.messages import Held, Proposal
from fedscore.monitoring.batches import Batch
from fedscore_server.directory import CoordinatorDirectory
from fedscore_server.monitoring.alarms import Alarms
from fedscore_server.monitoring.registry import Registry
from fedscore_server.roll import Roll


def held_at_sites(coordinator_dir: CoordinatorDirectory, roll: Roll, proposal: Proposal) -> dict[str, Held]:
    """What each member of a deployment's rosters last said that it holds."""
    sites = {site for each in coordinator_dir.rosters(proposal) for site in each.members}
    said = {site: roll.held.get(site, {}) for site in sorted(sites & coordinator_dir.register().members.keys())}
    return {site: own[proposal.deployment] for site, own in said.items() if proposal.deployment in own}


def catch_up(alarms: Alarms, held: dict[str, Held]) -> None:
    """Go on from the hospitals' numbers of versions, decisions and batches, where those are ahead."""
    if not held:
        return
    with (registry := alarms.registry).transaction():
        registry.number_after(max(each.latest for each in held.values()), max(each.decision for each in held.values()))
        if not (current := registry.current_decision()):
            return
        if not lost_version(registry, held) and any(each.decision > current.number for each in held.values()):
            registry.keep("the registry was restored from a backup, and had lost a decision that kept this version")
        for each in held.values():
            if each.batch is not None and each.until:
                alarms.skip_to(Batch(number=each.batch, until=each.until))


def sites_ahead(registry: Registry, held: dict[str, Held]) -> dict[str, int]:
    """The hospitals that hold a version by a decision that the registry has lost, each with that version's number."""
    current = registry.current_decision()
    deployed = (registry.deployed().number, registry.deployed().digest) if current else (0, "")
    return {
        site: each.version
        for site, each in held.items()
        if (each.version, each.digest) != deployed
        and (not current or each.decision >= current.number or each.version == deployed[0])
    }


def lost_version(registry: Registry, held: dict[str, Held]) -> str:
    """What to do if any hospital is ahead; else empty."""
    if not (ahead := sites_ahead(registry, held)):
        return ""
    return (
        f"this folder is behind the hospitals, as after a restore: {', '.join(ahead)} got version "
        f"{max(ahead.values())} by a decision that it lacks. Nothing is sent or pooled until you deploy a score, "
        "which gets a new number. To keep theirs, ask one for the shared.json that `fedscore client score` names"
    )
