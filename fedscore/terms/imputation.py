"""Regression imputation as a score carries it: equations that estimate a missing term from the score's other terms."""

import math
from collections.abc import Callable, Container, Iterable, Iterator
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from fedscore.arrays import Flags, Floats
from fedscore.records import Record
from fedscore.terms.grammar import Term
from fedscore.terms.parser import TermField

_MOST_EQUATIONS = 16
"""For one term. With the limit on slopes, it bounds the work that a question can ask of a site for each gap."""
_MOST_SLOPES = 2000


class Equation(Record):
    """An estimate of a missing term: `intercept + Σ slope × term`, in which another missing term counts as its mean."""

    needs: tuple[str, ...] = ()
    """The predictors that must have been measured for this equation to be used."""
    intercept: float
    slopes: dict[TermField, float] = Field({}, max_length=_MOST_SLOPES)


class ImputedTerm(Record):
    """What stands in for a term when any of its predictors is missing."""

    mean: float
    """Its value where no equation can be used."""
    within: tuple[float, float] | None = None
    """The range that an equation's estimate is held to."""
    equations: tuple[Equation, ...] = Field((), max_length=_MOST_EQUATIONS)
    """The first whose needs are met is used."""


class Imputation(Record):
    """How missing values are imputed. A term that it lacks is worked out from its predictors' `typical` values.

    Terms are imputed, and not predictors, so that a logarithm, a cut or a level gets its own conditional mean.
    """

    terms: dict[TermField, ImputedTerm] = {}  # noqa: RUF012
    """A sum, such as a count of tests, is imputed an addend at a time."""
    shifts: dict[str, float] = {}  # noqa: RUF012
    """What the total gains where each predictor is missing."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        for term, imputed in self.terms.items():
            if imputed.within and imputed.within[0] > imputed.within[1]:
                raise ValueError(f"`within` of {term} is [lowest, highest]")
            for equation in imputed.equations:
                if unknown := [other for other in equation.slopes if other not in self.terms]:
                    raise ValueError(f"an equation for {term} uses {unknown[0]}, which is not among the imputed terms")
        return self

    def __hash__(self) -> int:
        return hash(tuple(self.terms))

    @property
    def variables(self) -> set[str]:
        """The predictors that it names."""
        needed = (name for each in self.terms.values() for equation in each.equations for name in equation.needs)
        return {*self.shifts, *needed, *(name for term in self.terms for name in term.variables)}

    def sources(self, name: str) -> set[str]:
        """The other predictors from which one is estimated."""
        equations = (each for term, own in self.terms.items() if name in term.variables for each in own.equations)
        return {other for equation in equations for term in equation.slopes for other in term.variables} - {name}

    def within(self, names: Iterable[str]) -> "Imputation":
        """For a score that asks only for these predictors. It imputes as if the others were always missing."""
        if self.variables <= (asked := set(names)):
            return self
        kept = {term: each for term, each in self.terms.items() if term.variables <= asked}

        def narrowed(equation: Equation) -> Equation:
            lost = sum(slope * self.terms[term].mean for term, slope in equation.slopes.items() if term not in kept)
            slopes = {term: slope for term, slope in equation.slopes.items() if term in kept}
            return Equation(needs=equation.needs, intercept=equation.intercept + lost, slopes=slopes)

        terms = {
            term: each.model_copy(
                update={"equations": tuple(narrowed(e) for e in each.equations if asked >= {*e.needs})}
            )
            for term, each in kept.items()
        }
        return Imputation(terms=terms, shifts={name: shift for name, shift in self.shifts.items() if name in asked})

    def rewritten(self, term: Callable[[Term], Term], name: Callable[[str], str]) -> "Imputation":
        """The same imputation, with each term and each predictor's name put another way."""

        def equation(old: Equation) -> Equation:
            slopes: dict[Term, float] = {}
            for other, slope in old.slopes.items():
                slopes[term(other)] = slopes.get(term(other), 0) + slope
            return Equation(needs=tuple(map(name, old.needs)), intercept=old.intercept, slopes=slopes)

        terms = {
            term(old): each.model_copy(update={"equations": tuple(map(equation, each.equations))})
            for old, each in self.terms.items()
        }
        return Imputation(terms=terms, shifts={name(old): shift for old, shift in self.shifts.items()})

    def with_shifts(self, shifts: dict[str, float]) -> "Imputation":
        """With these shifts in place of its own. Those of 0 are left out."""
        return Imputation(terms=self.terms, shifts={name: shift for name, shift in shifts.items() if shift})


def addends(term: Term, whole: Container[Term] = (), sign: int = 1) -> Iterator[tuple[Term, int]]:
    """The parts that a term adds or takes away, each with its sign. A term among `whole` is not taken apart."""
    if term.op in ("+", "-") and term not in whole:
        yield from addends(term.args[0], whole, sign)
        yield from addends(term.args[1], whole, sign if term.op == "+" else -sign)
    else:
        yield term, sign


class Equations:
    """An imputation's equations as arrays. Each row's estimate rests on that row alone, to the last bit."""

    def __init__(self, imputation: Imputation, targets: list[Term]) -> None:
        """`targets` are the terms to estimate."""
        self.terms, self.names = list(imputation.terms), sorted(imputation.variables)
        line, place = ({key: index for index, key in enumerate(keys)} for keys in (self.terms, self.names))
        imputed = [imputation.terms[term] for term in targets]
        listed = [[*each.equations, Equation(intercept=each.mean)] for each in imputed]
        equations = [equation for own in listed for equation in own]
        self._first = np.cumsum([0, *map(len, listed[:-1])])
        self._own = _padded([[place[name] for name in term.variables] for term in targets], len(place))
        self._needs = _padded([[place[name] for name in each.needs] for each in equations], len(place))
        self._sources = _padded([[line[term] for term in each.slopes] for each in equations], len(line))
        self._slopes = _padded([list(each.slopes.values()) for each in equations], 0.0)
        self._intercepts = np.array([each.intercept for each in equations])
        self._means = np.array([each.mean for each in imputed])
        self._low, self._high = np.array([each.within or (-math.inf, math.inf) for each in imputed]).T

    def departures(self, values: Floats, missing: Flags) -> Floats:
        """How far each target's estimate lies from its mean, a line a target; 0 where it was measured.

        `values` has a line for each of `terms`, with its mean where missing, and `missing` one for each of `names`.
        """
        count = values.shape[1]
        values, missing = np.vstack([values, np.zeros(count)]), np.vstack([missing, np.zeros(count, bool)])
        targets, rows = np.nonzero(missing[self._own].any(axis=0))
        chosen, unmet = self._first[targets], np.arange(len(rows))
        while len(unmet := unmet[missing[self._needs[:, chosen[unmet]], rows[unmet]].any(axis=0)]):
            chosen[unmet] += 1
        estimates = self._intercepts[chosen]
        for sources, slopes in zip(self._sources, self._slopes, strict=True):
            estimates += slopes[chosen] * values[sources[chosen], rows]
        departures = np.zeros((len(self._means), count))
        departures[targets, rows] = estimates.clip(self._low[targets], self._high[targets]) - self._means[targets]
        return departures


def _padded(lists: list[list[float]] | list[list[int]], filling: float) -> np.ndarray:
    """The lists as the columns of an array."""
    width = max(1, *map(len, lists))
    return np.array([[*each, *[filling] * (width - len(each))] for each in lists]).T.copy()
