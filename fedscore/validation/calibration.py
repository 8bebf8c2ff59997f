"""Predictions against outcomes: groups of like predictions, the smoothed curve, thresholds and net benefit."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import expit

from fedscore.arrays import Floats
from fedscore.fitting.baseline import projecting
from fedscore.outcomes import Outcome
from fedscore.queries.parts import Predictions
from fedscore.queries.predictions import RUNGS, THRESHOLD_RUNGS, THRESHOLDS, Spreading
from fedscore.queries.rounds import Procedure, ask, both
from fedscore.queries.setting import Setting
from fedscore.queries.splits import ByPrediction
from fedscore.queries.strata import Tally, Tallying, has_events
from fedscore.scores.performance import Estimate
from fedscore.validation.findings import Calibration, Curve, Threshold
from fedscore.validation.grouping import fine_edges, groups, joined, proportion, runs, showable
from fedscore.validation.smoothing import loess, smooth_curve

_TENTHS = 10


@dataclass(frozen=True)
class Ladder:
    """One line of predictions in fine groups, which are for the coordinator and not for the report."""

    outcome: Outcome
    counts: Floats
    """The patients on each rung."""
    edges: Floats
    tally: Tally

    def errors(self) -> dict[str, Estimate]:
        """The largest and the mean distance between a prediction and the smoothed outcome (Harrell's E)."""
        predicted, observed, weight = self._means(self.tally)
        if len(weight) < 2:
            return {"e_max": Estimate(), "e_avg": Estimate()}
        distance = np.abs(loess(predicted, observed, weight, predicted) - predicted)
        # The largest distance is often at the most extreme prediction, which a group's mean falls short of.
        filled = np.flatnonzero(self.counts)
        spread = [np.sum(RUNGS[filled[:-1]] < self.edges[0]) > 1, np.sum(RUNGS[filled[1:] - 1] >= self.edges[-1]) > 1]
        middles = np.concatenate([RUNGS[:1], (RUNGS[:-1] + RUNGS[1:]) / 2, RUNGS[-1:]])
        ends = self._value(middles[filled[[0, -1]]])[spread]
        furthest = np.abs(loess(predicted, observed, weight, ends) - ends).max(initial=distance.max())
        return {"e_max": Estimate(value=furthest), "e_avg": Estimate(value=weight @ distance / weight.sum())}

    def calibration(self) -> Calibration | None:
        """What may be shown; nothing if even all patients together are too few."""
        outcome, fine = self.outcome, showable(self.outcome, self.tally)
        if not fine:
            return None
        curve = smooth_curve(*self._means(joined(self.tally, fine)))
        if has_events(outcome):
            cells = np.split(np.arange(len(self.edges) + 1), np.flatnonzero(np.isin(self.edges, THRESHOLD_RUNGS)) + 1)
        else:
            cells = [np.array(run) for run in runs(self.tally.patients, self.tally.patients.sum() / (_TENTHS + 0.9))]
        shown = [np.concatenate([cells[cell] for cell in run]) for run in showable(outcome, joined(self.tally, cells))]
        tally, edges = joined(self.tally, shown), np.array([self.edges[run[0] - 1] for run in shown[1:]])
        if not has_events(outcome):
            labels = spans([f"{value:.3g}" for value in self._value(edges)])
            return Calibration(groups=groups(outcome, tally, labels), curve=curve)
        # A threshold that falls where there is no prediction splits the patients just as its neighbour does.
        below = self.counts.cumsum()[np.searchsorted(RUNGS, THRESHOLD_RUNGS)]
        starts = {round(count): start for start, count in enumerate(np.append(0, tally.patients.cumsum()))}
        known = [(risk, starts[round(count)]) for risk, count in zip(THRESHOLDS, below, strict=True) if count in starts]
        risks = THRESHOLDS[np.searchsorted(THRESHOLD_RUNGS, edges)].tolist()
        percents = [f"{100 * risk:g}%" for risk in risks]
        return Calibration(
            groups=groups(outcome, tally, spans(percents)),
            curve=curve,
            thresholds=thresholds(tally, percents, risks),
            net_benefit=net_benefit(tally, known),
        )

    def _means(self, tally: Tally) -> tuple[Floats, Floats, Floats]:
        known, centre, unit = tally.weight > 1e-6, self.outcome.centre, self.outcome.unit
        predicted, observed = (
            centre + unit * each[known] / tally.weight[known] for each in (tally.predicted, tally.observed)
        )
        return predicted, observed, tally.weight[known].round(6)

    def _value(self, heights: Floats) -> Floats:
        return (
            np.asarray(expit(heights))
            if has_events(self.outcome)
            else self.outcome.centre + self.outcome.unit * heights
        )


def climb(setting: Setting, predictions: Predictions) -> Procedure[Ladder]:
    """Count patients by prediction alone, and then sum outcomes over groups of ten or more."""
    spread, predictions = yield from both(ask(Spreading(predictions=predictions)), projecting(setting, predictions))
    counts = spread.sums[0].round()
    edges = fine_edges(setting.outcome, counts)
    tally = yield from ask(Tallying(predictions=predictions, split=ByPrediction(edges=edges)))
    return Ladder(setting.outcome, counts, np.array(edges), tally)


def spans(cuts: Sequence[str]) -> list[str]:
    """The labels of the bands between cuts."""
    between = (f"{low.removesuffix('%')} to <{high}" for low, high in pairwise(cuts))
    return [f"<{cuts[0]}", *between, f"≥{cuts[-1]}"] if cuts else ["all"]


def thresholds(tally: Tally, labels: Sequence[str], risks: Sequence[float | None]) -> tuple[Threshold, ...]:
    """A row for flagging the patients of each group but the first, and those above it."""
    # An event's weight is in `observed`. Events and others are taken to have like weights, for the intervals only.
    events, everyone, inflation = tally.observed.sum(), tally.weight.sum(), tally.weight_squares.sum()
    rows = []
    for start, (label, risk) in enumerate(zip(labels, risks, strict=True) if events > 1e-6 else (), 1):
        found, flagged = tally.observed[start:].sum(), tally.weight[start:].sum()
        cleared = everyone - flagged - (events - found)
        pairs = (found, events), (cleared, everyone - events), (found, flagged), (cleared, everyone - flagged)
        shares = [proportion(part, whole, whole * inflation / everyone) for part, whole in pairs]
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


def net_benefit(tally: Tally, starts: Sequence[tuple[float, int]]) -> Curve:
    """Vickers and Elkin (Med Decis Making 2006), at each threshold, given the first group that reaches it."""
    everyone, curve = tally.weight.sum(), []
    for risk, start in sorted(starts) if everyone > 1e-6 else ():
        found, flagged = tally.observed[start:].sum(), tally.weight[start:].sum()
        if 0 < risk < 1:
            curve.append((float(risk), round(float(found - (flagged - found) * risk / (1 - risk)) / everyone, 4)))
    return tuple(curve)
