"""Table 1: each predictor's mean and standard deviation, or its levels' shares, by outcome and by site."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fedscore.arrays import Flags, Floats, Integers
from fedscore.errors import RefusalError
from fedscore.federation.context import StudyContext
from fedscore.federation.query import Demands, Query
from fedscore.federation.rounds import Procedure, ask, together
from fedscore.federation.site import Site
from fedscore.scores.score import Score
from fedscore.study.bins import SMALL_CELL, BinCounts
from fedscore.terms.grammar import significant
from fedscore.validation.findings import Characteristic, Summary, TableOne
from fedscore.validation.outcome_split import OutcomeSplit
from fedscore.validation.sites import slot_label
from fedscore.validation.strata.splits import BySite

ALL = "all"
_MOST_PREDICTORS = 100
"""So that a study of thousands leaves the table readable, and its sums few."""
SHARE_FIGURES = 2
"""More would give exact counts, which might differ from those of another table by a few patients."""


class CharacteristicTotals(NamedTuple):
    """A line for each column of the table. Entries are for each number, or each group of a category's levels."""

    patients: Floats
    measured: Floats
    """The patients who have a value, or who are in the group."""
    weight: Floats
    """Their sampling weights."""
    values: Floats
    """Of a number, in standard units."""
    squares: Floats


class CharacteristicSums(Query[CharacteristicTotals]):
    """For Table 1, by outcome or by site: the patients in each group of levels, and each number's sum and squares."""

    name = "characteristics"
    Answer = CharacteristicTotals

    names: tuple[str, ...]
    sites: BySite | None = None
    """Without them, the patients are split by outcome."""

    def answer(self, site: Site) -> CharacteristicTotals:
        context, cohort, count = site.context, site.cohort, self.sites.count if self.sites else 2
        # A review's further search may leave out a category that the approved study does not forbid.
        categories = {name for name, each in context.study.predictors.items() if each.levels}
        if not set(self.names) <= categories | context.binning.predictors.keys():
            raise RefusalError("Table 1 holds only the agreed predictors, and categories")
        slot = self.sites.slot(site) if self.sites else 0
        column = np.full(len(cohort), slot) if self.sites else 1 * OutcomeSplit.of(context.outcome).holds(cohort)
        fewest = SMALL_CELL if self.sites and len(self.sites.slots[slot]) == 1 else 0
        sums: list[Floats] = [np.zeros((4, count, 0))]
        for name in self.names:
            known = ~np.isnan(cohort.columns[name])
            rows = np.flatnonzero(known & (known.sum() >= fewest))
            entry, entries, values = _entries(context, name, cohort.columns[name][rows])
            weights, cell = site.weights[rows], column[rows] * entries + entry
            summed = None, weights, weights * values, weights * values**2
            sums.append(
                np.array([np.bincount(cell, each, count * entries) for each in summed], float).reshape(4, count, -1)
            )
        return CharacteristicTotals(np.bincount(column, minlength=count) * 1.0, *np.concatenate(sums, axis=2))

    def demands(self) -> Demands:
        return Demands(site_level=self.sites is not None)


def _describable(context: StudyContext) -> list[str]:
    """The predictors that were binned, and forbidden categories. A forbidden number has no agreed scale."""
    binned, forbidden = context.binning.predictors, context.study.search.forbidden
    return [
        name for name, each in context.study.predictors.items() if name in binned or (each.levels and name in forbidden)
    ]


def described_predictors(context: StudyContext, score: Score) -> list[str]:
    """The predictors of Table 1: the score's, and then the others."""
    return sorted(_describable(context), key=lambda name: name not in score.variables)[:_MOST_PREDICTORS]


def _groups(context: StudyContext, name: str) -> tuple[tuple[str, ...], ...]:
    if name in context.binning.predictors:
        return context.binning.predictors[name].groups
    return tuple((level,) for level in context.study.predictors[name].all_levels)


def _entries(context: StudyContext, name: str, values: Floats) -> tuple[Integers, int, Floats]:
    """Each value's entry, the predictor's number of entries, and a number's values in standard units."""
    if groups := _groups(context, name):
        group_of = {level: place for place, group in enumerate(groups) for level in group}
        by_code = np.array([group_of[level] for level in context.study.predictors[name].all_levels])
        return by_code[values.astype(np.intp)], len(groups), 0 * values
    spread = context.binning.predictors[name].spread
    return np.zeros(len(values), np.intp), 1, (values - spread.centre) / (spread.scale or 1)


