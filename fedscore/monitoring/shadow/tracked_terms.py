"""The terms whose weights the shadow follows: the deployed score's, and some that an update could bring in."""

from collections.abc import Iterable
from itertools import groupby
from typing import Self

import numpy as np

from fedscore.arrays import Flags, Floats
from fedscore.binning.bin_terms import level_tests, ordered_level_tests
from fedscore.records import Record
from fedscore.scores.score import Score, Weighted
from fedscore.scores.shapes import is_test
from fedscore.scores.structure.enumeration import evaluate, representative_values, sum_of
from fedscore.study.bins import BinCounts, Binning, Variable
from fedscore.terms import Imputation, Term, TermField, apply, missing, number, variable

_QUANTILES = (0.2, 0.5, 0.8)
"""Near these, a number's agreed cuts are offered. A new search tries the rest."""
_NEAREST_CUTS = 0.1
"""A cut is not offered within this share of the patients of one that is tracked already."""
_MADE_UP = 60
"""Patients for each term, which is enough for every band and every pair of tests to be met."""


class TrackedTerms(Record):
    """Terms, with how their predictors are read. A card's bands are held as the steps between them."""

    terms: tuple[TermField, ...] = ()
    predictors: dict[str, Variable] = {}  # noqa: RUF012
    histograms: dict[str, BinCounts] = {}  # noqa: RUF012
    """Of the predictors that a binning has described."""
    imputation: Imputation | None = None
    """Of the terms that came from a score. It has no shifts, since those are the deployed score's."""

    @classmethod
    def of(cls, score: Score) -> Self:
        """A score's own terms."""
        predictors = {name: _with_imputed(score, name) for name in score.variables}
        imputation = score.used_imputation
        return cls(terms=steps_of(score), predictors=predictors, imputation=imputation and imputation.with_shifts({}))

    @classmethod
    def offered(cls, score: Score, binning: Binning, forbidden: Iterable[str]) -> Self:
        """Tests on the predictors that a score leaves out, and further cuts for the numbers that it uses."""
        terms: list[Term] = []
        for name, binned in binning.predictors.items():
            own = [term for term in steps_of(score) if name in term.variables]
            if binned.gaps == "at most sites" and not own:
                continue
            if name in forbidden or (own and not (score.has_points and all(map(is_step, own)))):
                continue
            if binned.groups:
                terms += [] if own else level_tests(name, binning)
            elif binned.cuts:
                terms += _further_cuts(name, binning, [term.args[1].value for term in own if term.op == ">="])
        names = {name for term in terms for name in term.variables}
        predictors = {name: each for name, each in binning.variables.items() if name in names}
        histograms = {name: each.spread for name, each in binning.predictors.items()}
        return cls(terms=tuple(terms), predictors=predictors, histograms=histograms)

    def joined(self, others: "TrackedTerms") -> "TrackedTerms":
        """These terms, and after them the others'. A predictor that both have is read as it is here."""
        terms = tuple(dict.fromkeys((*self.terms, *others.terms)))
        predictors = self.predictors | {
            name: each for name, each in others.predictors.items() if name not in self.predictors
        }
        imputed = [each.imputation.terms for each in (others, self) if each.imputation]
        return TrackedTerms(
            terms=terms,
            predictors=predictors,
            histograms=self.histograms | others.histograms,
            imputation=Imputation(terms=imputed[0] | imputed[-1]) if imputed else None,
        )

    def coefficients(self, score: Score) -> Floats | None:
        """The score as an intercept and a weight for each term; None if it has some other term."""
        if not set(score.variables) <= self.predictors.keys():
            return None
        totals = self._points(score) if score.has_points else self._weights(score)
        return None if totals is None else score.scale * totals + score.intercept * (np.arange(len(totals)) == 0)

    def _weights(self, score: Score) -> Floats | None:
        if not {each.term for each in score.terms} <= set(self.terms):
            return None
        return np.array([0.0, *(sum(each.weight for each in score.terms if each.term == term) for term in self.terms)])

    def _points(self, card: Score) -> Floats | None:
        """Bands and steps are two ways to write one function, so they are matched on made-up patients."""
        terms, count = (*self.terms, *(row.term for row in card.terms)), _MADE_UP * len(self.terms)
        generator = np.random.default_rng(0)
        columns = {
            name: generator.choice(np.append(representative_values(terms, name, each), np.nan), count)
            for name, each in self.predictors.items()
        }
        values = np.vstack([np.ones(count), evaluate(self.terms, self.predictors, columns)])
        points = sum_of(card.terms, card, columns)
        found = np.linalg.lstsq(values.T, points, rcond=None)[0].round(9)
        return found if np.allclose(found @ values, points, atol=1e-6) else None

    def regression(self, like: Score, coefficients: Floats) -> Score:
        """A regression on these terms, with the outcome, link and shifts of another score."""
        terms = (Weighted(term=term, weight=own) for term, own in zip(self.terms, coefficients[1:], strict=True))
        return Score(
            outcome=like.outcome,
            form="linear",
            link=like.link,
            intercept=coefficients[0],
            terms=tuple(terms),
            predictors=self.predictors,
            imputation=self.imputation,
        ).with_shifts({name: shift * like.scale for name, shift in like.shifts.items()})

    @property
    def tests(self) -> Flags:
        """Which terms are yes or no."""
        return np.array([is_test(term) for term in self.terms], bool)

    @property
    def groups(self) -> list[Flags]:
        """For each predictor, the terms that ask for it."""
        return [np.array([name in term.variables for term in self.terms]) for name in self.predictors]


