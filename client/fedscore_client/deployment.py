"""A deployed score at a hospital: its files, the exports of new patients that it follows, and its drift monitor."""

import hashlib
import time
from pathlib import Path
from typing import Literal

import numpy as np
from fedscore.monitoring.updating.queries import Arrivals

from fedscore.errors import InputError, RefusalError
from fedscore.federation.directory import read_record, write_record
from fedscore.federation.messages import Proposal
from fedscore.federation.service import log
from fedscore.monitoring.exports import ExportedPatients, read_export
from fedscore.monitoring.messages import MonitorRequest
from fedscore.monitoring.outcome_windows import check_monitorable, window
from fedscore.monitoring.site_monitor import SiteMonitor
from fedscore.monitoring.state import MonitorState
from fedscore.records import Record, explained
from fedscore.scores.files import SCORE_FILE
from fedscore.storage import write_files
from fedscore.study.mapping import load_mapping
from fedscore_client.directory import SiteDirectory

SETTLING_SECONDS = 2.0
"""A file that changed more recently than this may still be being written."""

_UNFINISHED = (".tmp", ".part", ".partial", ".crdownload", ".filepart")


class Followed(Record):
    """The path at which a study's new patients arrive, besides the table that it was approved with."""

    format: Literal[1] = 1
    path: Path


class Deployment:
    """One study's deployed score. Its state is on disk before an answer leaves, so a kill loses nothing."""

    def __init__(self, site_dir: SiteDirectory, proposal: Proposal) -> None:
        self.site_dir, self.proposal = site_dir, proposal
        self.path = site_dir.path / "deployed" / proposal.digest
        self.unreadable: set[Path] = set()
        self._stamps: dict[Path, object] = {}
        self._frozen: tuple[str, Arrivals] | None = None
        study = proposal.study
        exported, state = self.path / "ledger.parquet", self.path / "watch.json"
        self.exported = ExportedPatients.load(study, exported) if exported.exists() else ExportedPatients.empty(study)
        self._saved = read_record(MonitorState, state) if state.exists() else None
        self.monitor = self._saved and SiteMonitor(site_dir.name, study, self.exported.cohort, self._saved)

    def follow(self, path: Path) -> None:
        """Also take patients from this table, or from every table in this folder."""
        if not self.proposal.study.date:
            raise InputError(f"{self.proposal.label} names no `date` column, so its score cannot be monitored")
        with explained(path):
            path.stat()
        self.site_dir.log.add(f"study {self.proposal.label} follows {path.absolute()}")
        write_record(Followed(path=path.absolute()), self.path / "followed.json")

    def exports(self) -> list[Path]:
        """The approved table and the followed files, less any that are still being copied."""
        paths = [self.site_dir.decision(self.proposal.digest).table]
        if (followed := self.path / "followed.json").exists():
            source = read_record(Followed, followed).path
            paths += sorted(source.glob("[!.~]*")) if source.is_dir() else [source]
        return [path for path in paths if path and path.is_file() and path.suffix not in _UNFINISHED]

    def receive(self, request: MonitorRequest) -> SiteMonitor:
        """Receive the coordinator's monitor request. Call `save` before any answer to it leaves."""
        study = self.proposal.study
        try:
            check_monitorable(study, request.version.score)
        except InputError as error:
            raise RefusalError(str(error)) from None
        if not self.monitor:
            self._read_exports(request)
            # Else all the patients of the past would later pass for new ones.
            if study.date and not self.exported.exports:
                raise RefusalError("its table cannot be read at present; the reason is in its own log")
            self.monitor = SiteMonitor(self.site_dir.name, study, self.exported.cohort, request)
        self.monitor.receive(request)
        if request.run and not (frozen := self.path / f"{request.run}.parquet").exists():
            self.exported.save(frozen)
        for old in self.path.glob(f"{'?' * 32}.parquet"):
            if old.stem != request.run:
                old.unlink()
        return self.monitor

    def read_new_exports(self) -> None:
        """Read the exports that are new or have changed, and pass their patients to the monitor."""
        if self.monitor and self._read_exports(self.monitor.state.request):
            self.monitor.take(self.exported.cohort)
            self.save()

    def save(self) -> None:
        """Write the score file and the monitor's state, if they have changed."""
        if not self.monitor or (state := self.monitor.state) == self._saved:
            return
        files = {self.path / SCORE_FILE: self.monitor.score.to_json(), self.path / "watch.json": state.to_json()}
        write_files(files, private=True)
        if not self._saved or self._saved.request.version != state.request.version:
            log.info("version %d of %s is in %s", state.request.version.number, self.proposal.label, min(files))
        if state.fault and not (self._saved and self._saved.fault):
            log.warning("alarm on %s: %s", self.proposal.label, state.fault)
        self._saved = state

    def arrivals(self, run: str) -> Arrivals | None:
        """The patients who were set aside for an update's run, as they were then, whatever has changed since."""
        if not (self.monitor and self.monitor.state.request.run == run):
            return None
        if not self._frozen or self._frozen[0] != run:
            exported = ExportedPatients.load(self.proposal.study, self.path / f"{run}.parquet")
            self._frozen = run, self.monitor.arrivals(exported.cohort)
        return self._frozen[1]

    def _read_exports(self, request: MonitorRequest) -> bool:
        study, exported = self.proposal.study, self.exported
        stamps = {}
        mapping = self.site_dir.decision(self.proposal.digest).mapping
        paths = self.exports() if study.date else []
        self.unreadable &= set(paths)
        for path in paths:
            try:
                with explained(path):
                    stamp = _stamp(path, mapping)
                    if self._stamps.get(path) == stamp or abs(time.time() - stamp[0][0]) < SETTLING_SECONDS:
                        continue
                    stamps[path] = stamp
                    self.unreadable.discard(path)
                    # An export that comes twice keeps its first date, or its open windows would seem to have closed.
                    content = b"".join(each.read_bytes() for each in (path, mapping) if each)
                    if (digest := hashlib.sha256(content).hexdigest()) not in exported.exports:
                        written = np.datetime64(int(min(stamp[0][0], time.time())), "s")
                        export = read_export(study, path, written, load_mapping(mapping))
                        if _stamp(path, mapping) == stamp:
                            exported = exported.with_export(export, digest)
            except InputError as error:
                self.unreadable.add(path)
                log.error("passed over until it changes: %s", error)
        if changed := exported is not self.exported:
            declared = request.version.score.link.declaring(study.outcome)
            exported = exported.admitted(window(declared, declared.horizon))
            exported.save(self.path / "ledger.parquet")
        self.exported = exported
        self._stamps |= stamps
        return changed


def _stamp(*paths: Path | None) -> list[tuple[float, int, int]]:
    return [(each.st_mtime, each.st_ctime_ns, each.st_size) for each in (path.stat() for path in paths if path)]
