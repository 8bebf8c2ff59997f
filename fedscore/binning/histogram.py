"""One numeric column's counts on round numbers, and what is read from them."""

import heapq
import math
from bisect import bisect_left, bisect_right
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedscore.arrays import Floats
from fedscore.binning.census import ROUND_NUMBERS
from fedscore.study.bins import SMALL_CELL, BinCounts, most_bins
from fedscore.terms.grammar import roundness, significant

_EVEN_BINS, _TAIL_BINS = 4, 20
"""Up to the first, bins hold equal shares of the patients. From the second, there are enough to favour the tails."""

_MOST_OFF_CENTRE = 0.25
"""How far from a bin's middle, as a share of its width, a cut may lie for the sake of being round."""

_TAIL_ONE_IN, _FAR_TAIL_ONE_IN = 100, 1000
"""Each end of the fitted range leaves out the far tail, or a small cell if that is more, but no more than the tail."""

_WIDE_CELL = 0.25
"""A sparse cell at an end that takes more than this share of the fitted range is left out of it."""


@dataclass(frozen=True, eq=False)
class Histogram:
    """Cell i runs from `edges[i]` up to the next edge. The first cell holds patients, and the last edge ends them."""

    edges: Floats
    within: Floats
    exactly: Floats
    whole: bool

    @classmethod
    def trimmed(cls, edges: Floats, within: Floats, exactly: Floats, whole: bool) -> "Histogram":
        """The histogram without the empty cells at its ends."""
        first, last = np.flatnonzero(within)[[0, -1]]
        return cls(edges[first : last + 2], within[first : last + 1], exactly[first : last + 1], whole)

    @cached_property
    def below(self) -> Floats:
        """The patients under each edge."""
        return np.concatenate([[0], self.within.cumsum()])

    @property
    def patients(self) -> int:
        """How many have a value."""
        return int(self.below[-1])

    def refined(self, fewest: int, bins: int | None = None) -> tuple[float, ...] | None:
        """Edges with one more figure in each cell that is too full to be one bin; None if there is no such cell."""
        added: set[float] = set()
        full = max(fewest, self.patients / (bins or most_bins(self.patients)))
        for cell in np.flatnonzero(self.within - self.exactly >= full):
            low, high = self.edges[cell : cell + 2]
            if self.whole and high - low <= 1:
                continue
            step = 10.0 ** (math.ceil(math.log10(high - low) - 1e-6) - 1)
            multiples = range(math.floor(low / step), math.ceil(high / step))
            added |= {edge for count in multiples if low < (edge := significant(count * step, 12)) < high}
        return tuple(sorted({*self.edges.tolist(), *added})) if added else None

    def cuts(self, fewest: int) -> list[float]:
        """Round cuts, as many as `most_bins` allows, with at least `fewest` patients between any two.

        The widest bin is split again and again, at the roundest number near its middle. The more bins there may be, the
        more the tails count, since that is where risk changes fastest.
        """
        bins, share = most_bins(self.patients), self.below / self.patients
        tails = min(1, max(0, bins - _EVEN_BINS) / (_TAIL_BINS - _EVEN_BINS))
        width = (1 - tails) * share + tails * np.arcsin(np.sqrt(share)) * 2 / math.pi
        usable = np.flatnonzero(self.edges == self.edges.round() if self.whole else np.isfinite(self.edges))
        chosen: list[float] = []
        spans = [(-1.0, 0, len(self.edges) - 1)]
        while spans and len(chosen) < bins - 1:
            _, low, high = heapq.heappop(spans)
            reached = self.below[usable]
            inside = usable[(reached >= self.below[low] + fewest) & (reached <= self.below[high] - fewest)]
            if len(inside):
                off_centre = np.abs((width[inside] - width[low]) / (width[high] - width[low]) - 0.5)
                near = off_centre <= max(_MOST_OFF_CENTRE, off_centre.min())
                options = zip(inside[near], off_centre[near], strict=True)
                split = max(options, key=lambda option: (roundness(self.edges[option[0]]), -option[1]))[0]
                chosen.append(float(self.edges[split]))
                for first, last in ((low, split), (split, high)):
                    heapq.heappush(spans, (width[first] - width[last], first, last))
        return sorted(chosen)

    def allowed(self, cuts: tuple[float, ...], fewest: int) -> list[float]:
        """Those of some declared cuts that leave at least `fewest` patients in each bin."""
        kept, last = [], 0.0
        for cut in cuts:
            under = self.under(cut)
            if under - last >= fewest and self.patients - under >= fewest:
                kept.append(cut)
                last = under
        return kept

    def fitted(self, cuts: list[float]) -> tuple[float, float]:
        """A round range that covers the cuts, and all but a few patients, so that its ends are no one's values."""
        spared = min(self.patients // _TAIL_ONE_IN, max(SMALL_CELL - 1, self.patients // _FAR_TAIL_ONE_IN))
        low = int(np.searchsorted(self.below, spared, side="right")) - 1
        high = int(np.searchsorted(self.below, self.patients - spared)) - 1
        high += int(self.within[high] > self.exactly[high])
        # A sparse cell at an end can be very wide, as 200 to 300 is for height; the range then stops short of it.
        wide = _WIDE_CELL * (self.edges[high] - self.edges[low])
        if high - low > 2 and self.edges[high] - self.edges[high - 1] > wide:
            high -= int(self.patients - self.below[high - 1] <= self.patients / _TAIL_ONE_IN)
        if high - low > 2 and self.edges[low + 1] - self.edges[low] > wide:
            low += int(self.below[low + 1] <= self.patients / _TAIL_ONE_IN)
        # Were values held at the lowest cut, the patients under it would be lifted over it.
        if cuts and len(under := np.flatnonzero(self.within * (self.edges[:-1] < min(cuts)))):
            low = min(low, under[-1])
        ends = self.edges[low], self.edges[high]
        return float(min([ends[0], *cuts])), float(max([ends[1], *cuts]))

    def median(self) -> float:
        """The median, to one more figure than its cell's edges."""
        cell = int(np.searchsorted(self.below, self.patients / 2)) - 1
        past = self.patients / 2 - self.below[cell] - self.exactly[cell]
        low, high = self.edges[cell : cell + 2].tolist()
        if past <= 0:
            return float(low)
        value = low + (high - low) * float(past / (self.within[cell] - self.exactly[cell]))
        return float(round(value, 0 if self.whole else 1 - math.floor(math.log10(high - low) + 1e-6)))

    def spread(self, cuts: list[float]) -> BinCounts:
        """The counts between the cuts, and a rough mean and standard deviation that take in every outlier."""
        low, high = self.fitted(cuts)
        edges = [low, *cuts, high + self.whole]
        counts = np.diff([0, *map(self.under, cuts), self.patients])
        widths, loose = np.diff(self.edges), self.within - self.exactly
        places = np.concatenate([self.edges[:-1], self.edges[:-1] + widths / 2])
        weights = np.append(self.exactly, loose)
        centre = float(places @ weights / self.patients)
        variance = ((places - centre) ** 2 @ weights + widths**2 @ loose / 12) / self.patients
        scale = significant(math.sqrt(variance), 2) if np.count_nonzero(weights) > 1 or loose.any() else 0.0
        centre = round(centre, 2 - math.floor(math.log10(scale))) if scale else centre
        counted = tuple(counts.astype(int).tolist())
        return BinCounts(edges=tuple(edges), counts=counted, centre=centre, scale=scale, range=self.range())

    def range(self) -> tuple[float, float]:
        """Round ends between which every value lies.

        An end that is published must not give away the lowest or the highest patient. So it has one significant
        figure, unless its cell holds ten patients or more, as the ends of a scale from 3 to 15 do.
        """
        low, high = self.edges[0], self.edges[-1 if self.within[-1] > self.exactly[-1] else -2]
        if self.within[0] < SMALL_CELL:
            low = ROUND_NUMBERS[bisect_right(ROUND_NUMBERS, low) - 1]
        if self.within[-1] < SMALL_CELL:
            high = ROUND_NUMBERS[bisect_left(ROUND_NUMBERS, high)]
        return float(low), float(high)

    def under(self, cut: float) -> float:
        """The patients below a cut that was among the edges counted."""
        return float(self.below[min(int(np.searchsorted(self.edges, cut)), len(self.edges) - 1)])
