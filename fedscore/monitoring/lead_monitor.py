"""The river drift detector that triggers an update, once the shadow has led the deployed score for long enough."""

import math

from river.base import DriftDetector

from fedscore.records import Record

_MOVING_BAR = 0.8
"""The lead that is enough while the world is known to be moving, as a log likelihood ratio."""
_LEAST_BAR = 2.0
"""The least at other times, so that the mere passing of patients raises no alarm."""
_LARGEST_LEAD = 100.0
"""For one batch. It is beyond any threshold, and keeps the statistic finite."""


class Lead(Record):
    """A `LeadMonitor`'s state."""

    statistic: float = 0.0
    gain: float = 0.0
    """The log likelihood ratio since the most likely time of the change."""
    patients: float = 0.0
    batches: int = 0


class LeadMonitor(DriftDetector):
    """Shiryaev–Roberts detector on the log likelihood ratio of forecasts that were made before each batch.

    While the deployed score is right, each ratio has a mean of 1, so the statistic grows by 1 a patient on average.
    """

    def __init__(self, false_alarm_every: float = 100_000, moving: bool = False, lead: Lead | None = None) -> None:
        super().__init__()
        self.false_alarm_every, self.moving, self.lead = false_alarm_every, moving, lead or Lead()

    def update(self, x: float, patients: float = 1.0) -> None:
        """Take in a batch's log likelihood ratio. Afterwards `drift_detected` says whether it raised an alarm."""
        before = Lead() if self._drift_detected else self.lead
        statistic = min((before.statistic + patients) * math.exp(min(x, _LARGEST_LEAD)), math.exp(_LARGEST_LEAD))
        self.lead = Lead(statistic=statistic)
        if (gain := before.gain + x) > 0:
            self.lead = Lead(
                statistic=statistic, gain=gain, patients=before.patients + patients, batches=before.batches + 1
            )
        settled = statistic > self.false_alarm_every and gain > _LEAST_BAR
        self._drift_detected = settled or (self.moving and gain > _MOVING_BAR)
