"""The calibration curve and its groups, with sensitivity, specificity and net benefit at each threshold."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from fedscore.arrays import Floats, Integers
from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure, ask, both
from fedscore.fitting.baseline_hazard import projecting
from fedscore.fitting.scored import Predictions
from fedscore.outcomes import Outcome
from fedscore.outcomes.means import share_of
from fedscore.outcomes.prediction_scales import StratumTotals
from fedscore.scores.performance import Estimate
from fedscore.validation.findings import Calibration, Curve, Threshold
from fedscore.validation.grouping import fine_edges, groups, joined, runs, showable
from fedscore.validation.loess import loess, smooth_curve
from fedscore.validation.queries import HISTOGRAM_EDGES, PredictionHistogram
from fedscore.validation.strata.queries import StratumSums
from fedscore.validation.strata.splits import ByPrediction

_SHOWN_GROUPS = 10.9
"""Without thresholds, a group needs one in so many of the patients. Groups overshoot, so this gives tenths."""


@dataclass(frozen=True)
class CalibrationGroups:
    """One line of predictions in fine groups, which are for the coordinator and not for the report."""

    outcome: Outcome
    counts: Floats
    """The patients in each histogram bin."""
    edges: Floats
    totals: StratumTotals

    def errors(self) -> dict[str, Estimate]:
        """The largest and the mean distance between a prediction and the smoothed outcome (Harrell's E)."""
        predicted, observed, weight = self._means(self.totals)
        if len(weight) < 2:
            return {"e_max": Estimate(), "e_avg": Estimate()}
        distance = np.abs(loess(predicted, observed, weight, predicted) - predicted)
        # The largest distance is often at the most extreme prediction, which a group's mean falls short of.
        filled = np.flatnonzero(self.counts)
        spread = [
            np.sum(HISTOGRAM_EDGES[filled[:-1]] < self.edges[0]) > 1,
            np.sum(HISTOGRAM_EDGES[filled[1:] - 1] >= self.edges[-1]) > 1,
        ]
        middles = np.concatenate(
            [HISTOGRAM_EDGES[:1], (HISTOGRAM_EDGES[:-1] + HISTOGRAM_EDGES[1:]) / 2, HISTOGRAM_EDGES[-1:]]
        )
        ends = self.outcome.scale.predictions(middles[filled[[0, -1]]])[spread]
        furthest = np.abs(loess(predicted, observed, weight, ends) - ends).max(initial=distance.max())
        return {"e_max": Estimate(value=furthest), "e_avg": Estimate(value=weight @ distance / weight.sum())}

    def calibration(self) -> Calibration | None:
        """What may be shown; nothing if even all patients together are too few."""
        outcome, fine = self.outcome, showable(self.outcome, self.totals)
        if not fine:
            return None
        curve = smooth_curve(*self._means(joined(self.totals, fine)))
        decisions, heights = outcome.scale.thresholds, outcome.scale.threshold_heights
        if not len(decisions):
            tenths = runs(self.totals.patients, self.totals.patients.sum() / _SHOWN_GROUPS)
            totals, edges = self._shown([np.array(run) for run in tenths])
            labels = spans([f"{value:.3g}" for value in outcome.scale.predictions(edges)])
            return Calibration(groups=groups(outcome, totals, labels), curve=curve)
        totals, edges = self._shown(
            np.split(np.arange(len(self.edges) + 1), np.flatnonzero(np.isin(self.edges, heights)) + 1)
        )
        # A threshold that falls where there is no prediction splits the patients just as its neighbour does.
        below = self.counts.cumsum()[np.searchsorted(HISTOGRAM_EDGES, heights)]
        starts = {round(count): start for start, count in enumerate(np.append(0, totals.patients.cumsum()))}
        known = [(risk, starts[round(count)]) for risk, count in zip(decisions, below, strict=True) if count in starts]
        risks = decisions[np.searchsorted(heights, edges)].tolist()
        percents = [f"{100 * risk:g}%" for risk in risks]
        return Calibration(
            groups=groups(outcome, totals, spans(percents)),
            curve=curve,
            thresholds=thresholds(totals, percents, risks),
            net_benefit=net_benefit(totals.observed, totals.weight, known),
        )

    def _means(self, totals: StratumTotals) -> tuple[Floats, Floats, Floats]:
        known = totals.weight > 1e-6
        predicted, observed = (
            self.outcome.in_own_units(each[known] / totals.weight[known])
            for each in (totals.predicted, totals.observed)
        )
        return predicted, observed, totals.weight[known].round(6)

    def _shown(self, cells: Sequence[Integers]) -> tuple[StratumTotals, Floats]:
        """The totals and edges of these runs of fine groups, joined until each passes the small-cell rule."""
        passing = showable(self.outcome, joined(self.totals, cells))
        shown = [np.concatenate([cells[cell] for cell in run]) for run in passing]
        return joined(self.totals, shown), np.array([self.edges[run[0] - 1] for run in shown[1:]])


def calibration_groups(context: StudyContext, predictions: Predictions) -> Procedure[CalibrationGroups]:
    """Compute a calibration curve from groups of at least ten patients, which are found from predictions alone."""
    histogram, predictions = yield from both(
        ask(PredictionHistogram(predictions=predictions)), projecting(context, predictions)
    )
    counts = histogram.patients[0].round()
    edges = fine_edges(context.outcome, counts)
    totals = yield from ask(StratumSums(predictions=predictions, split=ByPrediction(edges=edges)))
    return CalibrationGroups(context.outcome, counts, np.array(edges), totals)


def spans(cuts: Sequence[str]) -> list[str]:
    """The labels of the bands between cuts."""
    between = (f"{low.removesuffix('%')} to <{high}" for low, high in pairwise(cuts))
    return [f"<{cuts[0]}", *between, f"≥{cuts[-1]}"] if cuts else ["all"]


def thresholds(totals: StratumTotals, labels: Sequence[str], risks: Sequence[float | None]) -> tuple[Threshold, ...]:
    """A row for flagging the patients of each group but the first, and those above it."""
    events, everyone = totals.observed.sum(), totals.weight.sum()
    # For events and for others: the weights in each group, and their squares.
    of_events = np.array([totals.observed, totals.squares])
    of_others = np.array([totals.weight, totals.weight_squares]) - of_events
    rows = []
    for start, (label, risk) in enumerate(zip(labels, risks, strict=True) if events > 1e-6 else (), 1):
        (missed, hit), (cleared, alarmed) = (
            np.add.reduceat(each, [0, start], axis=1).T for each in (of_events, of_others)
        )
        pairs = (hit, missed), (cleared, alarmed), (hit, alarmed), (cleared, missed)
        shares = [share_of(part[0], rest[0], part[1], rest[1]) for part, rest in pairs]
        found, flagged = hit[0], hit[0] + alarmed[0]
        rows.append(
            Threshold(
                label=label,
                risk=risk,
                flagged=flagged / everyone,
                sensitivity=shares[0],
                specificity=shares[1],
                positive_predictive_value=shares[2],
                negative_predictive_value=shares[3],
                f1=2 * found / (flagged + events),
            )
        )
    return tuple(rows)


def net_benefit(events: Floats, patients: Floats, starts: Sequence[tuple[float, int]]) -> Curve:
    """Vickers and Elkin (Med Decis Making 2006), at each threshold, given the first group that reaches it."""
    everyone, curve = patients.sum(), []
    for risk, start in sorted(starts) if everyone > 1e-6 else ():
        found, flagged = events[start:].sum(), patients[start:].sum()
        if 0 < risk < 1:
            curve.append((float(risk), round(float(found - (flagged - found) * risk / (1 - risk)) / everyone, 4)))
    return tuple(curve)
