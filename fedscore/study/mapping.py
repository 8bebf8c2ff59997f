"""A site's own account of how its table differs from what the study declares. It never leaves the site."""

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


class SiteMapping(Record):
    """A mapping file."""

    format: Literal[1] = 1
    table: Layout = Layout()
    columns: dict[str, LocalColumn] = Field(default_factory=dict)
    """By the study's name for the column."""

    def check(self, known: list[str]) -> None:
        """Refuse an entry for a column that the study lacks: a misspelt one would leave a unit unconverted."""
        if unknown := [name for name in self.columns if name not in known]:
            faults = (
                f"the mapping names {name!r}, but the study does not{suggestion(name, known)}" for name in unknown
            )
            raise InputError("\n".join(faults))


def load_mapping(source: str | Path | SiteMapping | None) -> SiteMapping:
    """Read and check a mapping file. With none, the table is as the study declares it."""
    if source is None or isinstance(source, SiteMapping):
        return source or SiteMapping()
    with explained(source):
        return SiteMapping.model_validate(read_toml(source))
