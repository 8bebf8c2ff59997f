"""Synthetic patients, on whom a private study's scores are searched for at no cost in privacy."""

import math
from functools import cached_property
from typing import TypeVar

import numpy as np

from fedscore.arrays import Floats
from fedscore.data.cohort import Cohort
from fedscore.federation.context import StudyContext, study_context
from fedscore.federation.local import LocalConsortium
from fedscore.federation.rounds import Procedure
from fedscore.records import Record
from fedscore.scores.batch import Scores
from fedscore.scores.score import Score
from fedscore.study.bins import BinCounts, Binning, RiskCurve
from fedscore.synthesis.basis import Basis
from fedscore.synthesis.dependence import Dependence, draw_predictors
from fedscore.synthesis.features import Features

Found = TypeVar("Found")

_INFORMATION = 1200.0
"""As many patients are drawn as tell this much of a standardised weight, so that the search's penalties hardly bind."""
_FEWEST, _MOST, _MOST_FOR_EACH = 3000, 20_000, 4
"""Synthetic patients; and for each real one, since the model of a small study has little detail to find."""
_BALANCING_STEPS, _MOST_BALANCED = 4, 160
"""Newton steps that take the sampling error out of the outcomes, in so many of the predictors' shapes."""
_LONGEST_BALANCING, _WIDEST_RESIDUAL = 2.0, 10.0
"""In standard units. They keep a few extreme patients from ruling those steps."""


class SyntheticModel(Record):
    """All that synthetic patients are drawn from, beside the binning. It rests on noised totals alone."""

    effects: Features
    """The additive model's linear predictor, in standard units."""
    dependence: Dependence
    dispersion: float
    noise_ratio: float
    """The error that noise adds to the effects, over that of sampling."""
    own_intercepts: bool
    """Whether the effects are those within sites."""
    beyond_chance: bool
    """Whether the totals show that the predictors bear on the outcome at all."""
    curve: RiskCurve | None = None
    """With delayed entry or cause-specific hazards: the mean risk under these effects, which replaces the census's."""
    competing: "SyntheticModel | None" = None
    """With cause-specific hazards, the model of the competing events."""
    error_variance: float | None = None
    """How much sampling and noise together make an average patient's linear predictor vary from study to study."""


class SyntheticPatients:
    """A cohort that is drawn from a model, as a site that can be asked anything. No patient in it is real."""

    def __init__(self, real: StudyContext, model: SyntheticModel, seed: int, drawn_on: Binning | None = None) -> None:
        """`drawn_on` is the binning that the model was fitted on, if the study has since dropped predictors."""
        if model.curve:
            real = real.with_curve(model.curve)
        self.real, self.model, self._seed = real, model, seed
        self.drawn_on = drawn_on or real.binning

    @cached_property
    def cohort(self) -> Cohort:
        """The patients. Their outcomes are balanced, so that the model fits them best, as if they were very many."""
        binning, rows, random = self.drawn_on, self.real.outcome.rows, np.random.default_rng(self._seed)
        columns = draw_predictors(binning, self.model.dependence, self.size, random)
        (eta,) = self.model.effects.values(binning, columns, self.size)
        nuisance, uniforms = rows.nuisance(eta), random.uniform(1e-9, 1 - 1e-9, (3, self.size))
        nuisance = nuisance.model_copy(update={"limit": _WIDEST_RESIDUAL})
        basis = Basis.of(binning)
        used = np.isin(basis.owners, list(self.model.effects.shapes))
        basis = basis.taking(np.sort(np.argsort(-basis.variances - used, kind="stable")[:_MOST_BALANCED]))
        values = np.vstack([np.ones(self.size), eta, basis.features().values(binning, columns, self.size)])
        information = rows.information(eta, nuisance)
        inverse = np.linalg.inv((values * information) @ values.T + np.eye(len(values)))
        drawn_at = eta
        for _ in range(_BALANCING_STEPS):
            cohort = Cohort(columns, *rows.draw(drawn_at, nuisance, uniforms, self.model.dispersion))
            drawn_at = drawn_at - (inverse @ (values @ rows.residuals(cohort, eta, nuisance))) @ values
            drawn_at = drawn_at.clip(eta - _LONGEST_BALANCING, eta + _LONGEST_BALANCING)
        return cohort

    @cached_property
    def size(self) -> int:
        """How many there are."""
        rows, nobody = self.real.outcome.rows, np.zeros(1)
        wanted = _INFORMATION / float(rows.information(nobody, rows.nuisance(nobody))[0])
        return int(np.clip(min(wanted, _MOST_FOR_EACH * self.drawn_on.patients), _FEWEST, _MOST))

    @cached_property
    def context(self) -> StudyContext:
        """The study as an exact one of these patients, at one site."""
        study = self.real.study
        search = study.search.model_copy(update={"baseline": "common"})
        changes: dict[str, object] = {"privacy": None, "search": search}
        if study.outcome.is_cause_specific:
            changes["outcome"] = study.outcome.as_one_cause()
        return study_context(study.model_copy(update=changes), _scaled(self.real.binning, self.size))

    @cached_property
    def competing(self) -> "SyntheticPatients | None":
        """With cause-specific hazards, other patients whose only events are the competing ones."""
        model = self.model.competing
        return SyntheticPatients(self.real, model, self._seed, self.drawn_on) if model else None

    def eta(self, score: Score) -> Floats:
        """A score's linear predictor for each of them, in standard units."""
        predictions: Floats = Scores([score]).linear_predictors(self.cohort.columns, np.arange(self.size))[0]
        return (predictions - self.real.outcome.centre) / self.real.outcome.unit

    def dispersion_of(self, eta: Floats) -> float:
        """The variance of a measured outcome about these linear predictors; and 1 for any other outcome."""
        if not self.real.outcome.rows.has_dispersion:
            return 1.0
        (modelled,) = self.model.effects.values(self.drawn_on, self.cohort.columns, self.size)
        return self.model.dispersion + float(np.var(modelled - eta))

    def run(self, procedure: Procedure[Found]) -> Found:
        """Run an exact procedure on them. It takes none of the hospitals' rounds."""
        return self._site.run(procedure, "", self.context.binning)

    @cached_property
    def _site(self) -> LocalConsortium:
        return LocalConsortium(self.context.study, {"synthetic": self.cohort}, self._seed)


def _scaled(binning: Binning, patients: int) -> Binning:
    """The binning with its counts scaled to so many patients. A count that is not 0 stays so."""

    def scaled(counts: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(math.ceil(count * patients / binning.patients) for count in counts)

    def spread(own: BinCounts) -> BinCounts:
        return own.model_copy(update={"counts": scaled(own.counts)})

    line = binning.timeline
    changes = {
        "patients": patients,
        "outcome": spread(binning.outcome),
        "time": binning.time and spread(binning.time),
        "timeline": line and line.model_copy(update={"events": scaled(line.events)}),
    }
    predictors = {
        name: each.model_copy(update={"spread": spread(each.spread)}) for name, each in binning.predictors.items()
    }
    return binning.model_copy(update=changes).with_predictors(predictors)
