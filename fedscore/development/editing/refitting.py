"""Refitting an edited card or formula, and measuring it beside the score that it came from."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from fedscore.development.imputing import refit_on_imputed
from fedscore.development.searching import finish
from fedscore.errors import InputError
from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure, both, together
from fedscore.federation.subsets import EVERYONE
from fedscore.fitting.design import designs_of
from fedscore.fitting.fitted import Fitted, score_of
from fedscore.fitting.model import null_model
from fedscore.fitting.newton import ENOUGH_ROUNDS
from fedscore.fitting.scored import Scored
from fedscore.fitting.slopes import SLOPE_RIDGE, fit_slopes, rescaled
from fedscore.fitting.uncertainty import uncertainties
from fedscore.fitting.weights import fit_weights
from fedscore.imputation.models import with_indicators
from fedscore.records import Record
from fedscore.scores.performance import Performance
from fedscore.scores.printing.layout import in_words, label_of
from fedscore.scores.score import Score
from fedscore.search.cards.points import Rounded, Rounding
from fedscore.search.cards.search import card_of
from fedscore.search.cards.unmeasured_points import moments_for_points
from fedscore.search.constraints import constraints_of
from fedscore.search.finalists import Finalist
from fedscore.search.penalties import RIDGE
from fedscore.search.quadratic import Quadratic
from fedscore.study.bins import Binning
from fedscore.terms import Term
from fedscore.validation.measuring import measure
from fedscore.validation.prediction_intervals import with_scatter

Direction: TypeAlias = Literal["increasing", "decreasing"]

_EDIT_ROUNDS = 10
"""Newton steps for an edit, whose weights start from 0."""

_LEAST_USEFUL_SLOPE = 0.01
"""Below this calibration slope, the edited points order the patients backwards or not at all."""

_EDIT_TOLERANCE = 0.02
"""The last Newton step is taken too, which leaves an error of about its square."""


@dataclass(frozen=True)
class Draft:
    """An edited card or formula, before it is fitted."""

    form: Literal["card", "formula"]
    points: Mapping[Term, int]
    """A card's yes/no terms with their points; a formula's terms, with 0."""
    directions: Mapping[str, Direction | None]
    refit: bool = True
    """If not, a card keeps its points, and only their worth and the intercept are fitted."""

    @property
    def digest(self) -> str:
        """The same for two drafts that ask for the same fit."""
        rows = sorted((str(term), 0 if self.refit else worth) for term, worth in self.points.items())
        directions = sorted((name, each or "") for name, each in self.directions.items())
        return hashlib.sha256(repr((self.form, self.refit, rows, directions)).encode()).hexdigest()[:16]


class FittedDraft(NamedTuple):
    """A draft as a score, with a card's yes/no terms and their points, and notes on what was left out."""

    score: Score
    points: tuple[tuple[Term, int], ...]
    notes: list[str]


class Edit(Record):
    """An edited score, measured on the patients that it was fitted on, and what compares it with its parent."""

    score: Score
    figures: Performance
    parent: str
    parent_figures: Performance | None = None
    """On the same patients. A private study has none, since the noise of two figures would swamp their difference."""
    on_synthetic: tuple[Performance, Performance] | None = None
    """In a private study: the leading figure of the edit, and of its parent, on the synthetic patients."""
    notes: tuple[str, ...] = ()
    draft: str | None = None
    """The digest of the draft that it was fitted from."""


def refit(context: StudyContext, draft: Draft, label: str, parent: Score, known: Performance | None) -> Procedure[Edit]:
    """Fit a draft that began as `parent`, whose figures on all patients may be `known` already."""
    fitting = fit_draft(context, draft, parent)
    (score, _, notes), before = yield from both(fitting, together([] if known else [measured(context, parent)]))
    (uncertainty,), figures = yield from both(uncertainties(context, [score]), measured(context, score))
    score = inheriting(score.model_copy(update={"uncertainty": uncertainty}), parent)
    (score,) = yield from with_scatter(context, [score])
    return Edit(score=score, figures=figures, parent=label, parent_figures=known or before[0], notes=tuple(notes))


