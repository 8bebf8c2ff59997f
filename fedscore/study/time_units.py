"""Units of time: their usual spellings and their lengths."""

import re

from fedscore.errors import InputError
from fedscore.study.spelling import fold, listed

SECONDS = {
    "milliseconds": 0.001,
    "seconds": 1,
    "minutes": 60,
    "hours": 3_600,
    "days": 86_400,
    "weeks": 604_800,
    "months": 2_629_800,
    "years": 31_557_600,
}
"""The length of each unit. A year is 365.25 days, and a month a twelfth of that."""

# "m" is absent on purpose: it may be minutes, months or metres.
_ABBREVIATIONS = {
    "milliseconds": "ms msec msecs",
    "seconds": "s sec secs",
    "minutes": "min mins",
    "hours": "h hr hrs",
    "days": "d dy dys",
    "weeks": "w wk wks",
    "months": "mo mos mon mons mth mths",
    "years": "y yr yrs",
}
_SPELLINGS = {word: unit for unit, short in _ABBREVIATIONS.items() for word in (unit, unit[:-1], *short.split())}

# In a column's name, "min" is as likely a minimum, "second" an ordinal, "ms" a disease and "d" anything at all.
_WORDS_IN_NAMES = {
    word: unit for word, unit in _SPELLINGS.items() if SECONDS[unit] >= 3_600 and len(word) > 1 and word != "hr"
} | {"minutes": "minutes", "mins": "minutes", "seconds": "seconds"}
_WITHIN_WORDS = "(minutes|hours|days|weeks|months|years|yrs|(?:hour|day|week|month|year)$)"


def spelt_unit(text: str) -> str | None:
    """The unit of time that a text such as "Yrs", "d" or "days since surgery" spells, if it spells one."""
    spelt = re.fullmatch(r"(?:in )?([a-z]+)(?:\(s\)|\.)?(?: (?:since|from|after|to|until|of) .+)?", fold(text))
    return _SPELLINGS.get(spelt[1]) if spelt else None


def known_unit(text: str) -> str:
    """The unit of time that a text spells. Any other text is refused."""
    if unit := spelt_unit(text):
        return unit
    raise InputError(unknown_unit(text))


def unknown_unit(text: str) -> str:
    """The message for a text that spells no unit of time."""
    return f"the `unit` {text!r} is not a known unit of time; give one of {listed(SECONDS)}"


def unit_in_name(column: str) -> str | None:
    """The unit that a time column's name gives, as `fu_years` and `daysToDeath` do, and `time_90day` does not."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W_]+", " ", column).lower()
    uncounted = re.sub(r"(?:\d|\b(?:one|two|three|five|six|ten|thirty|ninety)) ?[a-z]+", " ", words)
    spelt = [
        [word] if word in _WORDS_IN_NAMES else re.findall(_WITHIN_WORDS, word)
        for word in re.findall("[a-z]+", uncounted)
    ]
    units = {_WORDS_IN_NAMES[word] for found in spelt for word in found}
    return units.pop() if len(units) == 1 else None


def plain_unit(text: str) -> str:
    """What all spellings of a unit share, be it of time or of anything else."""
    return spelt_unit(text) or fold(text)
