"""What `fedscore server status` prints: the hospitals, the studies and the jobs."""

from collections.abc import Iterator

from fedscore.federation.messages import Proposal
from fedscore.federation.privacy.accounting import study_rho
from fedscore_server.consortium import least_left
from fedscore_server.directory import CoordinatorDirectory
from fedscore_server.jobs.queue import queued_jobs
from fedscore_server.roll import Roll, last_roll


def status(coordinator_dir: CoordinatorDirectory) -> Iterator[str]:
    """The hospitals, the studies and the jobs, a line each."""
    charter, register = coordinator_dir.charter, coordinator_dir.register()
    proposals = coordinator_dir.proposals()
    running = coordinator_dir.is_running()
    roll = last_roll(coordinator_dir)
    yield f"{charter.name} at {charter.address}: {'running' if running else 'not running'}"
    yield f"fingerprint {charter.fingerprint}"
    yield "\nHospitals"
    width = max(map(len, [*register.members, *register.tokens]), default=0)
    for site, member in sorted(register.members.items()):
        state = "online" if running and site in roll.online else "offline"
        yield f"  {site:<{width}}  {state:<7}  {member.fingerprint}"
    yield from (f"  {site:<{width}}  invited" for site in sorted(register.tokens))
    yield "\nStudies"
    for digest, proposal in proposals.items():
        continued = proposal.continues and f"a new roster for the deployment of {proposal.continues[:8]}"
        yield f"  {proposal.label}: {continued or _budget(proposal, roll)}"
        stances = {site: roll.stances.get(site, {}).get(digest, "not heard from") for site in proposal.members}
        for stance in sorted(set(stances.values())):
            yield f"    {stance}: {', '.join(site for site in stances if stances[site] == stance)}"
    yield "\nJobs"
    for queued_job in queued_jobs(coordinator_dir):
        order = queued_job.order()
        yield f"  {queued_job.number}  {order.kind} of study {order.proposal[:8]}: {queued_job.state()}"


def _budget(proposal: Proposal, roll: Roll) -> str:
    study = proposal.study
    if not (study.is_private and study.privacy):
        return "exact"
    share = least_left(proposal, proposal.members, roll.standings) / study_rho(study)
    return f"ε = {study.privacy.epsilon:g}, with {share:.0%} of its budget left"
