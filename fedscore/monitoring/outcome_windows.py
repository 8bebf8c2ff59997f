"""When a patient's outcome is final, and whether a score can be monitored under a study at all."""

import numpy as np

from fedscore.errors import InputError
from fedscore.outcomes import outcome_class
from fedscore.scores.same_event import check_same_event
from fedscore.scores.score import Score
from fedscore.study.outcome import Declaration
from fedscore.study.study import Study
from fedscore.study.time_units import SECONDS, plain_unit


def days(count: float) -> np.timedelta64:
    """So many days, as a span of time."""
    return np.timedelta64(round(min(count, 1e6) * 86400), "s")


def days_in_unit(declared: Declaration) -> float:
    """The days in a unit of follow-up. A score that was deployed with no unit counts in days."""
    return SECONDS[declared.time_unit or "days"] / SECONDS["days"]


def require_time_unit(declared: Declaration) -> None:
    """Refuse to start monitoring on follow-up that cannot be set against the calendar."""
    if declared.time and not declared.time_unit:
        raise InputError(
            f"the time {declared.time!r} has no unit, so nothing tells when a patient's outcome is final; "
            'declare `unit` under [outcome], such as "days" or "years"'
        )


def window(declared: Declaration, horizons: tuple[float, ...] = ()) -> np.timedelta64:
    """How long after their date a patient may be counted. Events that are known sooner must wait like the rest."""
    return days(max(declared.window_days or 0, min(horizons, default=0) * days_in_unit(declared)))


def check_unweighted(study: Study) -> None:
    """Refuse to monitor a sample. An alarm's rate of false alarms holds only for patients who count alike."""
    if study.weight:
        raise InputError(
            "a study with sampling weights cannot be monitored, since a monitor counts every patient once. Deploy the "
            "score under a study without `weight`, whose tables hold all of each hospital's patients"
        )


def check_follow_up(declared: Declaration) -> None:
    """Refuse to monitor follow-up that does not start on the patient's date, or a score with two totals."""
    if declared.is_delayed:
        raise InputError(
            "a study with `entry` or `start` cannot be monitored, since a patient's date does not tell when their "
            "outcome is final; check the score on new patients with `fedscore validate`"
        )
    if declared.is_cause_specific:
        raise InputError(
            "cause-specific hazards cannot be monitored, since a monitor follows one total; check the score on new "
            'patients with `fedscore validate`, or develop it with `hazards = "fine-gray"`'
        )


def check_monitorable(study: Study, score: Score) -> None:
    """Refuse a score that the study's tables would not give the right inputs or outcome for."""
    declared, outcome = study.outcome, outcome_class(study.outcome)
    check_unweighted(study)
    check_follow_up(declared)
    if not score.link.from_regression:
        raise InputError("a score that gives only points, or a table of risks, has no intercept to monitor or update")
    if not outcome.is_predicted_by(score.link) or score.outcome != declared.column:
        raise InputError(f"the score does not predict the study's {declared.kind} outcome {declared.column!r}")
    check_same_event(score, declared)
    outcome.check_link(score.link, declared)
    for name in score.variables:
        mine, theirs = score.predictors[name], study.predictors.get(name)
        if theirs is None:
            raise InputError(f"the score asks for {name!r}, which is not among the study's predictors")
        units = {plain_unit(unit) for unit in (mine.unit, theirs.unit) if unit}
        if mine.all_levels != theirs.all_levels or len(units) > 1:
            raise InputError(f"the score and the study give {name!r} different levels or units")
