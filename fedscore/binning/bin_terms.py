"""A cohort as small bin codes, and the yes/no terms that runs of bins stand for."""

from collections.abc import Container, Iterator

import numpy as np

from fedscore.arrays import Columns, Floats, Integers
from fedscore.binning.assignment import assign_bins, bin_count
from fedscore.binning.imputation import indicator_terms
from fedscore.compiled import compiled
from fedscore.federation.context import StudyContext, derived
from fedscore.federation.site import Site
from fedscore.study.bins import Binning, PredictorBins
from fedscore.terms import Term, apply, level, number, variable


class BinTerms:
    """Every predictor's bins laid end to end. A card's term is true on one unbroken run of them.

    A strip is the bins of one predictor, or the two bins of its missing-value indicator.
    """

    def __init__(self, binning: Binning) -> None:
        self._binning = binning
        terms: list[Term] = []
        self._owners: list[str] = []
        runs, starts = [], [0]
        for name, binned in binning.predictors.items():
            for count, tests in _strips(name, binned, binning):
                terms += [test for test, _, _ in tests]
                runs += [(len(self._owners), starts[-1] + first, starts[-1] + last) for _, first, last in tests]
                starts.append(starts[-1] + count)
                self._owners.append(name)
        self.terms = tuple(terms)
        self._strip, self._first, self._last = np.array(runs, dtype=np.intp).reshape(-1, 3).T
        self.starts = np.array(starts)
        self._often_missing = np.array([binning.predictors[name].often_missing for name in self._owners], bool)

    def strips(self, names: Container[str]) -> Integers:
        """The strips of these predictors."""
        return np.flatnonzero([name in names for name in self._owners])

    def owners(self, strips: Integers) -> list[str]:
        """The predictor that each strip belongs to."""
        return [self._owners[strip] for strip in strips]

    def codes(self, columns: Columns, patients: int) -> Integers:
        """Each patient's bin in each predictor, a row a patient."""
        codes = np.empty((len(self.starts) - 1, patients), np.uint8)
        lines = iter(codes)
        for name, binned in self._binning.predictors.items():
            next(lines)[:] = assign_bins(binned, columns[name])
            if binned.informative or binned.often_missing:
                next(lines)[:] = np.isnan(columns[name])
        return np.ascontiguousarray(codes.T)

    def by_bin(self, codes: Integers, rows: Integers, loadings: Floats, strips: Integers) -> Floats:
        """For each bin, the column sums of its patients' `loadings`; 0 in the strips that are not asked for."""
        sums = np.zeros((self.starts[-1], loadings.shape[1]))
        _add_by_bin(codes, rows, strips, self.starts, loadings, sums)
        return sums

    def by_term(self, by_bin: Floats, strips: Integers) -> Floats:
        """The same sums for each term of these strips."""
        reached, asked = np.vstack([np.zeros(by_bin.shape[1]), by_bin.cumsum(axis=0)]), self.asked(strips)
        sums: Floats = reached[self._last[asked]] - reached[self._first[asked]]
        return sums

    def asked(self, strips: Integers) -> Integers:
        """The places among `terms` of those of these strips."""
        is_asked = np.zeros(len(self._owners), bool)
        is_asked[strips] = True
        return np.flatnonzero(is_asked[self._strip])

    def where_missing(self, by_bin: Floats, strips: Integers) -> Floats:
        """For each term of these strips, the sums of the patients who lack its predictor, if that is often imputed."""
        own = self._strip[self.asked(strips)]
        imputed = self._often_missing[own]
        sums = np.zeros((len(own), by_bin.shape[1]))
        sums[imputed] = by_bin[self.starts[own[imputed] + 1] + 1]
        return sums


def _strips(name: str, binned: PredictorBins, binning: Binning) -> Iterator[tuple[int, list[tuple[Term, int, int]]]]:
    """For a predictor and then its indicator: the number of bins, and each term with the bins that it is true on."""
    if binned.groups:
        held = [
            (test, [i for i, group in enumerate(binned.groups) if group[0] in test.levels])
            for test in level_tests(name, binning)
        ]
        yield len(binned.groups), [(test, bins[0], bins[-1] + 1) for test, bins in held]
    else:
        count = bin_count(binned)
        yield count, [(apply(">=", variable(name), number(cut)), i + 1, count) for i, cut in enumerate(binned.cuts)]
    if binned.informative or binned.often_missing:
        yield 2, [(indicator, 1, 2) for indicator in indicator_terms(name, binned)]


@compiled
def _add_by_bin(
    codes: Integers, rows: Integers, strips: Integers, starts: Integers, loadings: Floats, sums: Floats
) -> None:
    for index in range(len(rows)):
        own, loading = codes[rows[index]], loadings[index]
        for strip in strips:
            total = sums[starts[strip] + own[strip]]
            for column in range(len(loading)):
                total[column] += loading[column]


def level_tests(name: str, binning: Binning) -> list[Term]:
    """A category's tests: each bin of levels, or, where the levels are ordered, each bin with those above it."""
    binned = binning.predictors[name]
    groups, ranked = binned.groups, binned.ranked_bins
    if ranked:
        return ordered_level_tests(name, groups, ranked)
    if len(groups) == 2:
        return [level(name, groups[1])]
    return [level(name, group) for group in groups if len(groups) > 1]


def ordered_level_tests(name: str, groups: tuple[tuple[str, ...], ...], ranked: int) -> list[Term]:
    """A test for reaching each of the first `ranked` bins but the lowest, and then one for each bin after them."""
    steps = [level(name, sum(groups[start:ranked], ())) for start in range(1, ranked)]
    return steps + [level(name, group) for group in groups[ranked:]]


def plain_terms(binning: Binning) -> tuple[Term, ...]:
    """An ordinary regression's terms: each number, each bin of levels but the first, each missing-value indicator."""
    terms: list[Term] = []
    for name, binned in binning.predictors.items():
        terms += [level(name, group) for group in binned.groups[1:]] if binned.groups else [variable(name)]
        terms += indicator_terms(name, binned)
    return tuple(terms)


@derived
def bin_terms_of(context: StudyContext) -> BinTerms:
    """The yes/no terms that a context's cards are made of."""
    return BinTerms(context.binning)


@derived
def bin_codes(site: Site) -> Integers:
    """The bins of each of a site's patients."""
    return bin_terms_of(site.context).codes(site.cohort.columns, len(site.cohort))
