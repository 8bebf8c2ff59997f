"""A site's own table of risks: its intercept for each horizon or grade, and a slope where the data support one."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp, softmax

from fedscore.arrays import Floats
from fedscore.recalibration.local_fit import USUAL_SLOPE, WIDE_INTERCEPT, LocalFit
from fedscore.scores.ownership import Spread
from fedscore.scores.score import Uncertainty

_UNKNOWN_SPREADS = {0.15: 0.3, 0.3: 0.3, 0.6: 0.25, 1.2: 0.1, WIDE_INTERCEPT: 0.05}
"""With no spread from a consortium: standard deviations of intercepts, and the prior probability of each."""

_SPREAD_FACTORS = {1.0: 0.7, 2.5: 0.27}
"""Multiples of a known spread, and their probabilities: it is an estimate, and some sites are unlike the others.
The rest goes to `WIDE_INTERCEPT`, so that plain evidence always prevails."""

_SLOPE_SPREADS = (USUAL_SLOPE, 0.5)
"""The standard deviations, equally likely, of a slope that is not 1."""

_SLOPE_EVIDENCE = np.log(10)
"""The Bayes factor that a slope of the site's own needs: strong evidence, on Jeffreys' scale."""

_LEAST_SLOPE_CHANGE = 0.05
"""A slope nearer to 1 than this changes no decision, however certain it is."""

_LEAST_SLOPE = 0.1
"""No score is flattened further than this, so that its order of patients stays."""

_COLUMN_SPREAD = 0.3
"""How far a site's intercept for one horizon or grade usually lies from that for another."""


def own_slope(fit: LocalFit) -> float:
    """The site's calibration slope, shrunk toward 1; and just 1 unless the data show that it differs."""
    quadratic = fit.quadratic(fit.line, fit.usual_line)
    level = quadratic.evidence(np.array([WIDE_INTERCEPT, 0]))
    evidence = np.array([quadratic.evidence(np.array([WIDE_INTERCEPT, each])) - level for each in _SLOPE_SPREADS])
    if logsumexp(evidence, b=1 / len(evidence)) < _SLOPE_EVIDENCE:
        return 1.0
    change = fit.fit(fit.line, np.array([WIDE_INTERCEPT, softmax(evidence) @ _SLOPE_SPREADS]))[1]
    return max(1 + float(change), _LEAST_SLOPE) if abs(change) >= _LEAST_SLOPE_CHANGE else 1.0


def own_shifts(fits: Sequence[LocalFit], lead: LocalFit, spread: Spread | None) -> Floats:
    """What the site adds to the linear predictor of each column. The others are shrunk toward the leading one."""
    spreads = _UNKNOWN_SPREADS
    if spread:
        spreads = {factor * spread.intercept / lead.unit: share for factor, share in _SPREAD_FACTORS.items()}
        spreads |= {WIDE_INTERCEPT: 1 - sum(spreads.values())}
    first = _shrunk_shift(lead, spreads)
    others = {_COLUMN_SPREAD: 0.9, WIDE_INTERCEPT: 0.1}
    moved = (None if each is lead else LocalFit(each.stream_at, each.eta + first) for each in fits)
    return np.array([first + (_shrunk_shift(each, others) if each and each.is_informative else 0) for each in moved])


def line_uncertainty(fit: LocalFit) -> Uncertainty:
    """The sampling error of a finished own score's calibration line."""
    at, spreads = np.zeros(2), np.array([1, USUAL_SLOPE])
    inverse = fit.quadratic(fit.line, at).covariance(spreads)
    errors = np.sqrt(np.diag(inverse @ (fit.gradient_variance(fit.line, at) + np.diag(spreads**-2)) @ inverse))
    return Uncertainty(
        centre=round(fit.centre, 6), at_centre=round(fit.unit * errors[0], 6), of_slope=round(errors[1], 6)
    )


def intercept_evidence(fit: LocalFit, spreads: Sequence[float] | Floats) -> Floats:
    """The log marginal likelihood of the site's intercept under each of these spreads, but for a constant."""
    quadratic = fit.quadratic(fit.line[:1], np.array([fit.intercept(1)]))
    evidence = np.array([quadratic.evidence(np.array([each])) for each in spreads])
    return np.asarray(evidence - evidence.max())


def _shrunk_shift(fit: LocalFit, spreads: dict[float, float]) -> float:
    """The posterior mean of the intercept, under a mixture of normal priors."""
    shares = softmax(intercept_evidence(fit, list(spreads)) + np.log(list(spreads.values())))
    return fit.unit * float(shares @ [fit.intercept(each) for each in spreads])
