"""Terms that describe one patient."""

from functools import partial, reduce

import numpy as np

from fedscore.data.cohort import Cohort
from fedscore.study.bins import Binning, Variable
from fedscore.terms import Term, apply, level, number, variable

_MOST_TESTS = 6
"""On the predictors with the most values, so many single out nearly everyone."""


def describe(cohort: Cohort, row: int, binning: Binning) -> Term:
    """A test that this row passes, and hardly any other."""
    finest = sorted(binning.variables, key=lambda name: -len(np.unique(cohort.columns[name])))[:_MOST_TESTS]
    tests = [_equals(name, binning.variables[name], float(cohort.columns[name][row])) for name in finest]
    return reduce(partial(apply, "and"), tests)


def _equals(name: str, declared: Variable, value: float) -> Term:
    """Terms see a value once it is imputed, and held to its range."""
    if declared.all_levels:
        return level(name, [str(declared.typical) if np.isnan(value) else declared.all_levels[int(value)]])
    seen = np.clip(float(declared.typical or 0) if np.isnan(value) else value, *declared.fitted or (-np.inf, np.inf))
    return apply("==", variable(name), number(float(seen)))
