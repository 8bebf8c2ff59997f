"""The errors that fedscore raises, and the warning that it gives."""

import warnings


class FedscoreError(Exception):
    """An error that a user can put right, whose text names the cause.

    Bad input is also a `ValueError`. The command prints the text and exits with 2.

    Examples
    --------
    >>> import fedscore
    >>> try:
    ...     fedscore.load("absent.json")
    ... except fedscore.FedscoreError as error:
    ...     print(error)
    absent.json: ...
    """


class InputError(FedscoreError, ValueError):
    """A study, table, score or argument is wrong. The text may quote a cell, so it stays at the site."""


class TooNoisyError(InputError):
    """A private study cannot go on, since its noise hides something that every score needs."""

    def __init__(self, hidden: str) -> None:
        super().__init__(
            f"the privacy noise hides {hidden}. More patients, a larger epsilon or fewer predictors would help"
        )


class RefusalError(FedscoreError):
    """A site will not answer. The text may leave the site, so it never holds a patient's value."""


class FedscoreWarning(UserWarning):
    """A note on a fit or a prediction, such as a column that was left out.

    Examples
    --------
    >>> import warnings
    >>> import fedscore
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("ignore", fedscore.FedscoreWarning)  # work done in this block gives no notes
    """


def warn(text: str) -> None:
    """Give a note as a warning."""
    warnings.warn(text, FedscoreWarning, stacklevel=3)
