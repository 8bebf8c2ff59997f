"""A score's predictions as a bounded query needs them: each rests on its own row alone, to the last bit."""

from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fedscore.arrays import Flags, Floats
from fedscore.data.cohort import Cohort
from fedscore.federation.privacy.contributions import row_product
from fedscore.scores.score import Score
from fedscore.study.bins import Variable
from fedscore.terms import Imputation, Program, Term


class _Domain(NamedTuple):
    all_levels: tuple[str, ...]
    typical: float | str | None
    fitted: tuple[float, float] | None
    ranked_levels: tuple[str, ...] = ()


def program_of(
    terms: tuple[Term, ...], variables: Mapping[str, Variable], imputation: Imputation | None = None
) -> Program:
    """A program for the terms, which is compiled once for all blocks of rows, and for all sites in a process."""
    named = {name for term in terms for name in term.variables} | (imputation.variables if imputation else set())
    used = sorted(variables.keys() & named)
    domains = (_Domain(variables[name].all_levels, variables[name].typical, variables[name].fitted) for name in used)
    return _compiled(terms, tuple(zip(used, domains, strict=True)), imputation)


@lru_cache(maxsize=128)
def _compiled(
    terms: tuple[Term, ...], domains: tuple[tuple[str, _Domain], ...], imputation: Imputation | None
) -> Program:
    return Program.of(terms, dict(domains), imputation)


def row_totals(score: Score, rows: Cohort) -> Floats:
    """Σ weight × term for each row; NaN where the score cannot be worked out."""
    terms = [each for each in score.weighted_terms if each.weight]
    program = program_of(tuple(each.term for each in terms), score.predictors, score.used_imputation)
    values = program.run(rows.columns, np.arange(len(rows)))
    totals = row_product(np.array([each.weight for each in terms]), values)[0]
    return np.where(np.isfinite(totals) & _can_be_scored(score, rows), totals, np.nan)


def row_predictions(score: Score, rows: Cohort) -> Floats:
    """Each row's linear predictor, in the score's own units; NaN where the score cannot be worked out."""
    competing = row_totals(score.competing_sum, rows) if score.link.needs_competing else None
    return score.link.within_range(score.linear_predictor(row_totals(score, rows), competing))


def _can_be_scored(score: Score, rows: Cohort) -> Flags:
    """Whether each value is within the score's `range` for it, and each missing one has something to count as."""
    usable = np.ones(len(rows), bool)
    for name in score.variables:
        declared, values = score.predictors[name], rows.columns[name]
        if declared.typical is None and name not in score.scored_when_missing:
            usable &= ~np.isnan(values)
        if declared.range:
            usable &= ~((values < declared.range[0]) | (values > declared.range[1]))
    return usable
