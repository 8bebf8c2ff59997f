"""The study's limits on the search."""

from typing import Literal, TypeAlias

from pydantic import Field

from fedscore.records import Record

Form: TypeAlias = Literal["card", "formula", "linear"]
Baseline: TypeAlias = Literal["site", "common"]


class Search(Record):
    """The `[search]` table of a study file."""

    forms: tuple[Form, ...] = Field(("card", "formula"), min_length=1)
    max_terms: int = Field(12, ge=1, le=40)
    max_nodes: int = Field(40, ge=5, le=150)
    max_variables: int | None = Field(None, ge=1)
    max_points: int = Field(5, ge=1, le=100)
    missing: Literal["typical", "informative"] = "typical"
    baseline: Baseline = "site"
    select: Literal["validated", "best"] = "validated"
