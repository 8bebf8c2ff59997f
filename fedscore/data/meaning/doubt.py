"""A column that may not mean what it would be taken for, and what settles it."""

import shlex
from dataclasses import dataclass


@dataclass(frozen=True)
class Doubt:
    """A cause for refusing a table, with its remedy in the words of each way to use fedscore."""

    cause: str
    in_init: str = ""
    in_study: str = ""
    in_estimator: str = ""
    is_fault: bool = True
    """If not, a study file is taken at its word, and the doubt is a note."""
    is_lone: bool = False
    """Whether it is about a single cell. A card or a formula holds such a value to its range."""

    @property
    def for_init(self) -> str:
        """The message that names the options of `fedscore init`."""
        return f"{self.cause}; {self.in_init}"

    @property
    def for_study(self) -> str:
        """The message that names the keys of a study file."""
        return f"{self.cause}; {self.in_study}"

    @property
    def for_estimator(self) -> str:
        """The message that names an estimator's parameters."""
        return f"{self.cause}; {self.in_estimator}"


def option(flag: str, *values: str, of: str | None = None) -> str:
    """An option as it would be typed in a shell, with values of one column if `of` names it."""
    return f"--{flag} {shlex.quote(('' if of is None else f'{of}=') + ','.join(values))}"
