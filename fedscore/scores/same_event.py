"""The check that a score and a study mean the same class of the outcome by its event."""

from fedscore.errors import InputError
from fedscore.scores.score import Score
from fedscore.study.events import meanings
from fedscore.study.outcome import Declaration
from fedscore.study.spelling import fold_name, listed


def check_same_event(score: Score, declared: Declaration) -> None:
    """Refuse a score whose event is the study's non-event, while the study's event is the score's non-event."""
    event = meanings(score.event)
    if not (event & meanings(declared.other_codes) and meanings(declared.event) & meanings(score.non_event)):
        return
    # A word means the same in any column, but a 1 in `alive` is a 0 in `death`.
    if fold_name(score.outcome) == fold_name(declared.column) or any(str(each).isalpha() for each in event):
        raise InputError(
            f"{score.name!r} predicts that {score.outcome!r} is {listed(score.event)}, but the study's event is "
            f"{listed(declared.event)}. Declare the same event; or, if these tables are coded the other way round, "
            "swap `event` and `non_event` in the score file"
        )