def measured(context: StudyContext, score: Score) -> Procedure[Performance]:
    """A score's exact figures on all patients."""
    return measure(context, (Scored(subset=EVERYONE, scores=(score,)),), rounds=2)


def inheriting(score: Score, parent: Score) -> Score:
    """An edited score with its parent's bands, and the rare levels of what neither asks for."""
    untested = {name: levels for name, levels in parent.untested.items() if name not in score.variables}
    return score.model_copy(update={"bands": parent.bands, "untested": untested})


def with_directions(binning: Binning, directions: Mapping[str, Direction | None]) -> Binning:
    """The binning with other directions for some predictors."""
    predictors = {
        name: binned.model_copy(update={"variable": binned.variable.model_copy(update={"direction": direction})})
        for name, binned in binning.predictors.items()
        for direction in [directions.get(name, binned.variable.direction)]
    }
    return binning.with_predictors(predictors)


def _with_draft_constraints(context: StudyContext, draft: Draft) -> StudyContext:
    """The context with the draft's directions, and room for its points. The sites never see it."""
    most = max(context.study.search.max_points, *map(abs, draft.points.values()))
    directed = StudyContext(context.study, with_directions(context.binning, draft.directions))
    return _searching(directed, required=(), max_points=most)


def _searching(context: StudyContext, **settings: object) -> StudyContext:
    search = context.study.search.model_copy(update=settings)
    return StudyContext(context.study.model_copy(update={"search": search}), context.binning)


def fit_draft(context: StudyContext, draft: Draft, parent: Score, least_slope: float = 1.0) -> Procedure[FittedDraft]:
    """The draft as a finished score, from exact sums. Its calibration slope is its parent's, or `least_slope`."""
    if not any(draft.refit or worth for worth in draft.points.values()):
        raise InputError("nothing is left that gives points")
    score, points, notes = yield from _FIT_DRAFT[draft.form](_with_draft_constraints(context, draft), draft)
    if not score.terms:
        raise InputError("the fit gives no weight to anything that is left")
    scored = Scored(subset=EVERYONE, scores=(score, parent))
    own, earlier = yield from fit_slopes(
        context, (scored,), _EDIT_ROUNDS, spare_rounds=ENOUGH_ROUNDS, ridge=SLOPE_RIDGE
    )
    if own.parameters[-1] < _LEAST_USEFUL_SLOPE:
        raise InputError("with these points, a higher total does not go with a higher risk or prediction")
    # The parent was shrunk by its out-of-fold slope, and the edit has no folds of its own, so it is shrunk as much.
    (finished,) = yield from finish(
        context, EVERYONE, [rescaled(context, score, own.parameters[-1] / max(least_slope, earlier.parameters[-1]))]
    )
    return FittedDraft(finished, points, notes)


def _fitted(context: StudyContext, terms: tuple[Term, ...], *, with_gaps: bool) -> Procedure[Finalist]:
    start = with_indicators(context, null_model(context).on(terms)) if with_gaps else null_model(context).on(terms)
    terms = start.terms
    (solution,) = yield from fit_weights(
        context,
        EVERYONE,
        [start],
        ridge=RIDGE,
        rounds=_EDIT_ROUNDS,
        tolerance=_EDIT_TOLERANCE,
        spare_rounds=ENOUGH_ROUNDS,
    )
    quadratic = Quadratic.at_optimum(terms, solution, 1, RIDGE)
    weights = zip(terms, quadratic.model.weights, strict=True)
    return Finalist(
        quadratic, 0, tuple(constraints_of(context).sign(term) or (-1 if own < 0 else 1) for term, own in weights)
    )


def _card(context: StudyContext, points: Mapping[Term, int], step: float) -> Score:
    nuisance = _centred(context, {term: worth * step for term, worth in points.items()})
    return card_of(context, Rounded(0, tuple(points.items()), 0, step, nuisance))


