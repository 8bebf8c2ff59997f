"""The layout of a table: what cannot be told from the file itself, such as its sheet or its decimal mark."""

import re
from datetime import date
from typing import Annotated, Literal

from pydantic import AfterValidator

from fedscore.records import Record
from fedscore.study.spelling import Codes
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

    def under(self, local: "Layout") -> "Layout":
        """This layout, overruled by whatever `local` declares."""
        return self.model_copy(update=local.model_dump(exclude_defaults=True))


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
