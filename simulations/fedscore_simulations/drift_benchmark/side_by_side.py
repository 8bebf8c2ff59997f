"""A table's replay beside two peers that see every row: a refit on a rolling window, and river's online regression.

Both are logistic regressions on every predictor and the site. Each is given the best of its settings, in hindsight.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from river import linear_model, optim
from sklearn.linear_model import LogisticRegression

from fedscore.arrays import Floats, Integers
from fedscore.data.values.cells import ignore_note
from fedscore.errors import InputError
from fedscore.monitoring.outcome_windows import days, window
from fedscore.outcomes.families import BERNOULLI
from fedscore.scores.printing.text import aligned
from fedscore.study.study import load_study
from fedscore_server.monitoring.registry import Registry
from fedscore_simulations.replay.periods import Calendar, read_calendar
from fedscore_simulations.replay.replaying import replay_calendar
from fedscore_simulations.replay.timeline import STRATEGIES

_WINDOW_DAYS = (90, 180, 365, 730)
_LEARNING_RATES = (0.003, 0.01, 0.03)
_RIDGE = 0.25
"""scikit-learn's C. It shrinks a small site's intercept about as its own table does."""
_FEWEST_ROWS = 500
"""A window reaches further back until it holds so many patients."""


@dataclass(frozen=True)
class _Rows:
    """Every site's patients in order of date, and for each period how many had come, and how many were known."""

    x: Floats
    y: Floats
    dates: np.ndarray
    come: Integers
    known: Integers
    first: int

    def loss(self, eta: Floats) -> float:
        """The mean log loss of these linear predictors, over the periods of use."""
        used = slice(self.come[self.first - 1], None)
        return float(BERNOULLI.losses(eta[used], self.y[used], np.ones(len(eta))[used]).mean())


def compare(study_file: Path, table: Path, period: str, seed: int) -> str:
    """The mean log loss of each way to keep a score, over the same periods and with the same wait for outcomes."""
    study = load_study(study_file)
    calendar = read_calendar(study, table, period, seed, ignore_note)
    if study.outcome.kind != "binary" or not calendar.dated:
        raise InputError("the peers need a yes/no outcome, and periods that are dates")
    with Registry(None) as registry:
        timeline = replay_calendar(calendar, registry, seed=seed, report=False)
    rows = _rows(calendar, len(calendar.labels) - len(timeline.periods))
    rolling = min((rows.loss(_rolling(rows, each)), f"refit on the last {each} days") for each in _WINDOW_DAYS)
    online = min((rows.loss(_online(rows, each)), f"river's regression, rate {each}") for each in _LEARNING_RATES)
    lines = [
        (title, timeline.mean_loss(name))
        for name, title in (STRATEGIES | {"shared": "the first score as published"}).items()
    ]
    return f"{timeline.headline}\n" + aligned(
        [*lines, *((title, f"{loss:.4f}") for loss, title in (rolling, online))], "<>"
    )


def _rows(calendar: Calendar, first: int) -> _Rows:
    cohorts, study = calendar.cohorts, calendar.study
    frames = (
        pd.DataFrame(dict(own.columns)).assign(**{" site": site, " y": own.outcome, " date": own.date})
        for site, own in cohorts.items()
    )
    table = pd.concat(frames).sample(frac=1, random_state=0).sort_values(" date", kind="stable")
    y, dates = table.pop(" y").to_numpy(float), table.pop(" date").to_numpy()
    come, known = (
        np.searchsorted(dates, calendar.ends - wait, side="right") for wait in (days(0), window(study.outcome))
    )
    numbers, earlier = [name for name, each in study.predictors.items() if not each.levels], table[: known[first - 1]]
    table[numbers] = (
        ((table[numbers] - earlier[numbers].mean()) / earlier[numbers].std().replace(0, 1)).fillna(0).clip(-5, 5)
    )
    x = pd.get_dummies(table, columns=[name for name in table if name not in numbers]).to_numpy(float)
    return _Rows(x, y, dates, come, known, first)


def _rolling(rows: _Rows, span: int) -> Floats:
    eta, model = np.zeros(len(rows.y)), LogisticRegression(C=_RIDGE, solver="newton-cholesky", warm_start=True)
    for period in range(rows.first, len(rows.come)):
        end, new = rows.known[period - 1], slice(rows.come[period - 1], rows.come[period])
        start = max(0, min(int(np.searchsorted(rows.dates, rows.dates[end - 1] - days(span))), end - _FEWEST_ROWS))
        model.fit(rows.x[start:end], rows.y[start:end])
        eta[new] = rows.x[new] @ model.coef_[0] + model.intercept_[0]
    return eta


def _online(rows: _Rows, rate: float) -> Floats:
    eta, learnt = np.zeros(len(rows.y)), 0
    model = linear_model.LogisticRegression(optim.SGD(rate), intercept_lr=rate)
    for period in range(rows.first, len(rows.come)):
        for row in range(learnt, learnt := rows.known[period - 1]):
            model.learn_one(
                {place: value for place, value in enumerate(rows.x[row].tolist()) if value}, bool(rows.y[row])
            )
        new, weights = slice(rows.come[period - 1], rows.come[period]), model.weights
        eta[new] = rows.x[new] @ [weights.get(place, 0.0) for place in range(rows.x.shape[1])] + model.intercept
    return eta
