"""The drift detector for a score's calibration, with river's interface."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from river.base import DriftDetector

from fedscore.arrays import Floats
from fedscore.errors import InputError
from fedscore.monitoring import shiryaev_roberts
from fedscore.monitoring.versions import Fault
from fedscore.outcomes.families import FAMILIES, linear_predictor
from fedscore.outcomes.streams import Stream


class CalibrationMonitor(DriftDetector):
    """Shiryaev–Roberts detector of changes in a score's calibration, as a river drift detector.

    It raises an alarm when predictions are, or have become, too low, too high, too extreme or too moderate. Give
    patients in order of arrival, each only once their outcome window has closed. As with river's detectors, the patient
    after an alarm starts it afresh.

    Parameters
    ----------
    false_alarm_every : float, default=100_000
        While the score is right, at least so many patients pass for each alarm, on average and for any case mix.
    kind : {"binary", "continuous", "survival"}, default="binary"
        The kind of outcome.
    margin : float, default=0
        An error in the calibration intercept within this counts as none. It is in log odds, log hazard or the outcome's
        unit.
    slope_margin : float, default=0
        The same for the calibration slope, from 0 to below 1.

    Attributes
    ----------
    drift_detected : bool
        Whether the last patient raised an alarm.
    fault : str or None
        After an alarm, what is most likely wrong.
    patients_since_change : int or None
        After an alarm, how many patients ago the change most likely came.
    evidence : ndarray
        Each alternative's log likelihood ratio so far. These add up over sites.

    Examples
    --------
    >>> import fedscore
    >>> monitor = fedscore.CalibrationMonitor(false_alarm_every=100_000)
    >>> monitor.update_many([0.1] * 1000, [1, 0, 0, 0] * 250), monitor.fault
    (120, 'predictions too low')
    """

    def __init__(
        self,
        false_alarm_every: float = 100_000,
        kind: str = "binary",
        margin: float = 0.0,
        slope_margin: float = 0.0,
    ) -> None:
        super().__init__()
        if not false_alarm_every > 1:
            raise InputError(f"false_alarm_every is a number of patients above 1, not {false_alarm_every!r}")
        if kind not in FAMILIES:
            raise InputError(f"kind is one of {', '.join(FAMILIES)}, not {kind!r}")
        if not (0 <= margin < math.inf and 0 <= slope_margin < 1):
            raise InputError("margin is a number from 0 up, and slope_margin one from 0 to below 1")
        self.false_alarm_every: float = false_alarm_every
        self.kind: str = kind
        self._family = FAMILIES[kind]
        self.margin, self.slope_margin = margin, slope_margin
        self._reset()

    def _reset(self) -> None:
        super()._reset()
        self._state = shiryaev_roberts.fresh_state()
        self._margins = np.array([self.margin, self.slope_margin], float)

    def update(self, risk: float, outcome: float, followed: float = 1.0) -> None:  # type: ignore[override]
        """Take in one patient. Afterwards `drift_detected` says whether they raised an alarm.

        Parameters
        ----------
        risk : float
            The predicted risk or value. For survival, the risk by the horizon.
        outcome : float
            1 for the event and 0 for none, or the observed value.
        followed : float, default=1
            For survival, the share of the baseline hazard up to the horizon that had passed when the patient had the
            event or was last seen.

        Examples
        --------
        >>> monitor = fedscore.CalibrationMonitor()
        >>> monitor.update(0.1, 0)
        >>> bool(monitor.drift_detected)
        False
        """
        if not self._allows(risk, outcome, followed):
            raise InputError(self._family.requirement)
        eta = linear_predictor(self._family.code, float(risk))
        if self._drift_detected:
            self._reset()
        statistic = shiryaev_roberts.step(
            self._state, self._family.code, self._margins, eta, float(outcome), float(followed)
        )
        self._drift_detected = statistic > self.false_alarm_every

    def update_many(self, risks: ArrayLike, outcomes: ArrayLike, followed: ArrayLike = 1.0) -> int | None:
        """Take in patients up to the first alarm.

        Parameters
        ----------
        risks, outcomes : array-like of shape (n_patients,)
            The predictions and the outcomes, in order of arrival.
        followed : float or array-like, default=1
            For survival, each patient's share of the baseline hazard, as in `update`.

        Returns
        -------
        int or None
            The position of the patient who raised an alarm, if any did. Later ones are not taken in.

        Examples
        --------
        >>> print(fedscore.CalibrationMonitor().update_many([0.25] * 1000, [1, 0, 0, 0] * 250))
        None
        """
        eta, observed = np.asarray(risks, float), np.asarray(outcomes, float)
        if eta.ndim != 1 or eta.shape != observed.shape or np.shape(followed) not in ((), eta.shape):
            raise InputError("give one risk and one outcome for each patient")
        exposure = np.full(eta.shape, followed, float)
        if not np.all(self._allows(eta, observed, exposure)):
            raise InputError(self._family.requirement)
        return self.follow(Stream(self._family, linear_predictor(self._family.code, eta.copy()), observed, exposure))

    def follow(self, stream: Stream) -> int | None:
        """`update_many`, for patients who are already set against a score."""
        if self._drift_detected:
            self._reset()
        arrays = (np.array(each, float) for each in (stream.eta, stream.observed, stream.exposure))
        settings = self._family.code, self._margins, float(self.false_alarm_every)
        place = shiryaev_roberts.until_alarm(self._state, *settings, *arrays)
        self._drift_detected = place >= 0
        return place if place >= 0 else None

    @property
    def fault(self) -> Fault | None:
        """After an alarm, what is most likely wrong."""
        return shiryaev_roberts.fault(self._state[shiryaev_roberts.STATISTIC]) if self._drift_detected else None

    @property
    def patients_since_change(self) -> int | None:
        """After an alarm, how many patients ago the change most likely came."""
        return (
            int(self._state[shiryaev_roberts.RUN, self._state[shiryaev_roberts.CUSUM].argmax()])
            if self._drift_detected
            else None
        )

    @property
    def evidence(self) -> Floats:
        """Each alternative's log likelihood ratio so far. These add up over sites."""
        return np.array(self._state[shiryaev_roberts.EVIDENCE])

    def _allows(self, risk: Any, outcome: Any, followed: Any) -> Any:
        if not self._family.takes_exposure and (
            followed != 1 if isinstance(followed, float) else np.any(followed != 1)
        ):
            raise InputError(f'`followed` has no effect on a {self.kind} outcome; it is for kind="survival"')
        try:
            return self._family.allows(risk, outcome, followed)
        except TypeError:
            raise InputError(self._family.requirement) from None
