"""The bands of predictions, or of a card's totals, in which a noised table is shown."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from fedscore.arrays import Floats
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.rounds import Procedure
from fedscore.outcomes import Outcome
from fedscore.scores.printing.layout import points_text
from fedscore.scores.score import Score
from fedscore.scores.structure.enumeration import attainable
from fedscore.validation.calibration_curve import net_benefit, spans
from fedscore.validation.distribution import MOST_BARS, risk_bands
from fedscore.validation.findings import Calibration, Curve, Group, Incidence, NetBenefit, Threshold
from fedscore.validation.loess import smooth_curve
from fedscore.validation.private.bootstrap import estimate, share
from fedscore.validation.private.net_benefit import Decisions, benefit, decision_edges, with_decisions
from fedscore.validation.private.reference import at_heights
from fedscore.validation.private.table import Measuring, Table

_FEWEST_FOR_CURVE = 9
"""A curve through fewer groups would follow their noise."""


@dataclass(frozen=True)
class Marks:
    """Round places at which a band may start."""

    eta: Sequence[float]
    thresholds: Sequence[str]
    """Each, in words."""
    risks: Sequence[float | None]
    """The risk from which a patient reaches each; none for a measurement."""
    totals: Sequence[str] = ()
    """For a card: the total below the first, and that which starts at each."""

    @classmethod
    def of_predictions(cls, outcome: Outcome, score: Score) -> Self:
        """Round risks or values."""
        heights, labels = outcome.scale.bands()
        return cls(at_heights(outcome, score, heights), labels, outcome.scale.thresholds.tolist())

    @classmethod
    def of_totals(cls, outcome: Outcome, card: Score, eta: Floats) -> Self:
        """Between a card's totals, given the linear predictor in standard units at each, which must rise."""
        totals = attainable(card)
        labels, risks = [points_text(card, each) for each in totals], card.link.predict(card.linear_predictor(totals))
        decided = [float(each) if card.link.predicts else None for each in risks[1:] if len(outcome.scale.thresholds)]
        return cls(((eta[:-1] + eta[1:]) / 2).tolist(), [f"total ≥{each}" for each in labels[1:]], decided, labels)

    def labels(self, chosen: Sequence[int]) -> list[str]:
        """Of the bands between some of the marks."""
        if not self.totals:
            return spans([self.thresholds[mark] for mark in chosen])
        ends = pairwise([-1, *chosen, len(self.eta)])
        return [" to ".join(dict.fromkeys([self.totals[low + 1], self.totals[high]])) for low, high in ends]


