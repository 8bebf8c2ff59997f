"""What cannot be told from a file itself."""

from typing import Annotated, Literal

from pydantic import AfterValidator

from fedscore.records import Record
from fedscore.study.spelling import Codes
from fedscore.study.time_units import known_unit


class Layout(Record):
    """The `[table]` table of a study file or of a site's mapping."""

    sheet: str | None = None
    names: Codes | None = None
    """The columns of a file that has no header."""
    missing: Codes = ()
    """Codes that mean "not measured" in every predictor."""
    decimal: Literal[".", ","] | None = None
    dates: Literal["day first", "month first"] | None = None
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
