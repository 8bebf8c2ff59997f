"""When a patient's outcome is final, and whether a score can be watched under a study at all."""

import re

import numpy as np

from fedscore.errors import InputError
from fedscore.scores.score import Score
from fedscore.study.outcome import Declaration
from fedscore.study.study import Study

_DAYS = {"hour": 1 / 24, "day": 1, "week": 7, "month": 30.4375, "year": 365.25}
_LINKS = {
    "binary": "logistic",
    "continuous": "identity",
    "ordinal": "grades",
    "survival": "hazards",
    "competing": "hazards",
}


def days(count: float) -> np.timedelta64:
    return np.timedelta64(round(min(count, 1e6) * 86400), "s")


def days_in_unit(declared: Declaration) -> float:
    """The days in a unit of follow-up, as its `unit` or its column's name says; if neither does, one."""
    named = re.search("|".join(_DAYS), f"{declared.unit or ''} {declared.time}".lower())
    return _DAYS[named[0]] if named else 1


def window(declared: Declaration, horizons: tuple[float, ...] = ()) -> np.timedelta64:
    """How long after their date a patient may be counted. Events that are known sooner must wait like the rest."""
    return days(max(declared.window_days or 0, min(horizons, default=0) * days_in_unit(declared)))


def check_watchable(study: Study, score: Score) -> None:
    """Refuse a score that the study's tables would not give the right inputs or outcome for."""
    declared = study.outcome
    if score.link.kind not in _LINKS.values():
        raise InputError("a score that gives only points, or a table of risks, has no intercept to watch or update")
    if score.link.kind != _LINKS[declared.kind] or score.outcome != declared.column:
        raise InputError(f"the score does not predict the study's {declared.kind} outcome {declared.column!r}")
    score.link.declaring(declared)
    if getattr(score.link, "grades", ()) != declared.levels:
        raise InputError("the score's grades are not the study's")
    for name in score.variables:
        mine, theirs = score.predictors[name], study.predictors.get(name)
        if theirs is None:
            raise InputError(f"the score asks for {name!r}, which is not among the study's predictors")
        if mine.all_levels != theirs.all_levels or (mine.unit and theirs.unit and mine.unit != theirs.unit):
            raise InputError(f"the score and the study give {name!r} different levels or units")
