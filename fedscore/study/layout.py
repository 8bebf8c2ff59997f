"""What cannot be told from a file itself."""

from typing import Literal

from fedscore.records import Record
from fedscore.study.spelling import Codes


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
