"""From one predictor's counts to its bins."""

import numpy as np

from fedscore.arrays import Floats
from fedscore.search.histogram import Histogram
from fedscore.study.grid import Axis, Spread, Variable, most_bins
from fedscore.study.predictor import Predictor


def number_axis(predictor: Predictor, histogram: Histogram, fewest: int) -> Axis:
    """A number's bins, at its declared cuts if it has any."""
    found = histogram.cuts(fewest)
    cuts = found if predictor.cuts is None else histogram.allowed(predictor.cuts, fewest)
    fitted = histogram.fitted(found + cuts)
    if predictor.range:
        fitted = max(fitted[0], predictor.range[0]), min(fitted[1], predictor.range[1])
    typical = min(max(histogram.median(), fitted[0]), fitted[1])
    variable = Variable(**dict(predictor), typical=typical, fitted=fitted, whole=histogram.whole)
    return Axis(variable=variable, spread=histogram.spread(found), cuts=tuple(cuts))


def category_axis(predictor: Predictor, counts: Floats, fewest: int) -> Axis:
    """A category's bins. The rarest is merged until the grid's rules hold.

    It joins a neighbour if levels are ordered; else the next rarest, or the commonest where no other is rare.
    """
    most = len(counts) if fewest == 1 else most_bins(int(counts.sum()))
    groups = [[code] for code in range(len(counts))]
    while len(groups) > 1:
        sizes = [counts[group].sum() for group in groups]
        rarest, second, *_ = order = np.argsort(sizes, kind="stable").tolist()
        if sizes[rarest] >= fewest and len(groups) <= most:
            break
        if predictor.direction:
            partner = next(other for other in order if abs(other - rarest) == 1)
        else:
            partner = second if sizes[rarest] and (sizes[second] < fewest or len(groups) > most) else order[-1]
        groups[min(rarest, partner)] += groups.pop(max(rarest, partner))
    levels = predictor.all_levels
    return Axis(
        variable=Variable(**dict(predictor), typical=levels[counts.argmax()]),
        spread=coded_spread(counts),
        groups=tuple(tuple(levels[code] for code in sorted(group)) for group in groups),
    )


def coded_spread(counts: Floats) -> Spread:
    """The spread of a column that holds codes."""
    return Spread(edges=tuple(map(float, range(len(counts) + 1))), counts=tuple(counts.astype(int).tolist()))
