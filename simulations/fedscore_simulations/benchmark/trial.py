"""One method on one fold: its cost, and its figures on the test patients."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeAlias

from threadpoolctl import threadpool_limits

from fedscore.arrays import Floats
from fedscore_simulations.benchmark.datasets import Sample
from fedscore_simulations.metrics import held_out_metrics
from fedscore_simulations.results_file import Measures


@dataclass(frozen=True)
class Answer:
    """What a method predicts for the test patients, and what there is to say of its model."""

    predictions: Floats
    about: Measures = field(default_factory=dict)
    cpu_elsewhere: float = 0
    """Seconds that another process spent on the fit."""
    at_own_site: Floats | None = None
    """The risks once each test patient's site has fitted its own baseline to its training patients."""


Method: TypeAlias = Callable[[Sample, Sample], Answer]
"""Fits on the first sample, and predicts for the second without looking at its outcomes."""


def trial(method: Method, train: Sample, test: Sample) -> Measures:
    """Run a method on one thread. Its time covers preparing the table, fitting and predicting."""
    with threadpool_limits(1):
        cpu, wall = time.process_time(), time.perf_counter()
        answer = method(train, test)
        cost = {"cpu_s": time.process_time() - cpu + answer.cpu_elsewhere, "wall_s": time.perf_counter() - wall}
    measures = held_out_metrics(test.kind, test.y, test.time, answer.predictions)
    if answer.at_own_site is not None:
        measures["own_log_loss"] = held_out_metrics(test.kind, test.y, test.time, answer.at_own_site)["log_loss"]
    return measures | cost | answer.about