def table_one(context: StudyContext, score: Score, slots: BySite | None) -> Procedure[dict[str, TableOne | None]]:
    """One round, for the fields of a `Validation`: the table by outcome, and by site if there are slots."""
    names = tuple(described_predictors(context, score))
    asking = (ask(CharacteristicSums(names=names, sites=each)) for each in dict.fromkeys([None, slots]))
    by_outcome, *by_site = yield from together(asking)
    if by_outcome.patients.sum().round() < SMALL_CELL:
        return {}
    labels = (
        OutcomeSplit.of(context.outcome).labels(context.outcome)
        if by_outcome.patients.min().round() >= SMALL_CELL
        else ()
    )
    everyone = _table(context, names, [ALL], CharacteristicTotals._make(each.sum(axis=0)[None] for each in by_outcome))
    if labels:
        apart = _table(context, names, labels, by_outcome)
        rows = (
            one.model_copy(update={"columns": one.columns + two.columns})
            for one, two in zip(everyone.rows, apart.rows, strict=True)
        )
        everyone = TableOne(
            columns=everyone.columns + apart.columns, patients=everyone.patients + apart.patients, rows=tuple(rows)
        )
    sites = _table(context, names, list(map(slot_label, slots.slots)), by_site[0]) if slots else None
    return {"table_1": everyone, "table_1_by_site": sites}


def _table(
    context: StudyContext, names: Sequence[str], labels: Sequence[str], totals: CharacteristicTotals
) -> TableOne:
    rows, start, patients = [], 0, totals.patients.round()
    for name in names:
        groups = _groups(context, name)
        span = slice(start, start := start + (len(groups) or 1))
        counts, (weight, values, squares) = totals.measured[:, span].round(), (each[:, span] for each in totals[2:])
        measured = counts.sum(axis=1)
        if groups:
            shares = np.where(withheld(counts), np.nan, weight / weight.sum(axis=1, keepdims=True).clip(1e-9))
            summaries = [Summary(shares=rounded_shares(own)) for own in shares]
        else:
            spread = context.binning.predictors[name].spread
            summaries = [_moments(spread, *own) for own in np.hstack([counts, weight, values, squares])]
        columns = (
            each.model_copy(update={"missing": _missing(*own)})
            for each, *own in zip(summaries, patients, measured, strict=True)
        )
        rows.append(Characteristic(name=name, levels=tuple(map(", ".join, groups)), columns=tuple(columns)))
    return TableOne(columns=tuple(labels), patients=tuple(patients.astype(int).tolist()), rows=tuple(rows))


def _moments(spread: BinCounts, count: float, weight: float, total: float, squares: float) -> Summary:
    if count < SMALL_CELL:
        return Summary()
    mean, scale = total / weight, spread.scale or 1
    sd = scale * math.sqrt(max(squares / weight - mean**2, 0) * count / (count - 1))
    return Summary(mean=round(spread.centre + scale * mean, decimals(spread)), sd=round(sd, decimals(spread)))


def decimals(spread: BinCounts) -> int:
    """How many a number's summary has: up to the third figure of its standard deviation in all patients."""
    return max(2 - math.floor(math.log10(spread.scale or 1)), 0)


def rounded_shares(shares: Floats) -> tuple[float | None, ...]:
    """Shares as they are shown, with None for NaN."""
    return tuple(None if math.isnan(each) else significant(each, SHARE_FIGURES) for each in shares.tolist())


def _missing(patients: float, measured: float) -> float:
    """The share, from the smaller count rounded to tens."""
    fewer = min(measured, patients - measured)
    fewer = round(fewer, -1) * (fewer >= SMALL_CELL)
    return significant((fewer if measured > patients / 2 else patients - fewer) / patients, SHARE_FIGURES)


def withheld(counts: Floats) -> Flags:
    """The cells under ten, and as many more as keep those from following from the total of a row or a column."""
    hidden = counts < SMALL_CELL
    lines = [(counts[place], hidden[place]) for place in range(len(counts))]
    lines += [(counts[:, place], hidden[:, place]) for place in range(counts.shape[1])]
    # A column with no measured value is plainly all zeros, and so hides nothing.
    empty = np.broadcast_to(counts.sum(axis=1, keepdims=True) == 0, counts.shape)
    usable = [*~empty, *~empty.T]

    def gives_away(own: Floats, flags: Flags) -> bool:
        return bool(flags.any() and not flags.all() and (flags.sum() < 2 or own[flags].sum() < SMALL_CELL))

    while open_lines := [
        (own, flags) for (own, flags), use in zip(lines, usable, strict=True) if gives_away(own[use], flags[use])
    ]:
        own, flags = open_lines[0]
        flags[np.where(flags, np.inf, own).argmin()] = True
    return hidden
