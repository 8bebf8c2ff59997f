"""Pruning a hospital's folder: old audit entries go to an archive, and ended studies' patients are deleted."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path

from fedscore.records import explained
from fedscore.scores.printing.text import counted
from fedscore_client.directory import SiteDirectory


def prune(site_dir: SiteDirectory, before: date, archive: Path) -> Iterator[str]:
    """Prune, and say what was done. The ledger and the opt-outs are never pruned."""
    if moved := site_dir.log.archive(before, archive):
        yield f"The audit log's entries up to {moved.number:,} are in {archive}. Their chain ends in {moved.digest}"
    else:
        yield f"The audit log has no entry from before {before}."
    for proposal in site_dir.proposals().values():
        if proposal.continues or site_dir.monitoring_decision(proposal).stance == "approved":
            continue
        with site_dir.lock("record"), explained(folder := site_dir.deployment_path(proposal)):
            if files := [*folder.glob("*.parquet"), *folder.glob("*.npz")]:
                for path in files:
                    path.unlink()
                site_dir.log.add(f"study {proposal.label} has ended, and its record of patients was deleted")
                yield f"{proposal.label} has ended: {counted(len(files), 'file')} of its patients deleted."
