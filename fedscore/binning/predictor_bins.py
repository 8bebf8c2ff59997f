"""From one predictor's counts to its bins."""

from fedscore.arrays import Floats
from fedscore.binning.histogram import Histogram
from fedscore.binning.imputation import imputed_number
from fedscore.binning.level_bins import bin_levels
from fedscore.study.bins import BinCounts, PredictorBins, Variable
from fedscore.study.predictor import Predictor


def number_bins(predictor: Predictor, histogram: Histogram, fewest: int, every_cell: bool = False) -> PredictorBins:
    """A number's bins, at its declared cuts if it has any. Its spread is by bin, or on `every_cell` of its counts."""
    found = histogram.cuts(fewest)
    cuts = found if predictor.cuts is None else histogram.allowed(predictor.cuts, fewest)
    fitted = histogram.fitted(found + cuts)
    if predictor.range:
        fitted = max(fitted[0], predictor.range[0]), min(fitted[1], predictor.range[1])
    imputed = imputed_number(histogram.median(), fitted)
    variable = Variable(**dict(predictor), typical=imputed, fitted=fitted, whole=histogram.whole)
    edges = sorted(
        {*found, *(edge for edge in histogram.edges.tolist() if every_cell and fitted[0] < edge < fitted[1])}
    )
    return PredictorBins(variable=variable, spread=histogram.spread(edges), cuts=tuple(cuts))


def category_bins(predictor: Predictor, counts: Floats, fewest: int, small_bin: bool = False) -> PredictorBins:
    """A category's bins, which are groups of its levels."""
    variable, groups = bin_levels(predictor, counts, fewest, small_bin)
    return PredictorBins(variable=variable, spread=counts_by_code(counts), groups=groups)


def counts_by_code(counts: Floats) -> BinCounts:
    """The spread of a column that holds codes."""
    return BinCounts(edges=tuple(map(float, range(len(counts) + 1))), counts=tuple(counts.astype(int).tolist()))
