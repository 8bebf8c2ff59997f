"""The shapes that a predictor's effect is made of: the principal components of a Gaussian-process prior on its bins."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from fedscore.arrays import Floats
from fedscore.binning.assignment import bin_count, imputed_bin
from fedscore.fitting.design import quantiles
from fedscore.study.bins import PredictorBins
from fedscore.synthesis.features import cells_of

_QUANTILES = 8192
"""A predictor's values that stand for all of them."""
_STRAIGHT, _BY_RANK, _CURVED, _STEPPED = 0.3, 0.3, 0.25, 0.15
"""The prior's variance is shared among a line in the values, a line in their ranks, a smooth curve, and steps."""
_CURVE_LENGTH = 1.2
"""In normal scores. A curve bends about once over the range of the patients."""
_UNMEASURED = 0.5
"""The prior variance of an informative missing value's effect, beside 1 for the measured values'."""
_GAP = 1.0
"""The prior variance of what an imputed gap adds beyond the mean effect, beside 1 for the measured values'."""
_LEAST_VARIANCE = 1e-4
"""A shape with less of the prior's variance is dropped."""


@dataclass(frozen=True, eq=False)
class Shapes:
    """One predictor's shapes, the likeliest first. Each has a mean of 0 and a variance of 1, and no two correlate."""

    values: Floats
    """A line for each shape, with a value for each cell."""
    variances: Floats
    """The share of the effect's variance that the prior gives each."""


def marginal(binned: PredictorBins, patients: int) -> tuple[Floats, Floats]:
    """Evenly spaced quantiles of a predictor in the order of their cells, and the share of them in each cell."""
    values = quantiles(binned, patients, _QUANTILES)
    cells = cells_of(binned, values)
    return values[np.argsort(cells, kind="stable")], np.bincount(cells, minlength=bin_count(binned) + 1) / _QUANTILES


def shapes_of(binned: PredictorBins, patients: int) -> Shapes:
    """The shapes of one predictor. A missing value has the typical or the mean effect, and perhaps one of its own."""
    values, shares = marginal(binned, patients)
    bins = np.append(np.arange(bin_count(binned)), imputed_bin(binned))
    kernel = _kernel(binned, values, shares[:-1])[np.ix_(bins, bins)]
    if binned.often_missing:
        measured = shares[:-1] / shares[:-1].sum()
        kernel = np.pad(_standard(kernel[:-1, :-1], measured), (0, 1))
    # A rare flag's effect is larger than a common one's, but not by enough to explain as much.
    kernel = _standard(kernel, shares) * np.sqrt(np.clip(2 * (1 - np.sum(np.bincount(bins, shares) ** 2)), 0, 1))
    unmeasured = _standard(np.diag(np.arange(len(bins)) == len(bins) - 1) * 1.0, shares)
    if binned.informative:
        kernel += _UNMEASURED * unmeasured
    elif binned.often_missing:
        kernel = (1 - shares[-1]) * (kernel + _GAP * shares[-1] * unmeasured)
    root = np.sqrt(shares)
    variances, vectors = np.linalg.eigh(kernel * np.outer(root, root))
    kept = np.flatnonzero(variances > _LEAST_VARIANCE)[::-1]
    # Written so, a cell that no quantile falls into has a value too.
    shapes = (kernel @ (vectors[:, kept] * root[:, None]) / variances[kept]).T
    return Shapes(shapes * np.where(shapes[:, -2:-1] < 0, -1, 1), variances[kept])


def _kernel(binned: PredictorBins, values: Floats, shares: Floats) -> Floats:
    """The prior covariance of the effects of a predictor's bins."""
    count, ranked = len(shares), binned.ranked_bins if binned.groups else len(shares)
    kernel = np.eye(count)
    if ranked < 3 or not shares[:ranked].any():
        return kernel
    own = shares[:ranked] / shares[:ranked].sum()
    ranks = ndtri((own.cumsum() - own / 2).clip(1 / _QUANTILES, 1 - 1 / _QUANTILES))
    middles = values[((shares.cumsum() - shares / 2)[:ranked] * _QUANTILES).astype(int).clip(0, _QUANTILES - 1)]
    places = np.arange(ranked) * 1.0 if binned.groups else np.nan_to_num(middles - middles[0])
    apart = np.abs(np.subtract.outer(ranks, ranks))
    parts = (
        (_STRAIGHT, np.outer(places, places)),
        (_BY_RANK, np.outer(ranks, ranks)),
        (_CURVED, np.exp(-((apart / _CURVE_LENGTH) ** 2) / 2)),
        (_STEPPED, -apart),
    )
    kernel[:ranked, :ranked] = sum(share * _standard(part, own) for share, part in parts)
    return kernel


def _standard(kernel: Floats, shares: Floats) -> Floats:
    """The covariance of an effect less its mean over the patients, scaled to a mean variance of 1."""
    centring = np.eye(len(shares)) - shares
    centred = centring @ kernel @ centring.T
    variance = shares @ centred.diagonal()
    return np.asarray(centred / variance if variance > 0 else 0 * centred)
