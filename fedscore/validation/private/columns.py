"""Figures by one predictor, from noised tables: the score in subgroups, and the outcome's profile."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fedscore.binning.assignment import assign_bins, bin_count
from fedscore.binning.noised_histogram import PLAIN_COUNT
from fedscore.federation.context import StudyContext
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.rounds import Procedure, together
from fedscore.fitting.design import designs_of
from fedscore.scores.score import Score
from fedscore.validation.evidence import MOST_PROFILES
from fedscore.validation.findings import Profile, Stratum
from fedscore.validation.grouping import runs
from fedscore.validation.loess import smooth_curve
from fedscore.validation.missing_values import GAP_LABELS, missing_shares
from fedscore.validation.private.reference import POINTS, Reference
from fedscore.validation.private.splits import AnySplit, ByColumn, ByGaps
from fedscore.validation.private.table import Measuring
from fedscore.validation.strata.measuring import LEVELS
from fedscore.validation.strata.splits import bins_of
from fedscore.validation.subgroups import Strata, thirds

_CLEAR_SUBGROUP, _CLEAR_BIN = 6.0, 8.0
"""The `clarity` that a subgroup needs for its figures, and a bin of a profile for its mean outcome."""
_CLEAR_GAPS = 3.0
"""That which the patients with gaps need, for whom the level of the predictions is what matters."""
_PLAIN_GAPS = 0.2
"""A share of missing values that noise in the census would hardly give."""
_MOST_BINS = 10
"""Of a profile."""


def clear_subgroups(measuring: Measuring, allowance: Allowance) -> list[Strata]:
    """Those of the study's subgroups that have two strata which would stand out from the noise."""
    context, named = measuring.context, measuring.context.study.subgroups
    least = _CLEAR_SUBGROUP / measuring.clarity(allowance * (1 / max(len(named), 1)))
    found = (_strata(context, name, cuts or thirds(bins_of(context, name)), least) for name, cuts in named.items())
    return [strata for strata in found if len(strata.bins) > 1 and least < 0.5]


def subgroups(
    measuring: Measuring, allowance: Allowance, clear: Sequence[Strata]
) -> Procedure[dict[str, tuple[Stratum, ...]]]:
    """The score's figures in each of the study's subgroups; none in those that are not `clear`."""
    found = yield from together(
        _subgroup(measuring, allowance * (1 / len(clear)), column_split(strata), strata.labels) for strata in clear
    )
    measured = {strata.name: own for strata, own in zip(clear, found, strict=True)}
    return {name: measured.get(name, ()) for name in measuring.context.study.subgroups}


def clear_profiles(measuring: Measuring, allowance: Allowance) -> list[Strata]:
    """The bins of the score's first variables, as many as could each have three that stand out from the noise."""
    context, binned = measuring.context, measuring.context.binning.predictors
    count = int(min((measuring.clarity(allowance) / (3 * _CLEAR_BIN)) ** 2, MOST_PROFILES))
    names = [name for name in measuring.score.variables if name in binned][:count]
    least = max(_CLEAR_BIN / measuring.clarity(allowance * (1 / max(len(names), 1))), 1 / _MOST_BINS)
    found = (shown_strata(context, measuring.score, name, binned[name].cuts, least) for name in names)
    return [strata for strata in found if len(strata.bins) > 1]


def shown_strata(context: StudyContext, score: Score, name: str, cuts: tuple[float, ...], least: float) -> Strata:
    """A category's bins as a card's rows gather them; or else runs of bins with this share of the patients each."""
    binned = context.binning.predictors[name]
    tests = [
        part.levels for each in score.terms for part in each.term.walk() if part.op == "level" and part.name == name
    ]
    alike: dict[tuple[bool, ...], list[int]] = {}
    for place, group in enumerate(binned.groups if score.has_points and tests else ()):
        alike.setdefault(tuple(group[0] in levels for levels in tests), []).append(place)
    return _strata(context, name, cuts, least, list(alike.values()))


def profiles(measuring: Measuring, allowance: Allowance, clear: Sequence[Strata]) -> Procedure[tuple[Profile, ...]]:
    """The outcome against each of these variables."""
    centre = measuring.context.outcome.centre
    constant = measuring.score.model_copy(update={"terms": (), "predictors": {}, "intercept": centre})
    unscored = replace(measuring, score=constant, reference=Reference(np.zeros(1), 1))
    return tuple((yield from together(_profile(unscored, allowance * (1 / len(clear)), strata) for strata in clear)))


