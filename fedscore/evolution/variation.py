"""Mutation and crossover of terms."""

from bisect import bisect_left
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import lru_cache
from random import Random

from fedscore.evolution.sense import CURVES, MIXED, TALLIES, YES_NO, Sense
from fedscore.evolution.spelling import Spelling
from fedscore.evolution.vocabulary import Vocabulary, shift
from fedscore.terms import Term, apply, number

_ATTEMPTS = 5
"""Tries for each new term that is wanted, so that a small vocabulary cannot stall a search."""


class Variation:
    """Makes new terms that make sense, from old ones."""

    def __init__(self, vocabulary: Vocabulary, sense: Sense, spelling: Spelling) -> None:
        self._vocabulary, self._sense, self._spelling = vocabulary, sense, spelling
        self.retuned = lru_cache(maxsize=5_000)(lambda term: tuple(self._retuned(term)))
        self._shapes = lru_cache(maxsize=None)(lambda leaf: self.sensible(vocabulary.shapes(leaf, 32)) or [leaf])

    def sensible(self, terms: Iterable[Term]) -> list[Term]:
        """The distinct terms among these that make sense, each in its standard spelling."""
        return [term for term in dict.fromkeys(map(self._spelling.simplified, terms)) if self._sense.admits(term)]

    def offspring(
        self, parents: Sequence[Term], mates: Sequence[Term], count: int, known: Container[Term], random: Random
    ) -> list[Term]:
        """Up to `count` new terms, each one mutation of a parent or one crossover of a parent with a mate."""
        born: dict[Term, None] = {}
        for _ in range(_ATTEMPTS * count if parents else 0):
            parent = random.choice(parents)
            child = self._spelling.simplified(self._changed(parent, random.choice(mates), random))
            if child not in known and self._sense.admits(child):
                born[child] = None
                if len(born) == count:
                    break
        return list(born)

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
        places = [place for place, arg in enumerate(term.args) if arg.op != "number"]
        if places and random.random() < 0.45:
            place = random.choice(places)
            return _replaced(term, place, self._changed(term.args[place], mate, random))
        draw, kind = random.random(), self._sense.kind(term)
        if draw < 0.6:
            return self._joined(term, self._part(mate, random) if draw < 0.35 else self._leaf(kind, random), random)
        if draw < 0.7:
            return self._part(mate, random) if draw < 0.65 else self._leaf(kind, random)
        if draw < 0.8 and term.op != "variable":
            return random.choice([term, *self.retuned(term)])
        if kind in TALLIES:
            return self._spelling.opposite(term) or term
        if len(term.variables) > 1:
            return apply(random.choice(CURVES), term)
        leaf = next(part for part in term.walk() if part.op == "variable")
        shape = random.choice(self._shapes(leaf))
        return _substituted(shape, leaf, term) if random.random() < 0.3 else shape

    def _joined(self, term: Term, other: Term, random: Random) -> Term:
        kinds = self._sense.kind(term), self._sense.kind(other)
        if kinds[1] == YES_NO and random.random() < 0.3:
            other = self._spelling.opposite(other) or other
        if kinds[0] in TALLIES and kinds[1] in TALLIES:
            ops = ["+", "+", "+", "-", "-", *(["and", "or"] if kinds == (YES_NO, YES_NO) else [])]
        elif YES_NO in kinds:
            ops = ["*"]
        else:
            ops = ["*", "/", *(["+", "-", "min", "max"] if kinds[0] == kinds[1] != MIXED else [])]
        return apply(random.choice(ops), *((term, other) if random.random() < 0.6 else (other, term)))

    def _part(self, mate: Term, random: Random) -> Term:
        return mate if random.random() < 0.6 else random.choice([part for part in mate.walk() if part.variables])

    def _leaf(self, kind: str | None, random: Random) -> Term:
        """A predictor or a curve in one, more often than not of the same sort as `kind`."""
        vocabulary = self._vocabulary
        like = vocabulary.tests if kind in TALLIES else vocabulary.numbers
        leaf = random.choice(like if like and random.random() < 0.6 else vocabulary.plain)
        if self._sense.kind(leaf) == YES_NO:
            return leaf
        if kind in TALLIES and vocabulary.cuts[leaf.name] and random.random() < 0.7:
            return apply(random.choice((">=", "<")), leaf, number(random.choice(vocabulary.cuts[leaf.name])))
        return leaf if random.random() < 0.6 else random.choice(self._shapes(leaf))


def _nearby(values: list[float], value: float) -> list[float]:
    place = bisect_left(values, value)
    return values[max(0, place - 2) : place + 3]


def _replaced(term: Term, place: int, arg: Term) -> Term:
    return apply(term.op, *term.args[:place], arg, *term.args[place + 1 :])


def _substituted(term: Term, old: Term, new: Term) -> Term:
    if term == old:
        return new
    return apply(term.op, *(_substituted(arg, old, new) for arg in term.args)) if term.args else term
