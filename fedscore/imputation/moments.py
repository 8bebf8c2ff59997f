"""The means and covariances of terms that may be missing, each from the patients who have its values."""

from collections.abc import Container, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fedscore.arrays import Floats
from fedscore.federation.context import StudyContext
from fedscore.federation.query import Demands, Query
from fedscore.federation.rounds import Procedure, ask
from fedscore.federation.site import Site
from fedscore.federation.subsets import Subset
from fedscore.fitting.design import designs_of, imputable_parts
from fedscore.scores.structure.conditions import joined
from fedscore.study.bins import SMALL_CELL, Binning
from fedscore.terms import Term, TermField, apply, missing, number

_ENOUGH_PATIENTS = 100_000
"""A larger consortium sums over only every so many patients, which gives each correlation to within about 0.003."""

_MOST_SUMS = 500_000
"""In one answer. It limits how many predictors get sums of their own for the patients who lack them."""

_MOST_APART = 60
"""Predictors for which those who lack them are told from the others at all. It bounds the memory."""

_PRIOR_PATIENTS = 2
"""A covariance is shrunk as if so many more patients had shown none."""


class Products(NamedTuple):
    """Summed products of the terms, with 0 where missing, and of the marks of whether each was measured."""

    products: Floats
    """A matrix for all patients, and then one for those who lack each of some predictors."""


