"""The distribution of a score's totals or predictions, and the cumulative incidence in its risk bands."""

from dataclasses import dataclass

import numpy as np

from fedscore.arrays import Floats
from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure, ask, both
from fedscore.federation.subsets import EVERYONE
from fedscore.fitting.baseline_hazard import projecting
from fedscore.fitting.scored import Predictions, Scored
from fedscore.outcomes.prediction_scales import StratumTotals
from fedscore.scores.printing.layout import points_text
from fedscore.scores.score import Score
from fedscore.scores.structure.enumeration import attainable
from fedscore.study.bins import SMALL_CELL
from fedscore.validation.calibration_curve import spans
from fedscore.validation.findings import Group, Incidence
from fedscore.validation.grouping import groups, joined, runs, showable
from fedscore.validation.life_table import MOST_STEPS, LifeTable, LifeTableCounts
from fedscore.validation.strata.queries import StratumSums
from fedscore.validation.strata.splits import ByPrediction

MOST_BARS = 24
"""More would not be legible in the report's figure."""
_BAND_CUTS = (0.16, 0.5, 0.84)
"""Four risk bands that are cut at these centiles lose the least information (Cox, JASA 1957)."""
_ETA_STEPS = np.linspace(-15, 15, 3001)
"""A link is inverted by interpolation between these linear predictors, which span every risk that is shown."""


def on_everyone(*scores: Score) -> Predictions:
    """What the scores say of all patients."""
    return (Scored(subset=EVERYONE, scores=scores),)


@dataclass(frozen=True)
class Distribution:
    """Groups that may be shown, in rising order."""

    groups: tuple[Group, ...]
    totals: StratumTotals
    lowest: tuple[float, ...]
    """For a card, each group's lowest total."""
    incidence: tuple[Incidence, ...]


def distribute(context: StudyContext, score: Score, card: Score | None = None) -> Procedure[Distribution]:
    """Group patients by the totals of `card` if there is one, and else by what `score` predicts."""
    outcome, predictions = context.outcome, on_everyone(score)
    edges, marks = _cells(context, card)

    def split(cells: list[list[int]]) -> ByPrediction:
        return ByPrediction(edges=tuple(edges[run[0] - 1] for run in cells[1:]), card=card)

    def labels(cells: list[list[int]]) -> list[str]:
        if not card:
            return spans([marks[run[0] - 1] for run in cells[1:]])[: len(cells)]
        return [" to ".join(dict.fromkeys([marks[run[0]], marks[run[-1]]])) for run in cells]

    cells = [[cell] for cell in range(len(edges) + 1)]
    counting = ask(StratumSums(predictions=predictions, split=split(cells), outcomes=False))
    counted, predictions = yield from both(counting, projecting(context, predictions))
    cells = runs(counted.patients) or [list(range(len(cells)))]
    cells = _nested(cells, runs(np.ones(len(cells)), np.ceil(len(cells) / MOST_BARS)))
    totals = yield from ask(StratumSums(predictions=predictions, split=split(cells)))
    shown = showable(outcome, totals)
    cells, totals = _nested(cells, shown), joined(totals, shown)
    found = tuple(with_interval(score, group) for group in groups(outcome, totals, labels(cells)))

    incidence: tuple[Incidence, ...] = ()
    steps = int(np.clip(totals.events.sum() // ((len(_BAND_CUTS) + 1) * SMALL_CELL), 1, MOST_STEPS))
    if cells and (times := outcome.incidence_times(steps)):
        banded = risk_bands(totals.patients)
        bands, sizes = _nested(cells, banded), joined(totals, banded).patients
        tables = yield from ask(LifeTable(predictions=predictions, split=split(bands), steps=steps))
        start = outcome.risk_start
        lines = zip(labels(bands), sizes, *tables, strict=True)
        incidence = tuple(
            _incidence(start, times, label, size, LifeTableCounts._make(own)) for label, size, *own in lines
        )
    points = attainable(card) if card else ()
    return Distribution(found, totals, tuple(points[run[0]] for run in cells if card), incidence)


def risk_bands(patients: Floats) -> list[list[int]]:
    """Up to four runs of groups with so many patients, for curves of cumulative incidence."""
    band = np.searchsorted(_BAND_CUTS, (patients.cumsum() - patients / 2) / patients.sum())
    return [np.flatnonzero(band == each).tolist() for each in np.unique(band)]


def _cells(context: StudyContext, card: Score | None) -> tuple[list[float], list[str]]:
    """The edges of the finest groups; and each total of a card, or else each edge, as text."""
    if card:
        totals = attainable(card)
        return ((totals[:-1] + totals[1:]) / 2).tolist(), [points_text(card, total) for total in totals]
    return context.outcome.scale.bands()


def _nested(cells: list[list[int]], together: list[list[int]]) -> list[list[int]]:
    return [[cell for place in run for cell in cells[place]] for run in together]


def with_interval(score: Score, group: Group) -> Group:
    """The interval of the group's mean prediction, as if one patient had it."""
    if not score.uncertainty or group.predicted is None:
        return group
    link, known = score.link, score.uncertainty
    eta = link.on_scale(np.array([group.predicted])) if link.has_scatter else known.centre + _ETA_STEPS
    total = (np.interp([group.predicted], link.predict(eta), eta) - score.intercept) / score.scale
    ends = score.interval(total)
    return group.model_copy(update={"interval": ends and (float(ends[0][0]), float(ends[1][0]))})


def _incidence(start: float, times: list[float], label: str, patients: float, table: LifeTableCounts) -> Incidence:
    """A point wherever ten more events have come."""
    counted = table.weighted_patients
    risk = np.fmax.accumulate(table.weighted_events / np.where(counted > 1e-6, counted, np.nan))
    ends = [run[-1] for run in runs(np.diff(table.events, prepend=0))]
    points = ((times[end], round(float(risk[end]), 4)) for end in ends if np.isfinite(risk[end]))
    return Incidence(label=label, patients=round(patients), curve=((start, 0), *points))
