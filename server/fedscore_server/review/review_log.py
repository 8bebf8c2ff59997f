"""The review log: the edits, bands, choices and searches that a review keeps in the result folder."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from filelock import FileLock
from pydantic import Field

from fedscore.development.editing.refitting import Edit
from fedscore.records import Record, explained
from fedscore.scores.front import Front
from fedscore.scores.risk_bands import Band
from fedscore.scores.score import Score
from fedscore.scores.trees.risk_tree import Tree
from fedscore.storage import write_files

CHOSEN_FILE = "chosen.json"


class Choice(Record):
    """A decision for one score, which is kept as it stood then."""

    label: str
    by: str
    reason: str
    time: str
    cross_validated: bool
    score: Score


class ReviewLog(Record):
    """What was done in a review. No edit, search or choice is ever taken out."""

    format: Literal[1] = 1
    edits: dict[str, Edit] = Field(default_factory=dict)
    bands: dict[str, tuple[Band, ...]] = Field(default_factory=dict)
    choices: list[Choice] = Field(default_factory=list)
    trees: list[Tree] = Field(default_factory=list)
    searches: list[str] = Field(default_factory=list)
    """The result folders of further searches, beside the log."""
    begun_from: dict[str, str] = Field(default_factory=dict)
    """For each of those that began from a score's terms, that score's label."""
    put_away: list[str] = Field(default_factory=list)
    """The edits that the front does not list."""
    charges: list[float] = Field(default_factory=list)
    """In a private study, the ρ of each round that the review has asked."""


class ReviewLogFile:
    """The log of one front. If a new study replaces the result, its review starts afresh and this log remains."""

    def __init__(self, result: Path, front: Front) -> None:
        # Defaults are left out, so that a new optional key loses no log.
        content = front.model_dump_json(exclude_defaults=True)
        self.folder = result / "review" / hashlib.sha256(content.encode()).hexdigest()[:8]
        self._path, self.chosen = self.folder / "minutes.json", result / CHOSEN_FILE

    def read(self) -> ReviewLog:
        """The log as it stands; an empty one if nothing has been done yet."""
        with explained(self._path):
            return ReviewLog.model_validate_json(self._path.read_bytes()) if self._path.exists() else ReviewLog()

    @contextmanager
    def amended(self) -> Iterator[ReviewLog]:
        """Change the log, while no other thread or process does."""
        with explained(self.folder):
            self.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.folder / ".lock"):
            review_log = self.read()
            choices = len(review_log.choices)
            yield review_log
            chosen = {self.chosen: review_log.choices[-1].score.to_json()} if review_log.choices[choices:] else {}
            write_files({self._path: review_log.to_json()} | chosen)
