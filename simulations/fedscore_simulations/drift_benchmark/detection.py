"""The drift detector on simulated streams of patients: its false alarms, its delay beside ADWIN's, and its speed."""

import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from typing import TypeAlias

import numpy as np
from river.drift import ADWIN

from fedscore.arrays import Floats
from fedscore.monitoring.drift_detector import CalibrationMonitor
from fedscore.scores.links.logistic import logistic
from fedscore.scores.printing.text import aligned

Detector: TypeAlias = Callable[[Floats, Floats], int | None]
Change: TypeAlias = Callable[[Floats], Floats]

CENTRES = {"2%": -4.47, "10%": -2.63, "40%": -0.51}
"""The mean log odds that gives each event rate."""
SPREAD = 1.1
"""The standard deviation of the patients' log odds."""

CHANGES: dict[str, Change] = {
    "odds × 1.5": lambda eta: eta + np.log(1.5),
    "odds × 0.67": lambda eta: eta - np.log(1.5),
    "slope 0.6": lambda eta: -2.3 + 0.6 * (eta - CENTRES["10%"]) - 0.06,
}
"""The change of slope leaves the event rate as it was."""

BEFORE, AFTER = 3000, 10_000
"""A stream's patients before the change and after it."""


def outcomes(eta: Floats, generator: np.random.Generator) -> Floats:
    return (generator.random(len(eta)) < logistic(eta)) * 1.0


def false_alarms(runs: int, seed: int) -> Iterator[str]:
    """Patients for each alarm while the score is right, at the default setting of 100,000."""
    generator, rows, size = np.random.default_rng(seed), [("", "patients", "alarms", "patients an alarm")], 200_000
    swings = np.repeat(np.resize(list(CENTRES.values()), size // 5000), 5000)
    centres = {f"{rate} events": np.full(size, at) for rate, at in CENTRES.items()} | {"case mix swings": swings}
    for title, centre in centres.items():
        monitor, alarms = CalibrationMonitor(), 0
        for _ in range(runs):
            eta = generator.normal(centre, SPREAD, size)
            risks, observed = logistic(eta), outcomes(eta, generator)
            while (place := monitor.update_many(risks, observed)) is not None:
                risks, observed, alarms = risks[place + 1 :], observed[place + 1 :], alarms + 1
        rows.append((title, f"{runs * size:,}", str(alarms), f"{runs * size / max(alarms, 1):,.0f}"))
    yield aligned(rows, "<>>>")


def _ours(risks: Floats, observed: Floats) -> int | None:
    return CalibrationMonitor().update_many(risks, observed)


def _adwin(delta: float, scale: float, risks: Floats, observed: Floats) -> int | None:
    detector = ADWIN(delta=delta)
    for place, residual in enumerate((scale * (observed - risks)).tolist()):
        detector.update(residual)
        if detector.drift_detected:
            return place
    return None


def _alarms(detector: Detector, change: Change, runs: int, seed: int) -> Floats:
    """Each stream's first alarm, counted from the change. Every detector gets the same streams."""
    generator, places = np.random.default_rng(seed), []
    for _ in range(runs):
        eta = generator.normal(CENTRES["10%"], SPREAD, BEFORE + AFTER)
        place = detector(logistic(eta), outcomes(np.concatenate([eta[:BEFORE], change(eta[BEFORE:])]), generator))
        places.append(AFTER if place is None else place + 1 - BEFORE)
    return np.array(places, float)


def delays(runs: int, seed: int) -> Iterator[str]:
    """Median patients until the alarm. ADWIN's delta is set to match our false alarms, at each scale of residual."""

    def false_share(detector: Detector) -> float:
        return float(np.mean(_alarms(detector, lambda eta: eta, runs, seed) < AFTER))

    detectors: dict[str, Detector] = {"CalibrationMonitor": _ours}
    allowed = false_share(_ours)
    for scale in (1, 3, 10):
        low, high = -14.0, 0.0
        for _ in range(7):
            middle = (low + high) / 2
            low, high = (
                (low, middle) if false_share(partial(_adwin, np.exp(middle), scale)) >= allowed else (middle, high)
            )
        detectors[f"ADWIN, residual × {scale}, delta {np.exp(high):.2g}"] = partial(_adwin, np.exp(high), scale)
    rows = [("", "false alarms", *CHANGES, "geometric mean")]
    for title, detector in detectors.items():
        found = [_alarms(detector, change, runs, seed + 1) for change in CHANGES.values()]
        medians = [np.median(places[places > 0]) for places in found]
        held_out_metrics = (f"{value:,.0f}" for value in (*medians, np.exp(np.log(medians).mean())))
        rows.append((title, f"{false_share(detector):.1%}", *held_out_metrics))
    yield aligned(rows, "<>>>>>")


def speed(runs: int, seed: int) -> Iterator[str]:
    """A million patients, one at a time and all at once."""
    generator, monitor = np.random.default_rng(seed), CalibrationMonitor(np.inf)
    eta = generator.normal(CENTRES["10%"], SPREAD, 1_000_000)
    risks, observed = logistic(eta), outcomes(eta, generator)
    patients = list(zip(risks.tolist(), observed.tolist(), strict=True))

    def one_by_one(count: int) -> None:
        for row in range(count):
            monitor.update(*patients[row])

    one_by_one(1)
    monitor.update_many(risks[:1], observed[:1])
    works: dict[str, Callable[[], object]] = {
        "update": lambda: one_by_one(len(patients)),
        "update_many": lambda: monitor.update_many(risks, observed),
    }
    for title, work in works.items():
        start = time.process_time()
        work()
        yield f"  {title}: {time.process_time() - start:.2f} CPU s"
    for count in (1000, 1_000_000):
        tracemalloc.start()
        one_by_one(count)
        yield f"  peak memory over {count:,} updates: {tracemalloc.get_traced_memory()[1]:,} bytes"
        tracemalloc.stop()
