"""A tidy CSV file of measurements, saved after every job so that an interrupted run resumes."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import pandas as pd
from filelock import FileLock

from fedscore.records import explained
from fedscore.storage import write_files

Job: TypeAlias = tuple[str, ...]
Measures: TypeAlias = dict[str, float]

FORMAT = "1"


@dataclass(frozen=True)
class ResultsFile:
    """A row holds a job's `keys`, a measure and its value. Several processes may write to one file."""

    path: Path
    keys: tuple[str, ...]

    def read(self) -> pd.DataFrame:
        """Every measurement so far. The keys are text."""
        columns = [*self.keys, "measure", "value"]
        if not self.path.exists():
            return pd.DataFrame(columns=columns).astype({"value": float})
        with explained(self.path):
            rows = pd.read_csv(self.path, dtype=str, keep_default_na=False)
            if list(rows) != [*columns, "format"] or (rows["format"] != FORMAT).any():
                raise ValueError(f"these are not results of format {FORMAT} with the columns {', '.join(columns)}")
            return rows[columns].assign(value=[float(text or "nan") for text in rows["value"]])

    def jobs(self) -> set[Job]:
        """The jobs that have been measured."""
        return set(self._jobs(self.read()))

    def record(self, measured: Mapping[Job, Measures]) -> None:
        """Save these jobs' measures together, in the place of any that they had."""
        with explained(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path.with_name(f".{self.path.name}.lock")):
            old = self.read()
            kept = [row for row in old.itertuples(index=False, name=None) if row[:-2] not in measured]
            new = [(*job, name, float(value)) for job, own in measured.items() for name, value in own.items()]
            rows = pd.DataFrame(kept + new, columns=old.columns).assign(format=FORMAT)
            write_files({self.path: rows.to_csv(index=False)})

    def forget(self, jobs: Collection[Job]) -> None:
        """Remove these jobs, so that they are measured again."""
        self.record({job: {} for job in jobs})

    def _jobs(self, rows: pd.DataFrame) -> list[Job]:
        return list(rows[list(self.keys)].itertuples(index=False, name=None))
