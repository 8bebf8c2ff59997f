"""Writing files so that a failure leaves the old ones whole."""

import os
import secrets
from collections.abc import Mapping
from pathlib import Path

from fedscore.errors import InputError


def write_files(contents: Mapping[Path, str | bytes], *, private: bool = False) -> None:
    """Replace the files only once every one of them is safely on disk. Only the owner can read `private` files.

    A link is followed, and a device or a pipe is written to, so neither is replaced.
    """
    drafts: dict[Path, Path] = {}
    mode = 0o600 if private else 0o666
    try:
        for path, content in contents.items():
            data = content.encode() if isinstance(content, str) else content
            if path.exists() and not path.is_file():
                path.write_bytes(data)
                continue
            path.parent.mkdir(mode=0o700 if private else 0o777, parents=True, exist_ok=True)
            drafts[path] = path.resolve().with_name(f".{path.name}.{secrets.token_hex(4)}")
            with open(drafts[path], "xb", opener=lambda name, flags: os.open(name, flags, mode)) as draft:
                draft.write(data)
                draft.flush()
                os.fsync(draft.fileno())
        for path, written in drafts.items():
            written.replace(path.resolve())
    except OSError as error:
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None
    finally:
        for leftover in drafts.values():
            leftover.unlink(missing_ok=True)


def file_stamp(path: Path) -> str:
    """A text that changes whenever a file is written or replaced; empty if there is no such file."""
    try:
        found = path.stat()
    except OSError:
        return ""
    return f"{found.st_ino}-{found.st_mtime_ns}-{found.st_ctime_ns}-{found.st_size}"


def check_folder(folder: Path) -> None:
    """Refuse, before any long work, a folder that the result could not be written to."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    if not nearest.is_dir():
        raise InputError(f"{nearest}: is a file, where a folder is needed")
    if not os.access(nearest, os.W_OK):
        raise InputError(f"{nearest}: cannot be written to")
