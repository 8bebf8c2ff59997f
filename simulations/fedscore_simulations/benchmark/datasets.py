"""A folder of data sets, described by its `datasets.json`."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal, Self, TypeAlias

import numpy as np
import pandas as pd
from pydantic import BaseModel, Field, TypeAdapter, model_validator

from fedscore.records import explained

Task: TypeAlias = Literal["binary", "regression", "survival", "competing"]

FOLDS = range(5)
MADE_UP_SITES = 5
"""A data set with no site column is dealt at random to this many."""


class Description(BaseModel):
    """An entry of `datasets.json`. Any other key, such as a credit or a licence, is for people to read."""

    file: str
    task: Task
    predictors: list[str] = Field(min_length=1)
    outcome: str | None = None
    time: str | None = None
    event: str | None = None
    site: str | None = None

    @model_validator(mode="after")
    def _names_its_outcome(self) -> Self:
        needed = ("time", "event") if self.task in ("survival", "competing") else ("outcome",)
        if not all(getattr(self, key) for key in needed):
            raise ValueError(f"a {self.task} task needs {' and '.join(needed)}")
        return self


@dataclass(frozen=True)
class Sample:
    """Some patients. For a time to an event, `y` is 0 if censored, 1 for the event and 2 for a competing one."""

    task: Task
    x: pd.DataFrame
    y: "pd.Series[float]"
    time: "pd.Series[float] | None"
    sites: "pd.Series[str]"
    seed: int = 0
    """For a method's noise, so that it differs from run to run."""

    @property
    def kind(self) -> str:
        """Its kind of outcome, as a study names it."""
        return "continuous" if self.task == "regression" else self.task

    def take(self, rows: pd.Index) -> "Sample":
        """These of the patients."""
        time = None if self.time is None else self.time.loc[rows]
        return Sample(self.task, self.x.loc[rows], self.y.loc[rows], time, self.sites.loc[rows], self.seed)

    def with_events(self, events: int) -> "Sample":
        """A random sample of the patients that holds about so many events; all of them, if they have no more."""
        draws = np.random.default_rng(self.seed).random(len(self.y))
        return self.take(self.y.index[draws * (self.y == 1).sum() < events])


@dataclass(frozen=True)
class Dataset:
    """A described table, read on first use."""

    name: str
    path: Path
    about: Description

    @cached_property
    def digest(self) -> str:
        """Changes with the table or its description, so that stored results are never taken for those of others."""
        with explained(self.path):
            return hashlib.sha256(self.path.read_bytes() + self.about.model_dump_json().encode()).hexdigest()[:8]

    def split(self, run: int) -> tuple[Sample, Sample]:
        """The training and the test patients. Past the last fold, runs go through the folds again with new seeds."""
        tested, seeded = self._folds == run % len(FOLDS), replace(self.everyone, seed=run)
        return seeded.take(tested.index[~tested]), seeded.take(tested.index[tested])

    @cached_property
    def _folds(self) -> "pd.Series[int]":
        with explained(self.path):
            return _coded(pd.read_csv(self.path, usecols=["fold"])["fold"], set(FOLDS))

    @cached_property
    def everyone(self) -> Sample:
        """All the patients."""
        about = self.about
        outcome = (about.event if about.time else about.outcome) or ""
        roles = [name for name in (outcome, about.time, about.site) if name]
        with explained(self.path):
            rows = pd.read_csv(self.path, usecols=[*about.predictors, *roles], keep_default_na=False, na_values=[""])
            if about.task != "regression":
                _coded(rows[outcome], {0, 1, 2} if about.task == "competing" else {0, 1})
            if incomplete := [name for name in roles if rows[name].isna().any()]:
                raise ValueError(f"{incomplete[0]!r} has missing values")
            for label, values in rows[about.predictors].select_dtypes(exclude="number").items():
                numbers = pd.to_numeric(values, errors="coerce")
                if numbers.nunique() > 10:
                    text = values[numbers.isna()].dropna().iloc[0]
                    raise ValueError(f"{label!r} holds {text!r} among numbers; a missing value is an empty cell")
            y, time = rows[outcome].astype(float), rows[about.time].astype(float) if about.time else None
        made_up = pd.Series(np.random.default_rng(0).permutation(len(rows)) % MADE_UP_SITES)
        sites = (rows[about.site] if about.site else made_up).astype(str)
        return Sample(about.task, rows[about.predictors], y, time, sites)


def _coded(column: "pd.Series[int]", codes: set[int]) -> "pd.Series[int]":
    if set(column) != codes:
        raise ValueError(f"{column.name!r} should hold each of {sorted(codes)} and nothing else")
    return column


def read_folder(folder: Path) -> dict[str, Dataset]:
    """The data sets that the folder describes, by name."""
    with explained(index := folder / "datasets.json"):
        described = TypeAdapter(dict[str, Description]).validate_json(index.read_text(encoding="utf-8-sig"))
    return {name: Dataset(name, folder / about.file, about) for name, about in described.items()}
