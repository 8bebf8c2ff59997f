"""The errors that fedscore raises, and the warning that it gives."""

import warnings


class FedscoreError(Exception):
    """Something that a user can put right. The command prints it and exits with 2."""


class InputError(FedscoreError, ValueError):
    """A study, table, score or argument is wrong. The text may quote a cell, so it stays at the site."""


class RefusalError(FedscoreError):
    """A site will not answer. The text may leave the site, so it never holds a patient's value."""


class FedscoreWarning(UserWarning):
    """A note on a fit, such as a column that was left out."""


def warn(text: str) -> None:
    """Give a note as a warning."""
    warnings.warn(text, FedscoreWarning, stacklevel=3)
