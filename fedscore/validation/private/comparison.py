"""The differences between two scores' figures on the same patients, from noised tables."""

from dataclasses import dataclass, replace

import numpy as np

from fedscore.arrays import Floats
from fedscore.binning.noised_histogram import nearest_counts
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.rounds import Procedure
from fedscore.scores.performance import Estimate
from fedscore.validation.private.bootstrap import Bootstrap, Figures, Noised, estimate
from fedscore.validation.private.score import Measured
from fedscore.validation.private.splits import ByScore
from fedscore.validation.private.table import Measuring, Table

_FEWEST_GROUPS, _MOST_GROUPS = 3, 16
"""Of each score in the cross-table. With fewer, two like scores would seem to part more often than they do."""


@dataclass(frozen=True)
class _Drawn(Bootstrap):
    """Gives counts that have been drawn already."""

    drawn: Floats

    def counts(self, noised: Noised) -> Floats:
        return self.drawn


def paired_errors(first: Measuring, second: Measuring, allowance: Allowance) -> Procedure[Figures]:
    """One round, for replicates of the sampling error in each difference, from a cross-table of the two scores."""
    groups = int(np.clip(first.plan(allowance).groups, _FEWEST_GROUPS, _MOST_GROUPS))
    edges = first.reference.edges(groups), second.reference.edges(groups)
    points = first.reference.points(edges[0]), second.reference.points(edges[1])
    crossed = replace(first, strata=ByScore(edges=edges[1], score=second.score))
    tables = yield from crossed.tables(allowance, ByScore(edges=edges[0]), points[0])
    noised = np.concatenate([table.noised[0].sums for table in tables])
    bootstrap = Bootstrap(np.random.default_rng(0), sampling=True, noise=False)
    counts = bootstrap.counts(Noised(nearest_counts(noised, noised.sum()), 0))
    counts = counts.reshape(len(counts), len(points[1]), len(points[0]), -1)
    others = [
        Noised(np.sum([each.sums for each in own], axis=0), own[0].sd)
        for own in zip(*(t.noised[1:-1] for t in tables), strict=True)
    ]

    def figures(measuring: Measuring, own: Floats, expected: Floats) -> Figures:
        drawn = _Drawn(bootstrap.random, sampling=True, noise=False, drawn=own.reshape(len(own), -1))
        outcomes = tables[0].cells.outcomes([Noised(drawn.drawn[0], 0), *others], drawn, measuring.context.outcome)
        expected = np.broadcast_to(expected, (len(own), *expected.shape))
        return outcomes.figures(expected, measuring.predicted(expected))

    mine, theirs = figures(first, counts.sum(axis=1), points[0]), figures(second, counts.sum(axis=2), points[1])
    return {name: (apart := mine[name] - theirs[name]) - apart[0] for name in mine}


def differences(first: Measured, second: Measured, paired: Figures | None, *, predict: bool) -> dict[str, Estimate]:
    """The first score's discrimination within sites, and its squared error if both `predict`, less the second's.

    Without `paired` errors, the two scores' sampling errors are taken to be independent, which overstates them.
    """

    def compared(measured: Measured) -> Figures:
        within, pooled = (
            each.only(noise=True, sampling=not paired) for each in (measured.within_site, measured.pooled.table)
        )
        name, leading = within.headline
        if pooled.outcomes.events is None:
            return {pooled.measuring.context.outcome.figure("mean_squared_error"): pooled.headline[1] ** 2}
        return {name: leading} | ({"brier": _brier(pooled)} if predict else {})

    mine, theirs = compared(first), compared(second)
    return {name: estimate(mine[name] - theirs[name] + (paired[name] if paired else 0)).coarsened() for name in mine}


def _brier(table: Table) -> Floats:
    return table.outcomes.figures(table.points, table.predicted)["brier"]
