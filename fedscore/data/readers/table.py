"""A table as it was read, before any cell is given a meaning."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import pandas as pd

from fedscore.arrays import Flags
from fedscore.study.layout import Layout
from fedscore.study.limits import MOST_COLUMNS, MOST_ROWS
from fedscore.study.spelling import fold_name

FRACTION = r"[+-]?(?:0?{0}\d+|\d{{4,}}{0}\d+|\d+{0}(?:\d\d?|\d{{4,}}))"
"""A number whose mark can only be a decimal one."""
NAME_THE_ENCODING = "name its encoding with --encoding, or `encoding` under [table]"
_SAMPLED = 200
"""The rows, and the columns, in which the decimal mark is looked for."""


@dataclass(frozen=True, eq=False)
class Table:
    """Cells under a header."""

    name: str
    """What messages call it."""
    header: tuple[str, ...]
    cells: pd.DataFrame
    """In the header's order. Its own labels mean nothing."""
    rows: pd.Index
    """Each row's number in the file, or its label in a data frame."""
    layout: Layout
    separator: str | None = None
    labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """The value labels of a Stata or SPSS file, by column."""
    column_labels: Mapping[str, str | None] = field(default_factory=dict)
    """The variable labels of a Stata, SPSS or SAS file."""
    day_zero: str | None = None
    """The date from which a workbook counts its days. Other formats do not say."""
    ragged: tuple[str, ...] = ()
    """A fault for each line of a text file that has too many cells or too few, and so is not among the rows."""
    unended: int | None = None
    """The number of a text file's last line, if no line break follows it."""
    encoding_assumed: bool = False
    """Whether a text file that is not Unicode was read as Windows-1252. Its bytes fit other alphabets as well."""

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, column: str) -> bool:
        return bool(self.positions(column))

    def positions(self, column: str) -> list[int]:
        """Where a column is: by its very name, or else by another spelling of it."""
        alike = self._by_name.get(fold_name(column), [])
        return [position for position in alike if self.header[position] == column] or alike

    def label(self, column: str) -> str | None:
        """A column's variable label, on one line, if it has one."""
        labels = (self.column_labels.get(self.header[position]) for position in self.positions(column))
        return " ".join((next(labels, None) or "").split()) or None

    def where(self, kept: Flags) -> Self:
        """Some of the rows."""
        return self if kept.all() else replace(self, cells=self.cells[kept], rows=self.rows[kept])

    @cached_property
    def decimal(self) -> str | None:
        """The decimal mark, as declared or as the first rows show it. Semicolons alone leave it open."""
        if self.layout.decimal:
            return self.layout.decimal
        start = self.cells.iloc[:_SAMPLED, :_SAMPLED].to_numpy(dtype=object).ravel()
        texts = "\n".join(cell.strip() for cell in start if isinstance(cell, str))
        shown = [mark for mark in ".," if re.search(f"(?m)^{FRACTION.format(re.escape(mark))}$", texts)]
        if len(shown) == 1:
            return shown[0]
        return "." if self.separator == "," or not (shown or self.separator == ";") else None

    @cached_property
    def _by_name(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.header):
            positions.setdefault(fold_name(name), []).append(position)
        return positions


def check_size(rows: int, columns: int) -> None:
    """Refuse a table beyond the limits."""
    for count, most, what in ((rows, MOST_ROWS, "rows"), (columns, MOST_COLUMNS, "columns")):
        if count > most:
            raise ValueError(f"{count:,} {what}, but the limit is {most:,}")
