"""Constraints on terms: which are readable and consistent in units, and which signs the declared directions demand."""

from functools import lru_cache, partial

from fedscore.federation.context import StudyContext, derived
from fedscore.search.penalties import (
    CONSTANT_PENALTY,
    COUNT_PENALTY,
    CURVE_PENALTY,
    INTERACTION_PENALTY,
    SPARSE_LEVEL_PENALTY,
)
from fedscore.study.bins import Binning
from fedscore.study.search import Search
from fedscore.study.time_units import spelt_unit
from fedscore.terms import Term, apply
from fedscore.terms.intervals import Intervals

YES_NO, COUNT, MIXED, SWITCHED = "yes/no", "count", "mixed", "switched"
"""Kinds of term beside units: a test, a sum of tests, a mixture of units, and a slope within one group of patients."""

COUNTABLE = (YES_NO, COUNT)
CURVES = ("log", "sqrt", "square", "abs")

LARGEST_TERM = 9
"""The most nodes that a reader takes in as one term."""

LARGEST_COUNT = 21
"""A count of tests reads as a list, so it may be longer: five cuts, or eleven yes/no predictors."""

MOST_VARIABLES = 3
"""In a term that is not a count. An interaction of more cannot be explained."""


class Constraints:
    """Judges terms on one binning. No variable occurs twice but in a count, so other bounds and trends are exact."""

    def __init__(self, binning: Binning, search: Search) -> None:
        self._search = search
        self._variables = binning.variables
        directions = {name: each.direction for name, each in binning.variables.items()}
        self.intervals = Intervals(binning.variables)
        self.kind = lru_cache(maxsize=20_000)(self._kind)
        self.selection_penalty = lru_cache(maxsize=20_000)(self._selection_penalty)
        self.sign = lru_cache(maxsize=20_000)(partial(self.intervals.sign, directions=directions))

    def admits(self, term: Term) -> bool:
        """Whether the term is readable, finite over its whole range, and able to keep the declared directions."""
        return self.kind(term) is not None and self.intervals.bounds(term).finite and self.sign(term) is not None

    def is_worth_trying(self, term: Term) -> bool:
        """Whether a search may make the term: it singles out no middle level, and bends no number of two values.

        A rare top level says too little to stop `== "III"` from saving a node on `in ["III", "IV"]`, and scoring as II.
        """
        for part in term.walk():
            if part.levels and not self._variables[part.name].reach_an_end(part.levels):
                return False
            if part.args and len(part.variables) == 1 and self.kind(part) != YES_NO:
                declared = self._variables[min(part.variables)]
                if declared.whole and declared.fitted and declared.fitted[1] - declared.fitted[0] == 1:
                    return False
        return True

    def can_be_counted(self, term: Term) -> bool:
        """Whether the term is a test that may share its weight with others."""
        return self.kind(term) == YES_NO and self.kind(apply("+", term, term)) == COUNT

    def _selection_penalty(self, term: Term) -> float:
        """The log likelihood that a term of this shape gains by chance, from being the best of the many tried."""
        if term.op == "number":
            return CONSTANT_PENALTY * (term != "1")
        joins = len(term.args) == 2 and all(arg.variables for arg in term.args)
        if joins:
            own = COUNT_PENALTY if self.kind(term) == COUNT else INTERACTION_PENALTY
        else:
            own = CURVE_PENALTY * bool(term.args)
        if term.levels and self._variables[term.name].ranked_levels:
            return self.ordered_levels_penalty(term)
        return own + COUNT_PENALTY * len(term.levels[1:]) + sum(map(self.selection_penalty, term.args))

    def ordered_levels_penalty(self, term: Term) -> float:
        """The selection penalty for a run of ordered levels, which is one choice however many levels it holds."""
        return SPARSE_LEVEL_PENALTY * self._singles_out_few(term)

    def parts_few(self, term: Term) -> bool:
        """Whether any test within the term parts an ordered level that few patients had from its neighbour."""
        tests = (each for each in term.walk() if each.levels and self._variables[each.name].ranked_levels)
        return any(map(self._singles_out_few, tests))

    def _singles_out_few(self, test: Term) -> bool:
        """Whether a test of levels has only a `sparse` bin on one of its sides."""
        if not (declared := self._variables.get(test.name)) or not declared.sparse:
            return False
        few, inside = {*declared.sparse, *declared.rare}, set(test.levels)
        sides = inside, set(declared.ranked_levels) - inside, {*declared.all_levels} - {*declared.unscored} - inside
        return any(side <= few and not side.isdisjoint(declared.sparse) for side in sides)

    def _kind(self, term: Term) -> str | None:
        """What the term measures: yes/no, a count, a unit or a mixture. None if it breaks a constraint."""
        if not term.args:
            return self._leaf(term)
        first, last, allowed = term.args[0], term.args[-1], self._search.operators
        if (allowed is not None and term.op.replace("<", ">=") not in allowed) or self._search.clash(term.variables):
            return None
        if any(self._singles_out_few(each) for each in term.args if each.levels):
            return None
        if len(term.args) == 1:
            kind = self._curve(term.op, first)
        elif last.op == "number":
            kind = self._with_constant(term.op, first, last.value)
        elif first.op == "number":
            fits = term.op == "/" and first.value == 1 and last.op not in ("/", *CURVES)
            kind = MIXED if fits and self.kind(last) not in (None, SWITCHED, *COUNTABLE) else None
        else:
            kind = self._pair(term.op, first, last)
            kind = kind if kind == COUNT or first.variables.isdisjoint(last.variables) else None
        if kind == COUNT:
            return kind if term.size <= LARGEST_COUNT else None
        return kind if term.size <= LARGEST_TERM and len(term.variables) <= MOST_VARIABLES else None

    def _leaf(self, term: Term) -> str | None:
        declared = self._variables.get(term.name)
        if declared is None or bool(declared.levels) != (term.op == "level"):
            return YES_NO if declared and term.op == "missing" else None
        if term.op != "variable":
            known = set(term.levels) <= set(declared.all_levels)
            return YES_NO if known and declared.are_neighbours(term.levels) else None
        if declared.whole and declared.fitted == (0, 1):
            return YES_NO
        return f"in {spelt_unit(declared.unit) or declared.unit}" if declared.unit else f"of {term.name}"

    def _curve(self, op: str, inner: Term) -> str | None:
        if op not in CURVES or self.kind(inner) is None:
            return None
        if any(part.op in CURVES or self.kind(part) in COUNTABLE for part in inner.walk()):
            return None
        low, high = self.intervals.bounds(inner)
        return MIXED if op != "abs" or low < 0 < high else None

    def _with_constant(self, op: str, inner: Term, constant: float) -> str | None:
        kind = self.kind(inner)
        if kind in (None, MIXED, SWITCHED, *COUNTABLE):
            return None
        if op in ("+", "-"):
            return kind if constant > 0 and inner.op in ("variable", "min", "max") else None
        low, high = self.intervals.bounds(inner)
        if op in (">=", "<"):
            return YES_NO if inner.op == "variable" and low < constant <= high else None
        plain = inner.op == "variable" or (inner.op in ("min", "max") and inner.op != op and len(inner.variables) == 1)
        return kind if op in ("min", "max") and plain and low < constant < high else None

    def _pair(self, op: str, first: Term, last: Term) -> str | None:
        kinds = {self.kind(first), self.kind(last)}
        if None in kinds:
            return None
        if op in ("+", "-", "and", "or") and kinds <= set(COUNTABLE):
            if any(part.op in ("and", "or") for part in (first, last)) or (op in ("and", "or") and COUNT in kinds):
                return None
            return COUNT if op in ("+", "-") else YES_NO
        if op in ("+", "-", "min", "max"):
            return self.kind(first) if len(kinds) == 1 and str(self.kind(first)).startswith("in ") else None
        if op not in ("*", "/") or kinds & {COUNT, SWITCHED}:
            return None
        if YES_NO not in kinds:
            return MIXED
        # A slope that holds in one group of patients: one plain test, times one variable.
        test, slope = (first, last) if self.kind(first) == YES_NO else (last, first)
        plain = test.op in ("level", "variable") and len(slope.variables) == 1 and self.kind(slope) != YES_NO
        return SWITCHED if op == "*" and plain else None


@derived
def constraints_of(context: StudyContext) -> Constraints:
    """The constraints of a context's study."""
    return Constraints(context.binning, context.study.search)
