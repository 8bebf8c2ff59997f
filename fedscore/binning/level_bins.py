"""Grouping a category's levels into bins that are few enough, and each large enough, to be released."""

from typing import TypeAlias

from fedscore.arrays import Floats
from fedscore.binning.imputation import imputed_level, means_missing
from fedscore.study.bins import Variable, most_bins
from fedscore.study.predictor import Predictor

Groups: TypeAlias = list[list[str]]


def bin_levels(
    predictor: Predictor, counts: Floats, fewest: int, small_bin: bool = False
) -> tuple[Variable, tuple[tuple[str, ...], ...]]:
    """The category as a score uses it, and its bins: those along its order first.

    A rare level joins a neighbour if it has a place in an order. Other rare levels share one bin if they can fill it.
    What is left is `unscored`. Sites must put those few patients somewhere, so they are summed with the imputed level.
    With `small_bin`, for a user who holds every row, a bin may have any patients at all, and is then `sparse`.
    """
    levels = predictor.all_levels
    patients = dict(zip(levels, counts.tolist(), strict=True))
    ranked = [[level] for level in predictor.ranked_levels]
    while len(ranked) > 1 and min(_size(group, patients) for group in ranked) < (1 if small_bin else fewest):
        _join_smallest(ranked, patients, neighbours=True)
    ranked = ranked if _size(list(predictor.ranked_levels), patients) >= fewest else []

    rest = [level for level in levels if not any(level in group for group in ranked)]
    unranked = [[level] for level in rest if patients[level] >= fewest]
    rare = [level for level in rare_levels(predictor, counts, fewest) if level in rest]
    if _size(rare, patients) >= fewest:
        unranked = sorted([*unranked, rare], key=lambda group: levels.index(group[0]))
    if not ranked and not unranked:
        unranked = [list(levels)]

    while len(ranked) + len(unranked) > (len(levels) if fewest == 1 else most_bins(int(counts.sum()))):
        joinable = (groups for groups in (ranked, unranked) if len(groups) > 1)
        groups = min(joinable, key=lambda own: min(_size(group, patients) for group in own))
        _join_smallest(groups, patients, neighbours=groups is ranked)

    if small_bin and rare and not any(rare[0] in group for group in unranked):
        unranked.append(rare)

    binned = {level: group for group in ranked + unranked for level in group}
    imputed = imputed_level({level: patients[level] for level in levels if level in binned})
    left = [level for level in levels if level not in binned]
    binned[imputed] += left
    few = [level for level in levels if level in binned and patients[level] < fewest]
    sparse = [level for level in few if patients[level] and _size(binned[level], patients) < fewest]
    variable = Variable(
        **dict(predictor),
        typical=imputed,
        rare=tuple(level for level in few if level not in sparse),
        sparse=tuple(sparse),
        unscored=tuple(level for level in left if not means_missing(level)),
    )
    return variable, tuple(tuple(sorted(group, key=levels.index)) for group in ranked + unranked)


def rare_levels(predictor: Predictor, counts: Floats, fewest: int) -> tuple[str, ...]:
    """The levels that some patients had, but fewer than a bin needs. A number has none."""
    counted = zip(predictor.all_levels, counts.tolist(), strict=False)
    return tuple(level for level, patients in counted if 0 < patients < fewest and not means_missing(level))


def _size(group: list[str], patients: dict[str, float]) -> float:
    return sum(patients[level] for level in group)


def _join_smallest(groups: Groups, patients: dict[str, float], *, neighbours: bool) -> None:
    """Join the smallest group to the next smallest, or to the smaller of its neighbours."""
    smallest, *others = sorted(range(len(groups)), key=lambda place: _size(groups[place], patients))
    partner = next(other for other in others if not neighbours or abs(other - smallest) == 1)
    groups[min(smallest, partner)] += groups.pop(max(smallest, partner))
