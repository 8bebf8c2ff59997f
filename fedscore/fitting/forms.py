"""What differs between a card, a formula and an ordinary regression once their terms are chosen.

How each form is searched for is in `fedscore.development.forms`.
"""

from fedscore.federation.context import StudyContext
from fedscore.fitting import rounding
from fedscore.scores.score import Score, Weighted
from fedscore.study.search import Form
from fedscore.terms.grammar import FIGURES, significant


class ScoreForm:
    """How scores of one form are rescaled, rounded and counted. By default, a weight is any number."""

    held = True
    """Whether each predictor is held within the range that the score was fitted on."""
    has_equations = True
    """Whether a missing term is estimated from the others."""
    has_standard_errors = False
    """Whether the fit gives each weight its standard error, so that none needs refitting for an interval."""

    def scaled(self, score: Score, factor: float) -> tuple[Score, float]:
        """The score with its terms multiplied by about `factor`, and the factor that was used."""
        terms = tuple(Weighted(term=each.term, weight=each.weight * factor) for each in score.terms)
        scaled = score.with_shifts({name: shift * factor for name, shift in score.shifts.items()})
        return scaled.model_copy(update={"terms": terms}), factor

    def with_round_weights(self, score: Score) -> Score:
        """The score with its weights as they are published."""
        return score

    def with_round_intercept(self, context: StudyContext, score: Score) -> Score:
        """The score with its fitted intercept as it is published."""
        return score

    def parameter_count(self, score: Score) -> int:
        """The score's parameters, for AIC and BIC: each weight, and each constant within a term."""
        return len(score.terms) + sum(part.op == "number" for each in score.terms for part in each.term.walk())


class _Card(ScoreForm):
    """A card keeps its whole points. Only the worth of a point is rescaled."""

    has_equations = False

    def scaled(self, score: Score, factor: float) -> tuple[Score, float]:
        scale = score.link.step(score.scale * factor)
        return score.model_copy(update={"scale": scale}), scale / score.scale

    def with_round_intercept(self, context: StudyContext, score: Score) -> Score:
        # Where points add up to the prediction, the intercept is added by hand too, so it has one figure fewer.
        return rounding.with_intercept_rounded(context, score, score.scale, FIGURES - score.link.additive)

    def parameter_count(self, score: Score) -> int:
        return score.size


class _Formula(ScoreForm):
    """A formula's constants have three significant figures."""

    def with_round_weights(self, score: Score) -> Score:
        shifts = {name: significant(shift, FIGURES) for name, shift in score.shifts.items()}
        return rounding.with_weights_rounded(score.with_shifts(shifts))

    def with_round_intercept(self, context: StudyContext, score: Score) -> Score:
        return rounding.with_intercept_rounded_and_offset(context, score)


class _Regression(ScoreForm):
    """An ordinary regression is neither rounded nor held to a range, so that it agrees with any other program's."""

    held = False
    has_standard_errors = True

    def parameter_count(self, score: Score) -> int:
        # A spline's knots are placed without the outcome.
        return len(score.terms)


FORMS: dict[Form, ScoreForm] = {"card": _Card(), "formula": _Formula(), "linear": _Regression()}
