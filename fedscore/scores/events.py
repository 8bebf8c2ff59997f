"""Which class of an outcome a score predicts: naming it, and checking it against a study's event."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from fedscore.errors import InputError
from fedscore.study.outcome import Declaration
from fedscore.study.spelling import ANSWERS, fold, fold_name, listed

if TYPE_CHECKING:
    from fedscore.scores.score import Score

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
    plain = _meanings(event) == {1} and _meanings(non_event) <= {0}
    return None if plain or not event else f"{outcome} = {' or '.join(event)}"


def check_same_event(score: "Score", declared: Declaration) -> None:
    """Refuse a score whose event is the study's non-event, while the study's event is the score's non-event."""
    event = _meanings(score.event)
    if not (event & _meanings(declared.other_codes) and _meanings(declared.event) & _meanings(score.non_event)):
        return
    # A word means the same in any column, but a 1 in `alive` is a 0 in `death`.
    if fold_name(score.outcome) == fold_name(declared.column) or any(str(each).isalpha() for each in event):
        raise InputError(
            f"{score.name!r} predicts that {score.outcome!r} is {listed(score.event)}, but the study's event is "
            f"{listed(declared.event)}. Declare the same event; or, if these tables are coded the other way round, "
            "swap `event` and `non_event` in the score file"
        )


def _meanings(codes: Iterable[str]) -> set[int | str]:
    """The codes, with every spelling of yes as 1 and of no as 0."""
    return {_ANSWERS.get(fold(code), fold(code)) for code in codes}
