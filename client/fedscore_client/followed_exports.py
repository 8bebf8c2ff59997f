"""The files that a hospital follows for a deployed score, and the record of patients that it keeps from them."""

import hashlib
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import model_validator

from fedscore.arrays import Integers
from fedscore.errors import InputError
from fedscore.federation.directory import read_record, write_record
from fedscore.federation.messages import Proposal
from fedscore.federation.service import log, log_failure
from fedscore.monitoring.export_reader import read_export
from fedscore.monitoring.patient_record import Entry, PatientRecord
from fedscore.records import Record, explained
from fedscore.scores.printing.text import counted
from fedscore.storage import file_stamp
from fedscore.study.mapping import is_query, load_mapping
from fedscore_client.directory import SiteDirectory

SETTLING_SECONDS = 2.0
"""A file that changed more recently than this may still be being written."""
STALLING_SECONDS = 86_400.0
"""Until a file has been left alone for this long, a last line with no line break may have been cut short."""
RETRY_SECONDS = 300.0
"""A query that failed is tried again this often, since a database comes back without any file changing."""

_UNFINISHED = (".tmp", ".part", ".partial", ".crdownload", ".filepart")


class Followed(Record):
    """Where a study's new patients arrive, besides the table that it was approved with."""

    format: Literal[1] = 1
    paths: tuple[Path, ...] = ()
    forgotten: tuple[str, ...] = ()
    """The digests of exports that are not to be read again."""

    @model_validator(mode="before")
    @classmethod
    def _from_one_path(cls, given: Any) -> Any:
        """A stored record may hold a single `path`."""
        if isinstance(given, dict) and "path" in given:
            return {key: value for key, value in given.items() if key != "path"} | {"paths": [given["path"]]}
        return given


