"""One column's cells, and the faults that are found in them."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np
import pandas as pd

from fedscore.arrays import Flags, Floats, Integers
from fedscore.data.readers.table import NAME_THE_ENCODING, Table
from fedscore.data.values.precision import as_written, widened
from fedscore.errors import InputError
from fedscore.records import suggestion
from fedscore.study.mapping import LocalColumn, LocalTable
from fedscore.study.spelling import ACROSS_COLUMNS, ERRORS, MISSING, NO_RESULT, as_text, fold, listed

Note: TypeAlias = Callable[[str], object]
"""Takes a remark on a table. It may quote a cell, so it stays at the site."""

MOST_SHOWN = 8
"""The distinct values, and the rows of each, that an error lists for a column. The rest are counted."""

_DECLARE = "declare it in `missing`"
_NO_VALUE = {
    NO_RESULT: "the formula has no stored result; open the workbook in a spreadsheet program, and save it",
    ACROSS_COLUMNS: "the cell is merged across columns; unmerge it, and put its value in one of them",
}


def ignore_note(note: str) -> None:
    """Drop a note."""


@dataclass(frozen=True, eq=False)
class FaultyRows:
    """The rows that a reading passes over, by their numbers in the table, and what is wrong with them."""

    rows: set[Hashable] = field(default_factory=set)
    faults: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Reading:
    """One pass over a table, which gathers every fault so that one error can list them all."""

    table: Table
    mapping: LocalTable = field(default_factory=LocalTable)
    note: Note = ignore_note
    faults: list[str] = field(default_factory=list)
    taken: dict[int, str] = field(default_factory=dict)
    """The name that each column was read under."""
    passed_over: FaultyRows | None = None
    """Where the faults of single rows go, if they are not to refuse the table."""
    conventions: dict[str, str] = field(default_factory=dict)
    """What this table or an earlier one has shown of how it is written, such as whether the day comes first."""
    _read: dict[str, "Column"] = field(default_factory=dict, init=False)

    def convention(self, name: str, shown: str | None) -> str | None:
        """A convention as it was first shown. So in a later table, one faulty cell cannot change what others mean."""
        return self.conventions.get(name) if shown is None else self.conventions.setdefault(name, shown)

    @property
    def is_sound(self) -> Flags:
        """Which rows have not been passed over."""
        return ~self.table.rows.isin(self.passed_over.rows if self.passed_over else ())

    def has(self, name: str) -> bool:
        """Whether the table has the column that the study calls `name`."""
        return (self.mapping.column(name).name or name) in self.table

    def column(self, name: str) -> "Column":
        """The column that the study calls `name`. One that is absent is a fault, and reads as empty."""
        if name not in self._read:
            self._read[name] = self._column(name)
        return self._read[name]

    def _column(self, name: str) -> "Column":
        table, local = self.table, self.mapping.column(name)
        asked, name = name, local.name or name
        positions = table.positions(name)
        if len(positions) == 1:
            # By another spelling or a slip in a mapping, the outcome could be read as a predictor too.
            if (before := self.taken.setdefault(positions[0], asked)) != asked:
                self.faults.append(f"{table.name}, column {name!r}: is read both as {before!r} and as {asked!r}")
            return Column(self, table.header[positions[0]], widened(table.cells.iloc[:, positions[0]]), local)
        if positions:
            places = " and ".join(str(position + 1) for position in positions)
            self.faults.append(f"{table.name}, column {name!r}: the header repeats this name, in columns {places}")
        else:
            hint = suggestion(name, list(table.header))
            if table.encoding_assumed and not name.isascii():
                hint += f"; the file was read as Windows-1252, so {NAME_THE_ENCODING}"
            self.faults.append(f"{table.name}: no column {name!r}{hint}")
        return Column(Reading(table), name, pd.Series(np.full(len(table), np.nan)), local)

    def table_columns(self) -> dict[int, "Column"]:
        """Every named column by its position, also where the header repeats a name. None counts as read."""
        named = ((at, name) for at, name in enumerate(self.table.header) if name.strip())
        return {at: Column(self, name, widened(self.table.cells.iloc[:, at]), LocalColumn()) for at, name in named}

    def computed(self, name: str, values: Floats) -> "Column":
        """A column that is worked out from others, so that its faults can be recorded as any other's."""
        return Column(self, name, pd.Series(values), LocalColumn())

    def finish(self) -> None:
        """Let go of the columns, and raise the faults if there are any."""
        self._read.clear()
        if self.faults:
            raise InputError("\n".join(dict.fromkeys(self.faults)))


