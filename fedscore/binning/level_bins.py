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
    With `small_bin`, for a user who holds every row, those rare levels share a bin however few their patients are.
    """
    levels = predictor.all_levels
    patients = dict(zip(levels, counts.tolist(), strict=True))
    ranked = [[level] for level in predictor.ranked_levels]
    while len(ranked) > 1 and min(_size(group, patients) for group in ranked) < fewest:
        _join_smallest(ranked, patients, neighbours=True)
    ranked = [group for group in ranked if _size(group, patients) >= fewest]

    rest = [level for level in levels if not any(level in group for group in ranked)]
    unranked = [[level] for level in rest if patients[level] >= fewest]
    rare = [level for level in rest if 0 < patients[level] < fewest and not means_missing(level)]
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
    variable = Variable(
        **dict(predictor),
        typical=imputed,
        rare=tuple(level for level in levels if level in binned and patients[level] < fewest),
        unscored=tuple(level for level in left if not means_missing(level)),
    )
    return variable, tuple(tuple(sorted(group, key=levels.index)) for group in ranked + unranked)


def _size(group: list[str], patients: dict[str, float]) -> float:
    return sum(patients[level] for level in group)


def _join_smallest(groups: Groups, patients: dict[str, float], *, neighbours: bool) -> None:
    """Join the smallest group to the next smallest, or to the smaller of its neighbours."""
    smallest, *others = sorted(range(len(groups)), key=lambda place: _size(groups[place], patients))
    partner = next(other for other in others if not neighbours or abs(other - smallest) == 1)
    groups[min(smallest, partner)] += groups.pop(max(smallest, partner))
