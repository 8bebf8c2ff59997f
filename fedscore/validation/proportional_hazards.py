"""The test of proportional hazards (Grambsch and Therneau, Biometrika 1994), as a score test like R's `cox.zph`."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from fedscore.arrays import Floats
from fedscore.federation.context import StudyContext
from fedscore.federation.query import Demands, Query
from fedscore.federation.rounds import Procedure, ask
from fedscore.federation.site import Site
from fedscore.federation.subsets import EVERYONE
from fedscore.records import Record
from fedscore.scores.printing.layout import row_names
from fedscore.scores.score import Score
from fedscore.terms import Term

_NO_INFORMATION = 1e-8
"""A smaller variance is only the rounding of masked sums."""
_CONTRIBUTION_LIMIT = 40.0
"""Bounds a term's log hazard ratio, so that one wild value cannot overflow a sum."""
_SIGNIFICANCE = 0.05
"""For the whole score. It is divided among the terms (Bonferroni)."""


class Trends(NamedTuple):
    """In a multiple of each term's contribution, and then in that multiple's change with time."""

    gradient: Floats
    hessian: Floats
    products: Floats
    """For a sandwich variance, or else empty."""


class Proportionality(Query[Trends]):
    """For one score: the gradient and Hessian of letting each term's effect change smoothly with time."""

    name = "proportionality"
    Answer = Trends

    score: Score

    @property
    def weights(self) -> dict[Term, float]:
        """The terms that count, with their log hazard ratios."""
        return {each.term: each.weight * self.score.scale for each in self.score.terms if each.weight}

    def answer(self, site: Site) -> Trends:
        rows = site.rows(EVERYONE)
        columns = self.score.program(self.weights).run(site.cohort.columns, rows)
        columns *= np.array(list(self.weights.values()))[:, None]
        columns -= np.median(columns, axis=1, keepdims=True)
        return Trends(
            *site.context.outcome.over_time(site.cohort, rows, columns.clip(-_CONTRIBUTION_LIMIT, _CONTRIBUTION_LIMIT))
        )

    def demands(self) -> Demands:
        return EVERYONE.demands(self.score.all_terms, 1)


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

    def text(self, score: Score) -> str:
        """The result for the score that was tested, in a sentence or two."""
        if self.score.p is None:
            return "There are too few events to test whether hazards are proportional."
        if self.score.p < _SIGNIFICANCE:
            change = "fades" if self.score.fading else "grows"
            verdict = f"The score's effect {change} with time ({_shown(self.score.p)}): hazards are not proportional."
        else:
            verdict = f"The score's effect is not shown to change with time ({_shown(self.score.p)})."
        names = row_names(score)
        changing = [
            f"{names.get(term, term)} ({'fades' if trend.fading else 'grows'})"
            for term, trend in self.terms.items()
            if trend.p is not None and trend.p < _SIGNIFICANCE / len(self.terms)
        ]
        lead = "Terms whose effect changes" if self.score.p < _SIGNIFICANCE else "But that of single terms does"
        return verdict + (f" {lead}: {'; '.join(changing)}." if changing else "")


def proportional_hazards(context: StudyContext, score: Score) -> Procedure[ProportionalHazards | None]:
    """One round. There is none, and no result, for an outcome without a baseline hazard or a score without terms."""
    query = Proportionality(score=score)
    if not context.outcome.hazard_intervals or not query.weights:
        return None
    sums, count = (yield from ask(query)), len(query.weights)
    whole = np.kron(np.eye(2), np.ones(count))
    sums = sums if sums.products.size else sums._replace(products=sums.hessian)
    (overall,) = _trends(Trends(whole @ sums.gradient, *(whole @ each @ whole.T for each in sums[1:])))
    return ProportionalHazards(score=overall, terms=dict(zip(map(str, query.weights), _trends(sums), strict=True)))


def _trends(sums: Trends) -> list[Trend]:
    """Each change with time, once the constant effects are refitted: a finished score is rounded and shrunk."""
    count = len(sums.gradient) // 2
    cross = sums.hessian[count:, :count]
    follow: Floats = cross @ np.linalg.pinv(sums.hessian[:count, :count], 1e-10, hermitian=True)
    contrasts = np.hstack([-follow, np.eye(count)])
    slopes, variances = contrasts @ sums.gradient, (contrasts @ sums.products @ contrasts.T).diagonal()
    return [trend_of(*each) for each in zip(slopes.tolist(), variances.tolist(), strict=True)]


def trend_of(slope: float, variance: float) -> Trend:
    """The test of a change with time, from its score statistic."""
    if variance < _NO_INFORMATION:
        return Trend()
    return Trend(chi_square=slope**2 / variance, p=float(chdtrc(1, slope**2 / variance)), fading=slope < 0)


def _shown(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.2g}"
