"""The mapping file: how a site's names, codes and units differ from the study's. It never leaves the site."""

from pathlib import Path
from typing import Literal

from pydantic import Field, PositiveFloat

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


class SiteMapping(LocalTable):
    """A mapping file."""

    format: Literal[1] = 1
    measurements: LocalMeasurements | None = None


def load_mapping(source: str | Path | SiteMapping | None) -> SiteMapping:
    """Read and check a mapping file. With none, the table is as the study declares it."""
    if source is None or isinstance(source, SiteMapping):
        return source or SiteMapping()
    with explained(source):
        mapping = SiteMapping.model_validate(read_toml(source))
    if long := mapping.measurements:
        beside = long.model_copy(update={"file": Path(source).parent / long.file})
        return mapping.model_copy(update={"measurements": beside})
    return mapping
