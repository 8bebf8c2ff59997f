"""How a score comes about for one patient."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from fedscore.arrays import Floats
from fedscore.errors import InputError
from fedscore.notebook import ShownAsText
from fedscore.scores.bedside.patient import read_patient
from fedscore.scores.bedside.possibilities import Change, PossibleTotals, possible_totals, smallest_changes
from fedscore.scores.printing.layout import NOT_MEASURED, imputed_text, items
from fedscore.scores.risk_bands import Band
from fedscore.scores.score import Score
from fedscore.scores.structure.enumeration import attainable, combinations, evaluate, sum_of
from fedscore.scores.structure.rare_levels import rare_level_notes, unscored_patients
from fedscore.terms.grammar import digits

_MOST_LISTED = 4
"""Changes that are shown for each neighbouring band."""


@dataclass(frozen=True)
class Contribution:
    """What one item adds to the total."""

    item: str
    value: str
    answer: str
    """On a card, the rows that are true."""
    points: float | None
    """None where a value is unknown and the score cannot impute it."""
    competing: float | None = None
    """With cause-specific hazards, what it adds to the competing total."""


@dataclass(frozen=True)
class Crossing:
    """How far a patient is from a neighbouring band, and the smallest changes that reach it."""

    band: Band
    upward: bool
    distance: float
    """In points on a card, and otherwise in risk or prediction."""
    changes: tuple[Change, ...]


@dataclass(frozen=True)
class Explanation(ShownAsText):
    """How a score comes about for one patient, as `Score.explain` returns it. It prints as a table.

    An unknown value is imputed, as in `predict`, and `possible` shows what that leaves open.

    Attributes
    ----------
    score : Score
        The score that is explained.
    contributions : tuple
        For each item: its title `item`, the patient's `value`, the `answer` and the `points`.
    total : float or None
        None if no value is known, or if one is missing that the score cannot impute.
    prediction : float or None
        The risk, or the predicted value.
    interval : (float, float) or None
        The 95% confidence interval of a risk, or the 95% prediction interval of a continuous outcome.
    band : Band or None
        The patient's band, if the score has bands.
    possible : tuple or None
        The `low` and `high` totals that unknown values allow, and in `swings` how far each can move the total. None
        when every value is known.
    most_telling : str or None
        The unknown predictor that can move the total furthest.
    crossings : tuple
        For each neighbouring `band`: whether it lies `upward`, its `distance`, and the smallest `changes` that reach
        it.
    competing_total : float or None
        With cause-specific hazards, the second total. Such a score lists no `crossings`.
    competing_possible : tuple or None
        As `possible`, for that total.
    notes : tuple of str
        Remarks on how the values were read.

    Examples
    --------
    With `score` from the example of `fedscore.Score`:

    >>> explained = score.explain({"age": 70})
    >>> explained.total, explained.possible.high, explained.most_telling
    (1.0, 4.0, 'lactate')
    """

    score: Score
    contributions: tuple[Contribution, ...]
    total: float | None
    possible: PossibleTotals | None
    crossings: tuple[Crossing, ...]
    notes: tuple[str, ...]
    competing_total: float | None = None
    competing_possible: PossibleTotals | None = None

    @property
    def prediction(self) -> float | None:
        """The risk, or the predicted value."""
        return None if self.total is None else self.at(self.total)

    @property
    def interval(self) -> tuple[float, float] | None:
        """The 95% confidence interval of a risk, or the 95% prediction interval of a measurement."""
        if self.total is None or self.score.link.needs_competing:
            return None
        score, totals = self.score, np.array([self.total])
        ends = score.link.patient_interval(score.linear_predictor(totals), score.interval(totals))
        return None if ends is None else (float(ends[0][0]), float(ends[1][0]))

    @property
    def band(self) -> Band | None:
        """The patient's band, if the score has bands."""
        return None if self.total is None else self.band_at(self.total)

    @property
    def most_telling(self) -> str | None:
        """The unknown predictor that can move the total furthest."""
        return next(iter(self.possible.swings)) if self.possible else None

    @property
    def ends(self) -> list[tuple[float, float | None]]:
        """The lowest and the highest possible total, each with the competing total that takes the risk furthest."""
        own, other = self.possible, self.competing_possible
        return [(own.low, other and other.high), (own.high, other and other.low)] if own else []

    def results(self, total: float, competing: float | None = None) -> dict[str, float]:
        """What the score gives at some total, and at some competing total or else the patient's own."""
        return {name: float(each[0]) for name, each in self.score.results(*self._totals(total, competing)).items()}

    def at(self, total: float, competing: float | None = None) -> float:
        """The prediction there."""
        return float(self.score.link.predict(self.score.linear_predictor(*self._totals(total, competing)))[0])

    def band_at(self, total: float, competing: float | None = None) -> Band | None:
        """The band there."""
        return (
            self.score.bands[self.score.band_places(*self._totals(total, competing))[0]] if self.score.bands else None
        )

    def _totals(self, total: float, competing: float | None) -> tuple[Floats, Floats | None]:
        competing = self.competing_total if competing is None else competing
        return np.array([total]), None if competing is None else np.array([competing])

    def __str__(self) -> str:
        from fedscore.scores.bedside.explanation_text import explanation_blocks
        from fedscore.scores.printing.document import plain

        return plain(explanation_blocks(self))


