"""Taking a private study's census: first each number's magnitude, and then finer counts wherever the patients are."""

import math
from collections.abc import Mapping

import numpy as np

from fedscore.arrays import Floats
from fedscore.binning.counting import Counted, Counting
from fedscore.binning.histogram import Histogram
from fedscore.binning.life_table import with_life_table
from fedscore.binning.noised_census import CountedColumn, NoisedCensus
from fedscore.binning.noised_hazards import with_hazards
from fedscore.binning.noised_histogram import PLAIN_COUNT, NoisedHistogram, whole_counts
from fedscore.binning.timeline import marked_times
from fedscore.errors import TooNoisyError
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.rounds import Procedure, ask
from fedscore.study.bins import SMALL_CELL
from fedscore.study.study import Study

_MAGNITUDE_SHARE, _COUNTING_SHARE = 0.3, 0.45
"""Of the census's allowance, for the first round and the second. The rest is for the crowded columns."""
_LIFE_TABLE_SHARE = 0.35
"""Taken off first, where the outcome has a time."""
_CROWDED_SHARES = (0.2, 0.4, 0.8, 0.9, 0.9)
"""For each further round: a column is counted again if one cell that can be split still holds this share."""
_OUTCOME_COLUMNS = 3
"""The outcome is counted as exactly as so many predictors, since every risk rests on it."""


def count_with_noise(study: Study, allowance: Allowance) -> Procedure[Counting]:
    """Take the census, in one to eight rounds."""
    declared = study.outcome
    allowed = {name: each for name, each in study.predictors.items() if name not in study.search.forbidden}
    codes = {name: len(each.all_levels) for name, each in allowed.items() if each.levels}
    ranges = {name: each.range for name, each in allowed.items() if not each.levels}
    marks = {name: each.cuts or () for name, each in allowed.items()}
    if declared.codes:
        codes[declared.column] = max(declared.codes.values()) + 1
    else:
        ranges[declared.column] = None
    for_life_table = allowance * _LIFE_TABLE_SHARE
    if declared.time:
        ranges[declared.time], marks[declared.time] = (0, math.inf), marked_times(declared)
        allowance *= 1 - _LIFE_TABLE_SHARE
    if declared.entry:
        ranges[declared.entry], marks[declared.entry] = (0, math.inf), marked_times(declared)

    histograms: dict[str, NoisedHistogram] = {}
    counting = allowance
    if ranges:
        counted = yield from _count(study, dict.fromkeys(ranges), allowance * _MAGNITUDE_SHARE)
        found = {name: NoisedHistogram.of_magnitudes(*counted[name], ranges[name]) for name in ranges}
        histograms = {name: each for name, each in found.items() if each}
        counting = allowance * _COUNTING_SHARE
    if lost := {declared.column, declared.time, declared.entry} & (ranges.keys() - histograms.keys()):
        raise TooNoisyError(f"the values of {lost.pop()!r}")

    edges = {name: np.arange(count + 1.0) for name, count in codes.items()}
    counted = yield from _refine(study, histograms, marks, counting, edges)
    patients = _patients(counted)
    left = allowance * (1 - _MAGNITUDE_SHARE - _COUNTING_SHARE)
    for share in _CROWDED_SHARES:
        crowded = {name: each for name, each in histograms.items() if each.fullest > share * each.counts[:-1].sum()}
        if not crowded:
            break
        left *= 0.5
        yield from _refine(study, crowded, marks, left, {})
        histograms |= crowded

    columns = {name: _codes(*counted[name], patients, name == declared.column) for name in codes}
    cleaned: dict[str, Histogram] = {}
    for name in ranges:
        histogram, missing = histograms[name].cleaned(patients) if name in histograms else (None, patients)
        noise = math.sqrt(np.median(histograms[name].variances)) if name in histograms else counting.sd
        columns[name] = Counted(histogram.within if histogram else np.zeros(1), missing, noise=noise)
        if histogram:
            cleaned[name] = histogram
        elif name not in allowed:
            raise TooNoisyError(f"the values of {name!r}")
    census = Counting(patients, 0, columns, cleaned)
    if declared.is_delayed or declared.is_cause_specific:
        return (yield from with_hazards(declared, census, for_life_table))
    return (yield from with_life_table(declared, census, for_life_table)) if declared.time else census


def _count(
    study: Study, edges: Mapping[str, Floats | None], allowance: Allowance
) -> Procedure[dict[str, tuple[Floats, float]]]:
    """One round: each column's noised counts, with the noise's standard deviation."""
    weights = _weights(study, list(edges))
    columns = {
        name: CountedColumn(edges=None if own is None else tuple(own[1:-1].tolist()), weight=weights[name])
        for name, own in edges.items()
    }
    query = NoisedCensus(rho=allowance.rho, columns=columns)
    counts = query.counts((yield from ask(query)).total)
    return {name: (counts[name], allowance.sd / weights[name]) for name in edges}


def _weights(study: Study, names: list[str]) -> dict[str, float]:
    shares = {name: _OUTCOME_COLUMNS if name in study.roles else 1 for name in names}
    return {name: math.sqrt(share / sum(shares.values())) for name, share in shares.items()}


def _refine(
    study: Study,
    histograms: dict[str, NoisedHistogram],
    marks: Mapping[str, tuple[float, ...]],
    allowance: Allowance,
    others: Mapping[str, Floats],
) -> Procedure[dict[str, tuple[Floats, float]]]:
    """Count the histograms again on finer edges, which changes them in place, and some other columns beside them."""
    weights = _weights(study, [*histograms, *others])
    fewest = {name: max(SMALL_CELL, PLAIN_COUNT * allowance.sd / weights[name]) for name in histograms}
    edges = {name: each.finer(fewest[name], marks.get(name, ())) for name, each in histograms.items()}
    counted = yield from _count(study, edges | dict(others), allowance)
    histograms.update({name: each.with_counts(edges[name], *counted[name]) for name, each in histograms.items()})
    return counted


def _patients(counted: Mapping[str, tuple[Floats, float]]) -> int:
    """Every column counts each patient once. A column of few cells counts them most exactly."""
    precisions = np.array([1 / (len(counts) * sd**2) for counts, sd in counted.values()])
    patients = precisions @ [counts.sum() for counts, _ in counted.values()] / precisions.sum()
    return max(round(patients), 2 * SMALL_CELL)


def _codes(counts: Floats, sd: float, patients: int, is_outcome: bool) -> Counted:
    """A column of codes. One that the noise may hide is given a patient, so that it is not taken to be absent."""
    found = whole_counts(counts[:-1] if is_outcome else counts, patients)
    may_be_hidden = is_outcome | (counts[:-1] + PLAIN_COUNT * sd >= SMALL_CELL)
    return Counted(
        np.maximum(found[: len(may_be_hidden)], may_be_hidden), 0 if is_outcome else round(found[-1]), noise=sd
    )