class FollowedExports:
    """Keeps the record in step with the files. The running client and the staff's commands may each have one."""

    def __init__(self, site_dir: SiteDirectory, proposal: Proposal) -> None:
        self._site_dir, self._proposal = site_dir, proposal
        self.folder = site_dir.deployment_path(proposal)
        self.record = self._stored = PatientRecord.empty(proposal.study)
        self.unreadable: dict[Path, str] = {}
        """Why each followed path or file cannot be read at present."""
        self._file, self._loaded = self.folder / "ledger.parquet", ""
        self._failed: dict[Path, str] = {}
        """The stamps of the files that are unreadable or forgotten, which are not tried again until they change."""

    @property
    def followed(self) -> Followed:
        path = self.folder / "followed.json"
        return read_record(Followed, path) if path.exists() else Followed()

    def follow(self, path: Path) -> None:
        """Also take patients from this table, or from every table in this folder."""
        path = path.absolute()
        with explained(path):
            path.stat()
        with self._changing(f"follows {path}"):
            before, again = self.followed, path.is_file() and _digest(path)
            paths, forgotten = (
                dict.fromkeys([*before.paths, path]),
                [each for each in before.forgotten if each != again],
            )
            self._store(Followed(paths=tuple(paths), forgotten=tuple(forgotten)))

    def unfollow(self, path: Path) -> None:
        """Take no more patients from a followed path. Those that came from it stay."""
        followed = self.followed
        if not (kept := [each.resolve() != path.resolve() for each in followed.paths]).count(False):
            raise InputError(f"{path}: is not followed; these are: {', '.join(map(str, followed.paths)) or 'none'}")
        with self._changing(f"no longer follows {path.absolute()}"):
            paths = tuple(each for each, keep in zip(followed.paths, kept, strict=True) if keep)
            self._store(followed.model_copy(update={"paths": paths}))

    def forget_exports(self, path: Path) -> int:
        """Drop all that came from a file, or from a folder's files, and pass them over until they change."""
        names = {str(each) for each in self.files()} | self.current().latest.keys()
        if not (names := {name for name in names if Path(name).resolve().is_relative_to(path.resolve())}):
            raise InputError(f"{path}: no export is or was followed there")
        with self._changing(f"forgets the exports at {path.absolute()}"):
            digests = {_digest(Path(name)) for name in names if Path(name).is_file()}
            digests |= {entry.digest for name, entry in self.record.latest.items() if name in names}
            # A copy under another name holds the same faults.
            names |= {name for name, entry in self.record.latest.items() if entry.digest in digests}
            followed = self.followed
            self._store(followed.model_copy(update={"forgotten": tuple(sorted({*followed.forgotten, *digests}))}))
            self.record = self.record.without_files(names)
            self._read(0)
        return len(names)

    def rebuild(self) -> None:
        """Make the record afresh from the files as they are now, or change nothing if one cannot be read."""
        with self._changing("rebuilds its record of patients"):
            self.record, self._failed = self.record.emptied({str(path) for path in self.files()}), {}
            self._read(0)
            if self.unreadable:
                advice = "nothing was changed; mend these, or use `fedscore client forget --export`"
                raise InputError("\n".join([*self.unreadable.values(), advice]))

    def refresh(self) -> None:
        """Read the exports that are new or have changed, store the record, and log any new fault."""
        with self._changing():
            unreadable, known = dict(self.unreadable), {entry.digest for entry in self.record.entries}
            self._read(SETTLING_SECONDS)
        for fault in (fault for path, fault in self.unreadable.items() if unreadable.get(path) != fault):
            log.error("passed over until it changes: %s", fault)
        for entry in (entry for entry in self.record.entries if entry.faulty and entry.digest not in known):
            log.warning("%s passed over:\n%s", counted(entry.faulty, "faulty row"), "\n".join(entry.faults))

    def look(self) -> None:
        """Read the exports that are new or have changed, and store nothing."""
        self.current()
        self._read(SETTLING_SECONDS)

    def erase(self, patients: Integers) -> Integers:
        """Store the record without these hashed ids, and return those that it held. The caller holds the lock."""
        self.current()
        if (rest := self._stored.without_patients(patients)) is not self._stored:
            rest.save(self._file)
        return np.intersect1d(patients, self._stored.rows["patient"])

    def current(self) -> PatientRecord:
        """The record, as another process may have left it, less the patients who have opted out."""
        if (stamp := file_stamp(self._file)) != self._loaded:
            study = self._proposal.study
            self.record = self._stored = PatientRecord.load(study, self._file) if stamp else PatientRecord.empty(study)
            self._loaded = stamp
        self.record = self.record.without_patients(self._site_dir.opt_outs())
        return self.record

    def files(self) -> list[Path]:
        """The approved table and the followed files. A followed path that cannot be listed becomes `unreadable`."""
        table, sources = self._site_dir.monitoring_decision(self._proposal).table, self.followed.paths
        found = [table] if table and (table.exists() or not sources) else []
        files, faults = [], {}
        for source in (*found, *sources):
            try:
                with explained(source):
                    source.stat()
                    files += sorted(filter(_is_export, source.iterdir())) if source.is_dir() else [source]
            except InputError as error:
                faults[source] = str(error)
        self._failed = {path: stamp for path, stamp in self._failed.items() if path in files}
        self.unreadable = {path: fault for path, fault in self.unreadable.items() if path in self._failed} | faults
        return list(dict.fromkeys(files))

    @staticmethod
    def holds_back(entry: Entry) -> bool:
        """Whether an export's last line was left out, since it may have been cut short."""
        return entry.stamp.endswith(str(True))

    @contextmanager
    def _changing(self, event: str = "") -> Iterator[None]:
        if not self._proposal.study.date:
            raise InputError(f"{self._proposal.label} names no `date` column, so its score cannot be monitored")
        with self._site_dir.lock("record"):
            before = self.current()
            try:
                yield
            except BaseException:
                self.record = before
                raise
            if event:
                self._site_dir.log.add(f"study {self._proposal.label} {event}")
            if self.record is not self._stored:
                self.record.save(self._file)
                self._stored, self._loaded = self.record, file_stamp(self._file)

    def _store(self, followed: Followed) -> None:
        write_record(followed, self.folder / "followed.json")

    def _read(self, settling: float) -> None:
        mapping, forgotten = self._site_dir.monitoring_decision(self._proposal).mapping, self.followed.forgotten
        retry = int(time.time() // RETRY_SECONDS)
        # A file that is put back brings back rows of the others, so those are then read again.
        for path in 2 * self.files():
            stamp = f"{file_stamp(path)} {mapping and file_stamp(mapping)} {hash(forgotten)} {retry * is_query(path)}"
            if self._failed.get(path) == stamp:
                continue
            self._failed.pop(path, None)
            self.unreadable.pop(path, None)
            try:
                if not self._take(path, mapping, settling, forgotten):
                    self._failed[path] = stamp
            except InputError as error:
                self._failed[path], self.unreadable[path] = stamp, str(error)
            except Exception as error:
                self._failed[path], self.unreadable[path] = stamp, f"{path}: {error!r}"
                log_failure(f"{path} is passed over until it changes", error)
        self.record = self.record.without_patients(self._site_dir.opt_outs())

    def _take(self, path: Path, mapping: Path | None, settling: float, forgotten: tuple[str, ...]) -> bool:
        """Take a file in if it has changed and has settled, and a query if it is due. False if it is forgotten."""
        now, period = time.time(), ""
        if is_query(path):
            period = f"{now // (60 * load_mapping(mapping).database.refresh_minutes)} "

        def stamp(unended: bool) -> str:
            return f"{period}{file_stamp(path)} {mapping and file_stamp(mapping)} {unended and age < STALLING_SECONDS}"

        with explained(path):
            age = now - (modified := path.stat().st_mtime)
        entry, before = self.record.latest.get(str(path)), stamp(False)
        if (entry and entry.stamp == stamp(entry.unended)) or abs(age) < settling:
            return True
        if forgotten and _digest(path) in forgotten:
            return False
        written = np.datetime64(int(now if is_query(path) else min(modified, now)), "s")
        study, conventions, finished = self._proposal.study, self.record.conventions, age >= STALLING_SECONDS
        export = read_export(study, path, written, load_mapping(mapping), conventions, finished=finished)
        if stamp(False) == before:
            self.record = self.record.with_export(export, stamp(export.unended))
        return True


def _is_export(path: Path) -> bool:
    # Whoever may put exports in a folder must not thereby get to run queries.
    is_passed_over = path.name.startswith((".", "~")) or path.suffix in _UNFINISHED or is_query(path)
    return path.is_file() and not is_passed_over


def _digest(path: Path) -> str:
    with explained(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
