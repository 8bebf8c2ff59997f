"""The differences between two scores' figures on the same patients, from noised tables."""

from dataclasses import dataclass, replace

import numpy as np

from fedscore.arrays import Floats
from fedscore.binning.noised_histogram import nearest_counts
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.rounds import Procedure
from fedscore.scores.performance import Estimate
from fedscore.validation.evidence import Fields
from fedscore.validation.findings import Rival
from fedscore.validation.private.bands import Marks
from fedscore.validation.private.bootstrap import Bootstrap, Figures, Noised, estimate
from fedscore.validation.private.net_benefit import benefit, decision_edges, with_decisions
from fedscore.validation.private.score import Measured
from fedscore.validation.private.splits import ByScore
from fedscore.validation.private.table import Measuring, Table

_FEWEST_GROUPS, _MOST_GROUPS = 3, 16
"""Of each score in the cross-table. With fewer, two like scores would seem to part more often than they do."""


@dataclass(frozen=True)
class Existing:
    """An existing score, ready to be measured beside a new one."""

    measuring: Measuring
    marks: Marks
    predicts: bool


@dataclass(frozen=True)
class _Drawn(Bootstrap):
    """Gives counts that have been drawn already."""

    drawn: Floats

    def counts(self, noised: Noised) -> Floats:
        return self.drawn


def paired_errors(first: Measuring, second: Measuring, allowance: Allowance) -> Procedure[Figures]:
    """One round, for replicates of the sampling error in each difference, from a cross-table of the two scores."""
    groups = int(np.clip(first.plan(allowance).groups, _FEWEST_GROUPS, _MOST_GROUPS))
    decisions = decision_edges(first), decision_edges(second)
    edges = [
        each.reference.edges(groups, with_decisions((), own))
        for each, own in zip((first, second), decisions, strict=True)
    ]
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

    def figures(measuring: Measuring, own: Floats, place: int) -> Figures:
        drawn = _Drawn(bootstrap.random, sampling=True, noise=False, drawn=own.reshape(len(own), -1))
        outcomes = tables[0].cells.outcomes([Noised(drawn.drawn[0], 0), *others], drawn, measuring.context.outcome)
        expected = np.broadcast_to(points[place], (len(own), *points[place].shape))
        return outcomes.figures(expected, measuring.predicted(expected)) | {
            _benefit_at(threshold): benefit(
                outcomes.observed(expected), outcomes.patients, edges[place], threshold, edge
            )
            for threshold, edge in decisions[place].items()
        }

    mine, theirs = figures(first, counts.sum(axis=1), 0), figures(second, counts.sum(axis=2), 1)
    return {name: (apart := mine[name] - theirs[name]) - apart[0] for name in mine}


def compared(first: Measured, second: Measured, paired: Figures | None, *, predict: bool) -> Fields:
    """The fields of a `Validation` that set the second score beside the first."""
    difference, benefits = _differences(first, second, paired, predict=predict), first.pooled.net_benefit()
    if predict:
        benefits = tuple(
            own.model_copy(update={"rival": other.score, "over_rival": difference.pop(_benefit_at(own.threshold))})
            for own, other in zip(benefits, second.pooled.net_benefit(), strict=True)
        )
    name, calibration = second.pooled.table.measuring.score.name, second.pooled.calibration()
    rival = Rival(name=name, external=second.performance(), calibration=calibration, difference=difference)
    return {"rival": rival, "net_benefit": benefits}


def _benefit_at(threshold: float) -> str:
    return f"net benefit at {threshold}"


def _differences(first: Measured, second: Measured, paired: Figures | None, *, predict: bool) -> dict[str, Estimate]:
    """The first score's discrimination within sites, and if both `predict` its squared error and net benefit, less the
    second's.

    Without `paired` errors, the two scores' sampling errors are taken to be independent, which overstates them.
    """

    def figures(measured: Measured) -> Figures:
        within, pooled = (
            each.only(noise=True, sampling=not paired) for each in (measured.within_site, measured.pooled.table)
        )
        name, leading = within.headline
        if pooled.outcomes.events is None:
            return {pooled.measuring.context.outcome.figure("mean_squared_error"): pooled.headline[1] ** 2}
        benefits = {_benefit_at(each): own for each, own in measured.pooled.benefits(pooled).items()}
        return {name: leading} | ({"brier": _brier(pooled), **benefits} if predict else {})

    mine, theirs = figures(first), figures(second)
    return {name: estimate(mine[name] - theirs[name] + (paired[name] if paired else 0)).coarsened() for name in mine}


def _brier(table: Table) -> Floats:
    return table.outcomes.figures(table.points, table.predicted)["brier"]