@dataclass(frozen=True)
class Banded:
    """A table whose groups make up bands between some marks."""

    table: Table
    marks: Marks
    chosen: list[int]
    decisions: Decisions

    @property
    def _starts(self) -> list[int]:
        """The first group of each band, and then the number of groups."""
        edges = self.table.edges
        return [0, *(edges.index(self.marks.eta[mark]) + 1 for mark in self.chosen), len(edges) + 1]

    def groups(self) -> tuple[Group, ...]:
        """The bands as they are shown."""
        bands = zip(self.marks.labels(self.chosen), pairwise(self._starts), strict=True)
        return tuple(self.table.group(label, range(*ends)) for label, ends in bands)

    def overall(self) -> Group:
        """All the patients."""
        return self.table.group("All sites", range(self._starts[-1])).model_copy(update={"predicted": None})

    def calibration(self) -> Calibration:
        """The bands, the curve through the groups, and what follows from acting at each mark."""
        marks, table = self.marks, self.table
        decided = list(zip(self.chosen, self._starts[1:], strict=False)) if marks.risks else []
        rows = (self._threshold(mark, start) for mark, start in decided)
        risks = [(risk, start) for mark, start in decided if (risk := marks.risks[mark])]
        return Calibration(
            groups=self.groups(),
            curve=self._curve(),
            thresholds=tuple(row for row in rows if None not in (row.sensitivity.value, row.specificity.value)),
            net_benefit=net_benefit(table.observed[0], table.outcomes.patients[0], risks),
            risk=self.overall().observed.value if risks else None,
        )

    def benefits(self, table: Table, *, of_all: bool = False) -> dict[float, Floats]:
        """By threshold, replicates of the net benefit of the score or of treating all, in a version of its table."""
        return {
            threshold: benefit(
                table.observed, table.outcomes.patients, table.edges, threshold, -np.inf if of_all else edge
            )
            for threshold, edge in self.decisions.items()
        }

    def net_benefit(self) -> tuple[NetBenefit, ...]:
        """At each of the study's thresholds."""
        own, of_all = self.benefits(self.table), self.benefits(self.table, of_all=True)
        return tuple(
            NetBenefit(
                threshold=each,
                score=estimate(own[each]).coarsened(),
                treat_all=estimate(of_all[each]).coarsened(),
                over_treat_all=estimate(own[each] - of_all[each]).coarsened(),
            )
            for each in own
        )

    def incidence(self) -> tuple[Incidence, ...]:
        """The cumulative incidence in up to four runs of the bands; none without a time."""
        starts, outcomes = self._starts, self.table.outcomes
        joined = risk_bands(np.add.reduceat(outcomes.patients[0], starts[:-1]).clip(1e-9))
        found = []
        for label, run in zip(self.marks.labels([self.chosen[run[0] - 1] for run in joined[1:]]), joined, strict=True):
            own = list(range(starts[run[0]], starts[run[-1] + 1]))
            group = self.table.group(label, own)
            if group.observed.value is not None and (curve := outcomes.incidence(own)):
                start = self.table.measuring.context.outcome.risk_start, 0
                found.append(Incidence(label=label, patients=group.patients, curve=(start, *curve)))
        return tuple(found)

    def _curve(self) -> Curve:
        groups = [self.table.group("", [place]) for place in range(self._starts[-1])]
        known = [(each.predicted, each.observed.value, each.patients) for each in groups]
        known = [each for each in known if None not in each and each[2]]
        return smooth_curve(*np.array(known).T) if len(known) >= _FEWEST_FOR_CURVE else ()

    def _threshold(self, mark: int, start: int) -> Threshold:
        patients, events = self.table.outcomes.patients, self.table.observed
        everyone, had = patients.sum(axis=1), events.sum(axis=1)
        found, mistaken = (
            from_each(each, self._starts)[:, self._starts.index(start)] for each in (events, patients - events)
        )
        flagged, cleared = found + mistaken, everyone - had - mistaken
        return Threshold(
            label=self.marks.thresholds[mark],
            risk=self.marks.risks[mark],
            flagged=np.clip(flagged[0] / max(everyone[0], 1), 0, 1),
            sensitivity=share(found, had),
            specificity=share(cleared, everyone - had),
            positive_predictive_value=share(found, flagged),
            negative_predictive_value=share(cleared, everyone - flagged),
            f1=np.clip(2 * found[0] / max(flagged[0] + had[0], 1), 0, 1),
        )


def from_each(counts: Floats, starts: Sequence[int]) -> Floats:
    """Replicates of the count from each of some groups on. Noise can make a count negative, but these never rise."""
    sums = np.array([counts[:, start:].sum(axis=1) for start in starts]).T
    falling = (np.minimum.accumulate(sums, axis=1) + np.maximum.accumulate(sums[:, ::-1], axis=1)[:, ::-1]) / 2
    return np.asarray(falling.clip(0, np.maximum(sums[:, :1], 0)))


def banded(measuring: Measuring, allowance: Allowance, marks: Marks, *, decides: bool = False) -> Procedure[Banded]:
    """One round, for a table that has a band at as many of the marks as the noise allows.

    If it `decides`, it also has an edge at each of the study's thresholds.
    """
    chosen = measuring.reference.chosen(marks.eta, min(measuring.plan(allowance).groups, MOST_BARS))
    edges = [marks.eta[mark] for mark in chosen]
    decisions = decision_edges(measuring, edges) if decides else {}
    (table,) = yield from measuring.ranked(allowance, with_decisions(edges, decisions))
    return Banded(table, marks, chosen, decisions)