@dataclass(frozen=True, eq=False)
class Column:
    """A column of a table. Each distinct cell is interpreted once, and `codes` spread the result over the rows."""

    reading: Reading
    name: str
    cells: pd.Series
    local: LocalColumn

    @cached_property
    def _distinct(self) -> tuple[Integers, pd.Index]:
        try:
            codes, values = pd.factorize(self.cells)
        except TypeError:
            # Cells that hold lists or the like are judged by their text.
            codes, values = pd.factorize(self.cells.map(str, na_action="ignore"))
        return np.where(codes < 0, len(values), codes), values

    @property
    def codes(self) -> Integers:
        """Each row's place in `texts`."""
        return self._distinct[0]

    @property
    def distinct(self) -> pd.Index:
        """The distinct cells that are not missing, as they are held."""
        return self._distinct[1]

    @cached_property
    def texts(self) -> pd.Series:
        """The distinct cells as trimmed text, and last an empty one for the missing values."""
        values = self.distinct
        if self.is_text:
            return pd.Series(values.str.strip().astype("string[pyarrow]").insert(len(values), ""))
        held = values.to_numpy()
        texts = map(as_text, as_written(held) if held.dtype == float else held)
        return pd.Series([*texts, ""], dtype="string[pyarrow]")

    @property
    def is_text(self) -> bool:
        """Whether the cells are held as text and nothing else."""
        return self.cells.dtype != object and pd.api.types.is_string_dtype(self.cells.dtype)

    @cached_property
    def typed(self) -> Flags:
        """Which of `texts` were not text in the file, and so have no doubtful decimal mark."""
        if self.is_text:
            return np.zeros(len(self.texts), bool)
        return np.array([not isinstance(value, str) for value in self.distinct] + [False])

    @cached_property
    def is_missing(self) -> Flags:
        """Which of `texts` spell a missing value."""
        return self.texts.str.lower().isin(MISSING).to_numpy(bool)

    @cached_property
    def errors(self) -> Flags:
        """Which of `texts` stand for a spreadsheet's cell that has no value, such as #DIV/0!."""
        return self.texts.str.fullmatch(f"(?:{ERRORS})").to_numpy(bool)

    @property
    def labels(self) -> dict[str, str]:
        """What the file itself says that its codes mean."""
        return dict(self.reading.table.labels.get(self.name, {}))

    @property
    def names(self) -> list[str]:
        """`texts`, with the file's own label in place of each code that has one."""
        labels = self.labels
        return [labels.get(text, text) for text in self.texts]

    @cached_property
    def counts(self) -> Integers:
        """How many rows hold each of `texts`."""
        return np.bincount(self.codes, minlength=len(self.texts))

    def where(self, kept: Flags) -> "Column":
        """Some of the rows. Their faults still go to this reading."""
        reading = replace(self.reading, table=self.reading.table.where(kept))
        return self if kept.all() else replace(self, reading=reading, cells=self.cells[kept])

    def holds(self, values: Iterable[str]) -> Flags:
        """Which rows hold any of these values, in any spelling, or a code that has one as its label."""
        wanted = set(map(fold, values))
        found = [not wanted.isdisjoint(map(fold, set(each))) for each in zip(self.texts, self.names, strict=True)]
        return np.asarray(np.array(found)[self.codes])

    def spellings(self) -> tuple[Integers, list[str]]:
        """The distinct values, each in its commonest spelling, and each row's place among them."""
        names = self.names
        keys = list(map(fold, names))
        commonest = {keys[at]: names[at] for at in np.argsort(self.counts, kind="stable") if self.counts[at]}
        places = {key: place for place, key in enumerate(commonest)}
        return np.array([places.get(key, -1) for key in keys])[self.codes], list(commonest.values())

    @property
    def place(self) -> str:
        """The start of a message."""
        return f"{self.reading.table.name}, column {self.name!r}"

    def refuse(self, rows: Flags, cause: str) -> None:
        """Record a fault for each distinct value in these rows."""
        if not rows.any():
            return
        codes, numbers = self.codes[rows], self.reading.table.rows[rows]
        distinct, faults = pd.unique(codes), self.reading.faults
        if passed_over := self.reading.passed_over:
            passed_over.rows.update(numbers)
            faults = passed_over.faults
        for code in distinct[:MOST_SHOWN]:
            at = numbers[codes == code]
            where = f"row{'s' if len(at) > 1 else ''} {', '.join(map(str, at[:MOST_SHOWN]))}"
            where += f" and {len(at) - MOST_SHOWN:,} more" if len(at) > MOST_SHOWN else ""
            cell = listed([self.texts[code]]) if self.texts[code] else "an empty cell"
            fault = f"{cell} {cause}"
            if self.errors[code]:
                error = f"{cell} is a spreadsheet's error; correct it, or if it marks a missing value, {_DECLARE}"
                fault = _NO_VALUE.get(self.texts[code], error)
            faults.append(f"{self.place}, {where}: {fault}")
        if len(distinct) > MOST_SHOWN:
            faults.append(f"{self.place}: and {len(distinct) - MOST_SHOWN:,} more values like these")
