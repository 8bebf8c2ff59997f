"""Reading a table from a database, by the query in a `.sql` file.

The address and the password come from the environment, and no error holds either, nor another error that does.
"""

import os
import re
from pathlib import Path
from urllib.parse import quote

import pandas as pd
import sqlalchemy
import sqlglot
from sqlglot import exp
from sqlglot.dialects.mysql import MySQL

from fedscore.data.readers.table import Table, check_size
from fedscore.study.layout import Layout
from fedscore.study.mapping import Database

_ROWS_AT_A_TIME = 50_000
"""Rows are fetched in parts, so that a result beyond the limit is refused before all of it is in memory."""

_SQLGLOT_NAMES = {"postgresql": "postgres", "mssql": "tsql", "mariadb": "mysql"}
_CAN_BE_READ_ONLY = ("postgresql", "mysql", "mariadb", "oracle")
"""The engines that have `SET TRANSACTION READ ONLY`."""

_CONNECTION_FAULTS = {
    "password|authenticat|access denied|login|logon|pg_hba|role ": "it refuses the user or the password",
    "does not exist|unknown database|unable to open": "there is no such database, or it may not be opened",
    "ssl|tls|certificate": "the secure connection failed",
    "resolve|translate host|not known": "its host's name is not known",
    "refused|no such file|timeout|timed out|unreachable|can't connect": "nothing answers there",
}
"""What to say in place of a driver's message, which names the host and the user."""


def read_query(path: Path, name: str, layout: Layout, database: Database) -> Table:
    """Run a file's query in a transaction that changes nothing. Each row of its result is a row of the table."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise ValueError("is not in UTF-8; save it in that encoding") from None
    address = _address(database)
    query = _only_a_query(text, address.get_backend_name())
    with _connect(address, database) as connection:
        try:
            header, cells = _fetch(connection, query)
            return Table(name, header, cells, cells.index + 1, layout)
        except sqlalchemy.exc.DBAPIError as error:
            said = "the connection was lost" if error.connection_invalidated else _without(address, str(error.orig))
    raise ValueError(f"the query failed: {said}")


def _address(database: Database) -> sqlalchemy.URL:
    if not (given := os.environ.get(database.url_variable)):
        raise ValueError(f"set the environment variable {database.url_variable} to the database's address")
    try:
        address = sqlalchemy.make_url(given)
    except (sqlalchemy.exc.ArgumentError, ValueError):
        address = None
    if address is None:
        raise ValueError(f"{database.url_variable} is not an address such as postgresql://user@host/name")
    if address.get_backend_name() == "sqlite":
        # Opened in the usual way, a file that is absent would be created.
        return address.set(database=f"file:{quote(address.database or '')}", query={"mode": "ro", "uri": "true"})
    return address.set(password=os.environ.get(database.password_variable) or None)


def _only_a_query(text: str, engine: str) -> str:
    """The text without its last semicolon, if it is one SELECT that neither writes nor locks."""
    dialect = (sqlglot.Dialect.get(_SQLGLOT_NAMES.get(engine, engine)) or sqlglot.Dialect)()
    try:
        tokens = dialect.tokenize(text)
        while tokens and tokens[-1].token_type == sqlglot.TokenType.SEMICOLON:
            tokens.pop()
        statements = dialect.parser().parse(tokens, text)
    except (sqlglot.errors.SqlglotError, RecursionError) as error:
        faults = error.errors if isinstance(error, sqlglot.ParseError) else []
        place = f" at line {faults[0]['line']}, near {faults[0]['highlight']!r}" if faults else ""
        raise ValueError(f"the query is not understood{place}; if it is right, make it a view and read that") from None
    first, *others = statements
    # MySQL runs what a comment of this kind holds, and the parser does not see it.
    has_hidden_code = isinstance(dialect, MySQL) and re.search(r"/\*M?!", text)
    if (
        others
        or has_hidden_code
        or not isinstance(first, exp.Query)
        or first.find(exp.DML, exp.DDL, exp.Into, exp.Lock)
    ):
        raise ValueError("the file must hold one SELECT, which only reads")
    return text[: tokens[-1].end + 1]


def _connect(address: sqlalchemy.URL, database: Database) -> sqlalchemy.Connection:
    try:
        return sqlalchemy.create_engine(address, poolclass=sqlalchemy.NullPool).connect()
    except ImportError as error:
        cause = f"its driver, the Python package {error.name!r}, is not installed"
    except sqlalchemy.exc.NoSuchModuleError:
        cause = "SQLAlchemy knows no such kind of database; an address starts as postgresql:// or mysql+pymysql:// do"
    except Exception as error:  # Each driver has errors of its own for an address that it cannot use.
        said = _without(address, str(getattr(error, "orig", error)))
        causes = (cause for pattern, cause in _CONNECTION_FAULTS.items() if re.search(pattern, said, re.IGNORECASE))
        cause = next(causes, "the driver's message would show the address, so try it with the database's own client")
    raise ValueError(f"cannot connect to the database in {database.url_variable}: {cause}")


def _fetch(connection: sqlalchemy.Connection, query: str) -> tuple[tuple[str, ...], pd.DataFrame]:
    """The header and the cells. Nothing is committed."""
    if connection.dialect.name in _CAN_BE_READ_ONLY:
        connection.exec_driver_sql("SET TRANSACTION READ ONLY")
    options = {"no_parameters": True, "stream_results": True}
    with connection.exec_driver_sql(query, execution_options=options) as result:
        header, rows = tuple(result.keys()), list[tuple[object, ...]]()
        for part in result.partitions(_ROWS_AT_A_TIME):
            rows += map(tuple, part)
            check_size(len(rows), len(header))
    cells = pd.DataFrame(rows, columns=range(len(header)), dtype=object)
    return header, pd.DataFrame({place: _typed(column) for place, column in cells.items()})


def _typed(column: pd.Series) -> pd.Series:
    """A column in pandas' own type. Integers stay as they are: as floats, long ids would lose their last digits."""
    kind = pd.api.types.infer_dtype(column)
    if kind == "mixed":
        return column.map(lambda cell: str(cell) if isinstance(cell, list | dict) else cell)
    return column.infer_objects() if kind in ("floating", "datetime", "timedelta") else column


def _without(address: sqlalchemy.URL, message: str) -> str:
    """A driver's message, less every part of the address. Its excerpt of the query is left out too."""
    message = message.partition("\nLINE ")[0].strip()
    options = (value for values in address.normalized_query.values() for value in values)
    parts = {address.username, address.host, address.port, address.database, *options} - {None, ""}
    words = [rf"(?<!\w){re.escape(part)}(?!\w)" for part in sorted(map(str, parts), key=len, reverse=True)]
    secrets = [re.escape(str(address.password))] if address.password else []
    return re.sub("|".join([*secrets, *words]), "***", message) if secrets or words else message
