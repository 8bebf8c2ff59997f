"""Fitting the weights of models by penalised maximum likelihood."""

from collections.abc import Sequence

import numpy as np

from fedscore.arrays import Floats
from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure
from fedscore.federation.subsets import Subset
from fedscore.fitting.derivatives import Derivatives
from fedscore.fitting.model import Model
from fedscore.fitting.newton import SPARE_ROUNDS, Problem, Solution, newton
from fedscore.scores.shapes import is_test, reads_a_value

_LONGEST_CURVE_STEP = 10
"""Times the outcome's longest step, for terms that are not yes/no: correlated ones rightly take long steps."""

_LONGEST_FREE_STEP = 1e12
"""A variable that is not held to a range may owe its scale to one outlier, and then rightly has a huge weight."""

NULL_ROUNDS = 3
"""Newton steps for a model with no terms, whose starting values are already near their best."""


_GAP_RIDGE = 4.0
"""A normal prior with a standard deviation of a half, for what a gap adds beyond its imputed value."""


def ridges(model: Model, ridge: float) -> Floats:
    """The penalty on each of a model's parameters."""
    for_gaps = [bool(model.imputation) and not reads_a_value(term) for term in model.terms]
    return np.concatenate([0 * model.nuisance, np.where(for_gaps, max(ridge, _GAP_RIDGE), ridge)])


def fit_weights(
    context: StudyContext,
    subset: Subset,
    models: Sequence[Model],
    *,
    ridge: float,
    rounds: int,
    tolerance: float = 1e-3,
    held: bool = True,
    spare_rounds: int = SPARE_ROUNDS,
    with_errors: bool = False,
    population: bool = False,
    apart: tuple[str, ...] = (),
) -> Procedure[list[Solution]]:
    """Fit every weight of each model, starting from those that it has. A `covariance` needs `with_errors`."""

    # Patients whose values are imputed scatter more widely about their predictions than the others do.
    robust = context.outcome.robust or (context.outcome.link_type.has_scatter and any(m.imputation for m in models))

    def problem(model: Model) -> Problem:
        free = np.zeros(len(model.nuisance))
        tests = np.array([*map(is_test, model.terms)], bool)
        curve = _LONGEST_CURVE_STEP if held else _LONGEST_FREE_STEP
        longest = context.outcome.longest_step * np.concatenate([free + _LONGEST_CURVE_STEP, np.where(tests, 1, curve)])
        return Problem(np.array(model.parameters), ridges(model, ridge), longest)

    def question(trials: dict[int, tuple[float, ...]]) -> Derivatives:
        tried = tuple(models[index].at(trial) for index, trial in trials.items())
        return Derivatives(
            subset=subset, models=tried, held=held, robust=with_errors and robust, population=population, apart=apart
        )

    return newton(question, [problem(model) for model in models], rounds, tolerance, spare_rounds)
