"""Which of an outcome's values plainly mean the event, and which censoring."""

import re
from collections.abc import Mapping, Sequence

from fedscore.data.meaning.names import name_words
from fedscore.study.outcome import Declaration
from fedscore.study.spelling import ANSWERS, fold

_EVENT = (
    r"dead|died|death|deceased|expired|event|case|positive|present|disease|malignant|recurred(/progressed)?|"
    r"progress(ed|ion)|relapsed?|recurrence|non?[ _-]?surviv\w+|(did )?not surviv\w+|assumed deceased"
)
_NON_EVENT = (
    r"(assumed )?alive|living|surviv\w+|censor(ed)?|control|negative|absent|healthy|benign|\w+[ _-]?free|"
    r"no[nt]?e?[ _-].*|none"
)
_LOST = r"lost\b.*|ltfu|withdr\w+.*"
_NUMBERED = r"(\d)\s*[:_=,.)-]\s*(\D.*)"
"""A code before its label, as in cBioPortal's "1:DECEASED"."""


def is_adam_flag(name: str) -> bool:
    """Whether a column is ADaM's CNSR, in which 0 is the event and each other number a reason for censoring."""
    return bool(re.search(r"\bcnsr|cnsr\b", name_words(name)))


def reverses_adam(name: str, declared: Declaration) -> bool:
    """Whether a column is ADaM's CNSR, and yet its 0 is declared as no event."""
    return is_adam_flag(name) and "0" in declared.non_event


def names_censoring(name: str) -> bool:
    """Whether a column is named for censoring. Such columns are coded either way round."""
    return is_adam_flag(name) or bool(re.search(r"\bcens\b|censor", name_words(name)))


def may_flag_no_event(name: str) -> bool:
    """Whether, in a column of this name, 1 or yes may mean that there was no event."""
    return names_censoring(name) or bool(
        re.search(r"\b(alive|living|surviv\w+(?!\w| status)|free)\b|^(no|not|without) ", name_words(name))
    )


def reads_as_event(name: str, value: str, code: str | None = None) -> bool | None:
    """Whether a value of the column `name` means the event. None if it is not plain. `code` is a label's own."""
    text = fold(value)
    if numbered := re.fullmatch(_NUMBERED, text):
        code, text = numbered[1], numbered[2]
    for pattern, meaning in ((_EVENT, True), (_NON_EVENT, False)):
        if re.fullmatch(pattern, text):
            return meaning
    text = text if text in ANSWERS or code is None else code
    if is_adam_flag(name) and (text.isdecimal() or text in ANSWERS):
        return not ANSWERS.get(text, 1)
    return None if text not in ANSWERS or may_flag_no_event(name) else bool(ANSWERS[text])


def plain_events(name: str, values: Sequence[str], codes: Mapping[str, str] | None = None) -> list[str]:
    """The values that are the event where every other is none, or no value if that is not plain."""
    codes = codes or {}
    readings = {value: reads_as_event(name, value, codes.get(value)) for value in values}
    events, others = ([value for value in values if readings[value] is each] for each in (True, False))
    rest = [value for value in values if value not in others]
    if others and (len(values) == 2 or list(map(fold, others)) == ["0"] or rest == events):
        return rest
    # Beside a 2, a 1 is as often "censored" or "yes".
    return events if len(values) == 2 and len(events) == 1 and re.search(_EVENT, fold(events[0])) else []


def plain_censoring(name: str, values: Sequence[str], codes: Mapping[str, str] | None = None) -> list[str]:
    """Which of the values that are not the event plainly mean censoring."""
    if names_censoring(name) and "0" not in map(fold, values):
        return list(values)
    return [
        value
        for value in values
        if fold(value) == "0"
        or reads_as_event(name, value, (codes or {}).get(value)) is False
        or re.fullmatch(_LOST, fold(value))
    ]
