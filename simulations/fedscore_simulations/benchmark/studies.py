"""A whole study on a sample, with or without noise, as hospitals would run it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fedscore.arrays import Floats
from fedscore.data.cohort import Cohort
from fedscore.data.columns import read_columns
from fedscore.data.drafting.column_types import describe_predictors, with_plain_order
from fedscore.data.readers.tables import read_table
from fedscore.development.procedure import develop
from fedscore.development.result import Result
from fedscore.federation.local import SimulatedLocally
from fedscore.recalibration.own_score import own_score
from fedscore.scores.score import Score
from fedscore.study.privacy import DEFAULT_DELTA
from fedscore.study.study import Study, with_privacy
from fedscore_simulations.benchmark.datasets import Sample
from fedscore_simulations.benchmark.trial import Answer
from fedscore_simulations.metrics import calibration_slope
from fedscore_simulations.results_file import Measures

PEERS_DELTA = 1e-5
"""That of every comparison with the peers, and DP-EBM's default."""

_EVENT = {"event": 1, "non_event": 0}
_OUTCOMES: dict[str, dict[str, Any]] = {
    "binary": {"kind": "binary", **_EVENT},
    "regression": {"kind": "continuous"},
    "survival": {"kind": "survival", "time": "the time", **_EVENT},
    "competing": {"kind": "competing", "time": "the time", "competing": 2, **_EVENT},
}


@dataclass(frozen=True)
class WholeStudy:
    """A method: a study with the default settings, and no declared range or cut."""

    form: str | None
    """None for the default forms, of which the study recommends one."""
    epsilon: float | None = None
    best: bool = False
    """With `select = "best"` and the peers' δ."""
    events: int | None = None
    """On a sample of the training patients with about so many."""
    own_baselines: bool = False
    """Whether each site's own score is measured too."""

    def __str__(self) -> str:
        form = self.form or "study"
        name = f"private {form}, ε = {self.epsilon:g}" if self.epsilon else f"exact {form}"
        return name + ", best" * self.best + ", own baselines" * self.own_baselines + on_sample(self.events)

    def __call__(self, train: Sample, test: Sample) -> Answer:
        study = self.study(train, test)
        train = train.with_events(self.events) if self.events else train
        result = develop(consortium_of(study, train), study, train.seed)
        eta = linear_predictor(result.score, cohort_of(study, test))
        slope = calibration_slope(test.kind, test.y, test.time, eta)
        own = _at_own_site(result, train, test) if self.own_baselines else None
        return Answer(result.score.link.predict(eta), measures_of(result, train) | {"slope": slope}, at_own_site=own)

    @property
    def delta(self) -> float:
        """Its δ, if it is private."""
        return PEERS_DELTA if self.best else DEFAULT_DELTA

    def study(self, *samples: Sample) -> Study:
        """The study that declares these patients' columns, and their categories' levels."""
        found = describe_predictors(pd.concat([each.x for each in samples], ignore_index=True))
        declared = {
            "name": "benchmark",
            "outcome": _OUTCOMES[samples[0].task] | {"column": "the outcome"},
            "predictors": {name: with_plain_order(name, each) for name, each in found.items()},
            "search": {"select": "best" if self.best else "validated"} | ({"forms": [self.form]} if self.form else {}),
        }
        return with_privacy(Study.model_validate(declared), self.epsilon, self.delta if self.epsilon else None)


def _at_own_site(result: Result, train: Sample, test: Sample) -> Floats:
    """Each test patient's risk by their site's own score; by the shared one where the site had no training patient."""
    seen, unseen, risks = cohort_of(result.study, train), cohort_of(result.study, test), np.empty(len(test.y))
    for site in test.sites.unique():
        own, rows = seen.take(train.sites.to_numpy() == site), test.sites.to_numpy() == site
        score = own_score(result.score, own, result.study, site) if len(own) else result.score
        risks[rows] = score.link.predict(linear_predictor(score, unseen.take(rows)))
    return risks


def on_sample(events: int | None) -> str:
    """What ends the name of a method that runs on a sample with so many events."""
    return f", {events} events" if events else ""


def cohort_of(study: Study, sample: Sample) -> Cohort:
    """The patients as a site holds them."""
    time = None if sample.time is None else sample.time.to_numpy()
    return Cohort(read_columns(read_table(sample.x, name="X"), study.predictors), sample.y.to_numpy(), time)


def consortium_of(study: Study, sample: Sample) -> SimulatedLocally:
    """The sample's sites, which add the noise that allows for collusion."""
    cohort, sites = cohort_of(study, sample), sample.sites.to_numpy()
    return SimulatedLocally(study, {name: cohort.take(sites == name) for name in np.unique(sites)}, sample.seed)


def linear_predictor(score: Score, cohort: Cohort) -> Floats:
    """Of each patient."""
    return score.linear_predictor(score.totals(cohort.columns, np.arange(len(cohort))))


def size_of(train: Sample) -> Measures:
    """What a study's plan would say of its size."""
    return {
        "patients": len(train.y),
        "events": float((train.y == 1).sum()),
        "predictors": train.x.shape[1],
        "sites": train.sites.nunique(),
    }


def measures_of(result: Result, train: Sample) -> Measures:
    """A study's size, and what it published."""
    figures = result.validation.cross_validation
    lead = figures and figures.within_site.get("r2", figures.headline[1])
    return size_of(train) | {
        "useful": result.useful,
        "size": result.score.size,
        "rounds": result.validation.rounds,
        "width": lead.high - lead.low if lead and lead.low is not None and lead.high is not None else np.nan,
    }
