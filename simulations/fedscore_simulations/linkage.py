"""A linkage attack: what an honest but curious coordinator can learn of single patients from a run's cross-tables.

Two routes are tried. A patient who is alone in several cells of one query has the same weight in each, which ties the
cells together. And the total over everyone less that over a fold's training patients is a cross-table of a fifth of the
cohort, whose empty cells show where a lone patient must lie. The true cohorts only judge the attempts, and always in
the coordinator's favour.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, TypeAlias

import numpy as np

from fedscore.arrays import Flags, Floats, Integers
from fedscore.binning.bin_terms import bin_terms_of
from fedscore.data.cohort import Cohort
from fedscore.federation.query import Query
from fedscore.federation.site import Site
from fedscore.federation.subsets import EVERYONE, Subset
from fedscore.fitting.derivatives import Derivatives
from fedscore.fitting.design import designs_of
from fedscore.fitting.site_likelihood import term_values
from fedscore.search.screening import BinScreen, TermScreen
from fedscore.study.bins import Binning
from fedscore.study.study import Study
from fedscore.terms import Term

Pair: TypeAlias = tuple[Term, Term]

_RELIABLE = 0.75
"""The share of a fold's counts that must round to the truth for its empty cells to be believed."""
_SAME_WEIGHT = 1e-7
"""Weights that differ by less are taken for one patient's: fixed point rounds a total by less than this."""


@dataclass(frozen=True)
class Linkage:
    """The patients whose cells can be linked across at least half of the predictors, by each route."""

    by_weight: int
    by_folds: int
    alone: int
    """Those alone in such cells, whether or not the totals give their weight away: a bound on `by_weight`."""
    read_right: float
    """The share of the folds' counts that round to the truth."""


@dataclass(frozen=True)
class _Table:
    """Σ weight × left × right over a subset, with the same for an intercept before both lists of terms."""

    subset: Subset
    left: tuple[Term, ...]
    right: tuple[Term, ...]
    sums: Floats


def linkage(
    study: Study, cohorts: Mapping[str, Cohort], seed: int, binning: Binning, totals: Iterable[tuple[Query[Any], Any]]
) -> Linkage:
    """Try both routes on every query of a run, each with its total."""
    truth = _Truth([Site(name, cohort, study, seed) for name, cohort in cohorts.items()], binning)
    half = len(study.predictors) / 2
    by_weight, by_folds, alone = set[int](), set[int](), set[int]()
    errors: dict[Subset, dict[Pair, float]] = defaultdict(dict)
    for table in (table for query, total in totals for table in _tables(query, total, truth)):
        for patient, cells in truth.alone(table).items():
            if len(frozenset().union(*cells)) >= half:
                alone.add(patient)
            for weight in cells.values():
                if (
                    len(frozenset().union(*(names for names in cells if abs(cells[names] - weight) < _SAME_WEIGHT)))
                    >= half
                ):
                    by_weight.add(patient)
        # The earliest reading of a count is the best, since the weights are then most alike.
        errors[table.subset] = dict(truth.misreadings(table)) | errors[table.subset]
    everyone, right = errors.pop(EVERYONE), list[bool]()
    for subset, own in errors.items():
        rounded = {pair: abs(everyone[pair] - own[pair]) < 0.5 for pair in own.keys() & everyone.keys()}
        right += rounded.values()
        if sum(rounded.values()) >= _RELIABLE * len(rounded):
            deduced = truth.deduced(subset.rest, filter(rounded.get, rounded))
            by_folds |= {patient for patient, names in deduced if len(names) >= half}
    return Linkage(len(by_weight), len(by_folds), len(alone), float(sum(right)) / max(len(right), 1))


def _tables(query: Query[Any], total: Any, truth: "_Truth") -> Iterator[_Table]:
    if isinstance(query, Derivatives):
        for model, hessian in zip(query.models, total.hessian, strict=True):
            # Only with a single intercept is a Hessian a cross-table.
            if len(model.nuisance) == 1:
                size = len(model.parameters)
                yield _Table(query.subset, model.terms, model.terms, hessian[:size, :size])
    elif isinstance(query, BinScreen | TermScreen):
        screened = query.candidates if isinstance(query, TermScreen) else bin_terms_of(truth.context).terms
        yield _Table(query.subset, screened, query.active_terms, np.vstack([total.active_hessian[0], total.cross]))


