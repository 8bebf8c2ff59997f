"""What one patient's total could be: with what is not yet known, or after a change."""

import itertools
import math
from collections.abc import Collection, Mapping
from typing import NamedTuple

import numpy as np

from fedscore.arrays import Floats
from fedscore.scores.score import Score
from fedscore.scores.structure.enumeration import (
    MOST_CASES,
    combinations,
    connected_groups,
    has_only_steps,
    representative_values,
    sum_of,
)
from fedscore.terms.grammar import digits
from fedscore.terms.intervals import Intervals

MOST_CHANGES = 3
"""Predictors that a suggested change may alter together, and still be easy to take in."""
_MOST_SETS = 2000
"""Sets of predictors that are tried for each size of change, so that one patient's answer comes at once."""
_MOST_VALUES = 2000
"""Evenly spaced values that are tried for one predictor."""
_MOST_GRID_POINTS = 5 * MOST_CASES
"""Beyond so many combinations of unknown values, the terms' own bounds are added up."""
_UNBOUNDED = 1e9
"""Stands for the ends of a predictor that has no range."""
_BEYOND_ORDINARY = 100
"""A total that is so many times what ordinary values give has come from those ends."""


class PossibleTotals(NamedTuple):
    """The lowest and the highest total, and how far each unknown predictor alone can move it."""

    low: float
    high: float
    swings: dict[str, float]

    def reaching(self, total: float | None) -> "PossibleTotals":
        """Widened to hold the total with the unknown values imputed, which a shift may put beyond any measured one."""
        return self if total is None else PossibleTotals(min(self.low, total), max(self.high, total), self.swings)


class Change(NamedTuple):
    """New values for some predictors, coded as in a cohort and in words, and the total that they lead to."""

    values: dict[str, float]
    text: str
    total: float


def possible_totals(
    score: Score, patient: Mapping[str, float], unknown: Collection[str], far: bool = True
) -> PossibleTotals:
    """The totals that unknown values allow. For a card the ends are exact; for a formula, found on a fine grid.

    A predictor that has no range runs very `far`, or else stays near its typical value.
    """
    ends, swings = np.zeros(2), dict.fromkeys(unknown, 0.0)
    for names, rows in connected_groups(score.terms, unknown):
        values = {name: _candidate_values(score, name, len(names), far) for name in names}
        # An unknown value may turn out not to have been measured, and meanwhile counts as that.
        values |= {name: np.append(values[name], np.nan) for name in score.scored_when_missing & values.keys()}
        if math.prod(map(len, values.values())) <= _MOST_GRID_POINTS:
            known = {name: [patient[name]] for row in rows for name in row.term.variables if name not in values}
            totals = sum_of(rows, score, combinations({**values, **known})).reshape([*map(len, values.values())])
            ends += np.fmin.reduce(totals, None), np.fmax.reduce(totals, None)
            for axis, name in enumerate(names):
                swings[name] = np.fmax.reduce(np.fmax.reduce(totals, axis) - np.fmin.reduce(totals, axis), None)
            continue
        for row in rows:
            bounds = np.sort(row.weight * np.array(Intervals(score.predictors).bounds(row.term)))
            ends += bounds
            swings |= {name: swings[name] + np.ptp(bounds) for name in row.term.variables & swings.keys()}
    return PossibleTotals(float(ends[0]), float(ends[1]), dict(sorted(swings.items(), key=lambda each: -each[1])))


def smallest_changes(score: Score, patient: Mapping[str, float], place: int, upward: bool) -> list[Change]:
    """The changes to as few predictors as will do that take a patient out of a band, the slightest first."""
    for count in range(1, MOST_CHANGES + 1):
        found = []
        tried = {name: _candidate_values(score, name, 3 * count - 2) for name in score.variables}
        for names in itertools.islice(itertools.combinations(score.variables, count), _MOST_SETS):
            cases = combinations({name: tried[name] if name in names else [patient[name]] for name in tried})
            totals = sum_of(score.weighted_terms, score, cases)
            places = score.band_places(np.nan_to_num(totals))
            crossed = np.flatnonzero((places > place if upward else places < place) & np.isfinite(totals))
            if len(crossed):
                steps = np.sum(
                    [_change_sizes(score, name, tried[name], patient[name], cases[name]) for name in names], 0
                )
                best = crossed[steps[crossed].argmin()]
                values = {name: float(cases[name][best]) for name in names}
                text = " and ".join(_words(score, name, value, patient[name]) for name, value in values.items())
                found.append((steps[best], Change(values, text, float(totals[best]))))
        if found:
            return [change for _, change in sorted(found, key=lambda each: each[0])]
    return []


def _candidate_values(score: Score, name: str, among: int, far: bool = False) -> Floats:
    """Values to try for a predictor that is varied together with `among` in all."""
    declared, terms = score.predictors[name], [row.term for row in score.terms]
    telling = representative_values(terms, name, declared)
    if declared.levels or has_only_steps(terms, name):
        return telling
    centre = float(declared.typical or 0)
    low, high = declared.fitted or declared.range or (min(0, 3 * centre - 1), max(1, 3 * centre))
    count = min(_MOST_VALUES, MOST_CASES ** (1 / among))
    decimals = -math.ceil(math.log10((high - low or 1) / count))
    spaced = np.linspace(low, high, max(3, int(count))).round(min(0, decimals) if declared.whole else decimals + 1)
    values = np.concatenate([spaced, [low, high], telling[1::3]]).clip(low, high)
    return np.unique([-_UNBOUNDED, *values, _UNBOUNDED] if far and not (declared.fitted or declared.range) else values)


def _change_sizes(score: Score, name: str, tried: Floats, now: float, new: Floats) -> Floats:
    """How large a change is, as a share of the values that were tried. Levels have no order, so each is as far."""
    if score.predictors[name].levels or math.isnan(now):
        return np.ones(len(new))
    return np.asarray(np.abs(new - now) / (np.ptp(np.append(tried, now)) or 1))


def _words(score: Score, name: str, value: float, now: float) -> str:
    levels, name = score.predictors[name].all_levels, score.predictors[name].label or name
    if levels:
        return f"{name} {levels[int(value)]}"
    near = float(f"{value:.12g}") if abs(value) > 1e-300 else 0.0
    if near != value:
        return f"{name} {'under' if value < near else 'over'} {digits(near)}"
    return f"{name} {'at' if math.isnan(now) else 'up to' if value > now else 'down to'} {digits(value)}"


def largest_bounded(score: Score, unknown: Collection[str]) -> float:
    """The size beyond which a total is reached only by letting an unknown predictor run without limit."""
    if all(score.predictors[name].fitted or score.predictors[name].levels for name in unknown):
        return math.inf
    ordinary = np.abs(possible_totals(score, {}, score.variables, far=False)[:2])
    return _BEYOND_ORDINARY * (1 / abs(score.scale or 1) + float(ordinary[np.isfinite(ordinary)].sum()))
