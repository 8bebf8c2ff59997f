"""The ways of developing a score, each measured on every site's test patients."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd

from fedscore.arrays import Floats
from fedscore.data.cohort import Cohort
from fedscore.development.procedure import develop
from fedscore.errors import InputError
from fedscore.federation.local import LocalConsortium
from fedscore.recalibration.own_score import own_score
from fedscore.scores.batch import Scores
from fedscore.scores.links.logistic import logistic
from fedscore.scores.score import Score
from fedscore.study.study import Study
from fedscore.terms import Term
from fedscore_simulations.experiments.consortia import SitePatients
from fedscore_simulations.experiments.design import Approach
from fedscore_simulations.metrics import held_out_metrics
from fedscore_simulations.results_file import Measures
from fedscore_simulations.simulate import Simulation

EVERYONE, WITHIN = "(all patients)", "(within sites)"
"""In the place of a site: all test patients together, and the mean of the sites' figures, weighted by patients."""

TRUTH = "truth"


@dataclass(frozen=True)
class _Use:
    """A method's linear predictors for each site's test patients, and what it cost."""

    predictors: Mapping[str, Floats]
    about: Measures = field(default_factory=dict)


@dataclass(frozen=True)
class Comparison:
    """One consortium, on which any method can be tried."""

    study: Study
    sites: Mapping[str, SitePatients]
    seed: int

    def measure(self, methods: Sequence[Approach]) -> dict[tuple[str, str], Measures]:
        """The figures by method and site. The true risks are among the methods, if they are known."""
        ways = {
            "federated": self._federated,
            "own": self._own,
            "pooled": self._pooled,
            "alone": self._alone,
            "averaged": self._averaged,
        }
        uses: dict[str, _Use] = {method: ways[method]() for method in methods}
        if truth := {name: each.truth for name, each in self.sites.items() if each.truth is not None}:
            uses[TRUTH] = _Use(truth)
        return {(method, site): own for method, use in uses.items() for site, own in self._figures(use).items()}

    @cached_property
    def _shared(self) -> tuple[Score, Measures]:
        """The federated study's score, and what it cost."""
        cohorts = {name: each.train for name, each in self.sites.items()}
        sites = Simulation(self.study, cohorts, seed=self.seed).open()
        score = develop(sites, self.study, self.seed, compare=False).score
        cost = {"rounds": sites.rounds, "bytes_to_sites": sites.bytes_sent, "bytes_from_sites": sites.bytes_received}
        return score, {**cost}

    def _federated(self) -> _Use:
        score, cost = self._shared
        return _Use(self._everywhere([score], [1]), {"terms": len(_terms([score])), **cost})

    def _own(self) -> _Use:
        """Each site fits its own score from the federated one, which sends nothing more."""
        scores = {name: own_score(self._shared[0], each.train, self.study, name) for name, each in self.sites.items()}
        moved = sum(each.own is not None and each.own.changed == "weights" for each in scores.values())
        predictors = {name: _predictors([scores[name]], each.test)[0] for name, each in self.sites.items()}
        return _Use(
            predictors, {"terms": max(len(_terms([each])) for each in scores.values()), "sites_with_own_weights": moved}
        )

    def _pooled(self) -> _Use:
        score = self._on_one_table(_joined([each.train for each in self.sites.values()]))
        return _Use(self._everywhere([score], [1]), {"terms": len(_terms([score]))})

    def _alone(self) -> _Use:
        predictors = {
            name: _predictors([self._lone[name]], each.test)[0] if name in self._lone else self._level(each)
            for name, each in self.sites.items()
        }
        useful = sum(bool(score.terms) for score in self._lone.values())
        return _Use(predictors, {"sites_without_a_score": len(self.sites) - useful})

    def _averaged(self) -> _Use:
        """Each site sends its own score once, and the weights are averaged by the sites' sizes."""
        if not (scores := list(self._lone.values())):
            return _Use({name: self._level(each) for name, each in self.sites.items()})
        sent = sum(len(score.model_dump_json(exclude_none=True).encode()) for score in scores)
        about: Measures = {"terms": len(_terms(scores)), "rounds": 1, "bytes_from_sites": sent}
        return _Use(self._everywhere(scores, [len(self.sites[name].train) for name in self._lone]), about)

    @cached_property
    def _lone(self) -> dict[str, Score]:
        """The score of each site that has patients and events enough to look for one."""
        scores = {}
        for name, each in self.sites.items():
            try:
                scores[name] = self._on_one_table(each.train)
            except InputError:
                continue
        return scores

    def _on_one_table(self, cohort: Cohort) -> Score:
        """Whoever holds the rows needs no noise."""
        search = self.study.search.model_copy(update={"baseline": "common"})
        study = self.study.model_copy(update={"search": search, "privacy": None})
        return develop(LocalConsortium(study, {"table": cohort}, self.seed), study, self.seed, compare=False).score

    def _everywhere(self, scores: Sequence[Score], weights: Sequence[float]) -> dict[str, Floats]:
        return {name: np.average(_predictors(scores, each.test), 0, weights) for name, each in self.sites.items()}

    def _level(self, site: SitePatients) -> Floats:
        """What a site with no score can say: its own event rate, or mean."""
        seen = site.train.outcome
        odds = (seen.sum() + 0.5) / (np.sum(seen == 0) + 0.5)
        level = np.log(odds) if self.study.outcome.kind == "binary" else seen.mean()
        return np.full(len(site.test), 0 if site.train.time is not None else level, float)

    def _figures(self, use: _Use) -> dict[str, Measures]:
        def on(test: Cohort, eta: Floats) -> Measures:
            kind = self.study.outcome.kind
            return held_out_metrics(kind, test.outcome, test.time, logistic(eta) if kind == "binary" else eta)

        tested = {name: each for name, each in self.sites.items() if len(each.test)}
        own = pd.DataFrame({name: on(each.test, use.predictors[name]) for name, each in tested.items()})
        weights = own.notna() * [len(each.test) for each in tested.values()]
        within = (own * weights).sum(axis=1) / weights.sum(axis=1)
        everyone = on(_joined([each.test for each in tested.values()]), np.hstack([use.predictors[n] for n in tested]))
        by_site = {name: dict(own[name]) | {"patients": len(each.train)} for name, each in tested.items()}
        return {EVERYONE: everyone | use.about, WITHIN: dict(within), **by_site}


def _terms(scores: Sequence[Score]) -> set[Term]:
    return {each.term for score in scores for each in score.terms if each.weight}


def _predictors(scores: Sequence[Score], cohort: Cohort) -> Floats:
    return Scores(scores).linear_predictors(cohort.columns, np.arange(len(cohort)))


def _joined(cohorts: Sequence[Cohort]) -> Cohort:
    columns = {name: np.hstack([each.columns[name] for each in cohorts]) for name in cohorts[0].columns}
    others = {name: [vars(each)[name] for each in cohorts] for name in ("outcome", "time", "patient")}
    return Cohort(columns, **{name: np.hstack(parts) for name, parts in others.items() if parts[0] is not None})
