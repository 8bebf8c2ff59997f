"""Mutation and crossover of terms."""

from bisect import bisect_left
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import lru_cache
from random import Random
from typing import TypeVar

from fedscore.federation.context import StudyContext, derived
from fedscore.search.canonical_form import CanonicalForm, canonical_form_of
from fedscore.search.constraints import COUNT, COUNTABLE, CURVES, MIXED, YES_NO, Constraints, constraints_of
from fedscore.search.formulas.vocabulary import Vocabulary, shift, vocabulary_of
from fedscore.terms import Term, apply, number

Option = TypeVar("Option")

_ATTEMPTS = 3
"""Tries for each new term that is wanted, so that a small vocabulary cannot stall a search."""

_EVERY_CUT = 32
"""No predictor has more bins, so a mutation can bend a curve at any cut."""

_DESCEND = 0.35
"""The chance that a change moves down to an operand. Most stay at the root, since terms are shallow."""

_REPLACE, _CROSS, _RETUNE = 0.15, 0.7, 0.8
"""Cumulative chances of replacing a term, joining it to another, and moving a constant; the rest make a curve.

Joining gets most, since the coordinator screens curves and neighbouring constants anyway.
"""

_SAME_KIND = 0.85
"""The chance that a test is paired with a test, or a number with a number. Few mixed pairs meet the constraints."""

_FROM_MATE = 0.7
"""The chance of crossover with the mate, which has proved useful, rather than with a new predictor."""

_PLAINER_CHOICE = 0.6
"""The chance of keeping the operands' order, taking the mate whole, or leaving a new predictor without a curve."""

_NEST, _NEGATE = 0.3, 0.3
"""The chances of two changes that seldom help: a curve around a curve, and a new test turned round."""


