"""A site's checks of the agreed binning (small cells, mismatched units), before it answers about outcomes."""

import math
from collections.abc import Collection

import numpy as np

from fedscore.arrays import Floats
from fedscore.binning.timeline import MOST_INTERVALS
from fedscore.data.cohort import Cohort
from fedscore.errors import RefusalError
from fedscore.federation.privacy.accounting import Allowance, study_rho
from fedscore.federation.site import bounded_weights
from fedscore.study.bins import SMALL_CELL, BinCounts, Binning, most_bins
from fedscore.study.study import Study

_FEWEST_VALUES = 5
"""A column with fewer distinct values is a code or a count, whose quartiles say nothing of its unit."""

_QUARTILES_APART = 1.349
"""The interquartile range of a normal distribution, in standard deviations."""

_PLAINLY_APART = ((30.0, 1.5), (7.0, 2.5), (1.8, 12.0))
"""A ratio of medians that case mix does not explain, if it is also so many standard deviations of the logarithm.

They catch, in turn, µmol/L for mg/dL, g/L for g/dL, and °F for °C.
"""

_COUNTING_SHARE, _MOST_INFLATION, _SPARE_COLUMNS = 0.05, 2, 3
"""For a high guess at a noised count's variance: the share of development's budget that the census's main round has,
the most that allowing for colluders multiplies a variance by, and the columns that the outcome counts as."""
_NOISE_MARGIN = 2.0
"""Standard deviations of the noise in all of a column's counts together, by which its quantiles may be off."""


def check_binning(study: Study, cohort: Cohort, binning: Binning) -> None:
    """Refuse a binning that is finer than the rules allow."""
    if binning.patients < len(cohort) or not binning.predictors.keys() <= study.predictors.keys():
        raise RefusalError("the binning does not fit the study and this site's table")
    for name, binned in binning.predictors.items():
        counts = binned.spread.counts
        if binned.groups:
            by_level = dict(zip(binned.variable.all_levels, counts, strict=True))
            counts = tuple(sum(by_level[level] for level in group) for group in binned.groups)
        counted = set(binned.cuts) <= {*binned.spread.edges, *(study.predictors[name].cuts or ())}
        if not counted or len(counts) > most_bins(binning.patients) or (len(counts) > 1 and min(counts) < SMALL_CELL):
            raise RefusalError(f"the bins for {name!r} are finer than the small-cell rule allows")
    if line := binning.timeline:
        sparse = len(line.events) > 1 and min(line.events) < SMALL_CELL
        if sparse or len(line.ends) > MOST_INTERVALS + len(line.horizons):
            raise RefusalError("the intervals of time are finer than the small-cell rule allows")


def odd_columns(study: Study, cohort: Cohort, binning: Binning) -> list[str]:
    """The unit check: the columns here that are plainly in another unit than at the other sites."""
    columns = {
        name: (cohort.columns[name], binned.spread)
        for name, binned in binning.predictors.items()
        if not study.predictors[name].levels
    }
    if not study.outcome.codes:
        columns[study.outcome.column] = cohort.outcome, binning.outcome
    if study.outcome.time and cohort.time is not None and binning.time:
        columns[study.outcome.time] = cohort.time, binning.time
    noise = _count_noise(study)
    weights = bounded_weights(study, cohort) if study.is_private else None
    return [name for name, column in columns.items() if on_another_scale(*column, noise, weights)]


def _count_noise(study: Study) -> float:
    """A high guess at the standard deviation of one count of a study's binning."""
    if not (study.is_private and study.privacy):
        return 0.0
    rho = study_rho(study) * (1 - study.privacy.edits) * _COUNTING_SHARE
    return Allowance(rho / (len(study.predictors) + _SPARE_COLUMNS), _MOST_INFLATION).sd


def refuse_scales(odd: Collection[str]) -> None:
    """Stop a study for the columns that failed the unit check, if there are any."""
    if odd:
        raise RefusalError(
            f"{', '.join(map(repr, odd))} is on another scale than at the other sites, so probably in another unit. "
            "Convert it, in the table or by a `factor` in the site's mapping; if the unit is right, list the column "
            "under `confirmed_units` in the policy"
        )


def on_another_scale(values: Floats, spread: BinCounts, noise: float = 0.0, weights: Floats | None = None) -> bool:
    """Whether the values lie far from those of everyone else, who are the consortium's counts less this site's.

    Where each count has `noise`, the values must be far from wherever the others' middle could be. The
    `weights` are what each value added to its count.
    """
    known = ~np.isnan(values)
    values, weights, edges = values[known], None if weights is None else weights[known], np.array(spread.edges)
    own = np.bincount(np.searchsorted(edges[1:-1], values, side="right"), weights, len(spread.counts))
    others = np.cumsum(spread.counts - own)
    patients, margin = others[-1], _NOISE_MARGIN * noise * math.sqrt(len(others))
    if len(np.unique(values)) < _FEWEST_VALUES or patients < SMALL_CELL or margin >= 0.6 * patients:
        return False
    low, median, high = np.quantile(values, [0.25, 0.5, 0.75])
    places = patients * np.array([0.25, 0.4, 0.6, 0.75]) + np.array([0, margin, -margin, 0])
    first, lower, upper, last = np.searchsorted(np.maximum.accumulate(others), places)
    if low <= 0 or edges[lower + 1] <= 0:
        return False
    # The others' values are known only to their bins, so each comparison takes the edge that is kinder to the site.
    ratio = max(median / edges[lower + 1], edges[upper] / median)
    widths = high / low, edges[last] / edges[first + 1] if edges[first + 1] > 0 else math.inf
    deviation = math.log(max(widths)) / _QUARTILES_APART
    return any(ratio >= least and math.log(ratio) >= apart * deviation for least, apart in _PLAINLY_APART)
