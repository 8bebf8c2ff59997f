"""A deployed score at a hospital: its files, the exports that it follows, and its watch."""

import hashlib
import time
from pathlib import Path
from typing import Literal

import numpy as np

from fedscore.errors import InputError, RefusalError
from fedscore.monitoring.bulletins import Bulletin
from fedscore.monitoring.ledger import Ledger, read_export
from fedscore.monitoring.standing import Standing
from fedscore.monitoring.watch import Watch
from fedscore.monitoring.windows import check_watchable, window
from fedscore.queries.updating import Arrivals
from fedscore.records import Record, explained
from fedscore.scores.files import SCORE_FILE
from fedscore.storage import write_files
from fedscore.study.mapping import load_mapping
from fedscore.wire.messages import Proposal
from fedscore.wire.papers import keep, read
from fedscore_client.office import Office
from fedscore_client.running import log

SETTLING_SECONDS = 2.0
"""A file that changed more recently than this may still be being written."""

_UNFINISHED = (".tmp", ".part", ".partial", ".crdownload", ".filepart")


class Followed(Record):
    """Where a study's new patients arrive, beside the table that it was approved with."""

    format: Literal[1] = 1
    path: Path


class Deployment:
    """Everything is on disk before an answer leaves, so a kill at any moment loses nothing."""

    def __init__(self, office: Office, proposal: Proposal) -> None:
        self.office, self.proposal = office, proposal
        self.path = office.path / "deployed" / proposal.digest
        self.unreadable: set[Path] = set()
        self._looked: dict[Path, object] = {}
        self._frozen: tuple[str, Arrivals] | None = None
        study, ledger, standing = proposal.study, self.path / "ledger.parquet", self.path / "watch.json"
        self.ledger = Ledger.load(study, ledger) if ledger.exists() else Ledger.empty(study)
        self._saved = read(Standing, standing) if standing.exists() else None
        self.watch = self._saved and Watch(office.name, study, self.ledger.cohort, self._saved)

    def follow(self, path: Path) -> None:
        """Also take patients from this table, or from every table in this folder."""
        if not self.proposal.study.date:
            raise InputError(f"{self.proposal.label} names no `date` column, so its score cannot be watched")
        with explained(path):
            path.stat()
        self.office.log.add(f"study {self.proposal.label} follows {path.absolute()}")
        keep(Followed(path=path.absolute()), self.path / "followed.json")

    def exports(self) -> list[Path]:
        paths = [self.office.decision(self.proposal.digest).table]
        if (followed := self.path / "followed.json").exists():
            source = read(Followed, followed).path
            paths += sorted(source.glob("[!.~]*")) if source.is_dir() else [source]
        return [path for path in paths if path and path.is_file() and path.suffix not in _UNFINISHED]

    def hear(self, bulletin: Bulletin) -> Watch:
        """Take in a bulletin. Call `save` before any answer to it leaves."""
        study = self.proposal.study
        try:
            check_watchable(study, bulletin.version.score)
        except InputError as error:
            raise RefusalError(str(error)) from None
        if not self.watch:
            self._gather(bulletin)
            # Else all the patients of the past would later pass for new ones.
            if study.date and not self.ledger.exports:
                raise RefusalError("its table cannot be read at present; the reason is in its own log")
            self.watch = Watch(self.office.name, study, self.ledger.cohort, bulletin)
        self.watch.hear(bulletin)
        if bulletin.run and not (frozen := self.path / f"{bulletin.run}.parquet").exists():
            self.ledger.save(frozen)
        for old in self.path.glob(f"{'?' * 32}.parquet"):
            if old.stem != bulletin.run:
                old.unlink()
        return self.watch

    def look(self) -> None:
        """Take in whatever exports are new."""
        if self.watch and self._gather(self.watch.standing.bulletin):
            self.watch.take(self.ledger.cohort)
            self.save()

    def save(self) -> None:
        if not self.watch or (standing := self.watch.standing) == self._saved:
            return
        files = {self.path / SCORE_FILE: self.watch.score.to_json(), self.path / "watch.json": standing.to_json()}
        write_files(files, private=True)
        if not self._saved or self._saved.bulletin.version != standing.bulletin.version:
            log.info("version %d of %s is in %s", standing.bulletin.version.number, self.proposal.label, min(files))
        if standing.fault and not (self._saved and self._saved.fault):
            log.warning("alarm on %s: %s", self.proposal.label, standing.fault)
        self._saved = standing

    def arrivals(self, run: str) -> Arrivals | None:
        """The patients who were set aside for a run, as they stood then, whatever has been corrected since."""
        if not (self.watch and self.watch.standing.bulletin.run == run):
            return None
        if not self._frozen or self._frozen[0] != run:
            ledger = Ledger.load(self.proposal.study, self.path / f"{run}.parquet")
            self._frozen = run, self.watch.arrivals(ledger.cohort)
        return self._frozen[1]

    def _gather(self, bulletin: Bulletin) -> bool:
        study, ledger, looked = self.proposal.study, self.ledger, {}
        mapping = self.office.decision(self.proposal.digest).mapping
        paths = self.exports() if study.date else []
        self.unreadable &= set(paths)
        for path in paths:
            try:
                with explained(path):
                    stamp = _stamp(path, mapping)
                    if self._looked.get(path) == stamp or abs(time.time() - stamp[0][0]) < SETTLING_SECONDS:
                        continue
                    looked[path] = stamp
                    self.unreadable.discard(path)
                    # An export that comes twice keeps its first date, or its open windows would seem to have closed.
                    content = b"".join(each.read_bytes() for each in (path, mapping) if each)
                    if (digest := hashlib.sha256(content).hexdigest()) not in ledger.exports:
                        written = np.datetime64(int(min(stamp[0][0], time.time())), "s")
                        export = read_export(study, path, written, load_mapping(mapping))
                        if _stamp(path, mapping) == stamp:
                            ledger = ledger.with_export(export, digest)
            except InputError as error:
                self.unreadable.add(path)
                log.error("passed over until it changes: %s", error)
        if changed := ledger is not self.ledger:
            declared = bulletin.version.score.link.declaring(study.outcome)
            ledger = ledger.admitted(window(declared, declared.horizon))
            ledger.save(self.path / "ledger.parquet")
        self.ledger = ledger
        self._looked |= looked
        return changed


def _stamp(*paths: Path | None) -> list[tuple[float, int, int]]:
    return [(each.st_mtime, each.st_ctime_ns, each.st_size) for each in (path.stat() for path in paths if path)]
