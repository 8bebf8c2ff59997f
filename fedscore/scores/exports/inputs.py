"""What an exported program must know to read a patient as `predict` does."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd

from fedscore.data.columns import read_columns
from fedscore.data.readers.tables import read_table
from fedscore.errors import InputError
from fedscore.scores.score import Score
from fedscore.study.predictor import Predictor
from fedscore.study.spelling import ANSWERS, MISSING, fold

MISSING_WORDS = sorted(word for word in MISSING if word.isascii())


@dataclass(frozen=True)
class Input:
    """A column that an exported program reads."""

    name: str
    declared: Predictor

    @property
    def codes(self) -> list[float]:
        """The numbers that mean "not measured"."""
        return [float(code) for code in pd.to_numeric(pd.Series(self.declared.missing), errors="coerce").dropna()]

    @property
    def missing_spellings(self) -> list[str]:
        """The other declared spellings of a missing value, in lower case."""
        return (
            _spellings(self.declared.missing)
            if self.declared.levels
            else [code.lower() for code in self.declared.missing]
        )

    @property
    def spellings(self) -> dict[str, str]:
        """The level that each other spelling stands for, in lower case, as the reader of tables finds it."""
        levels = self.declared.all_levels
        tried = _spellings(levels)
        if ANSWERS.keys() & tried:
            tried += [*ANSWERS, "0.0", "1.0"]
        strict, found = Predictor(levels=levels, missing=self.declared.missing), {}
        for word in tried:
            with suppress(InputError):
                (code,) = read_columns(read_table(pd.DataFrame({"cell": [word]})), {"cell": strict})["cell"]
                if not np.isnan(code):
                    found[word] = levels[int(code)]
        return found


def inputs(score: Score) -> list[Input]:
    """The columns that a score reads. A derived predictor is computed from its sources."""
    found: dict[str, Input] = {}
    for name in score.variables:
        for key, declared in (score.predictors[name].sources or {name: score.predictors[name]}).items():
            if _reading(found.setdefault(key, Input(key, declared)).declared) != _reading(declared):
                raise InputError(
                    f"{key!r} is read in one way as a predictor and in another for {name!r}; make them alike"
                )
    return list(found.values())


def needed_by(declared: Predictor) -> list[str]:
    """The sources without which a derived predictor is missing."""
    parts = declared.formula.walk() if declared.formula else ()
    return sorted({part.name for part in parts if part.op in ("variable", "level")})


def _spellings(codes: Iterable[str]) -> list[str]:
    """In lower case, and as each would come out of a column that was read as numbers."""
    words = [word for code in codes for word in (code.lower(), fold(code))]
    return list(dict.fromkeys([*words, *(f"{word}.0" for word in words if word.lstrip("-").isdigit())]))


def _reading(declared: Predictor) -> tuple[object, ...]:
    return declared.levels, declared.other, declared.missing, declared.range, declared.formula
