"""What `fedscore client show` and `status` print: a proposal, and the hospital's state, in plain words."""

import inspect
import textwrap
from collections.abc import Iterator
from typing import Any

from fedscore.errors import FedscoreError
from fedscore.federation.amendments import amendment
from fedscore.federation.health import in_minutes
from fedscore.federation.identity import fingerprint
from fedscore.federation.messages import Proposal, printable
from fedscore.federation.privacy.accounts import accounts_of, deployment_label, opened
from fedscore.federation.privacy.bounded import BoundedQuery
from fedscore.federation.query import Query
from fedscore.queries import QUERIES
from fedscore.study.outcome import Declaration
from fedscore.study.predictor import Predictor
from fedscore.study.study import Study
from fedscore_client.budget import guarantee
from fedscore_client.directory import SiteDirectory
from fedscore_client.health import SiteHealth

_WIDTH = 110
_FORMS = {"card": "a points card", "formula": "a formula", "linear": "an ordinary regression"}


def fingerprints(site_dir: SiteDirectory) -> str:
    """The consortium's fingerprint and the hospital's, to compare by phone."""
    charter = site_dir.charter
    return (
        f"The consortium: {charter.name} at {charter.address}, fingerprint {charter.fingerprint}\n"
        f"This hospital: {site_dir.name}, fingerprint {fingerprint(site_dir.keys.identity)}"
    )


def status(site_dir: SiteDirectory, found: SiteHealth) -> str:
    """The hospital's health, for a reader."""
    heard = f"It last heard the coordinator at {in_minutes(found.last_heard)}" if found.last_heard else ""
    ends = (
        f", whose certificate is valid until {found.certificate_expires:%Y-%m-%d}" if found.certificate_expires else ""
    )
    lines = [
        fingerprints(site_dir),
        f"The client, fedscore {found.version}, is {'' if found.running else 'not '}running.",
    ]
    lines += [f"{heard}{ends}."] * bool(heard)
    lines += ["", "Studies", *(["  none yet"] * (not found.studies))]
    for study in found.studies:
        proposal = site_dir.proposal(study.code)
        deployed = f"; version {study.deployed_version} is deployed" * bool(study.deployed_version)
        exported = f", with exports up to {study.last_export}" * bool(study.last_export)
        lines.append(f"  {proposal.label}: {'retired' if study.retired else study.stance + deployed + exported}")
        lines += [f"    {line}" for line in amendment(site_dir, proposal) if not study.retired]
    lines += ["", "Privacy budget"]
    for each in found.budgets:
        whose = f"the population {each.population!r}" if each.population else "your patients"
        lines.append(f"  {whose}: ε = {each.spent:.2f} spent, {each.committed:.2f} approved, of {each.most_epsilon:g}")
    return "\n".join([*lines, *found.event_lines()])


def describe(site_dir: SiteDirectory, proposal: Proposal) -> str:
    """All that approving a proposal would mean."""
    return "\n".join(map(printable, _lines(site_dir, proposal)))


