"""Design matrices of standardised terms. Every party derives the scaling from the binning, so it costs no round."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from fedscore.arrays import Columns, Flags, Floats, Integers
from fedscore.federation.context import StudyContext, derived
from fedscore.fitting.row_predictions import program_of
from fedscore.scores.shapes import is_test
from fedscore.study.bins import Binning, PredictorBins, Variable
from fedscore.terms import Imputation, Program, Term
from fedscore.terms.imputation import ImputedTerm
from fedscore.terms.intervals import Intervals
from fedscore.terms.program import joined

_SYNTHETIC_ROWS = np.arange(512)
"""Enough synthetic patients for a rough mean and spread, and few enough to standardise thousands of terms a round."""

_LARGEST_STANDARD_VALUE = 25
"""No held column is further from 0 than this, whatever the patient, which bounds every sum."""


@dataclass(frozen=True, eq=False)
class Design:
    """A design matrix with the columns `(term - centre) / scale`. A yes/no test is left as 0 and 1."""

    program: Program
    centre: Floats
    scale: Floats
    is_test: Flags
    expected: Floats
    """Each term's mean if the predictors were independent."""
    moderate: Flags
    """Whether a term stays near its mean, for its spread, in every corner of its range."""

    def blocks(self, columns: Columns, rows: Integers, dtype: type[np.floating]) -> Iterator[tuple[slice, Floats]]:
        """The columns, a stretch of rows at a time."""
        plain = self.is_test.all()
        centre, factor = self.centre[:, None].astype(dtype), (1 / self.scale)[:, None].astype(dtype)
        for span, block in self.program.blocks(columns, rows, dtype):
            if not plain:
                block -= centre
                block *= factor
            yield span, block

    def values(self, columns: Columns, rows: Integers) -> Floats:
        """The columns, a line a term."""
        return joined(self.blocks(columns, rows, np.float64), len(self.centre), len(rows), np.float64)


