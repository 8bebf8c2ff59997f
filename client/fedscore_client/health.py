"""A hospital's health, from its folder alone: its contact with the coordinator, its studies and its budget."""

from collections.abc import Iterator
from datetime import date, datetime

from fedscore.errors import RefusalError
from fedscore.federation.health import Event, Health, certificate_events, in_minutes, is_silent
from fedscore.federation.identity import fingerprint
from fedscore.federation.messages import Proposal, Stance
from fedscore.federation.privacy.accounts import total_epsilon, totals
from fedscore.records import Record
from fedscore.version import __version__, who_must_upgrade
from fedscore_client.contact import Contact, ContactFile
from fedscore_client.deployment_state import Findings, check_takes_part, held
from fedscore_client.directory import SiteDirectory


class StudyHealth(Record):
    """One proposal, and its deployed score if it has one."""

    code: str
    name: str
    proposed: datetime
    stance: Stance
    retired: bool
    deployed_version: int | None
    last_export: date | None


class BudgetHealth(Record):
    """One population's privacy budget, in ε."""

    population: str
    spent: float
    committed: float
    """If all that is approved is spent."""
    most_epsilon: float


class SiteHealth(Health):
    """What `fedscore client status --json` prints."""

    site: str
    fingerprint: str
    last_heard: datetime | None
    coordinator_version: str | None
    studies: tuple[StudyHealth, ...]
    budgets: tuple[BudgetHealth, ...]


def health(site_dir: SiteDirectory) -> SiteHealth:
    """The hospital's health at present. Exports are as the running client last found them."""
    contact, running, proposals = ContactFile(site_dir.path).contact, site_dir.is_running(), site_dir.proposals()
    events = [*_contact_events(site_dir.name, contact, running), *certificate_events(contact.certificate_expires)]
    events += [event for proposal in proposals.values() for event in _study_events(site_dir, proposal)]
    return SiteHealth(
        consortium=site_dir.charter.name,
        address=site_dir.charter.address,
        running=running,
        certificate_expires=contact.certificate_expires,
        events=tuple(events),
        site=site_dir.name,
        fingerprint=fingerprint(site_dir.keys.identity),
        last_heard=contact.heard,
        coordinator_version=contact.version,
        studies=tuple(_study(site_dir, proposal) for proposal in proposals.values()),
        budgets=tuple(_budgets(site_dir)),
    )


def _contact_events(site: str, contact: Contact, running: bool) -> Iterator[Event]:
    if not running:
        text = "the client is not running, so it gets no studies and answers nothing"
        yield Event(event="not running", fault=True, site=site, text=text)
    elif is_silent(contact.heard):
        since = f"has not been heard since {in_minutes(contact.heard)}" if contact.heard else "was never heard"
        text = ": ".join(filter(None, (f"the coordinator {since}", contact.trouble)))
        yield Event(event="silent", fault=True, site=site, text=text)
    if upgrade := who_must_upgrade(contact.version or __version__, site, __version__):
        yield Event(event="upgrade", fault=True, site=site, text=upgrade)


def _study(site_dir: SiteDirectory, proposal: Proposal) -> StudyHealth:
    folder = site_dir.deployment_path(proposal)
    holding, findings = held(folder), Findings.stored(folder)
    return StudyHealth(
        code=proposal.code,
        name=proposal.study.name,
        proposed=site_dir.proposed_at(proposal),
        stance=site_dir.decision(proposal.digest).stance,
        retired=site_dir.is_retired(proposal),
        deployed_version=holding and holding.version,
        last_export=findings and findings.last_export,
    )


def _study_events(site_dir: SiteDirectory, proposal: Proposal) -> Iterator[Event]:
    def about(event: str, text: str, *, fault: bool = False) -> Event:
        fields = {"site": site_dir.name, "study": proposal.code, "text": f"{proposal.label}: {text}"}
        return Event.model_validate({"event": event, "fault": fault, **fields})

    if site_dir.is_retired(proposal):
        return
    if site_dir.decision(proposal.digest).stance == "undecided":
        yield about("waiting study", "it waits for your decision; read it with `fedscore client show`")
    findings = None if proposal.continues else Findings.stored(site_dir.deployment_path(proposal))
    if not findings or site_dir.monitoring_decision(proposal).stance != "approved":
        return
    if fault := findings.export_fault() or "an export cannot be read" * findings.unreadable:
        yield about("exports", f"{fault}; see `fedscore client score`", fault=True)
    if alarm := findings.alarm or "some outcomes are implausible" * findings.implausible:
        yield about("alarm", f"{alarm} here; see `fedscore client score`")
    try:
        check_takes_part(site_dir, proposal)
    except RefusalError as refusal:
        yield about("budget", f"this hospital takes no part in the batches, since {refusal}", fault=True)


def _budgets(site_dir: SiteDirectory) -> Iterator[BudgetHealth]:
    accounts, most = site_dir.ledger.accounts().values(), site_dir.policy().most_epsilon
    for population in sorted({"", *(each.population for each in accounts)}):
        spent, committed = map(total_epsilon, totals(accounts, population))
        yield BudgetHealth(population=population, spent=spent, committed=committed, most_epsilon=most)
