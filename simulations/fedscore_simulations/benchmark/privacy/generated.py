"""Generated studies of many sizes, with a known truth: for the intervals' coverage, and for `fedscore plan`."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit
from scipy.stats import qmc

from fedscore.arrays import Floats
from fedscore.development.private_steps import PrivateSteps, for_development
from fedscore.development.procedure import develop, take_steps
from fedscore.development.result import Result
from fedscore.development.steps import Finished
from fedscore.errors import TooNoisyError
from fedscore.federation.context import StudyContext
from fedscore.federation.site import one_thread
from fedscore.planning.headlines import HEADLINES
from fedscore.scores.front import Member
from fedscore.scores.performance import Estimate, Performance
from fedscore.scores.score import Score
from fedscore.search.budgets import Budget
from fedscore.study.study import Study
from fedscore.terms import Program
from fedscore_simulations.benchmark.datasets import Sample, Task
from fedscore_simulations.benchmark.studies import (
    WholeStudy,
    cohort_of,
    consortium_of,
    linear_predictor,
    measures_of,
    size_of,
)
from fedscore_simulations.metrics import calibration_slope, held_out_metrics
from fedscore_simulations.results_file import Job, Measures

EXACT, PRIVATE, REGRESSION = "exact card", "private card", "private regression"
NAME, STUDIES = "generated studies", 240

_TASKS: tuple[Task, ...] = ("binary", "survival", "binary", "regression")
_EPSILONS = (1.0, 2.0, 4.0, 4.0, 4.0, 8.0)
_MOST_PATIENTS = 15_000
_TESTED, _FEWEST_TESTED = 4, 8000
"""Test patients for each in the study, which is twenty for each that it holds out; and the fewest."""
_SITES_SD = 0.3
"""Of the sites' baselines, on the scale of the linear predictor."""
_HORIZON = 1.0


@dataclass(frozen=True)
class Design:
    """One generated study. Its number fixes everything about it."""

    number: int
    task: Task
    patients: int
    risk: float
    predictors: int
    strength: float
    """The standard deviation of the true linear predictor."""
    sites: int
    epsilon: float

    @classmethod
    def numbered(cls, number: int) -> Self:
        """The designs are spread evenly over the ranges."""
        place, turn = divmod(number, len(_TASKS))
        task, sequence = _TASKS[turn], qmc.Halton(6, seed=turn)
        size, risk, predictors, strength, sites, epsilon = sequence.fast_forward(place).random()[0]
        risk = _between(0.15 if task == "survival" else 0.06, 0.5, risk)
        patients = _between(70, 3500, size) / (0.4 if task == "regression" else risk)
        return cls(
            number,
            task,
            round(min(patients, _MOST_PATIENTS)),
            risk,
            round(_between(4, 40, predictors)),
            _between(0.45, 2.3, strength) * (1 if task == "binary" else 0.65),
            round(_between(3, 10, sites)),
            _EPSILONS[int(epsilon * len(_EPSILONS))],
        )

    def draw(self) -> tuple[Sample, Sample, Floats, Floats]:
        """The study's patients and the test patients; and the latter's true linear predictors and risks.

        Predictors are correlated. They are measurements, some of them skewed, and categories of two or three levels.
        Their effects add up, and fall off at a rate that differs from study to study.
        """
        random = np.random.default_rng(self.number)
        count = self.patients + max(_TESTED * self.patients, _FEWEST_TESTED)
        factors, falling = random.normal(size=(count, 3)), random.uniform(0.6, 0.92)
        columns, eta = dict[str, object](), np.zeros(count)
        for place in range(self.predictors):
            loading, kind = random.uniform(0, 0.75), random.choice(4, p=[0.35, 0.15, 0.35, 0.15])
            latent = loading * factors[:, place % 3] + math.sqrt(1 - loading**2) * random.normal(size=count)
            if kind < 2:
                scale = 10.0 ** random.integers(3)
                values = np.round(np.exp(0.4 * latent) if kind else 5 + latent, 2)
                columns[f"x{place}"] = np.round(scale * values, 2)
            else:
                values = np.digitize(latent, np.sort(random.uniform(-0.8, 1.3, 1) + np.arange(kind - 1) * -0.7))
                columns[f"x{place}"] = pd.Categorical.from_codes(values, pd.Index(["a", "b", "c"][:kind]))
            eta += random.choice([1, 1, 1, -1]) * falling**place * (values - values.mean()) / values.std()
        eta *= self.strength / eta.std()
        sites = random.choice(self.sites, count, p=random.dirichlet(np.full(self.sites, 4)))
        y, time, risks = self._outcomes(eta + random.normal(0, _SITES_SD, self.sites)[sites], random)
        everyone = Sample(self.task, pd.DataFrame(columns), y, time, pd.Series(sites.astype(str)), self.number)
        own, tested = y.index[: self.patients], y.index[self.patients :]
        return everyone.take(own), everyone.take(tested), self._unit * eta[tested], risks[tested]

    @property
    def _unit(self) -> float:
        return 10 if self.task == "regression" else 1

    def _outcomes(self, eta: Floats, random: np.random.Generator) -> tuple[pd.Series, pd.Series | None, Floats]:
        if self.task == "regression":
            return pd.Series(50 + self._unit * (eta + random.normal(size=len(eta)))), None, eta

        def risk_of(line: Floats) -> Floats:
            return np.asarray(expit(line) if self.task == "binary" else -np.expm1(-np.exp(line) * _HORIZON))

        eta = eta + brentq(lambda intercept: risk_of(eta + intercept).mean() - self.risk, -15, 5)
        if self.task == "binary":
            return pd.Series(1.0 * (random.random(len(eta)) < risk_of(eta))), None, risk_of(eta)
        times, ends = random.exponential(np.exp(-eta)), _HORIZON * random.uniform(0.5, 1.8, len(eta))
        return pd.Series(times < ends, dtype=float), pd.Series(np.minimum(times, ends)), risk_of(eta)