def _lines(site_dir: SiteDirectory, proposal: Proposal) -> Iterator[str]:
    study, decision = proposal.study, site_dir.decision(proposal.digest)
    yield f"Study {proposal.label}, proposed by {site_dir.charter.name}: {decision.stance}"
    yield from amendment(site_dir, proposal) or [f"Proposed on {in_minutes(site_dir.proposed_at(proposal))}."]
    yield ""
    if proposal.continues:
        yield from textwrap.wrap(_new_roster(site_dir, proposal), _WIDTH)
    else:
        yield f"It develops {' or '.join(_FORMS[form] for form in study.search.forms)} for {_outcome(study.outcome)}."
    for paragraph in guarantee(site_dir, proposal):
        yield from ("", *textwrap.wrap(paragraph, _WIDTH))
    yield from ("", "It uses these columns of your table:")
    yield from (
        f"  {name}{f' ({predictor.label})' * bool(predictor.label)}: {_predictor(predictor)}"
        for name, predictor in study.inputs.items()
    )
    if study.patient:
        yield f"  {study.patient}: the patient's id, which never leaves the hospital"
    if study.date:
        yield f"  {study.date}: the date, to put patients in order for monitoring"
    if proposal.against and not proposal.continues:
        yield from ("", f"It also measures the existing score {proposal.against.name!r} on your patients:", "")
        yield from (f"  {line}".rstrip() for line in str(proposal.against).splitlines())
    yield from ("", "Your sums are masked together with those of this roster. Confirm the fingerprints with each site:")
    width = max(map(len, proposal.members))
    yield from (f"  {member.name:<{width}}  {member.fingerprint}" for member in proposal.roster)
    yield from ("", "The coordinator may ask these queries, as far as your policy allows:")
    for name, query in ((name, query) for name, query in QUERIES.items() if _can_ask(study, query)):
        gist = (inspect.getdoc(query) or "").split("\n\n")[0]
        yield from textwrap.wrap(f"{name}: {gist}", _WIDTH, initial_indent="  ", subsequent_indent="    ")
    yield ""
    if study.date:
        yield "If a score is deployed, the client keeps following your table. It answers queries on calendar batches of"
        yield "later patients, each patient in one batch. If your policy refuses them, new versions still arrive."
        wait = max(study.monitoring.patience_days, site_dir.policy().patience_days)
        yield f"Every outcome should be in your exports {wait:g} days after its window. If yours take longer, set"
        yield "`patience_days` in your policy, or your batches may hold too many events."
    if proposal.site_level and not study.is_private:
        yield "Its report gives figures for single sites, yours among them, under the small-cell rule."
    if proposal.leave_sites_out:
        yield "It also validates by leaving sites out, from which the coordinator can work out your own sums."
    try:
        site_dir.check_proposal(proposal)
        if decision.stance != "approved":
            accounts = accounts_of(proposal, site_dir.monitoring_decision(proposal).population)
            opened(site_dir.ledger.accounts(), accounts, site_dir.policy().most_epsilon)
        yield f"Your policy, {site_dir.path / 'policy.toml'}, allows this study."
    except FedscoreError as error:
        yield f"This hospital cannot approve it: {error}."


def _new_roster(site_dir: SiteDirectory, proposal: Proposal) -> str:
    text = f"It is a roster for monitoring and updating the deployed score of {deployment_label(proposal)}"
    text += f", for {_outcome(proposal.study.outcome)}."
    approved = [
        each for each in site_dir.rosters(proposal) if each != proposal and site_dir.decision(each.digest).table
    ]
    if not approved:
        return text
    old, new = approved[-1].members, proposal.members
    changes = {
        "Joins": new.keys() - old.keys(),
        "Leaves": old.keys() - new.keys(),
        "Has a new key": {site for site in new.keys() & old.keys() if new[site] != old[site]},
    }
    return " ".join([text, *(f"{change}: {', '.join(sorted(sites))}." for change, sites in changes.items() if sites)])


def _can_ask(study: Study, query: type[Query[Any]]) -> bool:
    if issubclass(query, BoundedQuery):
        return query.stage != "monitoring" or bool(study.date)
    return not (study.is_private and query.reads_patients)


def _outcome(outcome: Declaration) -> str:
    text = f"the {outcome.kind} outcome {outcome.column!r}"
    if outcome.event:
        text += f", where {' or '.join(outcome.event)} is an event and {' or '.join(outcome.non_event)} is none"
    text += f", with the time in {outcome.time!r}" if outcome.time else ""
    return text + (f" and the time of entry in {outcome.entry!r}" if outcome.entry else "")


def _predictor(predictor: Predictor) -> str:
    if predictor.levels:
        return f"one of {', '.join(predictor.all_levels)}"
    parts = (
        "a number",
        predictor.unit and f"in {predictor.unit}",
        predictor.range and "from {:g} to {:g}".format(*predictor.range),
        predictor.formula and f"worked out as {predictor.formula}",
        predictor.measure and f"(the {predictor.summary} of {predictor.measure})",
    )
    return " ".join(filter(None, parts))
