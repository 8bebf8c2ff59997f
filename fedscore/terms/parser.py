"""Parsing a term from text. Nothing is evaluated or imported: what is not in the grammar is refused."""

import json
import math
import re
from functools import lru_cache, reduce
from typing import Annotated, NamedTuple

from pydantic import PlainSerializer, PlainValidator

from fedscore.errors import InputError
from fedscore.records import suggestion
from fedscore.terms.grammar import (
    ATOM,
    KEYWORDS,
    NOT,
    OPERATORS,
    OR,
    POWER,
    SIGN,
    TEST,
    Term,
    apply,
    level,
    missing,
    number,
    variable,
)

MOST_CHARACTERS = 20_000
MOST_OPERATORS = 250
DEEPEST = 40
"""Limits on a term's text: far beyond any readable score, and well within Python's limit on recursion."""

_FUNCTIONS = [op for op, operator in OPERATORS.items() if operator.binding == ATOM]
_INFIX = {op: each.binding for op, each in OPERATORS.items() if each.binding < ATOM and each.compute.nin == 2}
_INFIX |= {"in": TEST, "!=": TEST}
_OPERATOR_SYNONYMS = {"≥": ">=", "≤": "<=", "≠": "!=", "=": "==", "−": "-", "×": "*", "**": "^"}
_SPOKEN = {"and": "and", "&": "and", "or": "or", "|": "or", "is": "=="}
"""In any case of letters. They count only where an operator is due, so a predictor may still be called `OR`."""
_TOKEN = re.compile(
    r"""(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
      | (?P<word>[^\W\d][\w\u0300-\u036f]*) | `(?P<name>(?:[^`]|``)*)` | (?P<text>"(?:[^"\\]|\\.)*"|'[^']*')
      | (?P<symbol>\*\*|[<>=!]=|\S)""",
    re.VERBOSE,
)


class TermError(InputError):
    """Text that is not a term. `position` counts the characters before the mistake."""

    def __init__(self, problem: str, position: int) -> None:
        super().__init__(f"{problem} at character {position + 1}")
        self.problem, self.position = problem, position


class _Token(NamedTuple):
    kind: str
    text: str
    position: int


@lru_cache(maxsize=20_000)
def parse(text: str) -> Term:
    """Parse a term, such as `log(nodes + 1)` or `60 <= age < 75 and sex == "male"`."""
    if len(text) > MOST_CHARACTERS:
        raise TermError(
            f"a term may have {MOST_CHARACTERS:,} characters at most; this one passes that", MOST_CHARACTERS
        )
    reader = _Reader(text)
    term = reader.expression(OR, 0)
    reader.expect("end", "a sign such as +, * or >=, or the word 'and',")
    return term


def _checked(given: object) -> Term:
    if isinstance(given, Term):
        return given
    if not isinstance(given, str):
        raise ValueError("a term is written as text")
    return parse(given)


TermField = Annotated[Term, PlainValidator(_checked), PlainSerializer(str, return_type=str)]
"""A term in a record, which is stored and sent as its text."""


def _token(match: re.Match[str]) -> _Token:
    kind = str(match.lastgroup)
    text = match[kind]
    if kind == "symbol" or (kind == "word" and text in KEYWORDS):
        kind = _OPERATOR_SYNONYMS.get(text, text)
    return _Token(kind, text.replace("``", "`") if kind == "name" else text, match.start())


class _Reader:
    """A precedence-climbing parser over the tokens of one text."""

    def __init__(self, text: str) -> None:
        self.left = [_Token("end", "", len(text)), *reversed([_token(match) for match in _TOKEN.finditer(text)])]
        self.operators = 0

    def skip(self, kind: str) -> bool:
        return self.left[-1].kind == kind and bool(self.left.pop())

    def binding(self) -> int:
        """How tightly the operator that comes next binds; -1 if none does."""
        token = self.left[-1]
        if token.kind in ("word", "&", "|") and (kind := _SPOKEN.get(token.text.lower())):
            self.left.pop()
            self.left.append(token._replace(kind="!=" if kind == "==" and self.skip("not") else kind))
        return _INFIX.get(self.left[-1].kind, -1)

    def expect(self, kinds: str, wanted: str) -> _Token:
        token = self.left[-1]
        if token.kind not in kinds.split():
            found = "the end" if token.kind == "end" else repr(token.text)
            raise TermError(f"expected {wanted} but found {found}", token.position)
        return self.left.pop()

    def expression(self, binding: int, depth: int) -> Term:
        self.operators += 1
        if depth > DEEPEST or self.operators > MOST_OPERATORS:
            limit = f"nest {DEEPEST} deep" if depth > DEEPEST else f"have {MOST_OPERATORS} parts"
            raise TermError(f"a term may {limit} at most; this one passes that", self.left[-1].position)
        term = self.operand(depth + 1)
        while (own := self.binding()) >= binding:
            if own == TEST:
                term = self.tests(term, depth + 1)
            else:
                term = apply(self.left.pop().kind, term, self.expression(SIGN if own == POWER else own + 1, depth + 1))
        return term

    def tests(self, subject: Term, depth: int) -> Term:
        """A comparison, or a chain such as `60 <= age < 75`."""
        tests = []
        while self.binding() == TEST:
            token = self.left.pop()
            if token.kind == "in" or (token.kind in ("==", "!=") and self.left[-1].kind == "text"):
                if subject.op != "variable":
                    raise TermError("only a predictor can be tested for a level", token.position)
                test = subject = level(subject.name, self.levels() if token.kind == "in" else [self.level()])
            else:
                other = self.expression(TEST + 1, depth)
                test, subject = apply("==" if token.kind == "!=" else token.kind, subject, other), other
            tests.append(apply("not", test) if token.kind == "!=" else test)
        return reduce(lambda first, second: apply("and", first, second), tests)

    def levels(self) -> list[str]:
        self.expect("[", "'['")
        levels = [self.level()]
        while self.skip(","):
            levels.append(self.level())
        self.expect("]", "']'")
        return levels

    def level(self) -> str:
        token = self.expect("text number", "a level in quotes")
        if not token.text.startswith('"'):
            return token.text.strip("'")
        try:
            return str(json.loads(token.text, strict=False))
        except ValueError:
            raise TermError("a backslash in a level is written twice", token.position) from None

    def operand(self, depth: int) -> Term:
        token = self.expect("number word name ( - not", "a number, a predictor or '('")
        match token.kind:
            case "number" if math.isinf(float(token.text)):
                raise TermError("the number is too large", token.position)
            case "number":
                return number(float(token.text))
            case "not":
                return apply("not", self.expression(NOT, depth))
            case "-":
                inner = self.expression(SIGN, depth)
                return number(-inner.value) if inner.op == "number" else apply("negative", inner)
            case "(":
                inner = self.expression(OR, depth)
            case "word" if self.skip("("):
                inner = self.call(token, depth)
            case _:
                return variable(token.text)
        self.expect(")", "')'")
        return inner

    def call(self, function: _Token, depth: int) -> Term:
        if function.text == "missing":
            return missing(self.expect("word name", "a predictor").text)
        if function.text not in _FUNCTIONS:
            hint = suggestion(function.text, [*_FUNCTIONS, "missing"]) or f"; there are {', '.join(_FUNCTIONS)}"
            raise TermError(f"unknown function {function.text!r}{hint}", function.position)
        args = [self.expression(OR, depth)]
        if OPERATORS[function.text].compute.nin == 2:
            self.expect(",", "',' and a second value")
            args.append(self.expression(OR, depth))
        return apply(function.text, *args)
