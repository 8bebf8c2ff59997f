"""Detecting drift in the predictors and in how often they are missing, with river's ADWIN."""

from collections.abc import Iterator, Mapping

import numpy as np

from fedscore.arrays import Floats
from fedscore.data.cohort import Cohort
from fedscore.monitoring.versions import Change, InputDrift
from fedscore.study.predictor import Predictor

_EARLIER = 2000
"""Patients from before monitoring began, against whom a change on its first day shows."""
_DELTA = 1e-5
"""ADWIN's significance level. It is small, since many series are checked for years."""
_SCALE_VALUES = 50
"""The values that set a number's scale."""
_DEVIATION_LIMIT = 4
"""In standard deviations, so that one wild value raises no warning."""
_MOST_LEVELS = 12
"""Further levels share a series with an earlier one, which bounds the work for a predictor."""
_CHECK_EVERY = 40
"""ADWIN looks for a change after this many values, since looking is most of its cost."""
_BLOCK = 10
"""ADWIN is given sums of this many values, which is faster. Missingness changes abruptly, and is given singly."""


class _SeriesDetector:
    """ADWIN on one series: a number in standard deviations, or a yes or no."""

    def __init__(self, rise: Change, fall: Change, standardised: bool, block: int) -> None:
        # These load all of scipy.stats, which a hospital that monitors nothing need not wait for.
        from river import drift, stats

        self._changes, self._standardised, self._block = (fall, rise), standardised, block
        self._window, self._first, self._mean = (
            drift.ADWIN(_DELTA, clock=_CHECK_EVERY // block),
            stats.Var(),
            stats.Mean(),
        )
        self._left: Floats = np.zeros(0)
        self.change: Change | None = None

    def follow(self, values: Floats) -> None:
        if self.change:
            return
        if self._standardised:
            wanted = max(0, _SCALE_VALUES - int(self._first.n))
            for value in values[:wanted].tolist():
                self._first.update(value)
            standard = (values[wanted:] - self._first.mean.get()) / (self._first.get() ** 0.5 or 1)
            values = standard.clip(-_DEVIATION_LIMIT, _DEVIATION_LIMIT)
        values = np.concatenate([self._left, values])
        whole, self._left = np.split(values, [len(values) // self._block * self._block])
        for value in whole.reshape(-1, self._block).sum(axis=1).tolist():
            self._window.update(value)
            self._mean.update(value)
            if self._window.drift_detected:
                self.change = self._changes[self._window.estimation > self._mean.get()]
                return


class InputMonitor:
    """Names each predictor whose values, levels or missingness have changed since the patient at `start`."""

    def __init__(self, predictors: Mapping[str, Predictor], start: int) -> None:
        self._predictors, self._start, self._seen = predictors, start, max(0, start - _EARLIER)
        self._detectors: dict[tuple[str, int], _SeriesDetector] = {}

    def follow(self, cohort: Cohort) -> tuple[InputDrift, ...]:
        """Take in the patients whom it has not yet seen, and give every warning so far."""
        if self._seen < len(cohort):
            for name, predictor in self._predictors.items():
                self._follow(name, predictor, cohort.columns[name])
            self._seen = len(cohort)
        found = ((name, detector.change) for (name, _), detector in self._detectors.items() if detector.change)
        return tuple(InputDrift(predictor=name, change=change) for name, change in dict.fromkeys(found))

    def _follow(self, name: str, predictor: Predictor, column: Floats) -> None:
        earlier = column[self._seen : max(self._start, self._seen)]
        for index, (series, settings) in enumerate(_series(predictor, earlier)):
            if (name, index) not in self._detectors:
                self._detectors[name, index] = _SeriesDetector(*settings)
            # Shuffled, the earlier patients hold no change of their own.
            if len(series):
                self._detectors[name, index].follow(np.random.default_rng(0).permutation(series))
        for index, (series, _) in enumerate(_series(predictor, column[max(self._start, self._seen) :])):
            self._detectors[name, index].follow(series)


def _series(predictor: Predictor, values: Floats) -> Iterator[tuple[Floats, tuple[Change, Change, bool, int]]]:
    missing = np.isnan(values)
    yield missing * 1.0, ("missing more often", "missing less often", False, 1)
    if not predictor.levels:
        yield values[~missing], ("higher", "lower", True, _BLOCK)
        return
    count = min(len(predictor.all_levels), _MOST_LEVELS)
    for code in range(1 if count == 2 else count):
        yield (
            (values[~missing] % count == code) * 1.0,
            ("a different mix of levels", "a different mix of levels", False, _BLOCK),
        )