class Variation:
    """Makes new terms that meet the constraints, by mutation and crossover."""

    def __init__(self, vocabulary: Vocabulary, constraints: Constraints, canonical_form: CanonicalForm) -> None:
        self._vocabulary, self._constraints, self._canonical_form = vocabulary, constraints, canonical_form
        self.retuned = lru_cache(maxsize=5_000)(lambda term: tuple(self._retuned(term)))
        self._admitted = lru_cache(maxsize=30_000)(self._admit)
        self._shapes = lru_cache(maxsize=None)(
            lambda leaf: self.sensible(vocabulary.shapes(leaf, _EVERY_CUT)) or [leaf]
        )

    def sensible(self, terms: Iterable[Term]) -> list[Term]:
        """The distinct terms among these that meet the constraints, each in its canonical form."""
        return list(dict.fromkeys(filter(None, map(self._admitted, terms))))

    def offspring(
        self, parents: Sequence[Term], mates: Sequence[Term], count: int, known: Container[Term], random: Random
    ) -> list[Term]:
        """Up to `count` new terms, each one mutation of a parent or one crossover of a parent with a mate."""
        born: dict[Term, None] = {}
        tries = _ATTEMPTS * count if parents and mates else 0
        for parent, mate in zip(random.choices(parents, k=tries), random.choices(mates, k=tries), strict=True):
            child = self._admitted(self._changed(parent, mate, random))
            if child and child not in known:
                born[child] = None
                if len(born) == count:
                    break
        return list(born)

    def _admit(self, term: Term) -> Term | None:
        term = self._canonical_form.simplified(term)
        return term if self._constraints.admits(term) and self._constraints.is_worth_trying(term) else None

    def _retuned(self, term: Term) -> Iterator[Term]:
        """The term with one constant moved a step or two, one part left out, or one level added or dropped."""
        if not term.args:
            yield from self._vocabulary.regrouped(term) if term.op == "level" else ()
            return
        inner, last = term.args[0], term.args[-1]
        yield from (arg for arg in term.args if arg.op != "number")
        if last.op == "number" and len(inner.variables) == 1:
            (name,) = inner.variables
            cuts, amount = self._vocabulary.cuts[name], -last.value if term.op == "-" else last.value
            if term.op in ("+", "-"):
                amounts = sorted({*(-cut for cut in cuts), *self._vocabulary.shifts(name)})
                yield from (shift(inner, other) for other in _nearby(amounts, amount))
            else:
                yield from (apply(term.op, inner, number(other)) for other in _nearby(cuts, amount))
        for place, arg in enumerate(term.args):
            yield from (_replaced(term, place, other) for other in self.retuned(arg))

    def _changed(self, term: Term, mate: Term, random: Random) -> Term:
        """One change, at the root or further down."""
        kind, draw = self._constraints.kind(term), random.random()
        if term.args and draw < _DESCEND:
            place = _pick([place for place, arg in enumerate(term.args) if arg.variables], random)
            return _replaced(term, place, self._changed(term.args[place], mate, random))
        draw = random.random()
        if draw < _CROSS:
            other = self._like(kind, mate, random)
            return other if draw < _REPLACE else self._joined(term, other, random)
        if draw < _RETUNE and self.retuned(term):
            return _pick(self.retuned(term), random)
        if kind in COUNTABLE:
            return self._canonical_form.opposite(term) or term
        if len(term.variables) > 1:
            return apply(_pick(CURVES, random), term)
        leaf = next(part for part in term.walk() if part.op == "variable")
        shape = _pick(self._shapes(leaf), random)
        return _substituted(shape, leaf, term) if random.random() < _NEST else shape

    def _joined(self, term: Term, other: Term, random: Random) -> Term:
        """The two under one operator that suits their kinds; or the first alone, if none does."""
        kinds = self._constraints.kind(term), self._constraints.kind(other)
        if term.variables & other.variables:
            return term
        if kinds[0] in COUNTABLE and kinds[1] in COUNTABLE:
            # Counts are not bred: `sharing` finds them from the tests' own sums.
            ops = ["and", "or"]
        elif kinds[0] in COUNTABLE or kinds[1] in COUNTABLE:
            ops = ["*"]
        else:
            ops = ["*", "/", *(["+", "-", "min", "max"] if kinds[0] == kinds[1] != MIXED else [])]
        return apply(_pick(ops, random), *((term, other) if random.random() < _PLAINER_CHOICE else (other, term)))

    def _like(self, kind: str | None, mate: Term, random: Random) -> Term:
        """Part of the mate, or a new predictor or curve: a test to go with tests, a number with numbers, mostly."""
        countable = (kind in COUNTABLE) == (kind == COUNT or random.random() < _SAME_KIND)
        parts = [
            part for part in mate.walk() if part.variables and (self._constraints.kind(part) in COUNTABLE) == countable
        ]
        if parts and random.random() < _FROM_MATE:
            return parts[0] if random.random() < _PLAINER_CHOICE else _pick(parts, random)
        vocabulary = self._vocabulary
        leaf = _pick(vocabulary.plain if countable else vocabulary.numbers or vocabulary.plain, random)
        if self._constraints.kind(leaf) == YES_NO:
            return self._canonical_form.opposite(leaf) or leaf if random.random() < _NEGATE else leaf
        if countable and vocabulary.cuts[leaf.name]:
            return apply(_pick((">=", "<"), random), leaf, number(_pick(vocabulary.cuts[leaf.name], random)))
        return leaf if random.random() < _PLAINER_CHOICE else _pick(self._shapes(leaf), random)


def _pick(options: Sequence[Option], random: Random) -> Option:
    # Three times as quick as `random.choice`, in the innermost loop.
    return options[int(random.random() * len(options))]


def _nearby(values: list[float], value: float) -> list[float]:
    place = bisect_left(values, value)
    return values[max(0, place - 2) : place + 3]


def _replaced(term: Term, place: int, arg: Term) -> Term:
    return apply(term.op, *term.args[:place], arg, *term.args[place + 1 :])


def _substituted(term: Term, old: Term, new: Term) -> Term:
    if term == old:
        return new
    return apply(term.op, *(_substituted(arg, old, new) for arg in term.args)) if term.args else term


@derived
def variation_of(context: StudyContext) -> Variation:
    """Mutation and crossover for a context's formulas."""
    return Variation(vocabulary_of(context), constraints_of(context), canonical_form_of(context))
