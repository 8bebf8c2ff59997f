"""The rules file."""

from typing import Literal, Self

from pydantic import Field, model_validator

from fedscore.records import Record, suggestion
from fedscore.study.bins import Variable
from fedscore.study.spelling import Code, Codes, listed, repeated
from fedscore.terms import TermField

MOST_RULES = 64
"""A larger tree gives a card too long to use."""


class Rule(Record):
    """One rule of a rules file. With no `when`, it matches everyone."""

    when: TermField | None = None
    then: Code


class Rules(Record):
    """A rules file. The first rule that matches decides the band."""

    format: Literal[1] = 1
    name: str = "rules"
    bands: Codes = Field(min_length=2)
    """In rising order."""
    predictors: dict[str, Variable]
    rules: tuple[Rule, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_count(len(self.rules))
        if twice := repeated(self.bands):
            raise ValueError(f"{listed(twice)} is given twice in `bands`")
        for place, rule in enumerate(self.rules, 1):
            if rule.then not in self.bands:
                hint = suggestion(rule.then, list(self.bands))
                raise ValueError(f"rule {place}: {rule.then!r} is not one of the `bands`{hint}")
            if rule.when is None and place < len(self.rules):
                raise ValueError(f"rule {place} has no `when`, so the rules after it could never apply")
        return self


def check_count(rules: int) -> None:
    """Refuse a tree that is too large to convert."""
    if rules > MOST_RULES:
        raise ValueError(f"{rules:,} rules or leaves, but at most {MOST_RULES} can be converted")
