"""The folder `sites` of a simulation's result, which holds each site's own score."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from fedscore.errors import InputError
from fedscore.scores.files import read
from fedscore.scores.score import Score

SITES_FOLDER = "sites"

_LONGEST_NAME = 60
"""Characters. At four bytes each they fit, with a suffix, in the 255 bytes that file systems allow."""


def site_files(scores: Mapping[str, Score]) -> dict[str, str]:
    """Each score's text, by its path in a result folder. A name is changed only as far as a file system needs."""
    files: dict[str, str] = {}
    for site, score in scores.items():
        stem = name = re.sub(r'[\x00-\x1f/\\:*?"<>|]|^\.', "_", site)[: _LONGEST_NAME - 5]
        taken, copy = {path.casefold() for path in files}, 1
        while f"{SITES_FOLDER}/{name}.json".casefold() in taken:
            name = f"{stem}-{(copy := copy + 1)}"
        files[f"{SITES_FOLDER}/{name}.json"] = score.to_json()
    return files


def stored_own_scores(folder: Path) -> dict[Path, Score]:
    """The own scores in a result folder. Any other file there is the user's, and is passed over."""
    found = {}
    for path in sorted((folder / SITES_FOLDER).glob("*.json")):
        with suppress(InputError):
            if isinstance(stored := read(path), Score) and stored.own:
                found[path] = stored
    return found
