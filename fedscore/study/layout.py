"""The layout of a table: what cannot be told from the file itself, such as its sheet or its decimal mark."""

import re
from datetime import date
from typing import Annotated, Literal

from pydantic import AfterValidator

from fedscore.records import Record
from fedscore.study.spelling import Codes, fold, fold_name
from fedscore.study.time_units import known_unit


def counted_from(dates: str | None) -> tuple[str, str] | None:
    """The unit and the day zero in a text such as "days since 1960-01-01"."""
    parts = re.fullmatch(r"(\w+) since (\d{4}-\d\d-\d\d)", dates or "")
    return (known_unit(parts[1]), date.fromisoformat(parts[2]).isoformat()) if parts else None


def _check_dates(dates: str) -> str:
    if dates in ("day first", "month first"):
        return dates
    if (counted := counted_from(dates)) and counted[0] not in ("months", "years"):
        return dates
    raise ValueError("give 'day first', 'month first', or what numbers count, as in 'days since 1960-01-01'")


class Layout(Record):
    """The `[table]` table of a study file or of a site's mapping."""

    sheet: str | None = None
    names: Codes | None = None
    """The columns of a file that has no header."""
    missing: Codes = ()
    """Codes that mean "not measured" in every predictor."""
    decimal: Literal[".", ","] | None = None
    dates: Annotated[str, AfterValidator(_check_dates)] | None = None
    """Either "day first", "month first", or what bare numbers count, as in "days since 1960-01-01"."""
    encoding: str | None = None
    where: dict[str, Codes] | None = None
    """The rows to read: those that hold one of these values in each of these columns."""
    numbers: Codes = ()
    """Columns that are measurements, though their names or values suggest ids, dates, weights or codes."""
    not_missing: dict[str, Codes] | None = None
    """By column, real values that look like codes for a missing one."""
    adam: Literal[False] | None = None
    """False if a column named CNSR is not to be read as in ADaM, where 0 is the event."""

    def is_number(self, *names: str) -> bool:
        """Whether a column of any of these names is in `numbers`."""
        return not set(map(fold_name, self.numbers)).isdisjoint(map(fold_name, names))

    def real_values(self, *names: str) -> set[str]:
        """What `not_missing` lists for a column of any of these names."""
        asked, real = set(map(fold_name, names)), self.not_missing or {}
        return {fold(code) for name, codes in real.items() if fold_name(name) in asked for code in codes}

    def selects_by(self, name: str) -> bool:
        """Whether `where` names this column."""
        return fold_name(name) in map(fold_name, self.where or ())

    def under(self, local: "Layout") -> "Layout":
        """This layout, overruled by whatever `local` declares. Its `numbers` and `not_missing` add to these."""
        update = local.model_dump(exclude_defaults=True)
        update["numbers"] = tuple(dict.fromkeys((*self.numbers, *local.numbers)))
        update["not_missing"] = (self.not_missing or {}) | (local.not_missing or {}) or None
        return self.model_copy(update=update)


class Measurements(Record):
    """The `[measurements]` table of a study file: the columns of a long table that has a row a measurement."""

    index: str
    """The column of the patients' table that holds the moment of prediction."""
    time: str = "time"
    variable: str = "variable"
    value: str = "value"
    unit: Annotated[str, AfterValidator(known_unit)] = "hours"
    """Of windows, of slopes, and of times that are numbers."""
    times: Literal["dates", "numbers"] = "dates"

    @property
    def columns(self) -> list[str]:
        """The long table's columns, besides the patient's."""
        return [self.time, self.variable, self.value]
