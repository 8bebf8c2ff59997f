"""Monitoring and updating in the simulated consortium: the update step after each drift, and the loss won back."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from fedscore.arrays import Floats
from fedscore.data.values.cells import ignore_note
from fedscore.outcomes.families import BERNOULLI
from fedscore.outcomes.streams import Stream
from fedscore.study.search import Form
from fedscore.study.study import Study
from fedscore_server.monitoring.registry import Registry
from fedscore_simulations.drifting import DRIFTS, STUDY, Drift, draw_months
from fedscore_simulations.replay.periods import read_calendar
from fedscore_simulations.replay.replaying import replay_calendar

_CALM, _DRIFTED = 8, 24
"""Months. The score is developed in the fifth, and losses count from the first month of the drift."""

_SQUARES = {f"{name} squared": {"formula": f"{name}*{name}"} for name in ("age", "lactate")}
"""With these, an ordinary regression can express the truth."""

_ROW = "  {:<16} {:>9} {:>8} {:>8} {:>8} {:>8}   {}"


def updates(form: Form, runs: int, seed: int) -> Iterator[str]:
    """For each scenario of drift: the log loss with and without updating, and the first update."""
    declared = STUDY.model_dump(exclude_defaults=True) | {"search": {"forms": [form]}}
    declared["predictors"] |= _SQUARES if form == "linear" else {}
    study, drifting = Study.model_validate(declared), np.zeros(3)
    yield _ROW.format("", "one alarm", "never", "updating", "truth", "won back", "first update")
    for scenario, (title, drift) in enumerate(DRIFTS.items()):
        steps, single, losses = Counter[str](), 0, np.zeros(3)
        for run in range(runs):
            table = draw_months([Drift()] * _CALM + [drift] * _DRIFTED, np.random.default_rng([seed, scenario, run]))
            with Registry(None) as registry:
                calendar = read_calendar(study, table, "month", seed, ignore_note)
                timeline = replay_calendar(calendar, registry, refit_every=len(calendar.labels), seed=seed)
            steps[next((each.step for each in timeline.versions if each.step), "none")] += 1
            single += len(timeline.alarms) == 1
            after, periods = table[table["month"] >= calendar.labels[_CALM]], timeline.periods[-_DRIFTED:]
            truth = Stream(
                BERNOULLI, after["truth"].to_numpy(float), after["death"].to_numpy(float), np.ones(len(after))
            )
            never, monitored = (sum(getattr(each, name).loss for each in periods) for name in ("never", "monitored"))
            losses += np.array([never, monitored, truth.losses.sum()]) / len(after) / runs
        drifts = drift.log_odds is not Drift.log_odds
        drifting += losses * drifts
        chosen = ", ".join(f"{step} {count}" for step, count in steps.most_common())
        means = (f"{loss:.4f}" for loss in losses)
        yield _ROW.format(title, single if drifts else "", *means, _won(losses) if drifts else "", chosen)
    yield _ROW.format("over the drifts", *[""] * 4, _won(drifting), "")


def _won(losses: Floats) -> str:
    never, monitored, truth = losses
    return f"{(never - monitored) / (never - truth):.0%}"
