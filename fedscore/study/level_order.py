"""Recognising a plain order in a category's levels: numerals, bands of a number, and scales in words."""

import re
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import TypeAlias

from fedscore.study.spelling import UNKNOWN, fold

Rank: TypeAlias = tuple[float, ...]

FEWEST_RANKED = 3
"""Two levels are neighbours in either order, so an order tells nothing about them."""

_HIGHEST_GRADE = 15
"""Clinical scales stop by here (the Glasgow Coma Scale does). Larger numerals with no unit are codes."""

_LABELS = (
    "site hospital centre center clinic ward unit region area district country county state zone team surgeon doctor "
    "arm group cohort cluster batch type subtype genotype serotype code id race ethnicity treatment drug diagnosis"
)
"""Things that are numbered only to tell them apart."""

_SCALES = (
    "none/no/absent/zero, very low, low/lower, low medium/low intermediate, "
    "medium/mid/middle/moderate/intermediate/normal/average, borderline, elevated/raised, "
    "medium high/high intermediate/upper middle, high/higher/upper, very high, extreme/critical",
    "none/no/absent/normal/asymptomatic, trace/trivial/minimal, very mild, mild/slight/minor/light, mild to moderate, "
    "moderate, moderate to severe/moderately severe, severe/major/marked/heavy/serious/vigorous, very severe, "
    "critical/extreme/profound/life threatening",
    "never/non/no/none, former/ex/past/previous/quit, ever, current/active",
    "never/none, rarely/seldom, occasionally/occasional/sometimes, monthly, weekly, often/frequently/frequent, "
    "usually, daily, always",
    "very poor/very bad, poor/bad, fair/average/moderate/intermediate, good, very good, excellent",
    "well, moderate/moderately, poor/poorly, undifferentiated",
    "very small, small, medium, large, very large",
    "underweight, normal/normal weight/healthy weight, overweight, obese, severely obese/morbidly obese",
    "neonate/newborn, infant, child, adolescent, young/young adult, adult, middle/middle aged, old/older/elderly",
    "alert/fully alert, confused, drowsy/voice/verbal, stupor/stuporous/pain, unconscious/unresponsive/coma/comatose",
    "elective, urgent, emergency/emergent, salvage",
    "strongly disagree, disagree, neutral, agree, strongly agree",
)
"""Each from its lowest step to its highest, with a slash between words for the same step."""

_UNRANKED = r"others?|other( or |/)unknown|not (measured|assessed|tested|applicable|stated)|(cannot|unable to) assess"

