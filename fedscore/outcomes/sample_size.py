"""Sample size: the patients that so many parameters need (Riley et al., BMJ 2020), as in pmsampsize."""

import bisect
import math
from collections.abc import Sequence

from scipy.special import xlogy

from fedscore.records import Record

CRITERIA = {
    "shrinkage": "the weights need shrinking by at most 10%",
    "optimism": "R² is overstated by at most 0.05",
    "overall_risk": "the overall risk is known to within 5 percentage points",
    "residual_spread": "the residual standard deviation is known to within 10%",
}
"""What each criterion asks, by its key in a `SampleSize`."""

_SHRINKAGE = 0.9
"""The least uniform shrinkage factor that the criteria accept."""
_MARGIN = 0.05
"""The most optimism in R², and the widest margin of error in the overall risk, that they accept."""
_Z = 1.96
"""As the published criteria round it."""
_FOR_RESIDUAL_SPREAD = 234
"""The degrees of freedom that give the residual standard deviation to within 10%."""
_LEAST_R2 = 1e-4
"""Below this a score explains nothing, and the criteria ask for patients without end."""


class SampleSize(Record):
    """The patients that Riley's criteria ask for."""

    parameters: int
    needed: dict[str, int]
    r2: float | None = None
    """What the criteria were given: the score's R² out of fold, recalibrated; Cox and Snell's for an event."""
    highest_r2: float | None = None
    """The most that Cox and Snell's R² can be for this outcome."""


def for_measurement(parameters: int, r2: float) -> SampleSize | None:
    """For linear regression, from the adjusted R² (Riley et al., Stat Med 2019, part I)."""
    if not _LEAST_R2 < r2 < 1:
        return None

    def shrinks_little(patients: int) -> bool:
        unexplained = (1 - r2) * (patients - parameters - 1) / (patients - 1)
        return 1 + (parameters - 2) / (patients * math.log(unexplained)) >= _SHRINKAGE

    sizes = range(parameters + 2, parameters + 3 + math.ceil(parameters / (1 - _SHRINKAGE) / r2))
    needed = {
        "shrinkage": sizes[0 if shrinks_little(sizes[0]) else bisect.bisect(sizes, False, key=shrinks_little)],
        "optimism": math.ceil(1 + parameters * (1 - r2) / _MARGIN),
        "residual_spread": _FOR_RESIDUAL_SPREAD + parameters,
    }
    return SampleSize(parameters=parameters, needed=needed, r2=r2)


def for_classes(parameters: int, r2: float, shares: Sequence[float], risk: float) -> SampleSize | None:
    """For a binary or ordinal outcome, from the Cox–Snell R² and the share of the patients in each class."""
    null = float(xlogy(shares, shares).sum())
    return _for_events(parameters, r2, null, (_Z / _MARGIN) ** 2 * risk * (1 - risk))


def for_time_to_event(parameters: int, r2: float, events: float, risk: float) -> SampleSize | None:
    """From the Cox–Snell R², the events per patient over all follow-up, and the risk by the horizon.

    As in Riley et al. (Stat Med 2019, part II), the null model and the risk's interval take the hazard as constant.
    """
    if not 0 < risk < 1:
        return None
    # The interval of the cumulative hazard, which is within z / √events of itself, reaches further below the risk.
    precision = math.log1p(_MARGIN / (1 - risk)) / -math.log1p(-risk)
    return _for_events(parameters, r2, events * math.log(events) - events, (_Z / precision) ** 2 / events)


def _for_events(parameters: int, r2: float, null: float, for_risk: float) -> SampleSize | None:
    """`null` is the log likelihood per patient with no predictor, which sets the highest R² that there can be."""
    most = -math.expm1(2 * null)
    if not _LEAST_R2 < r2 < most:
        return None

    def shrinking_by(shrinkage: float) -> float:
        return parameters / ((shrinkage - 1) * math.log(1 - r2 / shrinkage))

    needed = {"shrinkage": shrinking_by(_SHRINKAGE)} if r2 < _SHRINKAGE else {}
    if r2 + _MARGIN * most < 1:
        needed["optimism"] = shrinking_by(r2 / (r2 + _MARGIN * most))
    needed["overall_risk"] = for_risk
    counts = {name: math.ceil(count) for name, count in needed.items()}
    return SampleSize(parameters=parameters, needed=counts, r2=r2, highest_r2=most)
