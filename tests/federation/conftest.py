"""Examples of every query, recorded from the procedures that really ask them."""

from dataclasses import dataclass, field
from datetime import date
from functools import cache

import numpy as np
import pandas as pd
import pytest

from fedscore.binning.weighting import agree_weighting
from fedscore.data.sites import read_sites
from fedscore.development.procedure import develop
from fedscore.federation.local import LocalConsortium
from fedscore.federation.privacy.noise import simulated_source
from fedscore.federation.query import Query
from fedscore.federation.site import Site
from fedscore.federation.subsets import EVERYONE
from fedscore.fitting.scored import Scored
from fedscore.monitoring.batches import Batch
from fedscore.monitoring.messages import MonitorRequest
from fedscore.monitoring.queries import DeploymentStatus, DriftStatus, MonitoredSite
from fedscore.monitoring.shadow.learning import learn
from fedscore.monitoring.shadow.shadow import Shadow
from fedscore.monitoring.site_monitor import SiteMonitor
from fedscore.monitoring.versions import Version
from fedscore.recalibration.spread import SpreadEvidence
from fedscore.study.bins import Binning
from fedscore.study.study import Study, with_privacy
from fedscore.validation.external.validate import validate_across

TIMED = {"time": "days", "event": 1, "non_event": 0, "horizon": 10, "thresholds": [0.35]}
OUTCOMES = {
    "binary": {"column": "died", "event": 1, "non_event": 0, "thresholds": [0.35]},
    "continuous": {"column": "stay"},
    "ordinal": {"column": "grade", "levels": [0, 1, 2]},
    "survival": {"column": "ended", **TIMED},
    "competing": {"column": "cause", "competing": 2, **TIMED},
    "causes": {
        "kind": "competing",
        "column": "cause",
        "competing": 2,
        "hazards": "cause-specific",
        "entry": "came",
        **TIMED,
    },
}
OBJECTIVES = {"binary": ["f1"], "continuous": ["wasserstein"]}
NOISE = [f"noise {place}" for place in range(80)]


@dataclass(frozen=True, eq=False)
class Example:
    """A query, with the study, the binning and the sites' cohorts that it was asked of."""

    query: Query
    study: Study
    binning: Binning | None
    cohorts: dict
    kept: dict = field(default_factory=dict)

    def site(self, name, cohort):
        if self.query.stage != "monitoring":
            return Site(name, cohort, self.study, 0)
        return MonitoredSite(
            SiteMonitor(name, self.study, cohort, self.query.request, 1 * (np.arange(len(cohort)) >= 60))
        )

    def answer(self, site):
        return site.answers([self.query], self.binning)[0]

    def answers(self, cohorts=None):
        return [self.answer(self.site(name, cohort)) for name, cohort in (cohorts or self.cohorts).items()]


class Recording(LocalConsortium):
    def __init__(self, study, cohorts, examples):
        super().__init__(study, cohorts, 0, source=simulated_source())
        kept = self._sites[0].kept
        self.record = lambda query, binning: examples.append(Example(query, study, binning, cohorts, dict(kept)))

    def totals(self, queries, binning):
        for query in queries:
            self.record(query, binning)
        return super().totals(queries, binning)


def patients():
    random, count = np.random.default_rng(0), 900
    table = pd.DataFrame(random.normal(size=(count, len(NOISE))).round(1), columns=NOISE)
    site, age, urea = (
        np.arange(count) % 3,
        random.normal(65, 10, count).round(),
        random.lognormal(2, 0.5, count).round(1),
    )
    ward = random.choice(["medical", "surgical", "burns", "cardiac"], count)
    eta = (age - 65) / 12 + np.log(urea / 7) + (ward == "burns") + site / 4 - 0.8
    latent = eta + random.logistic(size=count)
    lost = random.uniform(0, np.where(site == 2, 8, 40))
    times = np.array([lost, random.exponential(10 * np.exp(-eta)), random.exponential(30, count)])
    cause, urea = times.argmin(axis=0), np.where(random.random(count) < 0.1, np.nan, urea)
    outcomes = {"died": 1 * (latent > 0), "stay": (20 + 3 * latent).round(1), "grade": np.digitize(latent, [-1, 1])}
    outcomes |= {"days": times.min(axis=0).round(1) + 0.1, "cause": cause, "ended": 1 * (cause == 1)}
    outcomes["came"] = np.floor(outcomes["days"] * (np.arange(count) % 4) / 4)
    table["sampled"] = random.integers(1, 4, count)
    return table.assign(site=np.array(["a", "b", "c"])[site], age=age, urea=urea, ward=ward, **outcomes)