def _between(low: float, high: float, share: float) -> float:
    return float(low * (high / low) ** share)


@dataclass(frozen=True)
class GeneratedRun:
    """One method on one generated study."""

    method: str
    number: int

    @property
    def job(self) -> Job:
        """Where it stands in the results."""
        return NAME, "", self.method, str(self.number)

    def measure(self) -> Measures:
        """Its score's figures on the test patients, and whether each published interval holds the truth."""
        design = Design.numbered(self.number)
        train, test, true_eta, risks = design.draw()
        form = "linear" if self.method == REGRESSION else "card"
        study = generated_study(WholeStudy(form, None if self.method == EXACT else design.epsilon), train)
        consortium, tested = consortium_of(study, train), NewPatients(study, test, risks)
        with one_thread():
            if self.method == EXACT:
                result = develop(consortium, study, self.number, site_level=False, compare=False)
                return measures_of(result, train) | tested.truth(result.score)
            steps = _KeepingMeasured(
                consortium, study, self.number, True, for_development(consortium.allowance(study), study)
            )
            headline = HEADLINES[test.kind]
            known = {"epsilon": design.epsilon, "attainable": tested.within_sites(true_eta)[headline.name]}
            try:
                result = take_steps(steps)
            except TooNoisyError:
                return size_of(train) | known | {"useful": False, headline.name: headline.chance}
            if self.method == REGRESSION:
                return tested.weights_covered(result, true_eta)
            measures = measures_of(result, train) | tested.truth(result.score) | known
            if figures := result.validation.cross_validation:
                measures |= _covered(figures, measures, "published") | _covered(
                    figures, tested.truth(steps.measured), "measured"
                )
            return measures


def generated_study(method: WholeStudy, train: Sample) -> Study:
    """The method's study, at the horizon of the true risks."""
    study = method.study(train)
    if train.time is None:
        return study
    return study.model_copy(update={"outcome": study.outcome.model_copy(update={"horizon": (_HORIZON,)})})


def generated_runs() -> dict[Job, GeneratedRun]:
    """Every run, a study at a time. A regression has many intervals, so a third of the studies are enough for it."""
    methods = [(EXACT, PRIVATE, REGRESSION)[: 2 if number % 3 else 3] for number in range(STUDIES)]
    runs = (GeneratedRun(method, number) for number, own in enumerate(methods) for method in own)
    return {run.job: run for run in runs}


class _KeepingMeasured(PrivateSteps):
    """It keeps the score that the held-out patients measure, which is refitted on everyone before it is published."""

    measured: Score

    def finish(self, context: StudyContext, members: Mapping[Budget, Member], final: Budget) -> Finished:
        self.measured = members[final].score
        return super().finish(context, members, final)


class NewPatients:
    """So many of the population that their figures stand for its."""

    def __init__(self, study: Study, test: Sample, risks: Floats) -> None:
        self._test, self._cohort, self._risks = test, cohort_of(study, test), risks

    def truth(self, score: Score) -> Measures:
        """A score's leading figures and slope within sites, and its observed over expected risk."""
        test, eta = self._test, linear_predictor(score, self._cohort)
        truth = self.within_sites(eta) | {"slope": calibration_slope(test.kind, test.y, test.time, eta, test.sites)}
        if test.task != "regression":
            truth["observed_to_expected"] = self._risks.mean() / score.link.predict(eta).mean()
        return truth

    def within_sites(self, eta: Floats) -> Measures:
        """A linear predictor's leading figures at each site, averaged. Each site has its own mean."""
        test, by_site, sites = self._test, [], self._test.y.groupby(self._test.sites).indices.values()
        for rows in sites:
            y, time = test.y.to_numpy()[rows], None if test.time is None else test.time.to_numpy()[rows]
            predicted = expit(eta[rows]) if test.task == "binary" else eta[rows] + (y - eta[rows]).mean()
            by_site.append(held_out_metrics(test.kind, y, time, predicted))
        figures = pd.DataFrame(by_site).filter(["auc", "c_index", "rmse", "r2"])
        return dict(zip(figures.columns, np.average(figures, axis=0, weights=list(map(len, sites))), strict=True))

    def weights_covered(self, result: Result, true_eta: Floats) -> Measures:
        """How many of a regression's weights have an interval, and how many of those hold the true weight."""
        score, published = result.score, result.validation.weights
        terms = [each.term for each in score.terms]
        values = Program.of(terms, score.predictors).run(self._cohort.columns, np.arange(len(true_eta)))
        true = np.linalg.lstsq(values.T - values.mean(axis=1), true_eta)[0]
        held = pd.Series([holds(published.get(str(term)), weight) for term, weight in zip(terms, true, strict=True)])
        return {"weights": held.count(), "weights covered": held.sum()}


def _covered(figures: Performance, truth: Measures, which: str) -> Measures:
    name, lead = figures.headline
    return {
        f"{which} headline covered": holds(lead, truth[name]),
        f"{which} slope covered": holds(figures.within_site.get("calibration_slope"), truth["slope"]),
        f"{which} ratio covered": holds(figures.pooled.get("observed_to_expected"), truth.get("observed_to_expected")),
    }


def holds(estimate: Estimate | None, truth: float | None) -> float:
    """1 or 0; NaN if no interval was published."""
    if estimate is None or estimate.low is None or estimate.high is None or truth is None or math.isnan(truth):
        return math.nan
    return float(estimate.low <= truth <= estimate.high)
