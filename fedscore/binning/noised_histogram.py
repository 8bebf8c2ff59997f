"""A number's histogram from noised counts: finding its range, splitting its full cells, and removing the noise."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np
import scipy

from fedscore.arrays import Flags, Floats
from fedscore.binning.histogram import Histogram
from fedscore.binning.noised_census import MAGNITUDES
from fedscore.study.bins import most_bins
from fedscore.terms.grammar import significant

PLAIN_COUNT = 3.0
"""Standard deviations of noise from which a count is taken to hold patients, where they are expected."""
_CERTAIN_COUNT = 4.5
"""The same among all the `MAGNITUDES`, and in the tails, where one false cell would stretch the range manyfold."""
_LIKELY_COUNT = 1.0
"""The same beside a cell that holds patients, where a false one is dropped again later."""
_TAIL_CELLS = 2
"""Cells that are counted beyond the range found so far, at each end."""
_CELLS_A_BIN = 1.5
"""Cells are narrower than bins will be, so that there is a choice of cuts."""
_MOST_PIECES = 16
"""That a cell is split into at once. Most of them are empty where values lie close together, and add only noise."""
_TAIL_WIDTH = 2.5
"""An end cell's greatest width, over that of the stretch beside it with as many patients, as in an exponential tail."""
_STEPS = (1, 2, 5, 10)


def nearest_counts(noised: Floats, total: float) -> Floats:
    """The counts nearest to the noised ones that are not negative and have this total."""
    if total <= 0:
        return np.zeros(len(noised))
    shift = scipy.optimize.brentq(
        lambda shift: np.maximum(noised - shift, 0).sum() - total, noised.min() - 2 * total, noised.max()
    )
    return np.asarray(np.maximum(noised - shift, 0))


def whole_counts(noised: Floats, total: int) -> Floats:
    """`nearest_counts`, in whole numbers."""
    return np.diff(np.round(np.cumsum(nearest_counts(noised, total))), prepend=0)


@dataclass(frozen=True, eq=False)
class NoisedHistogram:
    """Cell i runs from `edges[i]` up to the next edge. The first and the last also hold whatever lies beyond them."""

    edges: Floats
    counts: Floats
    """The last is that of missing values."""
    variances: Floats
    whole: bool
    has_zeros: bool
    """Whether the cell that starts at 0 holds little else."""

    @classmethod
    def of_magnitudes(cls, counts: Floats, sd: float, limits: tuple[float, float] | None) -> Self | None:
        """The cells that hold patients, with a few beyond; None if the noise hides them all."""
        edges = np.array(MAGNITUDES)
        whole, others = counts[:-1].reshape(2, -1)[:, 1:-1]
        low, high = limits or (-math.inf, math.inf)
        possible = (edges[1:] > low) & (edges[:-1] <= high)
        # The cells between −1 and 1 hold no whole number but 0, which has a cell to itself.
        can_be_whole = np.ceil(edges[:-1]) < edges[1:]
        whole, others = whole * can_be_whole * possible, others * (edges[:-1] != 0) * possible
        least = PLAIN_COUNT if math.isfinite(high - low) else _CERTAIN_COUNT
        found = np.maximum(np.maximum(whole, others), (whole + others) / math.sqrt(2)) > least * sd
        if not found.any():
            return None
        if others[found].sum() < min(PLAIN_COUNT * sd * math.sqrt(found.sum()), whole[found].sum() / 4):
            is_whole, places = True, np.flatnonzero(can_be_whole & possible)
            edges, held, variance = np.ceil(edges), whole, sd**2
        else:
            is_whole, places = False, np.flatnonzero(possible)
            held, variance = whole + others, 2 * sd**2
        starts = _starts(found[places], held[places] > _LIKELY_COUNT * math.sqrt(variance), edges[places])
        kept = np.append(edges[places[starts[:-1]]], edges[places[starts[-1] - 1] + 1]) + 0.0
        merged = np.add.reduceat(held[places][: starts[-1]], starts[:-1])
        zero = found[MAGNITUDES.index(0)] and not is_whole
        variances = np.append(np.diff(starts) * variance, sd**2)
        return cls(kept, np.append(merged, counts[-1]), variances, is_whole, bool(zero))

    @property
    def fullest(self) -> float:
        """The largest count of a cell that could still be split."""
        return float(np.max(self.counts[:-1] * ~self._single_values(), initial=0))

    def finer(self, fewest: float, marks: tuple[float, ...] = ()) -> Floats:
        """Round edges that split each full cell into pieces of `fewest` patients or more, with the `marks` too."""
        patients = max(float(self.counts[:-1].sum()), 1)
        wanted = max(fewest, patients / most_bins(round(patients)) / _CELLS_A_BIN)
        added = {mark for mark in marks if self.edges[0] < mark < self.edges[-1]}
        for (low, high), count, single in zip(pairwise(self.edges), self.counts, self._single_values(), strict=False):
            if not single and count > wanted:
                step = _round_step((high - low) / min(2 * count / wanted, _MOST_PIECES))
                step = max(step, 1) if self.whole else step
                multiples = range(math.floor(low / step), math.ceil(high / step))
                added |= {edge for each in multiples if low < (edge := significant(each * step, 12)) < high}
        return np.array(sorted({*self.edges.tolist(), *added}))

    def with_counts(self, edges: Floats, counts: Floats, sd: float) -> Self:
        """The histogram on finer edges, whose new counts are reconciled with the earlier ones by least squares."""
        parent = np.append(np.searchsorted(self.edges, edges[:-1], side="right") - 1, len(self.edges) - 1)
        pieces, sums = np.bincount(parent), np.bincount(parent, counts)
        pull = sd**2 / (pieces * sd**2 + self.variances)
        counts = counts + (pull * (self.counts - sums))[parent]
        return replace(self, edges=edges, counts=counts, variances=sd**2 * (1 - pull[parent]))

    def cleaned(self, patients: int) -> tuple[Histogram | None, int]:
        """Whole counts that add up to the patients, with no end cell that may be only noise; and the missing values."""
        counts, variances = self.counts[:-1], self.variances[:-1]
        single = self._single_values()
        low, high = _first_run(counts, variances, single), _first_run(counts[::-1], variances[::-1], single[::-1])
        if not (low and high):
            return None, patients
        inner = range(low.stop, len(counts) - high.stop + 1)
        places = [min(low.start, len(counts) - high.stop), *inner, max(len(counts) - high.start, low.stop)]
        edges, inside = self.edges[places], np.add.reduceat(counts[: places[-1]], places[:-1])
        inside[0] += max(counts[: places[0]].sum(), 0)
        inside[-1] += max(counts[places[-1] :].sum(), 0)
        *within, missing = whole_counts(np.append(inside, self.counts[-1]), patients)
        if not any(within):
            return None, patients
        exactly = np.array(within) * (single[places[:-1]] & (np.diff(places) == 1))
        return _with_narrow_ends(Histogram.trimmed(edges, np.array(within), exactly, self.whole)), round(missing)

    def _single_values(self) -> Flags:
        return np.asarray((self.has_zeros & (self.edges[:-1] == 0)) | (self.whole & (np.diff(self.edges) <= 1)))


