"""The snapshot from which a private study is answered: the cohort as it was approved, with each patient's part."""

import io
import secrets
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

import numpy as np

from fedscore.arrays import Flags, Integers
from fedscore.data.cohort import Cohort
from fedscore.federation.privacy.bounded import draw_held_out
from fedscore.federation.privacy.noise import Source
from fedscore.records import explained
from fedscore.storage import write_files
from fedscore.study.study import Study

PARTS = "parts"
"""The purpose for which a hospital's source of randomness draws who is held out."""


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The patients that a run is answered from. An exact study's have no name, and nobody is held out."""

    cohort: Cohort
    held_out: Flags | None = None
    name: str = ""

    @classmethod
    def draw(cls, cohort: Cohort, source: Source) -> Self:
        """Draw each patient's part."""
        return cls(cohort, draw_held_out(cohort, source), secrets.token_hex(16))

    def holds(self, cohort: Cohort) -> bool:
        """Whether these are the same rows of the same patients."""
        own = self.cohort
        return own.whole_digest == cohort.whole_digest and np.array_equal(own.patient_numbers, cohort.patient_numbers)

    def without(self, patients: Integers) -> Self:
        """The same snapshot, less the rows of these hashed ids. Everyone else keeps their part."""
        if (kept := self.cohort.is_other_than(patients)).all():
            return self
        return replace(
            self, cohort=self.cohort.take(kept), held_out=None if self.held_out is None else self.held_out[kept]
        )

    def save(self, path: Path) -> None:
        """Write it where only the hospital's own account can read it."""
        arrays = {each.name: getattr(self.cohort, each.name) for each in fields(Cohort)} | {"held_out": self.held_out}
        named = {name: values for name, values in arrays.items() if isinstance(values, np.ndarray)}
        np.savez(content := io.BytesIO(), *self.cohort.columns.values(), allow_pickle=False, **named)
        write_files({path: content.getvalue()}, private=True)

    @classmethod
    def load(cls, path: Path, study: Study) -> Self:
        """Read what `save` wrote. Its name is the file's."""
        with explained(path), np.load(path) as stored:
            arrays = dict(stored)
        columns = {name: arrays.pop(f"arr_{place}") for place, name in enumerate(study.predictors)}
        held_out = arrays.pop("held_out", None)
        return cls(Cohort(columns, **arrays), held_out, path.stem)
