"""Asking for a score's noised tables, and reading their figures."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fedscore.arrays import Floats
from fedscore.federation.context import StudyContext
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.privacy.bounded import HELD_OUT_ONE_IN, Part
from fedscore.federation.rounds import Procedure, ask
from fedscore.scores.performance import Estimate
from fedscore.scores.score import Score
from fedscore.validation.findings import Group
from fedscore.validation.private.bootstrap import Bootstrap, Noised, estimates, ratio, shrunk_mean
from fedscore.validation.private.cells.cells import MeasuringCells, Outcomes
from fedscore.validation.private.planning import Plan, deciding_patients, plan_table
from fedscore.validation.private.population import class_weights
from fedscore.validation.private.query import NoisedTable, SiteAdjustment
from fedscore.validation.private.reference import Reference
from fedscore.validation.private.splits import AnySplit, ByScore

_PART_SHARES = {"all": 1, "training": 1 - 1 / HELD_OUT_ONE_IN, "held-out": 1 / HELD_OUT_ONE_IN}
_CENTRE_PRIOR, _LEAST_CENTRE_PRIOR = 0.8, 0.05
"""How far a group's mean prediction may be from the reference's: in its own spread, and at least in its reach."""
_LEAST_OUTER_REACH = 1.5
"""In standard deviations of all predictions. An outer group reaches further the less its noise matters."""
_OUTER_STRETCH = 0.5, 2.0
"""The limits within which an outer group's spread follows the distance of its mean from its edge."""
_FELT_NOISE = 1.0
"""With noise of a patient or more in each cell, a figure with a wide interval is given to fewer decimals."""


@dataclass(frozen=True)
class Measuring:
    """A score on some part of the patients, with what it is expected to predict for them."""

    context: StudyContext
    score: Score
    reference: Reference
    part: Part
    adjustment: SiteAdjustment | None = None
    strata: AnySplit = ByScore()  # noqa: RUF009

    @property
    def share(self) -> float:
        """Of all patients, in one stratum."""
        return _PART_SHARES[self.part] / self.strata.count

    def clarity(self, allowance: Allowance) -> float:
        """The patients on whom precision rests, in units of the noise in one cell."""
        return self.share * deciding_patients(self.context) / max(allowance.sd, 1e-6)

    def predicted(self, eta: Floats) -> Floats:
        """What the score predicts at these linear predictors, both in standard units."""
        outcome = self.context.outcome
        return outcome.standardised(outcome.predicted(self.score.link, eta))

    def plan(self, allowance: Allowance) -> Plan:
        """How fine its table may be."""
        return plan_table(self.context, self.share, allowance.sd, self.reference.residual_scale)

    def tables(self, allowance: Allowance, groups: AnySplit, points: Floats) -> Procedure[list["Table"]]:
        """One round, for a table in each stratum. `points` are the linear predictors expected in each group."""
        cells, reaches = self.plan(allowance).cells, self._reaches(allowance, groups, points)
        query = NoisedTable(
            rho=allowance.rho,
            part=self.part,
            score=self.score,
            groups=groups,
            strata=self.strata,
            cells=cells,
            centres=tuple(points.mean(axis=1).tolist()),
            reaches=tuple(reaches.tolist()),
            adjustment=self.adjustment,
        )
        sums = yield from ask(query)
        edges = groups.edges if isinstance(groups, ByScore) and not groups.score else ()
        return [Table(self, cells, edges, points, reaches, own) for own in query.read(sums.total, allowance.sd)]

    def ranked(self, allowance: Allowance, marks: Sequence[float] = ()) -> Procedure[list["Table"]]:
        """`tables`, with groups of like predictions whose edges include the marks."""
        groups = self.plan(allowance).groups
        edges = self.reference.edges(groups, marks)
        if self.adjustment:
            edges = self.reference.with_gaps(edges, groups)
        return (yield from self.tables(allowance, ByScore(edges=edges), self.reference.points(edges)))

    def _reaches(self, allowance: Allowance, groups: AnySplit, points: Floats) -> Floats:
        patients = self.share * self.context.binning.patients / groups.count
        spread = float(self.reference.eta.std()) or 1.0
        far = spread * min(max(math.sqrt(patients / max(allowance.sd, 1e-6)) / 5, _LEAST_OUTER_REACH), 100)
        if not isinstance(groups, ByScore) or groups.score or not groups.edges:
            return np.full(groups.count, far + spread)
        centres, edges = points.mean(axis=1), np.array(groups.edges)
        below, above = np.append(far, centres[1:] - edges), np.append(edges - centres[:-1], far)
        return np.asarray(np.maximum(below, above).clip(1e-9))