def clear_gaps(measuring: Measuring, allowance: Allowance) -> bool:
    """Whether the patients who lack some of the score's variables, and the others, would stand out from the noise."""
    shares = np.array([0, *missing_shares(measuring.context.binning, measuring.score).values()])
    # Gaps tend to come together, so the truth lies between their being independent and their being nested.
    lacking = (1 - np.prod(1 - shares) + shares.max()) / 2
    return bool(min(lacking, 1 - lacking) * measuring.clarity(allowance) > _CLEAR_GAPS)


def by_missing(measuring: Measuring, allowance: Allowance, clear: bool) -> Procedure[tuple[Stratum, ...] | None]:
    """The score's figures in those two groups; none unless they are `clear`, and None if nothing is plainly missing."""
    binning = measuring.context.binning
    shares = missing_shares(binning, measuring.score)
    if not clear:
        return (
            () if any(binning.predictors[name].gaps or share > _PLAIN_GAPS for name, share in shares.items()) else None
        )
    return (yield from _subgroup(measuring, allowance, ByGaps(names=tuple(measuring.score.variables)), GAP_LABELS))


def _subgroup(
    measuring: Measuring, allowance: Allowance, split: AnySplit, labels: Sequence[str]
) -> Procedure[tuple[Stratum, ...]]:
    found = []
    tables = yield from replace(measuring, strata=split).ranked(allowance)
    for label, table in zip(labels, tables, strict=True):
        counts = table.noised[0]
        if table.patients > PLAIN_COUNT * counts.sd * math.sqrt(len(counts.sums)):
            figures, group = table.figures(), table.group(label, range(len(table.expected)))
            shown = next(iter(figures)), *LEVELS, "calibration_slope"
            own = {figure: figures[figure] for figure in shown if figure in figures}
            found.append(Stratum(label=label, patients=group.patients, events=group.events, figures=own))
    return tuple(found) if found[1:] else ()


def _profile(measuring: Measuring, allowance: Allowance, strata: Strata) -> Procedure[Profile]:
    name, binned, split = strata.name, strata.binned, column_split(strata)
    (table,) = yield from measuring.tables(allowance, split, np.zeros((split.count, POINTS)))
    groups = [table.group(label, [place]) for place, label in enumerate(strata.labels)]
    profile = Profile(name=name, labels=tuple(strata.labels), observed=tuple(each.observed for each in groups))
    if binned.groups:
        return profile
    values = designs_of(measuring.context).synthetic[name]
    values = values[~np.isnan(values)]
    stratum = np.take(split.into, assign_bins(binned, values))
    places = (np.bincount(stratum, values) / np.bincount(stratum)).round(
        2 - math.floor(math.log10(binned.spread.scale or 1))
    )
    means, patients = np.array([(each.observed.value, each.patients) for each in groups[: len(places)]], float).T
    curve = smooth_curve(places, means, patients.clip(1)) if np.isfinite(means).all() else ()
    return profile.model_copy(update={"places": tuple(places.tolist()), "curve": curve})


def _strata(
    context: StudyContext, name: str, cuts: tuple[float, ...], least: float, given: Sequence[list[int]] = ()
) -> Strata:
    """The `given` runs of a predictor's bins, or else runs that each hold this share of the patients."""
    binned = bins_of(context, name)
    count = bin_count(binned, cuts)
    strata = Strata(name, binned, cuts, [[each] for each in range(count + 1)])
    if name not in context.binning.predictors:
        return strata
    values = designs_of(context).synthetic[name]
    shares = np.bincount(assign_bins(binned, values[~np.isnan(values)], cuts), minlength=count) / len(values)
    return strata.within(list(given) or runs(shares, least) or [list(range(count))], np.isnan(values).mean() >= least)


def column_split(strata: Strata) -> ByColumn:
    """The strata as a noised table holds them."""
    *into, missing = strata.split.into
    if not strata.binned.groups:
        return ByColumn(name=strata.name, cuts=strata.cuts, into=(*into, missing))
    codes = np.arange(len(strata.binned.variable.all_levels), dtype=float)
    by_code = np.take(into, assign_bins(strata.binned, codes)).tolist()
    return ByColumn(name=strata.name, cuts=tuple(codes[1:].tolist()), into=(*by_code, missing))
