"""What the coordinator and a site tell each other about a deployed score."""

from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from fedscore.arrays import Floats
from fedscore.monitoring.bets import BETS
from fedscore.monitoring.versions import Fault, InputDrift, Version
from fedscore.records import Record
from fedscore.wire.identity import Digest
from fedscore.wire.messages import Reply, RunId


class Bulletin(Record):
    """The same for every site."""

    format: Literal[1] = 1
    decision: int
    """The registry's latest decision. A site starts its detectors afresh at each, and never goes back to an earlier."""
    version: Version
    level: float | None = None
    """How far out the score was over the whole consortium when a person deployed it, once that is known."""
    alarm: bool = False
    run: RunId | None = None
    """Set aside the patients since the alarm, for this run of the ladder."""
    tally: int | None = None
    """Send the `Sums` of this number."""


class Report(Record):
    """A site's answer. It holds no count, date or value."""

    decision: int
    fault: Fault | None = None
    ready: bool = False
    """Whether enough of its own patients have come since the alarm to fit its own intercept."""
    run: RunId | None = None
    inputs: tuple[InputDrift, ...] = Field((), max_length=1000)


class Sums(NamedTuple):
    """What a site adds, under masks, to a tally. It adds zeros for whatever would rest on too few patients."""

    shift: float = 0.0
    """Its own intercept on the patients from before the deployment, times `precision`."""
    precision: float = 0.0
    fresh_patients: float = 0.0
    fresh_events: float = 0.0
    """Expected, not observed."""
    patients: float = 0.0
    """In its next batch."""
    evidence: tuple[float, ...] = (0.0,) * BETS
    """Each bet's log likelihood ratio over that batch."""

    @property
    def flat(self) -> Floats:
        return np.array([*self[:-1], *self.evidence])

    @classmethod
    def of(cls, flat: Floats) -> "Sums":
        values = flat.tolist()
        return cls._make([*values[:-BETS], tuple(values[-BETS:])])


class Dispatch(Record):
    """A bulletin on the wire. The coordinator signs it, and so signs the version in it."""

    proposal: Digest
    nonce: RunId
    bulletin: Bulletin


class Return(Record):
    """A report on the wire. The masked words of a tally follow it."""

    dispatch: Digest
    report: Report
    unreadable: bool = False
    """Whether an export is being passed over, so that the site's silence may mean nothing."""
    layout: Reply | None = None
