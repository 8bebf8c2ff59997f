"""Limits on the terms in a query, which the coordinator keeps to and the sites enforce."""

from fedscore.study.bins import Binning
from fedscore.terms import Term
from fedscore.terms.grammar import FIGURES, TEST, significant
from fedscore.terms.splines import spline_knots

_PATIENTS_PER_CANDIDATE = 4
"""Keeps a round's screened terms well under the patients, so that their sums cannot be solved for one."""
_FEWEST_CANDIDATES, _MOST_CANDIDATES = 24, 1000
"""A search needs some candidates however small the cohort, and gains little from more than this."""
MOST_JOINED_TESTS, MOST_JOINED_PREDICTORS = 2, 3
"""A term that joins more can describe one person. No search makes one."""


def most_candidates(patients: int) -> int:
    """How many new formula terms one search may ask about in a round."""
    return max(_FEWEST_CANDIDATES, min(_MOST_CANDIDATES, patients // _PATIENTS_PER_CANDIDATE))


def joins_few(term: Term, binning: Binning) -> bool:
    """Whether the term joins at most two tests, and three predictors.

    A weighted sum joins nothing, since its parts could each stand as a term. So a count of tests may be of any length,
    until it is itself tested, multiplied or put through a curve.
    """
    varying = [arg for arg in term.args if arg.variables]
    is_scaled = not term.args[1].variables if term.op == "/" else term.op == "*" and len(varying) == 1
    if is_scaled or term.op in ("+", "-", "negative"):
        return all(joins_few(arg, binning) for arg in varying)
    return len(term.variables) <= MOST_JOINED_PREDICTORS and _tests(term, binning) <= MOST_JOINED_TESTS


def _tests(term: Term, binning: Binning) -> int:
    if term.op == "variable":
        declared = binning.variables[term.name]
        return declared.whole and declared.fitted == (0, 1)
    if term.op in ("and", "or"):
        return sum(max(_tests(arg, binning), 1) for arg in term.args)
    return max(sum(_tests(arg, binning) for arg in term.args), term.binding == TEST or term.op == "missing")


def within_binning(term: Term, binning: Binning) -> bool:
    """Whether the term splits patients only at the agreed cuts and groups of levels, and has only round constants."""
    if not term.variables <= binning.predictors.keys():
        return False
    if knots := spline_knots(term):
        # Its other constants follow from the knots.
        return set(knots) <= set(binning.predictors[min(term.variables)].cuts)
    if term.op == "level":
        return all(
            set(group) <= set(term.levels) or set(group).isdisjoint(term.levels)
            for group in binning.predictors[term.name].groups
        )
    if term.op == "missing":
        return binning.predictors[term.name].informative or binning.predictors[term.name].often_missing
    if term.op == "number":
        return significant(term.value, FIGURES) == term.value
    if term.op in (">=", "<", "min", "max") and term.args[1].op == "number":
        inner = term.args[0]
        plain = (
            all(part.op in ("variable", "number", "min", "max") for part in inner.walk()) and len(inner.variables) == 1
        )
        return (
            plain
            and within_binning(inner, binning)
            and term.args[1].value in binning.predictors[min(inner.variables)].cuts
        )
    return term.op not in (">=", ">", "<=", "<", "==", "exp", "^") and all(
        within_binning(arg, binning) for arg in term.args
    )