def _first_run(counts: Floats, variances: Floats, single: Flags) -> range:
    """The first few cells that together plainly hold patients. It is empty if none do."""
    for stop in range(1, len(counts) + 1):
        evidence = counts[:stop][::-1].cumsum() / np.sqrt(variances[:stop][::-1].cumsum())
        if evidence.max() > (_CERTAIN_COUNT if stop <= _TAIL_CELLS and not single[stop - 1] else PLAIN_COUNT):
            return range(stop - 1 - int(evidence.argmax()), stop)
    return range(0)


def _with_narrow_ends(histogram: Histogram) -> Histogram:
    """The histogram with its end cells cut short, so that a few outliers do not pass for a wide, even tail."""
    edges, within, below = histogram.edges.copy(), histogram.within, histogram.below
    for end, inner, side in ((0, 1, -1), (-1, -2, 1)) if len(within) > 2 else ():
        if not histogram.exactly[end] and within[end] < histogram.patients / 4:
            beside = abs(edges[inner] - np.interp(below[inner] - side * within[end], below, histogram.edges))
            width = _round_step(max(_TAIL_WIDTH * beside, histogram.whole, 1e-9))
            if width < abs(edges[end] - edges[inner]):
                edges[end] = significant(edges[inner] + side * width, 12)
    return replace(
        histogram, edges=edges, exactly=np.where(histogram.whole & (np.diff(edges) <= 1), within, histogram.exactly)
    )


def _starts(found: Flags, likely: Flags, edges: Floats) -> list[int]:
    """Where each kept cell starts, and where the last ends. A run of empty cells between others becomes one."""
    kept = found.copy()
    for order in (range(1, len(kept)), range(len(kept) - 2, -1, -1)):
        for place in order:
            kept[place] |= kept[place - order.step] and likely[place] and edges[place - order.step] != 0
    first, last = np.flatnonzero(kept)[[0, -1]]
    # Below 0 lie only tiny magnitudes, of which none is worth a cell.
    first = first if edges[first] == 0 else max(first - _TAIL_CELLS, 0)
    end = min(last + _TAIL_CELLS + 1, len(kept))
    inner = kept | np.append(False, kept[:-1] & (edges[:-1] != 0))
    tails = (np.arange(len(kept)) < kept.argmax()) | (np.arange(len(kept)) > last)
    return [*(place for place in range(first, end) if inner[place] or tails[place]), end]


def _round_step(least: float) -> float:
    """The smallest of 1, 2 and 5 times a power of ten that is at least so large."""
    decade = 10.0 ** math.floor(math.log10(least))
    return next(step * decade for step in _STEPS if step * decade >= least * (1 - 1e-9))
