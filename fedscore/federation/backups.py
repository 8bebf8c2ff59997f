"""Backing up a coordinator's or a hospital's folder while it runs, and unpacking the backup into a new one."""

import gzip
import io
import os
import sqlite3
import tarfile
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from fedscore.errors import InputError
from fedscore.records import explained
from fedscore.storage import write_files

_WRITTEN_LAST = ("head.json", "state.json")
"""Each vouches for files that were written before it, so it is copied before those are listed."""
_TRANSIENT = ("*.lock", "*.sqlite-journal", ".*")


def back_up(folder: Path, out: Path) -> None:
    """Write all that the folder holds to a new archive."""
    if out.resolve().is_relative_to(folder):
        raise InputError(f"{out}: is inside the folder that it backs up")
    write_archive(folder, _files(folder), out)


def write_archive(folder: Path, paths: Iterable[Path], out: Path) -> None:
    """Write some of a folder's files to a gzipped tar file that only its owner can read. It is whole, or absent."""
    if out.exists():
        raise InputError(f"{out}: exists already; give a new name")
    with explained(out), tempfile.TemporaryDirectory(dir=out.parent, prefix=f".{out.name}.") as drafts:
        (draft := Path(drafts, "draft")).touch(0o600)
        with draft.open("wb") as file:
            with tarfile.open(fileobj=file, mode="w:gz", compresslevel=1) as archive:
                for path in paths:
                    # A running process may have deleted it since it was listed.
                    with suppress(FileNotFoundError):
                        entry, content = tarfile.TarInfo(path.relative_to(folder).as_posix()), _content(path)
                        entry.size, entry.mtime, entry.mode = len(content), path.stat().st_mtime, 0o600
                        archive.addfile(entry, io.BytesIO(content))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(out)


@contextmanager
def restoring(backup: Path, folder: Path, needed: str) -> Iterator[Path]:
    """Unpack a backup that holds the file `needed`. It becomes `folder` only if the block succeeds."""
    with explained(folder):
        if folder.exists() and any(folder.iterdir()):
            raise InputError(f"{folder}: already holds files. Stop its process and move it aside, or give a new folder")
        folder.parent.mkdir(parents=True, exist_ok=True)
        drafts = tempfile.TemporaryDirectory(dir=folder.parent, prefix=f".{folder.name}.")
    with drafts:
        _unpack(backup, draft := Path(drafts.name, "draft").resolve())
        if not ((draft / needed).exists() and (draft / "key.pem").exists()):
            raise InputError(f"{backup}: is no backup of this side's folder, since it lacks {needed} or key.pem")
        draft.chmod(0o700)
        yield draft
        with explained(folder):
            draft.replace(folder)


def _files(folder: Path) -> Iterator[Path]:
    for is_last in (True, False):
        for path in sorted(folder.rglob("*")):
            if (path.name in _WRITTEN_LAST) == is_last and path.is_file() and not any(map(path.match, _TRANSIENT)):
                yield path


def _content(path: Path) -> bytes:
    if path.suffix != ".sqlite" or not path.stat().st_size:
        return path.read_bytes()
    try:
        with closing(sqlite3.connect(path, 60)) as live, closing(sqlite3.connect(":memory:")) as copy:
            live.backup(copy)
            return copy.serialize()
    except sqlite3.Error as error:
        raise InputError(f"{path}: {error}") from None


def _unpack(backup: Path, folder: Path) -> None:
    with explained(backup):
        try:
            with gzip.open(backup) as unzipped, tarfile.open(fileobj=unzipped, mode="r:") as archive:
                for entry in filter(tarfile.TarInfo.isfile, archive):
                    path, content = (folder / entry.name).resolve(), archive.extractfile(entry)
                    if not (content and path.is_relative_to(folder)):
                        raise tarfile.TarError
                    write_files({path: content.read()}, private=True)
                    os.utime(path, (entry.mtime, entry.mtime))
                # The checksum is at the very end, which the last entry stops short of.
                unzipped.read()
        except (tarfile.TarError, gzip.BadGzipFile, EOFError, zlib.error):
            raise InputError(f"{backup}: is damaged, or is no backup that fedscore made") from None
