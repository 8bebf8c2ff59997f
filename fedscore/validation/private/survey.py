"""What a score from elsewhere predicts for the patients, from noised histograms: first coarse, and then fine."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from fedscore.arrays import Floats
from fedscore.binning.noised_histogram import PLAIN_COUNT, nearest_counts
from fedscore.errors import TooNoisyError
from fedscore.federation.context import StudyContext
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.rounds import Procedure, ask, together
from fedscore.scores.score import Score
from fedscore.validation.private.bootstrap import Noised
from fedscore.validation.private.cells.residual_bins import ResidualBins
from fedscore.validation.private.query import NoisedTable
from fedscore.validation.private.reference import Reference
from fedscore.validation.private.splits import ByScore

_FAR = 12 * 2.0 ** np.arange(1, 17)
_COARSE = np.concatenate([-_FAR[::-1], np.arange(-12.0, 13), _FAR])
"""The edges of the first histogram, in standard units. They reach any score, whatever its scale."""
_SIZES = 2.0 ** np.arange(-10, 9)
_RESIDUALS = np.concatenate([-_SIZES[::-1], _SIZES])
"""Likewise, for a measured outcome's residuals."""
_CERTAIN_COUNT, _LIKELY_COUNT = 5.5, 1.0
"""Standard deviations of noise from which a cell is taken to hold patients: anywhere, and beside one that does.

An empty far cell that passed the first would get a sound score refused as absurd. One survey in a million has one."""
_PATIENTS_A_CELL, _FEWEST_CELLS, _MOST_CELLS = 5, 8, 200
"""Of the second histogram; the patients are for each unit of the noise."""
_QUANTILES = (np.arange(2000) + 0.5) / 2000


def survey(
    context: StudyContext, allowance: Allowance, score: Score, values: Sequence[float] = ()
) -> Procedure[Reference]:
    """Two rounds. `values` are all the linear predictors, in rising order, that the score can give, if they are few."""
    measured = context.outcome.link_type.has_scatter
    each = allowance * (1 / (2 + measured))
    sizing = [_counts(score, each, residuals=_RESIDUALS[1:-1])] if measured else []
    coarse, *residuals = yield from together([_counts(score, each, _COARSE[1:-1]), *sizing])
    if not (held := _occupied(coarse)):
        raise TooNoisyError(f"what {score.name!r} predicts, if it can be worked out for any patient")
    low, high, patients = _COARSE[held.start], _COARSE[held.stop], max(float(coarse.sums[held].sum()), 1)

    cells = int(np.clip(patients / (_PATIENTS_A_CELL * each.sd), _FEWEST_CELLS, _MOST_CELLS))
    atoms = np.array([value for value in values if low - 1 <= value <= high + 1])
    discrete = 0 < len(atoms) <= min(2 * cells, _MOST_CELLS)
    ends = np.linspace(low, high, cells + 1)
    edges = (atoms[:-1] + atoms[1:]) / 2 if discrete else ends[1:-1]
    reached = nearest_counts((yield from _counts(score, each, edges)).sums, patients).cumsum() / patients
    eta = (
        atoms[np.searchsorted(reached[:-1], _QUANTILES)]
        if discrete
        else np.interp(_QUANTILES, np.append(0, reached), ends)
    )
    return Reference(eta, _root_mean_square(residuals[0], score) if residuals else 1.0)


def _counts(
    score: Score, allowance: Allowance, edges: Iterable[float] = (), residuals: Iterable[float] = ()
) -> Procedure[Noised]:
    groups, cells = ByScore(edges=tuple(edges)), ResidualBins(edges=tuple(residuals))
    query = NoisedTable(rho=allowance.rho, score=score, groups=groups, cells=cells)
    return query.read((yield from ask(query)).total, allowance.sd)[0][0]


def patients_scored(scores: Sequence[Score], allowance: Allowance) -> Procedure[list[float]]:
    """One round, which spends the allowance on each score, for the patients on whom it can be worked out."""
    return [float(each.sums[0]) for each in (yield from together(_counts(score, allowance) for score in scores))]


def _occupied(counts: Noised) -> range:
    """From the first to the last cell that holds patients; empty if the noise hides them all."""
    fullest = int(counts.sums.argmax())
    if counts.sums[fullest] < max(PLAIN_COUNT * counts.sd, 0.5):
        return range(0)
    certain = [fullest, *np.flatnonzero(counts.sums > max(_CERTAIN_COUNT * counts.sd, 0.5))]
    likely, first, last = counts.sums > max(_LIKELY_COUNT * counts.sd, 0.5), min(certain), max(certain)
    while first > 0 and likely[first - 1]:
        first -= 1
    while last < len(likely) - 1 and likely[last + 1]:
        last += 1
    return range(first, last + 1)


def _root_mean_square(counts: Noised, score: Score) -> float:
    """Of the residuals. The cells of the two signs are joined, since those between them hold few."""
    middle = len(_SIZES) - 1
    by_size = np.append(counts.sums[middle], counts.sums[middle + 1 :] + counts.sums[middle - 1 :: -1])
    if not (held := _occupied(Noised(by_size, math.sqrt(2) * counts.sd))):
        raise TooNoisyError(f"the size of the errors of {score.name!r}")
    squares: Floats = _SIZES[held] ** 2 / 2
    return math.sqrt(np.average(squares, weights=by_size[held].clip(0)))