_ROMAN = ("0", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x", "xi", "xii")
_NUMBER = r"\d+(?:\.\d+)?"
_BELOW = r"<|≤|\b(?:under|below|less|fewer|up to|younger)\b"
_ABOVE = r">|≥|\+|\b(?:over|above|more|greater|older|plus)\b"


def plain_order(name: str, levels: Sequence[str]) -> list[str] | None:
    """A category's levels from the lowest to the highest, if their spelling leaves no doubt about the order.

    Parameters
    ----------
    name : the column's name, since the numerals of a `ward` or a `region` are only labels
    levels : in any order. Such as "unknown" and "other" have no place in an order, and come last.

    Returns
    -------
    The levels in order, or None if they have no plain one.

    Examples
    --------
    >>> plain_order("stage", ["IIb", "unknown", "IV", "I", "IIa"])
    ['I', 'IIa', 'IIb', 'IV', 'unknown']
    >>> plain_order("ward", ["1", "2", "3"])
    """
    ranked = [level for level in levels if not has_no_rank(level)]
    if len(ranked) < FEWEST_RANKED or (ranks := ranks_of(name, ranked)) is None:
        return None
    return [level for _, level in sorted(zip(ranks, ranked, strict=True))] + list(filter(has_no_rank, levels))


def has_no_rank(level: str) -> bool:
    """Whether a level, such as "unknown" or "other", has no place in an order."""
    return fold(level) in UNKNOWN or bool(re.fullmatch(_UNRANKED, fold(level)))


def ranks_of(name: str, levels: Sequence[str]) -> list[Rank] | None:
    """A key to sort each level by, if all of them are different steps of one scale."""
    texts = [fold(level).replace("_", " ") for level in levels]
    readers: list[Callable[[list[str]], list[Rank] | None]] = [_words, _bands]
    if not _is_label(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()):
        readers.append(_numerals)
    found = (read(texts) for read in readers)
    return next((ranks for ranks in found if ranks and len(set(ranks)) == len(levels)), None)


def _is_label(text: str) -> bool:
    """Whether the last word says that a numeral only names something, as in "ward" or "region no"."""
    words = [word for word in re.findall(r"[a-z]+", text) if word not in ("no", "nr", "num", "number")]
    return bool(words) and words[-1] in _LABELS.split()


def _words(texts: list[str]) -> list[Rank] | None:
    """Steps of one of the scales, each perhaps with the same other words: "low risk", "never smoked", "ex-smoker"."""
    spaced = [" ".join(re.findall(r"\w+", text)) for text in texts]
    for scale in _SCALES:
        steps = {word: place for place, step in enumerate(scale.split(", ")) for word in step.split("/")}
        pattern = rf"(.*?)\b({'|'.join(sorted(steps, key=len, reverse=True))})\b(.*)"
        found = [match for text in spaced if (match := re.fullmatch(pattern, text))]
        # The stem lets "smoked" and "smoker" pass for the same word.
        rests = {tuple(word[:4] for word in f"{match[1]} {match[3]}".split()) for match in found}
        if len(found) == len(texts) and len(rests - {()}) <= 1:
            return [(steps[match[2]],) for match in found]
    return None


def _numerals(texts: list[str]) -> list[Rank] | None:
    """Roman or Arabic numerals with the same words around them, and perhaps a substage: "stage IIb", "T1a", "3rd"."""
    roman = "|".join(sorted(_ROMAN, key=len, reverse=True))
    patterns = (
        rf"(|.*\W)({roman})([a-d]\d?)?(|\W.*)",
        rf"(\D*?)((?:(?<!\S)-)?{_NUMBER})(?:st|nd|rd|th|([a-d]\d?))?(|\W\D*|[^\W\d]{{2}}\D*)",
    )
    for pattern in patterns:
        found = [match for text in texts if (match := re.fullmatch(pattern, text))]
        around = {(match[1], match[4].rstrip("s+")) for match in found}
        if len(found) < len(texts) or len(around) > 1:
            continue
        before, unit = around.pop()
        values = [_ROMAN.index(match[2]) if match[2] in _ROMAN else float(match[2]) for match in found]
        if not _is_label(before) and (unit or max(values) <= _HIGHEST_GRADE):
            return [(value, *map(ord, match[3] or "")) for value, match in zip(values, found, strict=True)]
    return None


def _bands(texts: list[str]) -> list[Rank] | None:
    """Bands of a number that do not overlap: "<40", "40-59", "[60, 80)", "80 or over"."""
    bands, units = [], set()
    for text in texts:
        ends = [float(end) for end in re.findall(rf"(?:(?<![^\s(\[<>=≤≥])(?<!\d )-)?{_NUMBER}", text)]
        side = 0 if len(ends) > 1 else bool(re.search(_ABOVE, text)) - bool(re.search(_BELOW, text))
        if text in ("none", "never", "no"):
            ends = [0.0]
        elif not 1 <= len(ends) <= 2 or ends != sorted(ends):
            return None
        else:
            rest = re.sub(rf"{_BELOW}|{_ABOVE}|\b(?:to|or|and|than)\b", " ", text)
            units.add(tuple(word.rstrip("s") for word in re.findall(r"[^\W\d]+", rest)))
        bands.append((float("-inf") if side < 0 else ends[0], float("inf") if side > 0 else ends[-1]))
    rising = sorted(bands)
    apart = all(lower[1] <= upper[0] for lower, upper in pairwise(rising))
    return list(bands) if apart and len(units - {()}) <= 1 and any(low < high for low, high in bands) else None
