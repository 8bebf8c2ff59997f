"""The form for a score's risk bands."""

import numpy as np

from fedscore.errors import InputError
from fedscore.scores.risk_bands import Band, check_bands
from fedscore.scores.score import Score
from fedscore.scores.structure.enumeration import attainable
from fedscore_server.review.forms.fields import Fields, number_in

MOST_BANDS = 5
"""The rows of the form."""
_KEYS = ("band", "from", "action")


def band_fields(score: Score) -> Fields:
    """The score's bands, and empty rows after them."""
    fields = {f"{key}-{place}": "" for place in range(MOST_BANDS) for key in _KEYS}
    for place, band in enumerate(score.bands):
        start = "".join(f"{100 * at:.10g}%" if of == "risk" else f"{at:.10g}" for of, at in band.starts.items())
        fields |= {f"band-{place}": band.name, f"from-{place}": start, f"action-{place}": band.action or ""}
    return fields


def bands_of(score: Score, fields: Fields) -> list[Band]:
    """The bands that have a name. A risk is typed as a percentage."""
    rows = [tuple(fields[f"{key}-{place}"].strip() for key in _KEYS) for place in range(MOST_BANDS)]
    for place, (name, *others) in enumerate(rows, 1):
        if not name and any(others):
            raise InputError(f"band {place} needs a name")
    rows, quantity = [row for row in rows if row[0]], score.link.quantity
    if rows and rows[0][1]:
        raise InputError(f"name a band for those below “{rows[0][0]}” in the first row, which has no start")
    starts = {name: start for name, start, _ in rows[1:]}
    values = _risks(starts) if quantity == "risk" else [_start(*each) for each in starts.items()]
    bands = [
        Band.model_validate({"name": name, f"from_{quantity}": value, "action": action or None})
        for (name, _, action), value in zip(rows, [None, *values], strict=False)
    ]
    try:
        if bands:
            check_bands(bands, [quantity])
    except ValueError as error:
        raise InputError(str(error)) from None
    return bands


def _start(name: str, text: str) -> float:
    return number_in(text, f"the start of “{name}”")


def _risks(starts: Fields) -> list[float]:
    percentages = {name: _start(name, text.removesuffix("%")) for name, text in starts.items()}
    for name, value in percentages.items():
        if not 0 < round(value / 100, 12) < 1:
            raise InputError(f"the start of “{name}” is a percentage between 0 and 100")
    if starts and max(percentages.values()) < 1 and not any(text.endswith("%") for text in starts.values()):
        first = next(iter(percentages.values()))
        raise InputError(
            f"a band starts at a percentage, and {first:g} could mean two things. Type {100 * first:.10g}% or "
            f"{first:g}%, and the others likewise"
        )
    return [round(value / 100, 12) for value in percentages.values()]


def empty_bands(score: Score) -> list[str]:
    """The names of the bands in which no patient can fall. Where a risk rests on two totals, that is not worked out."""
    if not score.bands or score.link.needs_competing:
        return []
    if score.has_points:
        reached = set(score.band_places(attainable(score)).tolist())
    else:
        possible = score.explain({}).possible
        ends = score.band_places(np.array([possible.low, possible.high] if possible else [0.0]))
        reached = set(range(ends.min(), ends.max() + 1))
    return [band.name for place, band in enumerate(score.bands) if place not in reached]
