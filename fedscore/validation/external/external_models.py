"""External models, made ready to be measured: some give only points, and some a table of risks."""

from dataclasses import dataclass
from functools import reduce

import numpy as np
from scipy.special import logit

from fedscore.arrays import Floats
from fedscore.errors import InputError
from fedscore.federation.context import StudyContext
from fedscore.outcomes import Outcome, outcome_class
from fedscore.scores.links import Logistic
from fedscore.scores.performance import Performance
from fedscore.scores.printing.layout import points_text
from fedscore.scores.same_event import check_same_event
from fedscore.scores.score import Score, Weighted
from fedscore.scores.structure.enumeration import attainable
from fedscore.study.outcome import Declaration
from fedscore.terms import apply, number
from fedscore.validation.external.total_range import total_range
from fedscore.validation.findings import Calibration, Group, Rival, Stratum, Validation

_RANKING = {"auc", "c_index", "uno_c", "dxy"}
"""The figures that need only the order of patients."""
_SPAN = -6.0, 1.5
"""Linear predictors that every link keeps apart, in the histogram of predictions."""


@dataclass(frozen=True)
class ExternalModel:
    """A score to be validated."""

    given: Score
    score: Score
    """What is measured. For a score of points alone, a stand-in that ranks patients alike."""

    @property
    def predicts(self) -> bool:
        """Whether it gives more than points, and so has a calibration."""
        return self.given.link.predicts

    @property
    def card(self) -> Score | None:
        """The score as given, if patients can be grouped by its totals."""
        return (
            self.given
            if self.given.has_points and self.given.scale > 0 and not self.given.link.needs_competing
            else None
        )

    def card_eta(self, outcome: Outcome) -> Floats:
        """What is measured, in standard units, at each total that a card can give; nothing for another form."""
        if not self.given.has_points or self.given.link.needs_competing:
            return np.zeros(0)
        if self.predicts and not self.given.link.from_regression:
            return _log_odds(self.given)
        return outcome.eta_of(self.score.link, self.score.linear_predictor(attainable(self.given)))

    def threshold(self, total: float) -> tuple[str, float | None]:
        """A card's total as a threshold: in words, and as a risk."""
        risk = self.given.link.predict(self.given.linear_predictor(np.array([total])))[0]
        return f"total ≥{points_text(self.given, total)}", float(risk) if self.predicts else None

    def figures(self, performance: Performance) -> Performance:
        """The figures that mean something for this score."""
        sides = {
            side: {name: own[name] for name in own if self.predicts or name in _RANKING} for side, own in performance
        }
        return Performance(**sides)

    def shown(self, rival: Rival) -> Rival:
        """Its findings as the second score: its figures and thresholds, and its curves if it gives risks."""
        calibration = rival.calibration and rival.calibration.model_copy(update={"groups": ()})
        if calibration and not self.predicts:
            calibration = Calibration(thresholds=calibration.thresholds) if self.card else None
        return rival.model_copy(update={"external": self.figures(rival.external), "calibration": calibration})

    def trimmed(self, validation: Validation) -> Validation:
        """The findings, without any that describe the stand-in's risks."""
        if self.predicts or not validation.external:
            return validation

        def ranked(strata: tuple[Stratum, ...]) -> tuple[Stratum, ...]:
            return tuple(each.model_copy(update={"figures": dict(list(each.figures.items())[:1])}) for each in strata)

        def observed(group: Group) -> Group:
            return group.model_copy(update={"predicted": None, "interval": None})

        forest, calibration = validation.by_site, validation.calibration
        pooled = {name: each for name, each in forest.pooled.items() if name in _RANKING} if forest else {}
        kept = {
            "external": self.figures(validation.external),
            "calibration": Calibration(thresholds=calibration.thresholds) if calibration and self.card else None,
            "by_site": forest and forest.model_copy(update={"sites": ranked(forest.sites), "pooled": pooled}),
            "by_missing": validation.by_missing and ranked(validation.by_missing),
            "subgroups": {name: ranked(strata) for name, strata in validation.subgroups.items()},
            "distribution": tuple(map(observed, validation.distribution)) if self.card else (),
            "incidence": validation.incidence if self.card else (),
            "net_benefit": (),
        }
        return validation.model_copy(update=kept)


def check_measurable(score: Score, declared: Declaration) -> None:
    """Refuse a score that predicts another kind of outcome, or the opposite event."""
    check_same_event(score, declared)
    if not outcome_class(declared).can_validate(score.link):
        raise InputError(f"{score.name!r} cannot be validated on a {declared.kind} outcome: it gives {score.gives!r}")


def external_model(context: StudyContext, score: Score) -> ExternalModel:
    """Make a score, in the study's own coding, ready to be measured on this outcome."""
    check_measurable(score, context.study.outcome)
    outcome, link = context.outcome, score.link
    if link.from_regression:
        return ExternalModel(score, score)
    plain = {"bands": (), "uncertainty": None}
    if link.predicts:
        return ExternalModel(score, score.model_copy(update=plain | _as_log_odds(score)))
    ranges = {name: binned.variable.fitted for name, binned in context.binning.predictors.items()}
    low, high = sorted(score.scale * end for end in total_range(score, ranges) or _SPAN)
    stretch = (_SPAN[1] - _SPAN[0]) / (high - low or 1)
    stand_in = {
        "link": outcome.link(outcome.start),
        "scale": score.scale * stretch,
        "intercept": _SPAN[0] - low * stretch,
    }
    return ExternalModel(score, score.model_copy(update=plain | stand_in))


def _log_odds(card: Score) -> Floats:
    """Those that a card's table of risks gives each total."""
    return np.asarray(logit(card.link.predict(card.linear_predictor(attainable(card))).clip(1e-6, 1 - 1e-6)))


def _as_log_odds(card: Score) -> dict[str, object]:
    """A term for each total, weighted by the log odds that the table gives it."""
    totals, odds = attainable(card), _log_odds(card)
    rows = [apply("*", number(each.weight), each.term) for each in card.terms if each.weight] or [number(0)]
    total = reduce(lambda left, right: apply("+", left, right), rows)
    steps = zip((totals[:-1] + totals[1:]) / 2, np.diff(odds), strict=True)
    terms = tuple(Weighted(term=apply(">=", total, number(cut)), weight=step) for cut, step in steps)
    return {"link": Logistic(), "intercept": float(odds[0]), "scale": 1.0, "terms": terms}
