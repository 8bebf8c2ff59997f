"""A hospital's privacy ledger: its accounts, its nonces and its last replies, changed in single transactions."""

import hmac
import json
import secrets
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

from fedscore.errors import InputError, RefusalError
from fedscore.federation.messages import Standing
from fedscore.federation.privacy.accounts import AFRESH, Account, check_total, opened, totals

_FORMAT = 1
_TABLES = (
    "epoch (name TEXT NOT NULL, secret BLOB NOT NULL)",
    "accounts (name TEXT PRIMARY KEY, account TEXT NOT NULL)",
    "turns (series TEXT PRIMARY KEY, turn INTEGER NOT NULL, nonce TEXT NOT NULL, question BLOB, reply BLOB)",
    "kept (account TEXT PRIMARY KEY, figures TEXT NOT NULL)",
    "pins (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
)
_BUSY_SECONDS = 60
"""How long to wait for another process's transaction."""


class StaleNonceError(RefusalError):
    """A question does not carry the hospital's current nonce."""

    def __init__(self, standing: Standing) -> None:
        super().__init__("the question is a replay or out of turn: it does not carry this hospital's current nonce")
        self.standing = standing


@dataclass(frozen=True)
class Turn:
    """A question as the ledger sees it. A study's questions form one series, and its deployment's another."""

    series: str
    nonce: str
    question: bytes


@dataclass(frozen=True)
class Charge:
    """What a question costs an account, by counter, and the snapshot that it is answered from."""

    account: str
    counters: Mapping[str, Fraction]
    snapshot: str = ""


class Ledger:
    """In a file, it holds between processes and through a power cut. Without one, it is a simulated hospital's.

    Answering a question uses up its nonce. So nothing is answered twice, and no mask covers two answers.
    """

    def __init__(self, path: Path | None = None) -> None:
        self._path, self._lock = path, threading.Lock()
        self._memory = None if path else sqlite3.connect(":memory:", check_same_thread=False)

    def __del__(self) -> None:
        if self._memory:
            self._memory.close()

    def accounts(self) -> dict[str, Account]:
        """Every account by its name, the oldest first."""
        with self._transaction() as tables:
            return tables.accounts()

    def open(self, accounts: Sequence[Account], most_epsilon: float) -> None:
        """Open an approved study's accounts, or refuse if the policy leaves no room for them to be spent in full."""
        with self._transaction() as tables:
            for account in opened(tables.accounts(), accounts, most_epsilon):
                tables.store(account)

    def close(self, names: Iterable[str]) -> None:
        """Take no more charges to these accounts. What they have not spent is free for other studies."""
        with self._transaction() as tables:
            known = tables.accounts()
            for name in known.keys() & set(names):
                tables.store(known[name].model_copy(update={"state": "closed"}))

    def restore(self, lost: Iterable[Account] = ()) -> None:
        """After a restore from a backup: count the accounts that were not closed, and those `lost`, as fully spent.

        Every nonce changes, so that no earlier question is answered again.
        """
        with self._transaction() as tables:
            tables.restore(lost)

    def is_behind(self, series: str, nonce: str) -> bool:
        """Whether this ledger made the nonce at a turn that it has not reached, which proves that it was put back."""
        with self._transaction() as tables:
            return tables.is_behind(series, nonce)

    def standings(self) -> tuple[str, dict[str, Standing]]:
        """The nonce with which a new series starts, and where each series and account stands."""
        with self._transaction() as tables:
            accounts = tables.accounts()
            names = [*accounts, *(name for (name,) in tables.database.execute("SELECT series FROM turns"))]
            return tables.epoch, {name: tables.standing(name, accounts) for name in names}

    def earlier_reply(self, turn: Turn) -> bytes:
        """The stored reply if the question is a retry, nothing if it is new, and else a `StaleNonceError`."""
        with self._transaction() as tables:
            if not tables.is_behind(turn.series, turn.nonce):
                return tables.earlier_reply(turn)
            tables.restore(())
        raise RefusalError(
            "it has answered later questions than its ledger records, so it was restored from a backup, and now counts "
            f"its open studies as fully spent. {AFRESH}"
        )

    def check(self, charge: Charge, most_epsilon: float) -> None:
        """Refuse a charge that `commit` would refuse, before any patient is read for it."""
        with self._transaction() as tables:
            _charged(tables.accounts(), charge, most_epsilon)

    def commit(
        self,
        turn: Turn,
        charge: Charge,
        kept: Mapping[str, float],
        most_epsilon: float,
        reply: Callable[[Standing], bytes],
    ) -> bytes:
        """Store the charge, what the site keeps, the next nonce and the reply that carries it: all, or none.

        If another process has answered the question meanwhile, its reply is returned instead.
        """
        with self._transaction() as tables:
            if earlier := tables.earlier_reply(turn):
                return earlier
            accounts = tables.accounts()
            if account := _charged(accounts, charge, most_epsilon):
                tables.store(account)
                accounts[account.name] = account
            standing = tables.standing(turn.series, accounts)
            nonce = tables.nonce(turn.series, standing.turn + 1, secrets.token_hex(16))
            sent = reply(standing.model_copy(update={"turn": standing.turn + 1, "nonce": nonce}))
            # A simulation never repeats a question, and an exact study's replies can take much memory.
            stored = sent if self._path or account else b""
            row = turn.series, standing.turn + 1, nonce, turn.question, stored
            tables.database.execute("REPLACE INTO turns VALUES (?, ?, ?, ?, ?)", row)
            tables.database.execute("REPLACE INTO kept VALUES (?, ?)", (charge.account, json.dumps(dict(kept))))
            return sent

    def kept(self, account: str) -> dict[str, float]:
        """The noised figures that the site has kept under an account's name."""
        with self._transaction() as tables:
            row = tables.database.execute("SELECT figures FROM kept WHERE account = ?", (account,)).fetchone()
        return dict(json.loads(row[0])) if row else {}

    def pin(self, key: str, value: Callable[[], str]) -> str:
        """The value under a key. It is worked out the first time, and never again."""
        with self._transaction() as tables:
            if not (row := tables.database.execute("SELECT value FROM pins WHERE key = ?", (key,)).fetchone()):
                row = (value(),)
                tables.database.execute("INSERT INTO pins VALUES (?, ?)", (key, *row))
            return str(row[0])

    def pinned(self, prefix: str) -> list[str]:
        """The values under the keys that start so, the oldest first."""
        with self._transaction() as tables:
            select = "SELECT value FROM pins WHERE substr(key, 1, ?) = ? ORDER BY rowid"
            return [value for (value,) in tables.database.execute(select, (len(prefix), prefix))]

    @contextmanager
    def _transaction(self) -> Iterator["_Tables"]:
        try:
            with self._lock, self._connection() as database, database:
                database.execute("BEGIN IMMEDIATE")
                yield _Tables(database)
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"{self._path}: nothing can be sent without this ledger: {error}") from None

    @contextmanager
    def _connection(self) -> Iterator[sqlite3.Connection]:
        if self._memory:
            yield self._memory
        elif self._path:
            self._path.touch(0o600)
            with closing(sqlite3.connect(self._path, _BUSY_SECONDS)) as database:
                database.execute("PRAGMA synchronous = EXTRA")
                yield database


