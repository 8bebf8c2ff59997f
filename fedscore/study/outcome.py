"""What a study declares about its outcome."""

from typing import Literal

from fedscore.records import Record


class Declaration(Record):
    """The `[outcome]` table of a study file."""

    kind: Literal["binary", "continuous"]
    column: str
    unit: str | None = None
    event: tuple[str, ...] = ()
    non_event: tuple[str, ...] = ()
