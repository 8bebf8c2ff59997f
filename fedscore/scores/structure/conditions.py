"""Logic on yes/no terms: normalising, negating, joining and splitting them."""

from collections.abc import Iterable, Iterator, Mapping
from functools import reduce

from fedscore.errors import InputError
from fedscore.study.predictor import Predictor
from fedscore.study.spelling import ANSWERS, fold
from fedscore.terms import Term, apply, level

CONNECTIVES = ("and", "or", "not")

_OPPOSITE = {">=": "<", "<": ">=", ">": "<=", "<=": ">", "and": "or", "or": "and"}
_MIRRORED = {">=": "<=", "<=": ">=", ">": "<", "<": ">", "==": "=="}


def spelled_out(term: Term, predictors: Mapping[str, Predictor]) -> Term:
    """Normalise a typed term: a yes/no category's name and `stage == 3` become level tests, `60 <= age` is turned."""
    ops = [arg.op for arg in term.args]
    if term.op in _MIRRORED and ops == ["number", "variable"]:
        return spelled_out(apply(_MIRRORED[term.op], *reversed(term.args)), predictors)
    subject = term.args[0] if term.op in _MIRRORED and ops == ["variable", "number"] else term
    levels = predictors[subject.name].all_levels if subject.op == "variable" and subject.name in predictors else ()
    if levels and subject is not term:
        if term.op != "==":
            raise InputError(
                f"{term}: {subject.name!r} is a category; list its levels, as in {level(subject.name, levels[-2:])}"
            )
        return level(subject.name, [str(term.args[1])])
    if sorted(ANSWERS.get(fold(each), -1) for each in levels) == [0, 1]:
        return level(term.name, [each for each in levels if ANSWERS[fold(each)]])
    return apply(term.op, *(spelled_out(arg, predictors) for arg in term.args)) if term.args else term


def opposite(term: Term, predictors: Mapping[str, Predictor]) -> Term:
    """The negation of a term, for a patient with no missing value."""
    if term.op == "not":
        return term.args[0]
    if term.op == "level" and (rest := [each for each in predictors[term.name].all_levels if each not in term.levels]):
        return level(term.name, rest)
    if term.op in ("and", "or"):
        return joined(_OPPOSITE[term.op], (opposite(arg, predictors) for arg in term.args))
    return apply(_OPPOSITE[term.op], *term.args) if term.op in _OPPOSITE else apply("not", term)


def joined(op: str, terms: Iterable[Term]) -> Term:
    """The terms under one "and" or "or", with no needless brackets."""
    return reduce(lambda first, second: apply(op, first, second), (part for term in terms for part in parts(term, op)))


def parts(term: Term, *ops: str) -> Iterator[Term]:
    """The operands of a chain of these operators. With all the `CONNECTIVES`, the single tests."""
    if term.op in ops:
        for arg in term.args:
            yield from parts(arg, *ops)
    else:
        yield term


def path(tests: Iterable[Term]) -> Term:
    """The condition for reaching a tree's node. Of a predictor's tests on one side, only the last is kept."""
    kept: dict[tuple[frozenset[str], str], Term] = {}
    for test in tests:
        earlier = kept.get(side := (test.variables, test.op[0]), test)
        kept[side] = level(test.name, [each for each in test.levels if each in earlier.levels]) if test.levels else test
    return joined("and", kept.values())
