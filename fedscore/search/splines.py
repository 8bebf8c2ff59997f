"""The terms of the regression with restricted cubic splines, which shows what a score loses by its simplicity."""

import numpy as np

from fedscore.binning.bin_terms import plain_terms
from fedscore.federation.context import StudyContext
from fedscore.study.bins import PredictorBins
from fedscore.terms import Term
from fedscore.terms.splines import FEWEST_KNOTS, spline_terms

_KNOT_SHARES = (0.05, 0.35, 0.65, 0.95), (0.1, 0.5, 0.9)
"""Harrell's quantiles for four knots, and for three."""
_PATIENTS_A_TERM = 15
"""Four knots need so many events, or patients of a measurement, for each term. With fewer they overfit."""


def curved_terms(context: StudyContext) -> tuple[Term, ...]:
    """What splines add to the ordinary regression's terms, for each number that has three cuts for its knots."""
    binning, plain = context.binning, plain_terms(context.binning)
    four, three = (
        tuple(term for name, binned in binning.predictors.items() for term in spline_terms(name, knots(binned, shares)))
        for shares in _KNOT_SHARES
    )
    counts = binning.outcome.counts
    deciding = context.outcome.effective_patients
    if context.study.outcome.codes and not context.outcome.horizon:
        deciding = min(deciding, sum(counts) - max(counts))
    return four if deciding >= _PATIENTS_A_TERM * len(plain + four) else three


def knots(binned: PredictorBins, shares: tuple[float, ...]) -> tuple[float, ...]:
    """For each share of the patients, the nearest free cut, since a term may bend only at the agreed ones."""
    if len(binned.cuts) < FEWEST_KNOTS:
        return ()
    reached = np.cumsum([0, *binned.spread.counts])
    free = dict(zip(binned.cuts, np.interp(binned.cuts, binned.spread.edges, reached / reached[-1]), strict=True))
    for share in shares[: len(free)]:
        del free[min(free, key=lambda cut: abs(free[cut] - share))]
    return tuple(cut for cut in binned.cuts if cut not in free)
