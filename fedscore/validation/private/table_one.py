"""Table 1 of a private study: all patients from the census, and by outcome as many predictors as the noise allows."""

import math
from collections.abc import Sequence

import numpy as np

from fedscore.arrays import Floats
from fedscore.binning.noised_histogram import nearest_counts
from fedscore.federation.context import StudyContext
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.rounds import Procedure, ask, together
from fedscore.fitting.design import designs_of
from fedscore.scores.score import Score
from fedscore.validation.findings import Characteristic, Group, Summary, TableOne
from fedscore.validation.outcome_split import OutcomeSplit
from fedscore.validation.private.cells.halves import Halves
from fedscore.validation.private.columns import column_split, shown_strata
from fedscore.validation.private.planning import deciding_patients
from fedscore.validation.private.population import class_weights
from fedscore.validation.private.query import NoisedTable
from fedscore.validation.subgroups import Strata, thirds
from fedscore.validation.table_one import ALL, decimals, described_predictors, rounded_shares

_MOST_NOISE = 0.06
"""A cell's noise, as a share of the smaller column's patients. With more, the two columns cannot be told apart."""
_LEAST_SHARE = 0.03
"""Of the patients, that a line of the table must hold."""


def clear_characteristics(context: StudyContext, score: Score, allowance: Allowance) -> list[Strata]:
    """The levels, or a number's thirds, of the first predictors: as many as would stand out from the noise."""
    binned = context.binning.predictors
    smaller = min(deciding_patients(context), context.binning.patients / 2)
    count = int((_MOST_NOISE * smaller / max(allowance.sd, 1e-3)) ** 2)
    names = (name for name in described_predictors(context, score) if name in binned)
    found = (shown_strata(context, score, name, thirds(binned[name]), _LEAST_SHARE) for name in names)
    return [strata for strata in found if len(strata.measured) > 1][:count]


def by_outcome(
    context: StudyContext, score: Score, allowance: Allowance, clear: Sequence[Strata]
) -> Procedure[list[tuple[Strata, Floats]]]:
    """One round, for each predictor's noised patients: a line for each side of the outcome, an entry a stratum."""
    constant = score.model_copy(update={"terms": (), "predictors": {}, "intercept": context.outcome.centre})
    each, cells = allowance * (1 / max(len(clear), 1)), Halves(split=OutcomeSplit.of(context.outcome))
    queries = [NoisedTable(rho=each.rho, score=constant, groups=column_split(own), cells=cells) for own in clear]
    totals = yield from together(map(ask, queries))
    read = (query.read(own.total, each.sd)[0][0].sums for query, own in zip(queries, totals, strict=True))
    return [(strata, sums.reshape(-1, 2).T) for strata, sums in zip(clear, read, strict=True)]


def private_table_one(
    context: StudyContext, score: Score, allowance: Allowance, tables: Sequence[tuple[Strata, Floats]], overall: Group
) -> TableOne:
    """The table, whose columns add up to the `overall` counts. Shares are among the patients who have a value."""
    binned, counted = context.binning.predictors, {strata.name: (strata, counts) for strata, counts in tables}
    # A private case-control study's census is of the sample, and says nothing of the population.
    rows, from_census = [], not context.binning.control_weight
    for name in (name for name in described_predictors(context, score) if name in binned):
        spread, groups = binned[name].spread, binned[name].groups
        summary = _quartiles(context, name) if from_census and not groups else Summary()
        if name in counted:
            strata, counts = counted[name]
            levels, sides = strata.labels[: len(strata.measured)], counts[:, : len(strata.measured)]
            everyone = (class_weights(context.binning)[:, None] * sides).sum(axis=0)
            apart = [Summary(shares=_shares(side)) for side in sides]
        elif not from_census:
            continue
        else:
            by_level = dict(zip(binned[name].variable.all_levels, spread.counts, strict=False))
            levels, apart = list(map(", ".join, groups)), [Summary()] * (2 * bool(tables))
            everyone = np.array([sum(by_level[level] for level in group) for group in groups], float)
        columns = summary.model_copy(update={"shares": _shares(everyone)}), *apart
        rows.append(Characteristic(name=name, levels=tuple(levels), columns=columns))
    if not tables:
        return TableOne(columns=(ALL,), patients=(overall.patients,), rows=tuple(rows))
    sizes = np.sum([counts.sum(axis=1) for _, counts in tables], axis=0).clip(1e-9)
    second = round(overall.patients * sizes[1] / sizes.sum()) if overall.events is None else overall.events
    patients = overall.patients, overall.patients - second, second
    noise = allowance.sd * math.sqrt(len(tables)) / max(min(patients), 1)
    labels = OutcomeSplit.of(context.outcome).labels(context.outcome)
    return TableOne(columns=(ALL, *labels), patients=patients, rows=tuple(rows), noise=round(noise, 4))


def _quartiles(context: StudyContext, name: str) -> Summary:
    places = decimals(context.binning.predictors[name].spread) - 1
    values = np.nanquantile(designs_of(context).synthetic[name], [0.25, 0.5, 0.75], method="nearest")
    return Summary(quartiles=tuple(values.round(max(places, 0)).tolist()))


def _shares(counts: Floats) -> tuple[float | None, ...]:
    total = counts.sum()
    return rounded_shares((nearest_counts(counts, total) / total).round(3) if total > 0 else np.nan * counts)
