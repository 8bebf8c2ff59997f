"""The record of the masks that a hospital has used, which keeps one mask from covering two different answers."""

import hashlib
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from fedscore.errors import InputError, RefusalError
from fedscore.federation.fixed_point import Words

ALREADY_ANSWERED = "the message is a replay, and its masks have already covered another answer"


class UsedMasks:
    """A hash of the answer that went under each question's masks, for studies and for monitoring alike.

    Two answers under one mask give away their difference. The record is apart from that of any run or monitor, so it
    holds when those are lost, and SQLite makes it hold between processes and through a power cut.
    """

    def __init__(self, folder: Path) -> None:
        self._path = folder / "used-masks.sqlite"

    def __contains__(self, question: bytes) -> bool:
        with self._transaction() as database:
            return database.execute("SELECT 1 FROM used WHERE question = ?", (question,)).fetchone() is not None

    def reserve(self, question: bytes, words: Words) -> None:
        """Tie a question's masks to these unmasked words for good, or refuse if they are tied to others."""
        answer = hashlib.sha256(words.data).digest()
        with self._transaction() as database:
            database.execute("INSERT OR IGNORE INTO used VALUES (?, ?)", (question, answer))
            (first,) = database.execute("SELECT answer FROM used WHERE question = ?", (question,)).fetchone()
        if first != answer:
            raise RefusalError(ALREADY_ANSWERED)

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            self._path.touch(0o600)
            with closing(sqlite3.connect(self._path)) as database, database:
                database.execute("PRAGMA synchronous = EXTRA")
                database.execute("CREATE TABLE IF NOT EXISTS used (question BLOB PRIMARY KEY, answer BLOB NOT NULL)")
                yield database
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"{self._path}: no sums can be sent without this record: {error}") from None
