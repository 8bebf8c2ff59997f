"""Enumerating combinations of predictor values, to find a score's attainable totals."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from fedscore.arrays import Columns, Floats
from fedscore.scores.score import Score, Weighted
from fedscore.scores.shapes import is_test
from fedscore.study.bins import Variable
from fedscore.terms import Program, Term

MOST_CASES = 200_000
"""Combinations of values that are evaluated at once, which bounds the memory and time of printing a score."""


def combinations(values: Mapping[str, Sequence[float] | Floats]) -> dict[str, Floats]:
    """A patient for each combination of the predictors' values. The last predictor changes fastest."""
    crossed = np.meshgrid(*values.values(), indexing="ij")
    return {name: column.ravel().astype(float) for name, column in zip(values, crossed, strict=True)}


def evaluate(terms: Iterable[Term], predictors: Mapping[str, Variable], columns: Columns) -> Floats:
    """The terms' values for every patient in the columns, a line a term."""
    return Program.of(terms, predictors).run(columns, np.arange(max(map(len, columns.values()), default=1)))


def sum_of(rows: Sequence[Weighted], score: Score, columns: Columns) -> Floats:
    """What these rows of a score add up to, for every patient in the columns. One that is absent is missing."""
    count = max(map(len, columns.values()), default=1)
    unknown = dict.fromkeys(score.variables, np.full(count, np.nan))
    values = score.program(row.term for row in rows).run({**unknown, **columns}, np.arange(count))
    with np.errstate(invalid="ignore", over="ignore"):
        return np.asarray([row.weight for row in rows] @ values)


def has_only_steps(terms: Iterable[Term], name: str) -> bool:
    """Whether a predictor is only ever compared with constants, so that a few values stand for all the others."""
    return not any(
        (term.op == "variable" and term.name == name)
        or (term.args and not is_cut(term) and not has_only_steps(term.args, name))
        for term in terms
    )


def is_cut(term: Term) -> bool:
    """Whether the term compares a predictor with a constant."""
    return is_test(term) and term.op not in ("and", "or") and {arg.op for arg in term.args} == {"variable", "number"}


def representative_values(terms: Sequence[Term], name: str, declared: Variable) -> Floats:
    """A predictor's values, coded as in a cohort: each scored level, or each constant with its two neighbours."""
    if declared.levels:
        return np.flatnonzero([each not in declared.unscored for each in declared.all_levels]).astype(float)
    within = (part for term in terms for part in term.walk() if name in part.variables)
    cuts = {arg.value for part in within for arg in part.args if arg.op == "number"} or {0.0}
    near = [math.nextafter(cut, toward) for cut in cuts for toward in (-math.inf, cut, math.inf)]
    return np.unique(np.clip(near, *declared.range or (-math.inf, math.inf)))


def connected_groups(rows: Iterable[Weighted], among: Collection[str]) -> list[tuple[list[str], list[Weighted]]]:
    """Group the rows so that no two groups share one of these predictors. Each group comes with its predictors."""
    groups: list[tuple[list[str], list[Weighted]]] = []
    for row in rows:
        names = row.term.variables.intersection(among)
        touched = [group for group in groups if names.intersection(group[0])]
        joined = names.union(*(group[0] for group in touched)), [each for group in touched for each in group[1]]
        groups = [*(group for group in groups if group not in touched), (sorted(joined[0]), [*joined[1], row])]
    return groups


def with_shifts_held(card: Score) -> Score:
    """The card with its shifts cut, so that none takes a missing value beyond the points that measured ones can get."""
    shifts = {}
    for name, shift in card.shifts.items():
        rows = [row for row in card.terms if row.term.variables == {name}]
        values = representative_values([row.term for row in rows], name, card.predictors[name])
        *points, typical = sum_of(rows, card, {name: np.append(values, math.nan)})
        shifts[name] = float(np.clip(shift, min(points) - typical, max(points) - typical))
    return card.with_shifts(shifts)


def attainable(card: Score) -> Floats:
    """Every total that some patient could have, in rising order.

    Where the rows interlock too much to enumerate, some totals that no patient can have are included.
    """
    totals = np.zeros(1)
    for names, rows in connected_groups(card.weighted_terms, card.variables):
        terms = [row.term for row in rows]
        values = {
            name: np.append(
                representative_values(terms, name, card.predictors[name]),
                [math.nan] * (name in card.scored_when_missing or name in card.shifts),
            )
            for name in names
        }
        if math.prod(map(len, values.values())) <= MOST_CASES and all(has_only_steps(terms, name) for name in names):
            parts = [np.unique(sum_of(rows, card, combinations(values)))]
        else:
            parts = [np.array([0, row.weight]) for row in rows]
        for part in parts:
            totals = np.unique(np.add.outer(totals, part).round(9))
            if len(totals) > MOST_CASES:
                totals = totals[np.linspace(0, len(totals) - 1, MOST_CASES // 10).astype(int)]
    return totals