def _centred(context: StudyContext, weights: Mapping[Term, float]) -> tuple[float, ...]:
    """A baseline to start from, at which these weights leave the average patient's prediction as it was."""
    nuisance = context.outcome.start.copy()
    nuisance[:1] -= np.array(list(weights.values())) @ designs_of(context).of(tuple(weights)).expected
    return tuple(nuisance.tolist())


def _fitted_along_directions(context: StudyContext, draft: Draft) -> Procedure[tuple[Finalist, list[str]]]:
    """The draft's terms, less those whose weights would go against a declared direction, with a note on each."""
    terms, notes = list(draft.points), list[str]()
    if turning := [term for term in terms if constraints_of(context).sign(term) is None]:
        words = in_words(turning[0], context.binning.variables)
        raise InputError(f"the term {words} cannot keep the declared directions, whatever the sign of its weight")
    while terms:
        finalist = yield from _fitted(context, tuple(terms), with_gaps=draft.form == "card")
        along = finalist.quadratic.model.weights * finalist.signs
        if along.min() >= 0:
            return finalist, notes
        words = in_words(terms.pop(int(along.argmin())), context.binning.variables)
        notes.append(f"Left out, since the data go against the declared direction: {words}.")
    raise InputError("the data go against the declared direction of every term")


def _fit_card(context: StudyContext, draft: Draft) -> Procedure[FittedDraft]:
    """The draft as a card, with its own points or refitted ones, and notes on where the fit departs from it."""
    if not draft.refit:
        _check_joint_directions(context, draft)
        # Only the proportions of the points count, so the fit starts with the largest worth one standard unit.
        card = _card(context, draft.points, 1 / max(map(abs, draft.points.values())))
        flat = [term for term, worth in draft.points.items() if term.op == ">=" and not worth]
        words = "; ".join(in_words(term, context.binning.variables) for term in flat)
        notes = [f"Left out, since both sides of the cut have the same points: {words}."] * bool(flat)
        return FittedDraft(card, tuple(draft.points.items()), notes)
    finalist, notes = yield from _fitted_along_directions(context, draft)
    terms, predictors = finalist.quadratic.model.terms, context.binning.variables
    # A predictor with rows of its own keeps a point. A row that joins several must earn one.
    asked = [term.variables for term in terms if term in draft.points and term.op != "missing"]
    required = tuple(name for name in predictors if {name} in asked)
    moments = yield from moments_for_points(context, EVERYONE, [finalist])
    rounded = Rounding(_searching(context, required=required), moments).of(finalist)
    points = dict(rounded.points)
    if lost := [
        in_words(term, predictors) for term in terms if term.op not in ("level", "missing") and term not in points
    ]:
        notes.append(f"Left out, since the fit gives it no point: {'; '.join(lost)}.")
    earning = {name for term, _ in Rounding(context, moments).of(finalist).points for name in term.variables}
    if granted := [label_of(name, predictors) for name in required if name not in earning]:
        notes.append(
            f"On the card only because it was asked for, since the fit gives it no point: {', '.join(granted)}."
        )
    return FittedDraft(_card(context, points, rounded.step), rounded.points, notes)


def _check_joint_directions(context: StudyContext, draft: Draft) -> None:
    for term, worth in draft.points.items():
        if len(term.variables) > 1 and ((sign := constraints_of(context).sign(term)) is None or sign * worth < 0):
            raise InputError(
                f"the points of {in_words(term, context.binning.variables)} go against a declared direction; change "
                "them or the direction"
            )


def _fit_formula(context: StudyContext, draft: Draft) -> Procedure[FittedDraft]:
    """The draft as a formula, with notes on the terms that are left out."""
    finalist, notes = yield from _fitted_along_directions(context, draft)
    fitted = Fitted(score_of(context, finalist.quadratic.model, "formula"), finalist.loss)
    (imputed,) = yield from refit_on_imputed(context, EVERYONE, [fitted])
    return FittedDraft(imputed.score, (), notes)


_FIT_DRAFT = {"card": _fit_card, "formula": _fit_formula}
