"""A hospital that is restored from a backup: it may have lost charges, so it counts its open studies as spent."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from fedscore.errors import InputError
from fedscore.federation.backups import restoring
from fedscore.federation.frames import Frame, WireError
from fedscore.federation.messages import Proposal, Question, Reply
from fedscore.federation.privacy.accounts import Account, accounts_of
from fedscore.federation.privacy.release import series_of
from fedscore.federation.service import log
from fedscore.queries import QUERIES
from fedscore_client.directory import SiteDirectory


def restore(backup: Path, folder: Path) -> SiteDirectory:
    """Unpack a backup into a new folder, which cannot be used before the restore is recorded in it."""
    with restoring(backup, folder, SiteDirectory.record) as draft:
        record_restore(SiteDirectory(draft))
    return SiteDirectory(folder)


def record_restore(site_dir: SiteDirectory, approved_since: Iterable[Proposal] = ()) -> None:
    """Count as fully spent the studies that are open, and those that were approved after the backup was made."""
    lost = [account for proposal in approved_since for account in accounts_of(proposal)]
    with site_dir.lock("decisions"):
        site_dir.ledger.restore([*lost, *_unrecorded(site_dir)])
        site_dir.log.add("restored from a backup: its open studies now count as fully spent")


def notice_restore(site_dir: SiteDirectory) -> None:
    """Record a restore if the folder's other files prove that the ledger was lost or put back.

    The ledger is written before a decision and before the audit log, so no crash leaves it behind them. A folder that
    was put back as a whole shows nothing here.
    """
    if _unrecorded(site_dir) or _is_behind_the_log(site_dir):
        log.warning("the ledger is older than the rest of %s, so open studies now count as fully spent", site_dir.path)
        record_restore(site_dir)


def _unrecorded(site_dir: SiteDirectory) -> list[Account]:
    """The accounts of studies that were once approved, and that the ledger lacks."""
    decisions = [(proposal, site_dir.decision(digest)) for digest, proposal in site_dir.proposals().items()]
    known = site_dir.ledger.accounts()
    opened = (accounts_of(proposal, decision.population) for proposal, decision in decisions if decision.table)
    return [account for accounts in opened for account in accounts if account.name not in known]


def _is_behind_the_log(site_dir: SiteDirectory) -> bool:
    """Whether the last nonce that was sent is one that the ledger has yet to make."""
    for number in range(site_dir.log.head().number, site_dir.log.archived().number, -1):
        with suppress(WireError, InputError):
            received, sent = site_dir.log.exchange(number)
            if standing := Frame.read(sent).claim(Reply).standing:
                question = Frame.read(received).claim(Question)
                return site_dir.ledger.is_behind(
                    series_of(question.proposal, question.queries(QUERIES)), standing.nonce
                )
    return False
