"""Protection against differencing: a run is refused if it differs from an earlier one by a few patients or sites."""

import hashlib
from collections import Counter
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pandas.util import hash_array

from fedscore.data.cohort import Cohort
from fedscore.errors import RefusalError
from fedscore.federation.directory import read_record, write_record
from fedscore.federation.messages import Proposal
from fedscore.federation.privacy.policy import FEWEST_MASKED, Policy
from fedscore.records import Record
from fedscore.study.bins import SMALL_CELL


class Trace(Record):
    """A run's roster and a two-byte hash of each cell: enough to tell by how many patients another run differs."""

    format: Literal[1] = 1
    roster: tuple[str, ...]
    patients: tuple[int, ...]
    columns: dict[str, str]

    @classmethod
    def of(cls, proposal: Proposal, cohort: Cohort) -> Self:
        columns = {**cohort.columns, proposal.study.outcome.column: cohort.outcome}
        if cohort.time is not None:
            columns[proposal.study.outcome.time or ""] = cohort.time
        cells = {name: hash_array(np.where(np.isnan(values), np.inf, values + 0.0)) for name, values in columns.items()}
        return cls(
            roster=tuple(proposal.members),
            patients=tuple(range(len(cohort)) if cohort.patient is None else cohort.patient.tolist()),
            columns={name: hashes.astype("<u2").tobytes().hex() for name, hashes in cells.items()},
        )

    def rows(self, names: list[str]) -> list[bytes]:
        """Each row's hashes in these columns."""
        cells = np.column_stack([np.frombuffer(bytes.fromhex(self.columns[name]), "<u2") for name in names])
        return [row.tobytes() for row in cells]

    def patients_beyond(self, other: "Trace", names: list[str]) -> int:
        """How many patients have a row here that `other` lacks."""
        unmatched, patients = Counter(other.rows(names)), set()
        for patient, row in zip(self.patients, self.rows(names), strict=True):
            unmatched[row] -= 1
            if unmatched[row] < 0:
                patients.add(patient)
        return len(patients)


def enter(folder: Path, proposal: Proposal, cohort: Cohort, policy: Policy) -> None:
    """Add a run to the history in `folder`, or refuse it."""
    new = Trace.of(proposal, cohort)
    path = folder / f"{hashlib.sha256(new.model_dump_json().encode()).hexdigest()}.json"
    if path.exists():
        return
    for earlier in folder.glob("*.json"):
        _compare(read_record(Trace, earlier), new, policy)
    write_record(new, path)


def _compare(old: Trace, new: Trace, policy: Policy) -> None:
    shared = sorted(old.columns.keys() & new.columns.keys())
    if 2 * len(shared) <= min(len(old.columns), len(new.columns)):
        return
    if 0 < max(old.patients_beyond(new, shared), new.patients_beyond(old, shared)) < SMALL_CELL:
        raise RefusalError(
            f"its cohort differs from that of an earlier run by fewer than {SMALL_CELL} patients, whom the difference "
            "would expose; it must use the earlier table, or wait until more has changed"
        )
    changed = sorted(set(old.roster) ^ set(new.roster))
    if 0 < len(changed) < FEWEST_MASKED and not policy.leaving_sites_out:
        raise RefusalError(
            f"the roster differs from that of an earlier run only by {' and '.join(changed)}, whose own sums the "
            "difference would expose; its policy does not allow `leaving_sites_out`"
        )
