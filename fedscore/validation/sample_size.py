"""The patients that a regression with so many parameters needs (Riley et al., BMJ 2020)."""

import math

from fedscore.scores.score import Z95
from fedscore.validation.findings import SampleSize

_SHRINKAGE, _MARGIN = 0.9, 0.05


def sample_size(parameters: int, explained: float, risk: float | None) -> SampleSize | None:
    """From the Cox–Snell R² that the score reaches out of fold, and the overall risk if the outcome is an event."""
    if not 1e-4 < explained < _SHRINKAGE or risk in (0, 1):
        return None

    def shrinking_by(shrinkage: float) -> float:
        return parameters / ((shrinkage - 1) * math.log(1 - explained / shrinkage))

    needed = {"shrinkage": shrinking_by(_SHRINKAGE)}
    if risk is None:
        needed |= {"optimism": 1 + parameters * (1 - explained) / _MARGIN, "residual_spread": 234 + parameters}
    else:
        most = 1 - (risk**risk * (1 - risk) ** (1 - risk)) ** 2
        needed["optimism"] = shrinking_by(explained / (explained + _MARGIN * most))
        needed["overall_risk"] = (Z95 / _MARGIN) ** 2 * risk * (1 - risk)
    return SampleSize(parameters=parameters, needed={name: math.ceil(count) for name, count in needed.items()})