class TermProducts(Query[Products]):
    """The summed products of some terms: for everyone, and for those who lack a predictor. No outcome enters."""

    name = "term products"
    Answer = Products

    subset: Subset
    terms: tuple[TermField, ...]
    held: bool = True
    """Whether variables are held to their fitted ranges."""

    def answer(self, site: Site) -> Products:
        binning, columns = site.context.binning, site.cohort.columns
        rows = site.rows(self.subset)[:: 1 + binning.patients // _ENOUGH_PATIENTS]
        layout = Layout.of(binning, self.terms)
        sums = np.zeros((1 + len(layout.with_own_sums), *[len(self.terms) + len(layout.marks)] * 2))
        for span, block in designs_of(site.context).of(self.terms, self.held).blocks(columns, rows, np.float64):
            lacks = {name: np.isnan(columns[name][rows[span]]) for names in layout.marks for name in names}
            marks = np.ones((len(layout.marks), block.shape[1]))
            for mark, names in zip(marks, layout.marks, strict=True):
                for name in names:
                    mark[lacks[name]] = 0
            lines = np.vstack([block * marks[layout.mark_of], marks]) * np.sqrt(site.weights[rows[span]])
            for total, own in zip(
                sums, (lines, *(lines[:, lacks[name]] for name in layout.with_own_sums)), strict=True
            ):
                total += own @ own.T
        return Products(sums)

    def demands(self) -> Demands:
        return self.subset.demands(self.terms, 1)


class Layout(NamedTuple):
    """Where things lie in the answer. A mark says that a patient has all of some predictors; the first, of none."""

    marks: list[frozenset[str]]
    mark_of: list[int]
    """Each term's."""
    lacked: list[str]
    """The predictors that are often missing, the most often first."""

    @classmethod
    def of(cls, binning: Binning, terms: tuple[Term, ...]) -> "Layout":
        """For these terms."""
        counts = {name: sum(each.spread.counts) for name, each in binning.predictors.items() if each.often_missing}
        needed = [frozenset(term.variables & counts.keys()) for term in terms]
        lacked = sorted(frozenset().union(*needed), key=lambda name: (counts[name], name))
        marks = list(dict.fromkeys([frozenset(), *(frozenset([name]) for name in lacked), *needed]))
        return cls(marks, list(map(marks.index, needed)), lacked)

    @property
    def with_own_sums(self) -> list[str]:
        """As many of those predictors as the answer has room for."""
        return self.lacked[: _MOST_SUMS // (len(self.mark_of) + len(self.marks)) ** 2]

    def as_terms(self) -> list[Term]:
        """The marks."""
        return [apply("not", joined("or", map(missing, sorted(each)))) if each else number(1) for each in self.marks]


@dataclass(frozen=True, eq=False)
class Group:
    """The terms among some of the patients, in their own units."""

    patients: float
    pairs: Floats
    """How many of them have both of two terms."""
    means: Floats
    covariance: Floats


@dataclass(frozen=True, eq=False)
class Moments:
    """What an imputation is fitted from.

    A predictor is regressed on the others among just the patients who have it, as is right when it is missing at
    random. Where those others are missing too, each pair counts the patients who have both.
    """

    context: StudyContext
    terms: tuple[Term, ...]
    held: bool
    everyone: Group
    apart: dict[str, tuple[Group, Group]]
    """For the predictors that are most often missing, in that order: those who have each, and those who lack it."""
    for_new_patients: bool = True

    def imputes(self, names: Iterable[str]) -> bool:
        """Whether these predictors need an imputation. A fold's score meets no gaps but those of the cohort."""
        return self.for_new_patients or any(self.context.binning.predictors[name].gaps for name in names)

    def sample_for(self, names: Container[str]) -> tuple[Group, Group]:
        """Those who have, and those who lack, the most often missing of these predictors; or else everyone twice."""
        return next((groups for name, groups in self.apart.items() if name in names), (self.everyone, self.everyone))


def term_moments(context: StudyContext, subset: Subset, terms: Iterable[Term], held: bool = True) -> Procedure[Moments]:
    """One round, for the parts of these terms that can be imputed."""
    parts = imputable_parts(terms)
    design = designs_of(context).of(parts, held)
    sums = yield from ask(TermProducts(subset=subset, terms=parts, held=held))
    moments = moments_of(context, parts, held, sums.products, design.centre, design.scale)
    return replace(moments, for_new_patients=subset.fold is None and not subset.sites)


def moments_of(
    context: StudyContext, terms: tuple[Term, ...], held: bool, products: Floats, centre: Floats, scale: Floats
) -> Moments:
    """From `Products` of the terms with this centre and scale. The matrices after the first may be left off."""
    layout, everyone = Layout.of(context.binning, terms), products[0]
    lines, marks = np.arange(len(terms)), len(terms) + np.array(layout.mark_of, int)

    def means_of(sums: Floats, patients: Floats, otherwise: Floats) -> Floats:
        return np.where(patients > SMALL_CELL - 0.5, centre + scale * sums / np.maximum(patients, 1e-9), otherwise)

    def group(sums: Floats, otherwise: Floats) -> Group:
        pairs, totals = sums[np.ix_(marks, marks)], sums[np.ix_(lines, marks)]
        centred = sums[np.ix_(lines, lines)] - totals * totals.T / np.maximum(pairs, 1e-9)
        covariance = (pairs > SMALL_CELL - 0.5) * centred / (np.maximum(pairs, 0) + _PRIOR_PATIENTS)
        means = means_of(totals.diagonal(), pairs.diagonal(), otherwise)
        return Group(float(sums[len(terms), len(terms)]), pairs, means, covariance * np.outer(scale, scale))

    def alike_but_for_means(name: str) -> tuple[Group, Group]:
        """Without sums of their own, those who lack a predictor are taken to have the others' covariances."""
        mark = len(terms) + layout.marks.index(frozenset([name]))
        share = float(np.clip(everyone[mark, mark] / whole.patients, 1e-3, 1 - 1e-3))
        sums, counts = everyone[lines, mark], everyone[marks, mark]
        others = whole.pairs.diagonal() - counts
        with_it = means_of(sums, counts, whole.means)
        without = means_of(everyone[lines, len(terms)] - sums, others, with_it)
        covariance = whole.covariance - share * (1 - share) * np.outer(without - with_it, without - with_it)
        return (
            Group(share * whole.patients, whole.pairs, with_it, covariance),
            Group((1 - share) * whole.patients, np.diag(others), without, covariance),
        )

    whole = group(everyone, designs_of(context).of(terms, held).expected)
    groups = {
        name: (group(everyone - sums, whole.means), group(sums, whole.means))
        for name, sums in zip(layout.lacked, products[1:], strict=False)
    }
    groups |= {name: alike_but_for_means(name) for name in layout.lacked[len(groups) : _MOST_APART]}
    return Moments(context, terms, held, whole, groups)