class Designs:
    """Makes designs on one binning, scaled on synthetic patients: each predictor is drawn by itself from its bins.

    A term whose predictor has imputed gaps takes its mean there. So it is judged on the patients who have it alone,
    and owes nothing to any other predictor, which a score might not ask for.
    """

    def __init__(self, binning: Binning, intervals: Intervals) -> None:
        self._binning, self._intervals = binning, intervals
        self.synthetic = {name: _drawn(name, binned, binning.patients) for name, binned in binning.predictors.items()}
        lacked = {name: binned for name, binned in binning.predictors.items() if binned.gaps}
        self._measured = {name: _drawn(name, binned, sum(binned.spread.counts)) for name, binned in lacked.items()}
        self._made = lru_cache(maxsize=256)(self.make)
        self._imputed = lru_cache(maxsize=128)(self._imputing)
        self._means: dict[bool, dict[Term, float]] = {True: {}, False: {}}

    def of(self, terms: tuple[Term, ...], held: bool = True) -> Design:
        """`make`, cached."""
        return self._made(terms, held)

    def make(self, terms: tuple[Term, ...], held: bool = True) -> Design:
        """The design for these terms, with variables `held` to their fitted ranges or not."""
        held = held or bool(self._binning.noised)
        variables = self._variables(held)
        program = Program(((term, variables) for term in terms), self._mean_of_parts(terms, held))
        values = program.run(self.synthetic, _SYNTHETIC_ROWS)
        expected, scale = values.mean(axis=1), values.std(axis=1)
        tests = np.array([*map(is_test, terms)], dtype=bool)
        centre = np.where(tests, 0, expected)
        for line, term in enumerate(terms):
            if not held and term.op == "variable":
                spread = self._binning.predictors[term.name].spread
                centre[line], scale[line] = spread.centre, spread.scale
        scale = np.where(tests | (scale <= 1e-12 * abs(centre)), 1, scale)
        # Were a count standardised, a rare test could escape its ridge by being counted with any other.
        scale = np.where([_counts_tests(term) for term in terms], np.maximum(scale, 1), scale)
        bounds = np.array([self._intervals.bounds(term) for term in terms]).reshape(-1, 2)
        least = np.abs(bounds - centre[:, None]).max(axis=1) / _LARGEST_STANDARD_VALUE
        widened = np.where(held & np.isfinite(least), np.maximum(scale, least), scale)
        return Design(program, centre, widened, tests, expected, least <= scale)

    def imputed(self, terms: tuple[Term, ...], imputation: Imputation | None, held: bool = True) -> Design:
        """The same design, with its missing terms imputed in this way if one is given."""
        return self._imputed(terms, imputation, held) if imputation else self.of(terms, held)

    def mean_imputation(self, terms: Iterable[Term], held: bool = True) -> Imputation | None:
        """Each part of the terms that has gaps, at its mean among the patients who have it. None if none has gaps."""
        means = self._mean_of_parts(terms, held)
        return Imputation(terms={part: ImputedTerm(mean=mean) for part, mean in means.items()}) if means else None

    def _imputing(self, terms: tuple[Term, ...], imputation: Imputation, held: bool) -> Design:
        return replace(self.of(terms, held), program=program_of(terms, self._variables(held), imputation))

    def _mean_of_parts(self, terms: Iterable[Term], held: bool) -> dict[Term, float]:
        lacked, known = self._measured.keys(), self._means[held]
        gapped = (term for term in terms if not lacked.isdisjoint(term.variables))
        # A product or a ratio takes the typical value. At its mean, it would give the other predictor a second slope.
        plain = (part for part in imputable_parts(gapped) if len(part.variables) == 1 or is_test(part))
        parts = [part for part in plain if not lacked.isdisjoint(part.variables)]
        if new := [part for part in parts if part not in known]:
            values = Program.of(new, self._variables(held)).run(self.synthetic | self._measured, _SYNTHETIC_ROWS)
            known.update(zip(new, np.nan_to_num(values.mean(axis=1), posinf=0, neginf=0).tolist(), strict=True))
        return {part: known[part] for part in parts}

    def _variables(self, held: bool) -> dict[str, Variable]:
        return self._binning.variables if held else self._binning.free_variables


def imputable_parts(terms: Iterable[Term]) -> tuple[Term, ...]:
    """What an imputation estimates: each term, or each addend of a sum over several predictors.

    A part that asks whether a value is missing has dealt with that itself.
    """
    return tuple(dict.fromkeys(part for term in terms for part in _parts(term)))


@lru_cache(maxsize=50_000)
def _parts(term: Term) -> tuple[Term, ...]:
    if term.op in ("+", "-") and len(term.variables) > 1:
        return _parts(term.args[0]) + _parts(term.args[1])
    asks = "missing(" in term and any(each.op == "missing" for each in term.walk())
    return (term,) if term.variables and not asks else ()


def _drawn(name: str, binned: PredictorBins, patients: int) -> Floats:
    return np.random.default_rng(list(name.encode())).permutation(quantiles(binned, patients, len(_SYNTHETIC_ROWS)))


def _counts_tests(term: Term) -> bool:
    return term.op in ("+", "-") and any(is_test(each) or _counts_tests(each) for each in term.args)


def quantiles(binned: PredictorBins, patients: int, count: int) -> Floats:
    """Evenly spaced quantiles of a predictor, with its share of missing values."""
    edges, reached = np.array(binned.spread.edges), np.cumsum([0, *binned.spread.counts])
    ranks = (np.arange(count) + 0.5) * patients / count
    discrete = binned.variable.whole or bool(binned.variable.levels)
    values: Floats = np.interp(ranks, reached, edges, right=np.nan)
    return np.floor(values) if discrete else values


@derived
def designs_of(context: StudyContext) -> Designs:
    """What makes design matrices on a context's binning."""
    return Designs(context.binning, Intervals(context.binning.variables))