@dataclass(frozen=True, eq=False)
class Table:
    """One released table, with replicates of all that is read from it."""

    measuring: Measuring
    cells: MeasuringCells
    edges: tuple[float, ...]
    """Between its groups, if they are of like predictions."""
    expected: Floats
    reaches: Floats
    noised: Sequence[Noised]
    sampling: bool = True
    noise: bool = True

    @cached_property
    def _bootstrap(self) -> Bootstrap:
        # Seeded by what was released, so that the same table always gets the same intervals.
        return Bootstrap(np.random.default_rng(zlib.crc32(self.noised[0].sums.tobytes())), self.sampling, self.noise)

    @cached_property
    def outcomes(self) -> Outcomes:
        """What happened in each group."""
        return self.cells.outcomes(self.noised[:-1], self._bootstrap, self.measuring.context.outcome)

    @cached_property
    def points(self) -> Floats:
        """The linear predictors that stand for each group: the expected ones, moved to the group's measured mean."""
        centres, spreads = self.expected.mean(axis=1), self.expected.std(axis=1)
        prior = _CENTRE_PRIOR * spreads / self.reaches + _LEAST_CENTRE_PRIOR
        patients = self.outcomes.patients[0] / class_weights(self.measuring.context.binning).max()
        means = centres + self.reaches * shrunk_mean(self.noised[-1], patients, prior, self._bootstrap)
        if self.measuring.context.binning.control_weight:
            # A group's mean rests on its controls, who may be fewer than its cases.
            means += self._bootstrap.errors(spreads**2 / patients.clip(1))
        stretch = np.ones(len(centres))
        for end, side in ((0, -1), (-1, 1)) if self.edges else ():
            moved = ratio(side * (means[0, end] - self.edges[end]), side * (centres[end] - self.edges[end]))
            stretch[end] = np.nan_to_num(moved, nan=1).clip(*_OUTER_STRETCH)
        return np.asarray(means[..., None] + stretch[:, None] * (self.expected - centres[:, None]))

    @cached_property
    def predicted(self) -> Floats:
        """What the score predicts at the points, in standard units."""
        return self.measuring.predicted(self.points)

    @cached_property
    def observed(self) -> Floats:
        """Each group's summed outcomes."""
        return self.outcomes.observed(self.points)

    @property
    def headline(self) -> tuple[str, Floats]:
        """The replicates of the figure to lead with, and its name."""
        return self.outcomes.headline(self.points)

    @property
    def patients(self) -> int:
        """How many there are, with the noise."""
        return max(round(float(self.outcomes.counted.sum())), 0)

    def only(self, *, sampling: bool = False, noise: bool = False) -> "Table":
        """The same table, whose replicates have one source of error."""
        return replace(self, sampling=sampling, noise=noise)

    def figures(self) -> dict[str, Estimate]:
        """Every figure, with the leading one first."""
        found = estimates(self.outcomes.figures(self.points, self.predicted))
        if self.noised[0].sd >= _FELT_NOISE:
            found = {name: each.coarsened() for name, each in found.items()}
        if "spiegelhalter_z" in found:
            found["spiegelhalter_z"] = Estimate(value=found["spiegelhalter_z"].value)
        return found

    def group(self, label: str, places: Sequence[int]) -> Group:
        """Some of its groups as one, as it is shown. No count is shown as less than none, or more than all."""
        outcome, outcomes, own = self.measuring.context.outcome, self.outcomes, list(places)
        patients, sizes = outcomes.patients[:, own].sum(axis=1), outcomes.patients[0, own].clip(1e-9)
        count = max(round(float(outcomes.counted[own].sum())), 0)
        return Group(
            label=label,
            patients=count,
            events=None if outcomes.events is None else min(max(round(float(outcomes.events[own].sum())), 0), count),
            observed=outcomes.mean(self.observed[:, own].sum(axis=1), patients),
            predicted=float(outcome.in_own_units(np.average(self.predicted[0, own].mean(axis=1), weights=sizes))),
        )