def is_step(term: Term) -> bool:
    """Whether the term is one of those that a card's bands are made from."""
    return term.op in ("level", "missing") or (
        term.op == ">=" and [arg.op for arg in term.args] == ["variable", "number"]
    )


def steps_of(score: Score) -> tuple[Term, ...]:
    """Terms of which a score's total is a weighted sum, but for a constant. A card's bands become steps."""
    items: dict[frozenset[str], list[Weighted]] = {}
    for row in score.terms:
        items.setdefault(row.term.variables, []).append(row)
    steps: list[Term] = []
    for names, rows in items.items():
        is_banded = score.has_points and len(names) == 1 and all(_is_band(row.term) for row in rows)
        steps += _between_bands(min(names), rows, score) if is_banded else [row.term for row in rows]
    return tuple(dict.fromkeys(steps))


def _is_band(term: Term) -> bool:
    if term.op in ("and", "or", "not"):
        return all(map(_is_band, term.args))
    return is_step(apply(">=", *term.args) if term.op == "<" else term)


def _between_bands(name: str, rows: list[Weighted], score: Score) -> list[Term]:
    """The steps from one predictor's first band to the others."""
    declared, unmeasured = _with_imputed(score, name), [missing(name)] * (name in score.scored_when_missing)
    if not declared.levels:
        return [apply(">=", variable(name), number(cut)) for cut in _cuts(rows)] + unmeasured
    points = sum_of(rows, score, {name: np.arange(len(declared.all_levels), dtype=float)})
    worth = dict(zip(declared.all_levels, points.tolist(), strict=True))
    runs = [tuple(run) for _, run in groupby(declared.ranked_levels, worth.__getitem__)]
    others = [each for each in declared.all_levels if each not in declared.ranked_levels]
    first = worth[runs[0][0] if runs else str(declared.typical)]
    alike = (tuple(each for each in others if worth[each] == own) for own in sorted({*points.tolist()} - {first}))
    return ordered_level_tests(name, (*runs, *filter(None, alike)), len(runs)) + unmeasured


def _cuts(rows: Iterable[Weighted]) -> list[float]:
    return sorted({part.value for row in rows for part in row.term.walk() if part.op == "number"})


def _with_imputed(score: Score, name: str) -> Variable:
    """A card that has a row for "not measured" imputes nothing. As steps, such a value starts from the first band."""
    declared = score.predictors[name]
    if declared.typical is not None or not score.has_points or name not in score.scored_when_missing:
        return declared
    rows = [row for row in score.terms if name in row.term.variables]
    if not all(len(row.term.variables) == 1 and _is_band(row.term) for row in rows):
        return declared
    scored = [each for each in declared.all_levels if each not in declared.unscored]
    return declared.model_copy(update={"typical": scored[0] if scored else min(_cuts(rows), default=1.0) - 1})


def _further_cuts(name: str, binning: Binning, used: list[float]) -> list[Term]:
    binned = binning.predictors[name]
    counts = np.append(0, binned.spread.counts).clip(min=0).cumsum()

    def below(cuts: Iterable[float]) -> Floats:
        return np.asarray(np.interp(list(cuts), binned.spread.edges, counts / max(counts[-1], 1)))

    taken = list(used)
    for quantile in _QUANTILES:
        cut = binned.cuts[int(np.abs(below(binned.cuts) - quantile).argmin())]
        if np.all(np.abs(below(taken) - below([cut])) >= _NEAREST_CUTS):
            taken.append(cut)
    return [apply(">=", variable(name), number(cut)) for cut in taken[len(used) :]]
