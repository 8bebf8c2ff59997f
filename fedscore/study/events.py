"""Which class of an outcome a score predicts, in words."""

from collections.abc import Iterable, Sequence

from fedscore.study.spelling import ANSWERS, fold

_ANSWERS = ANSWERS | {"-1": 0}
"""Machine learning often codes a no as -1."""


def event_in_words(outcome: str, event: Sequence[str], non_event: Sequence[str]) -> str | None:
    """The predicted class, where the outcome's name alone would not say it.

    Parameters
    ----------
    outcome : the outcome's column
    event, non_event : its values that are the predicted class, and its others

    Returns
    -------
    The class as a condition; None for a plain yes against a plain no, and where the class is not recorded.

    Examples
    --------
    >>> event_in_words("death", ["survived"], ["died"])
    'death = survived'
    >>> event_in_words("death", ["1"], ["0"]) is None
    True
    """
    plain = meanings(event) == {1} and meanings(non_event) <= {0}
    return None if plain or not event else f"{outcome} = {' or '.join(event)}"


def meanings(codes: Iterable[str]) -> set[int | str]:
    """The codes, with every spelling of yes as 1 and of no as 0."""
    return {_ANSWERS.get(fold(code), fold(code)) for code in codes}
