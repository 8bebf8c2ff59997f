"""The test of proportional hazards (Grambsch and Therneau, Biometrika 1994), as a score test like R's `cox.zph`."""

import numpy as np
from scipy.special import chdtrc

from fedscore.arrays import Floats
from fedscore.queries.proportionality import Proportionality, Trends
from fedscore.queries.rounds import Procedure, ask
from fedscore.queries.setting import Setting
from fedscore.records import Record
from fedscore.scores.score import Score

_NO_INFORMATION = 1e-8


class Trend(Record):
    """The evidence that an effect changes with time. With no `p`, there are too few events to tell."""

    chi_square: float | None = None
    p: float | None = None
    fading: bool | None = None
    """Whether the effect grows weaker, not stronger."""


class ProportionalHazards(Record):
    """The test for the whole score, and for each term while the others' effects are held constant in time."""

    score: Trend
    terms: dict[str, Trend]

    def text(self) -> str:
        """The result in a sentence or two."""
        if self.score.p is None:
            return "There are too few events to test whether hazards are proportional."
        if self.score.p < 0.05:
            change = "fades" if self.score.fading else "grows"
            verdict = f"The score's effect {change} with time ({_shown(self.score.p)}): hazards are not proportional."
        else:
            verdict = f"The score's effect is not shown to change with time ({_shown(self.score.p)})."
        changing = [
            f"{term} ({'fades' if trend.fading else 'grows'})"
            for term, trend in self.terms.items()
            if trend.p is not None and trend.p < 0.05 / len(self.terms)
        ]
        return verdict + (f" Terms whose effect changes: {'; '.join(changing)}." if changing else "")


def proportional_hazards(setting: Setting, score: Score) -> Procedure[ProportionalHazards | None]:
    """One round. There is none, and no result, for an outcome without a time or a score without terms."""
    query = Proportionality(score=score)
    if setting.outcome.horizon is None or not query.weights:
        return None
    sums, count = (yield from ask(query)), len(query.weights)
    whole = np.kron(np.eye(2), np.ones(count))
    (overall,) = _trends(Trends(whole @ sums.gradient, whole @ sums.hessian @ whole.T))
    return ProportionalHazards(score=overall, terms=dict(zip(map(str, query.weights), _trends(sums), strict=True)))


def _trends(sums: Trends) -> list[Trend]:
    """Each change with time, once the constant effects are refitted: a finished score is rounded and shrunk."""
    count = len(sums.gradient) // 2
    cross = sums.hessian[count:, :count]
    follow: Floats = cross @ np.linalg.pinv(sums.hessian[:count, :count], 1e-10, hermitian=True)
    slopes = sums.gradient[count:] - follow @ sums.gradient[:count]
    variances = (sums.hessian[count:, count:] - follow @ cross.T).diagonal()
    return [_trend(*each) for each in zip(slopes.tolist(), variances.tolist(), strict=True)]


def _trend(slope: float, variance: float) -> Trend:
    if variance < _NO_INFORMATION:
        return Trend()
    return Trend(chi_square=slope**2 / variance, p=float(chdtrc(1, slope**2 / variance)), fading=slope < 0)


def _shown(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.2g}"
