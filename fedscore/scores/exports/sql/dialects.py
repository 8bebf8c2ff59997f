"""The dialects of SQL. sqlglot writes their syntax; what it cannot translate is here."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from fedscore.errors import InputError
from fedscore.records import suggestion

_NUMERAL = r"^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)(e[-+]?[0-9][0-9]?)?$"

# PostgreSQL stops at a text that is no number, or one that overflows. SQLite would take 3-4 for 3.
_NUMBER_WITHOUT_REGEX = """CASE WHEN TRIM({word}, '0123456789.+-e') = '' AND LENGTH({word}) <= 100
        AND TRIM({word}, '+-.') <> '' AND TRIM({word}, '+-.') = TRIM({word}, '+-.e')
        AND {word} NOT LIKE '%.%.%' AND {word} NOT LIKE '%e%e%' AND {word} NOT LIKE '%e%.%'
        AND REPLACE(REPLACE({word}, '+', '-'), 'e-', 'e') NOT LIKE '_%-%'
        AND REPLACE(REPLACE({word}, '+', ''), '-', '') NOT LIKE '%e___%'
        THEN CAST({word} AS DOUBLE PRECISION) END"""


def _where_matched(test: str, double: str) -> str:
    return f"CASE WHEN {test} AND LENGTH({{word}}) <= 100 THEN CAST({{word}} AS {double}) END"


def _where_moderate(number: str) -> str:
    return f"CASE WHEN ABS({number}) BETWEEN 1e-99 AND 1e100 OR {number} = 0 THEN {number} END"


@dataclass(frozen=True)
class Dialect:
    """How one engine reads a cell, and which texts and names it can hold."""

    title: str
    writer: str
    """sqlglot's name for it."""
    text: str = "CAST({cell} AS TEXT)"
    """A cell of any type as text, which compares letter for letter."""
    number: str = _NUMBER_WITHOUT_REGEX
    """A `cell`, whose text is `word`, as a double between 1e-200 and 1e200 in size, or 0. Anything else gives NULL."""
    character: str | None = "CHR({})"
    """A character by its code."""
    prefix: str = ""
    """What makes a literal hold any letter."""
    name_bytes: int | None = None
    """The bytes of a name that count."""
    ignores_case: bool = False
    """Whether two quoted names that differ only in case are the same."""
    not_in_names: str = r"\x00"
    """A pattern for what the engine, or its usual client, would not take as part of a quoted name."""

    def literal(self, text: str) -> str:
        """A text in standard SQL. What a client or a setting might obey within quotes is written by its code."""
        if "\0" in text:
            raise InputError(f"SQL cannot hold the text {text!r}")
        pieces = re.split(r"([\x01-\x1f\\&$])", text) if self.character else [text]
        written = [
            self.character.format(ord(piece))
            if self.character and place % 2
            else self.prefix + "'" + piece.replace("'", "''") + "'"
            for place, piece in enumerate(pieces)
            if piece or not text
        ]
        return f"({' || '.join(written)})" if written[1:] else written[0]

    def names(self, names: Iterable[str]) -> dict[str, str]:
        """Each of one table's columns, quoted in standard SQL. Names that the engine would confuse are refused."""
        seen: dict[bytes, str] = {}
        for name in names:
            if found := re.search(self.not_in_names, name):
                raise InputError(f"column {name!r}: {self.title} cannot have {found[0]!r} in a name")
            key = (name.encode().lower() if self.ignores_case else name.encode())[: self.name_bytes]
            if (other := seen.setdefault(key, name)) != name:
                raise InputError(f"{self.title} would take the columns {other!r} and {name!r} for the same")
        return {name: '"' + name.replace('"', '""') + '"' for name in seen.values()}


PORTABLE = Dialect("SQL", "postgres", character=None)
"""What PostgreSQL, SQLite and DuckDB all run."""

DIALECTS = {
    "postgresql": Dialect(
        "PostgreSQL", "postgres", number=_where_matched(f"{{word}} ~ '{_NUMERAL}'", "DOUBLE PRECISION"), name_bytes=63
    ),
    "sqlite": Dialect(
        "SQLite",
        "sqlite",
        # A cast keeps only 15 digits. Joining drops the column's collation.
        text="CASE TYPEOF({cell}) WHEN 'real' THEN QUOTE({cell}) ELSE {cell} || '' END",
        ignores_case=True,
    ),
    "duckdb": Dialect(
        "DuckDB",
        "duckdb",
        text='CAST({cell} AS TEXT) COLLATE "binary"',
        number=_where_matched(f"REGEXP_MATCHES({{word}}, '{_NUMERAL}')", "DOUBLE"),
        ignores_case=True,
    ),
    "mysql": Dialect(
        "MySQL",
        "mysql",
        text="CAST({cell} AS CHAR CHARACTER SET utf8mb4) COLLATE utf8mb4_bin",
        number=_where_matched(f"{{word}} REGEXP '{_NUMERAL}'", "DOUBLE"),
        character="CHR({} USING utf8mb4)",
        ignores_case=True,
    ),
    # These two print a float with too few digits, or with the session's decimal mark, so they cast the cell itself.
    "sqlserver": Dialect(
        "SQL Server",
        "tsql",
        text="CAST({cell} AS NVARCHAR(4000)) COLLATE Latin1_General_100_BIN2",
        number=_where_moderate("TRY_CAST({cell} AS FLOAT)"),
        prefix="N",
        ignores_case=True,
        not_in_names=r"[\x00-\x1f]|\$\(",
    ),
    "oracle": Dialect(
        "Oracle",
        "oracle",
        text="TO_CHAR({cell})",
        number=_where_moderate("CAST({cell} AS BINARY_DOUBLE DEFAULT NULL ON CONVERSION ERROR)"),
        not_in_names=r'[\x00-\x1f"&]',
    ),
}
_OTHER_NAMES = {"postgres": "postgresql", "mariadb": "mysql", "mssql": "sqlserver", "tsql": "sqlserver"}


def find_dialect(name: str | None) -> Dialect:
    """A dialect by its name, in any case. With no name it is the portable one."""
    if name is None:
        return PORTABLE
    key = re.sub("[ _-]", "", name.lower())
    if (key := _OTHER_NAMES.get(key, key)) not in DIALECTS:
        hint = suggestion(key, list(DIALECTS))
        raise InputError(f"there is no dialect {name!r}{hint}; choose from {', '.join(DIALECTS)}")
    return DIALECTS[key]
