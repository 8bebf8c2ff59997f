"""Figures by one predictor, from noised tables: the score in subgroups, and the outcome's profile."""

import math
from dataclasses import replace

import numpy as np

from fedscore.binning.assignment import assign_bins, bin_count
from fedscore.federation.context import StudyContext
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.rounds import Procedure, together
from fedscore.fitting.design import designs_of
from fedscore.validation.evidence import MOST_PROFILES
from fedscore.validation.findings import Profile, Stratum
from fedscore.validation.grouping import runs
from fedscore.validation.loess import smooth_curve
from fedscore.validation.private.reference import POINTS, Reference
from fedscore.validation.private.splits import ByColumn
from fedscore.validation.private.table import Measuring
from fedscore.validation.strata.measuring import LEVELS
from fedscore.validation.strata.splits import bins_of
from fedscore.validation.subgroups import Strata, thirds

_CLEAR_SUBGROUP, _CLEAR_BIN = 6.0, 8.0
"""The `clarity` that a subgroup needs for its figures, and a bin of a profile for its mean outcome."""
_MOST_BINS = 10
"""Of a profile."""
_PLAIN_COUNT = 3.0
"""Standard deviations of noise from which a subgroup is taken to hold patients."""


def can_show_subgroups(measuring: Measuring, allowance: Allowance) -> bool:
    """Whether the study names any, and two of a size would stand out from the noise."""
    names = measuring.context.study.subgroups
    return bool(names) and measuring.clarity(allowance * (1 / len(names))) >= 2 * _CLEAR_SUBGROUP


def subgroups(measuring: Measuring, allowance: Allowance) -> Procedure[dict[str, tuple[Stratum, ...]]]:
    """The score's figures in each of the study's subgroups."""
    names = list(measuring.context.study.subgroups)
    found = yield from together(_subgroup(measuring, allowance * (1 / len(names)), name) for name in names)
    return dict(zip(names, found, strict=True))


def profiled(measuring: Measuring, allowance: Allowance) -> list[str]:
    """The first of the score's variables, as many as can each have a profile of three bins."""
    names = [name for name in measuring.score.variables if name in measuring.context.binning.predictors]
    return names[: int(min((measuring.clarity(allowance) / (3 * _CLEAR_BIN)) ** 2, MOST_PROFILES))]


def profiles(measuring: Measuring, allowance: Allowance) -> Procedure[tuple[Profile, ...]]:
    """The outcome against each `profiled` variable."""
    names, outcome = profiled(measuring, allowance), measuring.context.outcome
    constant = measuring.score.model_copy(update={"terms": (), "predictors": {}, "intercept": outcome.centre})
    unscored = replace(measuring, score=constant, reference=Reference(np.zeros(1), 1))
    found = yield from together(_profile(unscored, allowance * (1 / len(names)), name) for name in names)
    return tuple(filter(None, found))


def _subgroup(measuring: Measuring, allowance: Allowance, name: str) -> Procedure[tuple[Stratum, ...]]:
    context = measuring.context
    cuts = context.study.subgroups[name] or thirds(bins_of(context, name))
    strata = _strata(context, name, cuts, _CLEAR_SUBGROUP / measuring.clarity(allowance))
    if len(strata.bins) < 2:
        return ()
    found = []
    tables = yield from replace(measuring, strata=_split(strata)).ranked(allowance)
    for label, table in zip(strata.labels, tables, strict=True):
        counts = table.noised[0]
        if table.patients > _PLAIN_COUNT * counts.sd * math.sqrt(len(counts.sums)):
            figures, group = table.figures(), table.group(label, range(len(table.expected)))
            shown = next(iter(figures)), *LEVELS, "calibration_slope"
            own = {figure: figures[figure] for figure in shown if figure in figures}
            found.append(Stratum(label=label, patients=group.patients, events=group.events, figures=own))
    return tuple(found) if found[1:] else ()


def _profile(measuring: Measuring, allowance: Allowance, name: str) -> Procedure[Profile | None]:
    context, binned = measuring.context, measuring.context.binning.predictors[name]
    strata = _strata(context, name, binned.cuts, max(_CLEAR_BIN / measuring.clarity(allowance), 1 / _MOST_BINS))
    if len(strata.bins) < 2:
        return None
    split = _split(strata)
    (table,) = yield from measuring.tables(allowance, split, np.zeros((split.count, POINTS)))
    groups = [table.group(label, [place]) for place, label in enumerate(strata.labels)]
    profile = Profile(name=name, labels=tuple(strata.labels), observed=tuple(each.observed for each in groups))
    if binned.groups:
        return profile
    values = designs_of(context).synthetic[name]
    values = values[~np.isnan(values)]
    stratum = np.take(split.into, assign_bins(binned, values))
    places = (np.bincount(stratum, values) / np.bincount(stratum)).round(
        2 - math.floor(math.log10(binned.spread.scale or 1))
    )
    means, patients = np.array([(each.observed.value, each.patients) for each in groups[: len(places)]], float).T
    curve = smooth_curve(places, means, patients.clip(1)) if np.isfinite(means).all() else ()
    return profile.model_copy(update={"places": tuple(places.tolist()), "curve": curve})


def _strata(context: StudyContext, name: str, cuts: tuple[float, ...], least: float) -> Strata:
    """Runs of a predictor's bins that each hold this share of the patients, as far as the binning tells."""
    binned = bins_of(context, name)
    count = bin_count(binned, cuts)
    strata = Strata(name, binned, cuts, [[each] for each in range(count + 1)])
    if name not in context.binning.predictors:
        return strata
    values = designs_of(context).synthetic[name]
    shares = np.bincount(assign_bins(binned, values[~np.isnan(values)], cuts), minlength=count) / len(values)
    return strata.within(runs(shares, least) or [list(range(count))], np.isnan(values).mean() >= least)


def _split(strata: Strata) -> ByColumn:
    *into, missing = strata.split.into
    if not strata.binned.groups:
        return ByColumn(name=strata.name, cuts=strata.cuts, into=(*into, missing))
    codes = np.arange(len(strata.binned.variable.all_levels), dtype=float)
    by_code = np.take(into, assign_bins(strata.binned, codes)).tolist()
    return ByColumn(name=strata.name, cuts=tuple(codes[1:].tolist()), into=(*by_code, missing))