class _Tables:
    """The ledger within one transaction."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self.database = database
        if not (version := database.execute("PRAGMA user_version").fetchone()[0]):
            for table in _TABLES:
                database.execute(f"CREATE TABLE {table}")
            database.execute(f"PRAGMA user_version = {_FORMAT}")
        elif version != _FORMAT:
            raise sqlite3.DatabaseError("it was written by a later version of fedscore")
        epoch: tuple[str, bytes] = database.execute("SELECT * FROM epoch").fetchone() or self._new_epoch()
        self.epoch, self._secret = epoch

    def _new_epoch(self) -> tuple[str, bytes]:
        epoch = secrets.token_hex(16), secrets.token_bytes(32)
        self.database.execute("DELETE FROM epoch")
        self.database.execute("DELETE FROM turns")
        self.database.execute("INSERT INTO epoch VALUES (?, ?)", epoch)
        return epoch

    def accounts(self) -> dict[str, Account]:
        rows = self.database.execute("SELECT * FROM accounts ORDER BY rowid")
        return {name: Account.model_validate_json(text) for name, text in rows}

    def store(self, account: Account) -> None:
        upsert = "INSERT INTO accounts VALUES (?, ?) ON CONFLICT (name) DO UPDATE SET account = excluded.account"
        self.database.execute(upsert, (account.name, account.model_dump_json()))

    def restore(self, lost: Iterable[Account]) -> None:
        known = self.accounts()
        unclosed = [each for each in known.values() if each.state != "closed"]
        for account in (*unclosed, *(known.get(each.name, each) for each in lost)):
            self.store(account.written_off())
        self.epoch, self._secret = self._new_epoch()

    def nonce(self, series: str, turn: int | str, salt: str) -> str:
        """A nonce that says at which turn it was made, in a way that only this ledger can write."""
        tag = hmac.digest(self._secret, f"{series}-{turn}-{salt}".encode(), "sha256").hex()[:32]
        return f"{turn}-{salt}-{tag}"

    def is_behind(self, series: str, nonce: str) -> bool:
        turn, salt, *_ = *nonce.split("-"), ""
        is_own = hmac.compare_digest(nonce.encode(), self.nonce(series, turn, salt).encode())
        return is_own and int(turn) > self.standing(series, {}).turn

    def standing(self, series: str, accounts: Mapping[str, Account]) -> Standing:
        row = self.database.execute("SELECT turn, nonce FROM turns WHERE series = ?", (series,)).fetchone()
        turn, nonce = row or (0, self.epoch)
        left = accounts[series].left if series in accounts else None
        return Standing(epoch=self.epoch, turn=turn, nonce=nonce, left=left)

    def earlier_reply(self, turn: Turn) -> bytes:
        if turn.nonce == self.standing(turn.series, {}).nonce:
            return b""
        select = "SELECT reply FROM turns WHERE series = ? AND question = ? AND length(reply)"
        if row := self.database.execute(select, (turn.series, turn.question)).fetchone():
            return bytes(row[0])
        raise StaleNonceError(self.standing(turn.series, self.accounts()))


def _charged(accounts: Mapping[str, Account], charge: Charge, most_epsilon: float) -> Account | None:
    """The account after a charge that it and the policy allow; None if there is nothing to charge."""
    if not charge.counters:
        return None
    if not (before := accounts.get(charge.account)):
        raise RefusalError(f"its ledger holds no budget for this question. {AFRESH}")
    after = before.charged(charge.counters)
    if before.snapshot != charge.snapshot:
        raise RefusalError("it has approved another table since this question came")
    spent, committed = totals({**accounts, after.name: after}.values(), after.population)
    check_total(committed if before.state == "dormant" else spent, most_epsilon)
    return after
