"""Reading a column of any type in SQL as `predict` would: as a number, or as the position of a level."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fedscore.data.values.precision import as_written
from fedscore.scores.exports.inputs import MISSING_WORDS, Input
from fedscore.scores.exports.sql.arithmetic import Category, Number, Value, literal
from fedscore.scores.exports.sql.steps import Steps
from fedscore.study.spelling import ANSWERS
from fedscore.terms.grammar import significant

_SURE_DIGITS = 15
"""A double keeps numerals of this many digits apart, and SQLite's cast to text keeps as many."""


@dataclass(frozen=True)
class Cell:
    """A column as it was read."""

    value: Value
    """NULL where it is missing or cannot be read."""
    is_valid: str
    """Whether it is missing, or a value that `predict` takes."""


def read_cell(steps: Steps, column: str, each: Input, cuts: Iterable[float]) -> Cell:
    """Read a working column that holds an input's cells. `cuts` are the numbers that the score compares it with."""
    reader = _Reader(steps, column, each)
    return reader.category() if each.declared.levels else reader.number(cuts)


class _Reader:
    def __init__(self, steps: Steps, column: str, each: Input) -> None:
        self.steps, self.column, self.each = steps, column, each
        self.text = spaced = steps.add_native("text", steps.dialect.text, cell=column)
        for space in "\t\n\r":
            spaced = f"REPLACE({spaced}, {steps.dialect.literal(space)}, ' ')"
        self.word = steps.add("word", f"LOWER(TRIM({spaced}))")

    def number(self, cuts: Iterable[float]) -> Cell:
        declared, codes = self.each.declared, self.each.codes
        number = self._as_number([*cuts, *codes, *(declared.range or ())])
        # DuckDB prints a NaN with its sign.
        missing = [self._is_missing("-nan"), *([f"{number} IN ({', '.join(map(literal, codes))})"] if codes else [])]
        cases = [f"WHEN {' OR '.join(missing)} THEN NULL"]
        low, high = getattr(declared, "fitted", None) or declared.range or (0, 1)
        if low >= 0 and high <= 1:
            cases += [f"WHEN {self._among(self.word, [word])} THEN {ANSWERS[word]}" for word in ("true", "false")]
        given = self.steps.add("given", f"CASE {' '.join(cases)} ELSE {number} END")
        return Cell(Number(given), " OR ".join([within(given, declared.range), *missing]))

    def category(self) -> Cell:
        declared, levels = self.each.declared, self.each.declared.all_levels
        spellings: dict[str | None, list[str]] = defaultdict(list)
        for word, level in self.each.spellings.items():
            spellings[level].append(word)
        tests: dict[str | None, list[str]] = {
            level: [self._among(self.word, _cases(words))] for level, words in spellings.items()
        }
        spellings[None], tests[None] = self.each.missing_spellings, [self._is_missing()]
        for meant, test in self._numeral_tests(spellings):
            tests[meant].append(test)
        missing = " OR ".join(tests.pop(None))
        cases = [f"WHEN {self._among(self.text, [level])} THEN {place}" for place, level in enumerate(levels)]
        cases += [
            f"WHEN {' OR '.join(tests[level])} THEN {place}" for place, level in enumerate(levels) if level in tests
        ]
        if declared.other:
            cases.append(f"WHEN {missing} THEN NULL ELSE {levels.index(declared.other)}")
        given = self.steps.add("given", f"CASE {' '.join(cases)} END")
        return Cell(Category(given, levels), f"{given} IS NOT NULL OR {missing}")

    def _numeral_tests(self, spellings: dict[str | None, list[str]]) -> list[tuple[str | None, str]]:
        """Tests for the levels and missing codes that are numbers, which each type of column prints in its own way."""
        meanings: dict[float, set[str | None]] = defaultdict(set)
        tests = []
        for level, words in spellings.items():
            for word in filter(re.compile(r"-?\d+(\.\d+)?", re.ASCII).fullmatch, words):
                if len(re.sub(r"\D", "", word).strip("0")) <= _SURE_DIGITS:
                    meanings[float(word)].add(level)
                elif "." not in word:
                    tests.append((level, f"REPLACE({self.word}, '0', '') LIKE '%.' AND {self.word} LIKE '{word}.%'"))
        # Programs write an exponent with its sign. Without one, 3E2 is more likely a ward.
        numeral = f"CASE WHEN REPLACE(REPLACE({self.word}, 'e+', ''), 'e-', '') NOT LIKE '%e%' THEN {{}} END"
        for value, (level, *others) in meanings.items():
            if not others:
                number = self.steps.add("code", numeral.format(self._as_number(meanings)))
                tests.append((level, f"{number} = {literal(value)}"))
        return tests

    def _as_number(self, exact: Iterable[float]) -> str:
        """The cell as a number. A 32-bit 7.35 that was widened to 7.3499999046 is put back, if 7.35 is `exact`."""
        number = self.steps.add_native("number", self.steps.dialect.number, cell=self.column, word=self.word)
        meant = np.unique([value for value in exact if 1e-30 < abs(value) < 1e30])
        singles = meant.astype(np.float32).astype(float)
        cases = [
            f"WHEN {number} IN ({literal(single)}, {literal(significant(single, _SURE_DIGITS))}) THEN {literal(value)}"
            for value, single, restored in zip(meant, singles, as_written(singles), strict=True)
            if restored == value != single
        ]
        return self.steps.add("number", f"CASE {' '.join(cases)} ELSE {number} END") if cases else number

    def _is_missing(self, *more: str) -> str:
        words = _cases([*MISSING_WORDS, *self.each.missing_spellings, *more])
        # To Oracle, an empty text is NULL.
        absent = f"CASE WHEN {self.word} IS NULL OR {self._among(self.word, words)} THEN 1 ELSE 0 END"
        return f"{self.steps.add('absent', absent)} = 1"

    def _among(self, column: str, texts: Iterable[str]) -> str:
        return f"{column} IN ({', '.join(map(self.steps.dialect.literal, dict.fromkeys(texts)))})"


def within(column: str, ends: tuple[float, float] | None) -> str:
    """Whether a number is known, and lies in a plausible range if there is one."""
    return f"{column} BETWEEN {literal(ends[0])} AND {literal(ends[1])}" if ends else f"{column} IS NOT NULL"


def _cases(words: Iterable[str]) -> list[str]:
    """Words as LOWER leaves their usual cases, where it knows only ASCII: in SQLite, and in the C locale."""
    return [
        cased.encode().lower().decode()
        for word in words
        for cased in (word, word.upper(), word.capitalize(), word.title())
    ]