class _Truth:
    """All the patients, laid end to end."""

    def __init__(self, sites: Sequence[Site], binning: Binning) -> None:
        for site in sites:
            site.answers([], binning)
        self.context, self._sites = sites[0].context, sites
        self._starts = np.cumsum([0, *(len(site.cohort) for site in sites)])
        self._values: dict[Term, Floats | None] = {}

    def rows(self, subset: Subset) -> Integers:
        return np.concatenate(
            [site.rows(subset) + start for site, start in zip(self._sites, self._starts, strict=False)]
        )

    def test(self, term: Term) -> Floats | None:
        """A yes/no term's value for everyone; None for any other term."""
        if term not in self._values:
            is_test = designs_of(self.context).of((term,)).is_test[0]
            self._values[term] = (
                np.hstack([term_values(s, (term,), EVERYONE) for s in self._sites])[0] if is_test else None
            )
        return self._values[term]

    def cells(self, terms: Iterable[Term]) -> dict[frozenset[str], Integers]:
        """Everyone's cell among those that subtracting these terms tells apart, for each set of predictors."""
        lines = defaultdict(list)
        for term in terms:
            if (values := self.test(term)) is not None:
                lines[term.variables].append(values)
        return {names: np.unique(each, axis=1, return_inverse=True)[1].ravel() for names, each in lines.items()}

    def alone(self, table: _Table) -> dict[int, dict[frozenset[str], float]]:
        """For each patient, the cells in which they are alone: their predictors, and what the totals say they weigh."""
        rows, found = self.rows(table.subset), defaultdict[int, dict[frozenset[str], float]](dict)
        for (names, one), (others, other) in product(self.cells(table.left).items(), self.cells(table.right).items()):
            for patient in _alone(rows, one, other):
                left = self._recipe(table.left, names, one == one[patient])
                right = self._recipe(table.right, others, other == other[patient])
                found[patient][names | others] = float(left @ table.sums @ right)
        return found

    def _recipe(self, terms: tuple[Term, ...], names: frozenset[str], cell: Flags) -> Floats:
        """How much of the intercept and of each term makes up a cell."""
        own = (self.test(term) if term.variables == names else None for term in terms)
        columns = np.column_stack([np.ones(len(cell)), *(np.zeros(len(cell)) if v is None else v for v in own)])
        shares: Floats = np.linalg.lstsq(columns, cell.astype(float))[0]
        return shares

    def misreadings(self, table: _Table) -> Iterator[tuple[Pair, float]]:
        """How far off each joint count is when read from the covariances, given the margins and the mean weight."""
        rows, sums = self.rows(table.subset), table.sums
        (left, at_left), (right, at_right) = (self._tests(terms, rows) for terms in (table.left, table.right))
        if len(left) and len(right):
            seen = (sums[1:, 1:] - np.outer(sums[1:, 0], sums[0, 1:]) / sums[0, 0])[np.ix_(at_left, at_right)]
            true = left @ right.T - np.outer(left.sum(axis=1), right.sum(axis=1)) / len(rows)
            errors = seen * np.sum(true**2) / np.sum(seen * true) - true
            for (i, one), (j, other) in product(enumerate(at_left), enumerate(at_right)):
                if table.left[one].variables != table.right[other].variables:
                    yield (table.left[one], table.right[other]), errors[i, j]
                    yield (table.right[other], table.left[one]), errors[i, j]

    def _tests(self, terms: tuple[Term, ...], rows: Integers) -> tuple[Floats, list[int]]:
        found = {at: values[rows] for at, term in enumerate(terms) if (values := self.test(term)) is not None}
        return np.array(list(found.values())), list(found)

    def deduced(self, subset: Subset, counted: Iterable[Pair]) -> Iterator[tuple[int, frozenset[str]]]:
        """Patients alone in a cell, with the predictors on which the other tables' empty cells leave them one place."""
        crossed = defaultdict(set)
        for one, other in counted:
            crossed[one.variables, other.variables].add(one)
        rows, cell = self.rows(subset), {key: self.cells(terms)[key[0]] for key, terms in crossed.items()}
        for first, second in cell:
            for patient in _alone(rows, cell[first, second], cell[second, first]):
                known = first | second
                for third in {names for names, _ in cell} - {first, second}:
                    sides = [side for side in (first, second) if (side, third) in cell]
                    possible = np.ones(self._starts[-1], bool)
                    for side in sides:
                        beside = rows[cell[side, third][rows] == cell[side, third][patient]]
                        possible &= np.isin(cell[third, side], cell[third, side][beside])
                    if any(np.ptp(cell[third, side][possible]) == 0 for side in sides):
                        known |= third
                yield patient, known


def _alone(rows: Integers, one: Integers, other: Integers) -> list[int]:
    _, first, counts = np.unique((one * (other.max() + 1) + other)[rows], return_index=True, return_counts=True)
    patients: list[int] = rows[first[counts == 1]].tolist()
    return patients
