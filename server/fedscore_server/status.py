"""What `fedscore server status` prints: the coordinator's health, for a reader."""

from collections.abc import Iterator

from fedscore.federation.amendments import amendment
from fedscore.federation.health import in_minutes
from fedscore.federation.messages import Proposal
from fedscore.scores.printing.text import aligned
from fedscore_server.directory import CoordinatorDirectory
from fedscore_server.health import CoordinatorHealth, StudyHealth, health


def status(coordinator_dir: CoordinatorDirectory, found: CoordinatorHealth | None = None) -> Iterator[str]:
    """The hospitals, the studies, the jobs and what needs attention, a line each."""
    found = found or health(coordinator_dir)
    yield f"{found.consortium} at {found.address}: {'running' if found.running else 'not running'}"
    yield f"fingerprint {found.fingerprint}"
    yield f"fedscore {found.version}; its certificate is valid until {found.certificate_expires:%Y-%m-%d}"
    yield "\nHospitals"
    rows = [
        (
            each.name,
            "online" if each.online else "offline",
            each.fingerprint,
            f"last heard {in_minutes(each.last_heard)}" if each.last_heard else "",
        )
        for each in found.hospitals
    ]
    rows += [(site, "invited", "", "") for site in found.invited]
    yield aligned(rows, "<<<<") if rows else "  none yet"
    yield "\nStudies"
    for study in found.studies:
        proposal = coordinator_dir.proposal(study.code)
        yield f"  {proposal.label}: {_state(proposal, study)}"
        if not study.retired:
            yield from (f"    {line}" for line in amendment(coordinator_dir, proposal))
            for stance in sorted(set(study.stances.values())):
                yield f"    {stance}: {', '.join(site for site, own in study.stances.items() if own == stance)}"
    yield "\nJobs"
    yield from (f"  {job.number}  {job.kind} of study {job.study}: {job.text}" for job in found.jobs)
    yield from found.event_lines()


def _state(proposal: Proposal, study: StudyHealth) -> str:
    if study.retired:
        return "retired"
    if proposal.continues:
        return f"a new roster for the deployment of {proposal.continues[:8]}"
    budget = f"ε = {study.epsilon:g}, with {study.budget_left:.0%} of its budget left" if study.epsilon else "exact"
    return budget + (f"; version {study.deployed_version} is deployed" if study.deployed_version else "")
