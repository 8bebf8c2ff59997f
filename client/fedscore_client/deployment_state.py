"""A deployment's state as its files give it, without reading a patient: for roll calls and for `status`."""

from contextlib import suppress
from datetime import date, timedelta
from fractions import Fraction
from functools import lru_cache
from pathlib import Path
from typing import Literal, Self

from fedscore.errors import InputError
from fedscore.federation.directory import read_record
from fedscore.federation.messages import Held, Proposal
from fedscore.federation.privacy.accounts import ALL, account_name
from fedscore.federation.privacy.ledger import Charge
from fedscore.monitoring.state import MonitorState
from fedscore.monitoring.versions import Fault
from fedscore.records import Record
from fedscore.storage import file_stamp
from fedscore_client.directory import WATCH_FILE, SiteDirectory

FINDINGS_FILE = "findings.json"
STALE = timedelta(days=45)
"""After this long with no new export, even a monthly one is overdue."""


class Findings(Record):
    """What the running client last found in a deployment's exports. It stays at the hospital."""

    format: Literal[1] = 1
    since: date
    last_export: date | None = None
    readable: bool
    unreadable: bool
    """Whether some exports can be read, and whether some cannot."""
    alarm: Fault | None = None
    implausible: bool

    @classmethod
    def stored(cls, folder: Path) -> Self | None:
        return read_record(cls, path) if (path := folder / FINDINGS_FILE).exists() else None

    def export_fault(self) -> str:
        """Why no new patients come, if none do."""
        if not self.readable:
            return "no export can be read"
        if date.today() - max(self.last_export or self.since, self.since) > STALE:
            return f"no export has been written since {self.last_export or self.since}"
        return ""


def held(folder: Path) -> Held | None:
    """What the coordinator last told the hospital of the deployment in this folder."""
    return _held(path := folder / WATCH_FILE, file_stamp(path))


@lru_cache(maxsize=64)
def _held(path: Path, stamp: str) -> Held | None:
    # A damaged file is reported where the deployment is used, and must not silence the hospital in other studies.
    with suppress(InputError, ValueError):
        return read_record(MonitorState, path).request.held()
    return None


def check_takes_part(site_dir: SiteDirectory, proposal: Proposal) -> None:
    """Refuse if the policy or the budget keeps the hospital out of a deployment's batches."""
    if approved := [one for one in site_dir.rosters(proposal) if site_dir.decision(one.digest).stance == "approved"]:
        site_dir.policy().judge_proposal(approved[-1])
    check_budget(site_dir, proposal)


def check_budget(site_dir: SiteDirectory, proposal: Proposal) -> None:
    """Refuse if the ledger would take no charge for a batch. It rests on no patient."""
    if proposal.study.is_private and proposal.study.date:
        nothing = Charge(account_name(proposal.deployment, deployment=True), {ALL: Fraction()})
        site_dir.ledger.check(nothing, site_dir.policy().most_epsilon)