def study_of(kind, others=(), **search):
    predictors = {"age": {}, "urea": {}, "ward": {"levels": ["medical", "surgical", "burns", "cardiac"]}}
    return Study(
        name="contract",
        site="site",
        outcome={"kind": kind, **OUTCOMES[kind]},
        predictors=predictors | {name: {} for name in others},
        search={"forms": ["card"], "max_terms": 3, "baseline": "common"} | search,
        subgroups={"ward": []},
        monitoring={"highest": "weights"},
    )


@cache
def recorded(kind):
    """A few examples of each query that is asked for this kind of outcome, from its first use to its last."""
    table, examples, study = patients(), [], study_of(kind, objectives=OBJECTIVES.get(kind, []))
    if study.outcome.entry:
        # The other kinds ask what folds ask, and two hazards make that slow.
        study = study_of(kind, select="best", max_terms=2)
    cohorts = read_sites(study, table)
    result = develop(Recording(study, cohorts, examples), study, 0, leave_sites_out=True)
    wide = study_of(kind, NOISE, forms=["formula"], max_nodes=9, select="best")
    if not study.outcome.entry:
        develop(Recording(wide, read_sites(wide, table), examples), wide, 0, compare=False)
    evidence = SpreadEvidence(scored=(Scored(subset=EVERYONE, scores=(result.score,)),))
    examples.append(Example(evidence, study, result.binning, cohorts))
    validate_across(Recording(study, cohorts, examples), study, (result.score, result.front.members[0].score))

    weighted = study.model_copy(update={"weight": "sampled"})
    Recording(weighted, read_sites(weighted, table), examples).run(agree_weighting(weighted), "")

    version = Version(number=1, score=result.score, reason="first")
    request = MonitorRequest(decision=1, version=version)
    statuses = () if study.outcome.entry else (DriftStatus, DeploymentStatus)
    examples += [Example(query(request=request), study, None, cohorts) for query in statuses]

    by_name = {}
    for example in examples:
        by_name.setdefault(example.query.name, []).append(example)
    return {name: own[:: max(1, len(own) // 6)] + own[-1:] for name, own in by_name.items()}


@cache
def recorded_privately(kind):
    """Likewise for a private study. Its budget is so large that even these small sites choose offspring."""
    forms = ["card", "formula"] if kind == "binary" else ["formula"]
    study = with_privacy(study_of(kind, forms=forms, max_nodes=9, baseline="site"), 1000)
    cohorts, examples = read_sites(study, patients()), []
    result = develop(Recording(study, cohorts, examples), study, 0)
    validate_across(Recording(study, cohorts, examples), study, (result.score, result.front.members[-1].score))
    if study.outcome.entry:
        fine_gray = study.model_copy(update={"outcome": study.outcome.model_copy(update={"hazards": None})})
        develop(Recording(fine_gray, cohorts, examples), fine_gray, 0, compare=False)
    else:
        consortium, shadow = Recording(study, cohorts, examples), Shadow.of(result.score)
        for number in 1, 2:
            batch = Batch(number=number, until=date(2020, number, 1))
            shadow = consortium.run(learn(shadow, batch, 4, study, consortium.allowance(study)), "")

    by_name = {}
    for example in examples:
        by_name.setdefault(example.query.name, []).append(example)
    return by_name


@pytest.fixture(params=OUTCOMES)
def kind(request):
    return request.param


@pytest.fixture
def examples(kind):
    return recorded(kind)


@pytest.fixture
def examples_of_every_kind():
    return [recorded(kind) for kind in OUTCOMES]


@pytest.fixture
def bounded_examples(kind):
    return recorded_privately(kind)


@pytest.fixture
def bounded_examples_of_every_kind():
    return [recorded_privately(kind) for kind in OUTCOMES]
