"""Translating terms into a programming language."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from fedscore.scores.exports.imputed_terms import Choice
from fedscore.scores.score import Weighted
from fedscore.scores.shapes import is_test
from fedscore.terms import Term
from fedscore.terms.grammar import ATOM, PRODUCT, SUM, digits


@dataclass(frozen=True)
class Language:
    """How a language spells the grammar. In every one, a comparison with a missing value is false."""

    text: Callable[[str], str]
    """A text as a literal."""
    spellings: Mapping[str, str]
    """A pattern for each operator that is not as in `_USUAL`, for "level" and "missing", for "count", which makes
    a number of a test, and for "if", which takes a test and two values."""

    def spell(self, op: str, *parts: str) -> str:
        """An operator on parts that are in the language already."""
        return (self.spellings.get(op) or _USUAL.get(op) or f"{{0}} {op} {{1}}").format(*parts)


_USUAL = {"negative": "-{0}", "*": "{0} * {1}"} | {op: f"{op}({{0}})" for op in ("log", "exp", "sqrt", "abs")}


@dataclass(frozen=True)
class Translator:
    """Writes terms, given how the program names a predictor's value, and its value before imputation."""

    language: Language
    value: Callable[[str], str]
    given: Callable[[str], str]

    def number(self, term: Term) -> str:
        """The term as a number."""
        if is_test(term):
            return self.language.spell("count", self.test(term))
        if not term.args:
            return self.value(term.name) if term.op == "variable" else digits(term.value)
        # The same brackets as in the term keep the same order of rounding.
        places = (term.binding, term.binding + 1) if term.binding in (SUM, PRODUCT) else (ATOM, ATOM)
        if term.binding == ATOM and term.op not in ("min", "max", "square"):
            places = (SUM, SUM)
        return self.language.spell(term.op, *map(self._within, term.args, places))

    def test(self, term: Term) -> str:
        """The term as true or false."""
        spell = self.language.spell
        if term.op == "missing":
            return spell("missing", self.given(term.name))
        if term.op == "level":
            return spell("level", self.value(term.name), ", ".join(map(self.language.text, term.levels)))
        if term.op in ("and", "or"):
            inner = (f"({self.test(arg)})" if arg.op in ("and", "or") else self.test(arg) for arg in term.args)
            return spell(term.op, *inner)
        if term.op == "not":
            return spell("not", self.test(term.args[0]))
        if is_test(term):
            return spell(term.op, *map(self.number, term.args))
        return spell("not", spell("==", self.number(term), "0"))

    def choice(self, choice: Choice) -> str:
        """The value of the first case that holds, within its range."""
        spell, text = self.language.spell, self.number(choice.otherwise)
        for test, value in reversed(choice.cases):
            text = spell("if", self.test(test), self.number(value), text)
        if choice.within:
            text = spell("min", spell("max", text, digits(choice.within[0])), digits(choice.within[1]))
        return text

    def summands(self, terms: Sequence[Weighted]) -> list[str]:
        """Each weight × term that is not zero."""
        rows = [row for row in terms if row.weight]
        return [f"{digits(row.weight)} * {self._within(row.term, PRODUCT + 1)}" for row in rows] or ["0"]

    def _within(self, term: Term, binding: int) -> str:
        return f"({self.number(term)})" if term.binding < binding and not is_test(term) else self.number(term)
