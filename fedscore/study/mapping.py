"""The mapping file: how a site's names, codes and units differ from the study's. It never leaves the site."""

from os import PathLike
from pathlib import Path
from typing import Literal

from pydantic import Field, PositiveFloat, field_validator

from fedscore.errors import InputError
from fedscore.records import Record, explained, suggestion
from fedscore.study.layout import Layout
from fedscore.study.predictor import BeyondLimit
from fedscore.study.spelling import Code, Codes
from fedscore.study.study import read_toml


class LocalColumn(Record):
    """How one of the study's columns is kept at this site."""

    name: str | None = None
    values: dict[str, Code] = Field(default_factory=dict)
    """The study's value for each local spelling."""
    factor: PositiveFloat = 1
    offset: float = 0
    """The study's unit is the local one times `factor`, plus `offset`."""
    missing: Codes = ()
    beyond_limit: BeyondLimit | None = None


class LocalTable(Record):
    """How one table is kept at this site."""

    table: Layout = Layout()
    columns: dict[str, LocalColumn] = Field(default_factory=dict)
    """By the study's name for the column."""

    def local_names(self, known: list[str]) -> list[str]:
        """This site's names for the study's columns. A misspelt entry would leave a unit unconverted, so is refused."""
        faults = [
            f"the mapping names {name!r}, but the study does not{suggestion(name, known)}"
            for name in self.columns
            if name not in known
        ]
        if faults:
            raise InputError("\n".join(faults))
        return [self.column(name).name or name for name in known]

    def column(self, name: str) -> LocalColumn:
        """How a column is kept, which without an entry is as the study declares it."""
        return self.columns.get(name) or LocalColumn()


class LocalMeasurements(LocalTable):
    """The site's long table. Its `columns` also hold the measured variables."""

    file: Path


def is_query(source: object) -> bool:
    """Whether a table is given as a `.sql` file, whose query is run on a database."""
    return isinstance(source, str | PathLike) and Path(source).suffix.lower() == ".sql"


class Database(Record):
    """The `[database]` table of a mapping. A study has none, so a coordinator can name no query and no variable."""

    query: Path | None = None
    """The file with the query for the patients' table."""
    environment: str = Field("FEDSCORE_DATABASE", pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")
    """How the names start of the environment variables that hold the address and the password."""
    refresh_minutes: PositiveFloat = 60
    """How often the query is run for new patients while a score is deployed."""

    @field_validator("query")
    @classmethod
    def _check_query(cls, query: Path | None) -> Path | None:
        if query and not is_query(query):
            raise ValueError("give the name of a .sql file that holds the query")
        return query

    @property
    def url_variable(self) -> str:
        return f"{self.environment}_URL"

    @property
    def password_variable(self) -> str:
        return f"{self.environment}_PASSWORD"


class SiteMapping(LocalTable):
    """A mapping file."""

    format: Literal[1] = 1
    measurements: LocalMeasurements | None = None
    database: Database = Database()


def load_mapping(source: str | Path | SiteMapping | None) -> SiteMapping:
    """Read and check a mapping file. With none, the table is as the study declares it."""
    if source is None or isinstance(source, SiteMapping):
        return source or SiteMapping()
    with explained(source):
        mapping = SiteMapping.model_validate(read_toml(source))
    folder, beside = Path(source).parent, dict[str, Record]()
    if long := mapping.measurements:
        beside["measurements"] = long.model_copy(update={"file": folder / long.file})
    if query := mapping.database.query:
        beside["database"] = mapping.database.model_copy(update={"query": folder / query})
    return mapping.model_copy(update=beside)


def table_or_query(table: Path | None, mapping: Path | None) -> Path:
    """The table that was given, or else the query that the mapping names."""
    if not (found := table or load_mapping(mapping).database.query):
        raise InputError("give a table, or a mapping that names a `query` under [database]")
    return found
