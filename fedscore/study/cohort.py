"""One site's patients, checked and turned into numbers."""

import hashlib
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedscore.arrays import Columns, Floats, Integers


@dataclass(frozen=True, eq=False)
class Cohort:
    """A row a patient, or an admission where `patient` tells which rows belong together."""

    columns: Columns
    outcome: Floats
    """1 for an event and 0 for none; a continuous outcome's value."""
    time: Floats | None = None
    patient: Integers | None = None
    """Equal for the rows of one patient. The ids themselves are not kept."""

    def __len__(self) -> int:
        return len(self.outcome)

    @cached_property
    def digest(self) -> bytes:
        """A hash of the parsed values, so the same however the file was saved. It never leaves the site."""
        digest = hashlib.sha256()
        for values in (*self.columns.values(), self.outcome, self.time):
            if values is not None:
                digest.update(np.where(np.isnan(values), np.inf, values + 0.0).tobytes())
        return digest.digest()