def explain(score: Score, given: Mapping[str, object]) -> Explanation:
    """Work a score out from values by name. One that is not given is unknown."""
    if not score.link.needs_competing:
        return _explain_sum(score, given)
    own, other = (_explain_sum(each.model_copy(update={"bands": ()}), given) for each in (score, score.competing_sum))
    adds = {each.item: each.points for each in other.contributions}
    contributions = tuple(replace(each, competing=adds.get(each.item, 0)) for each in own.contributions)
    return replace(
        own, score=score, contributions=contributions, competing_total=other.total, competing_possible=other.possible
    )


def _explain_sum(score: Score, given: Mapping[str, object]) -> Explanation:
    notes: list[str] = []
    coded, stated = read_patient(score, given, notes)
    missing = {name for name, value in coded.items() if math.isnan(value)}
    unknown = [name for name in score.variables if name in missing - (score.scored_when_missing & stated)]
    unscored = {name for name in missing - score.scored_when_missing if score.predictors[name].typical is None}
    if score.variables and (
        not given or unknown == score.variables or (score.needs_a_value and missing == {*score.variables})
    ):
        # Imputed values alone would give a result, a band and an action that are about nobody.
        unscored = set(score.variables)
        notes.insert(0, "No value is known for this patient, so there is no result.")
    columns = combinations({name: [value] for name, value in coded.items()})
    if causes := [cause for cause, _ in unscored_patients(score.predictors, columns)]:
        raise InputError(" ".join(causes))
    notes += rare_level_notes(score.predictors, coded)
    contributions = []
    for item in items(score):
        rows = [row for _, row in item.rows]
        names = [name for name in score.variables if name in rows[0].term.variables]
        values = "; ".join(
            f"{score.predictors[name].label or name} " * (len(names) > 1)
            + ("unknown" if name in unscored else _value(score, name, coded[name], name in unknown))
            for name in names
        )
        holds = evaluate((row.term for row in rows), score.predictors, columns)[:, 0]
        answer = "; ".join(
            label
            for (label, row), true in zip(item.rows, holds, strict=True)
            if true or not (score.has_points or (row.term.op == "missing" and row.term.name in score.shifts))
        )
        points = float(sum_of(rows, score, columns)[0])
        if score.has_points and len(names) == 1 and names[0] in missing and _is_estimated(score, names[0]):
            answer, points = NOT_MEASURED, points + score.shifts.get(names[0], 0)
        blank = unscored.intersection(names)
        contributions.append(
            Contribution(item.title, values, "" if blank else answer or "no row", None if blank else points)
        )
    total = None if unscored else float(score.totals(columns, np.arange(1))[0])
    if total is not None and not math.isfinite(total):
        raise InputError("the formula has no finite value for this patient")
    return Explanation(
        score,
        tuple(contributions),
        total,
        possible_totals(score, coded, unknown).reaching(total) if unknown else None,
        () if total is None or not score.bands else _crossings(score, _imputed(score, coded), total),
        (*notes, *score.whose),
    )


def _value(score: Score, name: str, value: float, unknown: bool) -> str:
    declared = score.predictors[name]
    if math.isnan(value):
        if _is_estimated(score, name):
            return "unknown, imputed"
        imputed = imputed_text(declared)
        return ("unknown" if unknown else "not measured") + (f", as {imputed}" if imputed else "")
    if declared.levels:
        return declared.all_levels[int(value)]
    held = float(np.clip(value, *declared.fitted or (value, value)))
    return f"{value:.10g}" + (f", as {digits(held)}" if held != value else "")


def _is_estimated(score: Score, name: str) -> bool:
    imputation = score.used_imputation
    has_row = score.has_points and name not in score.scored_when_missing
    return imputation is not None and (has_row or name in imputation.variables)


def _imputed(score: Score, coded: Mapping[str, float]) -> dict[str, float]:
    """The patient with typical numbers filled in, so that the size of a change can be judged."""
    plain = (name for name in coded.keys() - score.scored_when_missing if not _is_estimated(score, name))
    imputed = {name: score.predictors[name].typical for name in plain}
    return {
        name: number if math.isnan(value) and isinstance(number := imputed.get(name), float) else value
        for name, value in coded.items()
    }


def _crossings(score: Score, patient: Mapping[str, float], total: float) -> tuple[Crossing, ...]:
    place, (column, starts) = int(score.band_places(np.array([total]))[0]), score.thresholds
    crossings = []
    for upward in (True, False):
        if score.has_points:
            totals = attainable(score)
            beyond = totals[score.band_places(totals) > place if upward else score.band_places(totals) < place]
            if not len(beyond):
                continue
            nearest = beyond[[np.abs(beyond - total).argmin()]]
            band, distance = score.bands[score.band_places(nearest)[0]], score.points(nearest - total)[0]
        elif 0 <= (edge := place - (not upward)) < len(starts):
            band, distance = score.bands[edge + upward], starts[edge] - score.results(np.array([total]))[column][0]
        else:
            continue
        changes = smallest_changes(score, patient, place, upward)[:_MOST_LISTED]
        crossings.append(Crossing(band, upward, abs(float(distance)), tuple(changes)))
    return tuple(crossings)
