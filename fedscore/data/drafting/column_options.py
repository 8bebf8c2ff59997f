"""What the user of `fedscore init` says of the columns, where the table does not make it plain."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import get_args

from fedscore.data.readers.table import Table
from fedscore.errors import InputError
from fedscore.records import suggestion
from fedscore.study.predictor import BeyondLimit
from fedscore.study.spelling import listed, repeated


@dataclass(frozen=True)
class ColumnOptions:
    """Columns by name. Until they are `spelt_as` in a table, one text may hold several names between commas."""

    categories: Sequence[str] = ()
    numbers: Sequence[str] = ()
    missing: Mapping[str, Sequence[str]] = field(default_factory=dict)
    not_missing: Mapping[str, Sequence[str]] = field(default_factory=dict)
    beyond_limit: str | None = None

    def names(self, column: str) -> bool:
        """Whether a column is said to be a predictor of either kind."""
        return column.strip() in (*self.categories, *self.numbers)

    def spelt_as(self, table: Table) -> "ColumnOptions":
        """These options under the table's own names. A name that it lacks, and a contradiction, are refused."""
        categories, numbers = header_names(table, self.categories), header_names(table, self.numbers)
        missing, real = (
            {name: tuple(codes) for text, codes in each.items() for name in header_names(table, [text])}
            for each in (self.missing, self.not_missing)
        )
        if both := repeated([*categories, *numbers]):
            raise InputError(f"{listed(both)} is in both --category and --number")
        if both := [name for name, codes in missing.items() if set(codes) & set(real.get(name, ()))]:
            raise InputError(f"{listed(both)} has one code in both --missing and --not-missing")
        if self.beyond_limit not in (None, *get_args(BeyondLimit)):
            raise InputError(f"--beyond-limit: {self.beyond_limit!r} is none of {listed(get_args(BeyondLimit))}")
        return ColumnOptions(categories, numbers, missing, real, self.beyond_limit)


def header_names(table: Table, texts: Sequence[str]) -> list[str]:
    """The columns that these texts name. A text is split at its commas, unless it is a column's whole name."""
    names = [name.strip() for text in texts for name in ([text] if text in table else text.split(",")) if name.strip()]
    if absent := [name for name in names if name not in table]:
        faults = (f"{table.name}: no column {name!r}{suggestion(name, list(table.header))}" for name in absent)
        raise InputError("\n".join(faults))
    return list(dict.fromkeys(table.header[at].strip() for name in names for at in table.positions(name)))
