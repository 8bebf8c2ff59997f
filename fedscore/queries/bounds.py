"""Limits that the coordinator keeps to, and that sites hold it to."""

from fedscore.evolution.vocabulary import FIGURES
from fedscore.study.grid import Grid
from fedscore.terms import Term
from fedscore.terms.grammar import significant

FEWEST_TO_EVOLVE = 50
"""A site with fewer patients only evaluates: its proposals would say too much about them."""


def most_candidates(patients: int) -> int:
    """How many new formula terms one search may ask about in a round."""
    return max(24, min(1000, patients // 4))


def most_proposals(share: float, candidates: int) -> int:
    """How many terms a site with this share of the patients sends in a cycle."""
    return max(2, min(60, round(share * candidates / 2)))


def on_grid(term: Term, grid: Grid) -> bool:
    """Whether the term splits patients only at the agreed cuts and groups of levels, and has only round constants."""
    if not term.variables <= grid.axes.keys():
        return False
    if term.op == "level":
        return all(
            set(group) <= set(term.levels) or set(group).isdisjoint(term.levels)
            for group in grid.axes[term.name].groups
        )
    if term.op == "missing":
        return grid.axes[term.name].informative
    if term.op == "number":
        return significant(term.value, FIGURES) == term.value
    if term.op in (">=", "<", "min", "max") and term.args[1].op == "number":
        inner = term.args[0]
        plain = (
            all(part.op in ("variable", "number", "min", "max") for part in inner.walk()) and len(inner.variables) == 1
        )
        return plain and on_grid(inner, grid) and term.args[1].value in grid.axes[min(inner.variables)].cuts
    return term.op not in (">=", ">", "<=", "<", "==", "exp", "^") and all(on_grid(arg, grid) for arg in term.args)
