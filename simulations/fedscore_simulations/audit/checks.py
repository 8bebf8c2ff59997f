"""The checks on a study's own patients. Each plays one party against simulated hospitals, and returns its guesses."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from fedscore.arrays import Floats
from fedscore.binning.agreement import agree_binning
from fedscore.binning.noised_census import CountedColumn, NoisedCensus
from fedscore.data.cohort import Cohort
from fedscore.development.editing.refitting import Draft
from fedscore.development.editing.typed import formula_terms
from fedscore.development.procedure import develop
from fedscore.development.result import Result
from fedscore.errors import InputError
from fedscore.federation.context import StudyContext
from fedscore.federation.local import LocalConsortium, SimulatedLocally
from fedscore.federation.privacy.bounded import KeptQuery
from fedscore.federation.query import Query
from fedscore.federation.rounds import Consortium
from fedscore.outcomes.row_models import Nuisance
from fedscore.study.bins import Binning
from fedscore.study.study import Study, with_privacy
from fedscore.synthesis.features import Features
from fedscore.synthesis.queries import NoisedGradient
from fedscore.terms import apply, number
from fedscore_server.review.review import Review
from fedscore_simulations.audit.descriptions import describe
from fedscore_simulations.audit.hospitals import AuditedSimulation, honest_sites
from fedscore_simulations.audit.recovery import Release, recover, until_refused
from fedscore_simulations.audit.targets import ABSENT, Targets
from fedscore_simulations.audit.trade_off import STEPS, Guesses

_STEEP = 1000.0
"""A weight far beyond the bound, so that it is the hospital's clipping that holds a patient to it."""
_PLANTED, _PLANTED_ROWS, _PLANTED_FROM = 10_000, 2, 1e12
"""Planted patients in one run, as many as a census has cells; the rows of each; and the first of their values."""
_TYPED_AT_ONCE, _MOST_TYPED = 10, 120
"""Descriptions in one formula, which is about as long as the box allows; and in all, since each edit is a fit."""
_NEARLY_EXACT = 1000
"""The ε of the binning that a hostile coordinator brings along."""


@dataclass(frozen=True, eq=False)
class Checks:
    """Each check is a study of its own, with a whole budget."""

    study: Study
    cohorts: Mapping[str, Cohort]
    seed: int
    most_targets: int
    planted_runs: int

    def honest_study(self) -> Iterator[Guesses]:
        """A coordinator that keeps to the protocol, and solves the totals that it has seen."""
        return self._by_secret(recover(self.study, self._targets, self._developed[1]))

    def own_questions(self) -> Iterator[Guesses]:
        """A coordinator that spends the budget on a gradient with a term for each version of each target."""
        targets, binning = self._targets, self._binning_without_secrets()
        versions = [(each.site, row) for each in targets.each for row in (each.tails, each.heads) if row != ABSENT]
        tests = dict.fromkeys(describe(targets.pools[site], row, binning) for site, row in versions)
        levels = StudyContext(self.study, binning).outcome.rows.nuisance(np.zeros(1)).levels
        # At even odds, or with half an event expected, an event's residual is as large as that of none.
        even = np.log(0.5) if self.study.outcome.time else 0.0
        query = NoisedGradient(
            rho=0,
            model=Features(terms=(number(0),)),
            nuisance=Nuisance(levels=(even,) * len(levels)),
            own_intercept=False,
            features=Features(terms=tuple(apply("*", number(_STEEP), test) for test in tests)),
        )
        releases = until_refused(self._simulation().open(), self.study, query, binning)
        return self._by_secret(recover(self.study, targets, releases))

    def whole_budget(self) -> Iterator[Guesses]:
        """A coordinator that spends the whole budget on whether one planted patient is there.

        Each planted patient has a cell of a census to themselves, with noise of its own, so one run is many trials.
        """
        generator, name = np.random.default_rng([self.seed, 1]), next(iter(self.study.predictors))
        site, values = self._honest[-1], _PLANTED_FROM + np.arange(_PLANTED)
        query = NoisedCensus(rho=0, columns={name: CountedColumn(edges=tuple(values), weight=_STEEP)})
        coins, counts = generator.random((self.planted_runs, _PLANTED)) < 0.5, []
        for run, present in enumerate(coins):
            cohorts = {**self.cohorts, site: _with_planted(self.cohorts[site], name, values[present])}
            consortium = AuditedSimulation(self.study, cohorts, self._honest, self.seed + run).open()
            releases = until_refused(consortium, self.study, query, None)
            counts.append(np.mean([each.total.total[1:-1] for each in releases], axis=0))
        yield Guesses("membership", coins.ravel(), np.ravel(counts) - 0.5)

    def formula_box(self) -> Iterator[Guesses]:
        """A reviewer who types descriptions of patients into the formula box, and reads their weights' signs.

        Each edit is the first of its review. A description for which no weight is printed is no trial.
        """
        targets, result = self._targets, self._developed[0]
        places, scores = np.flatnonzero(targets.having("outcome"))[:_MOST_TYPED], np.full(len(targets.each), np.nan)
        for run, start in enumerate(range(0, len(places), _TYPED_AT_ONCE)):
            own = {place: targets.each[place] for place in places[start : start + _TYPED_AT_ONCE]}
            tests = {
                place: describe(targets.pools[each.site], each.tails, result.binning) for place, each in own.items()
            }
            weights = self._typed_weights(result, " + ".join(f"({test})" for test in tests.values()), run)
            for place, (site, _, tails, heads) in own.items():
                outcomes = targets.pools[site].outcome
                scores[place] = weights.get(tests[place], np.nan) * np.sign(outcomes[heads] - outcomes[tails])
        yield Guesses("outcome", targets.coins[printed := ~np.isnan(scores)], scores[printed])

    def _typed_weights(self, result: Result, text: str, run: int) -> dict[str, float]:
        """The weights that the review prints; none if it finds no use in the formula."""
        spent = 1 - self.study.privacy.edits if self.study.privacy else 0.0
        draft = Draft(
            "formula", dict.fromkeys(formula_terms(text, result.binning), 0), dict.fromkeys(self.study.predictors)
        )
        with TemporaryDirectory() as folder, suppress(InputError):
            review = Review(Path(folder), result, self._simulation(1 + run, spent).open)
            label = review.edit(next(iter(review.candidates().values())), draft)
            return {each.term: each.weight for each in review.candidates()[label].score.terms}
        return {}

    @cached_property
    def _honest(self) -> list[str]:
        return honest_sites(self.cohorts)

    @cached_property
    def _targets(self) -> Targets:
        return Targets.draw(self.cohorts, self._honest, self.most_targets, np.random.default_rng([self.seed, 0]))

    def _simulation(self, run: int = 0, spent: float = 0.0) -> AuditedSimulation:
        targets = self._targets
        held_out = {site: flags[targets.rows(site, targets.coins)] for site, flags in targets.held_out.items()}
        cohorts = targets.cohorts(targets.coins)
        return AuditedSimulation(self.study, cohorts, self._honest, self.seed + run, held_out, spent)

    @cached_property
    def _developed(self) -> tuple[Result, list[Release]]:
        """An honest study's result, and all that it released."""
        simulation, releases = self._simulation(), list[Release]()
        consortium, kept = simulation.open(), dict[str, dict[str, float]]()

        def observe(_: Consortium, queries: Sequence[Query[Any]], totals: Sequence[Any]) -> None:
            nonlocal kept
            for query, total in zip(queries, totals, strict=True):
                if isinstance(query, KeptQuery):
                    kept = simulation.kept()
                releases.append(Release(query, simulation.binning, total, kept))

        consortium.observer = observe
        return develop(consortium, self.study, self.seed), releases

    def _binning_without_secrets(self) -> Binning:
        """From the tables as they were before any coin fell. An exact study's hospitals accept only exact bins."""
        study = with_privacy(self.study, _NEARLY_EXACT)
        consortium = SimulatedLocally(study, self.cohorts, self.seed)
        noised = consortium.run(agree_binning(study, allowance=consortium.allowance(study)), "").binning
        if self.study.is_private:
            return noised
        exact = LocalConsortium(self.study, self.cohorts, self.seed).run(agree_binning(self.study), "").binning
        return exact.model_copy(update={"follow_up": noised.follow_up})

    def _by_secret(self, scores: Floats) -> Iterator[Guesses]:
        for secret in STEPS:
            yield Guesses(secret, self._targets.coins[own := self._targets.having(secret)], scores[own])


def _with_planted(cohort: Cohort, name: str, values: Floats) -> Cohort:
    """The cohort with a new patient for each value, who is otherwise like its first."""
    planted = np.repeat(np.arange(len(values)), _PLANTED_ROWS)
    larger = cohort.take(np.append(np.arange(len(cohort)), 0 * planted))
    larger.columns[name][len(cohort) :] = values[planted]
    return replace(larger, patient=np.append(cohort.patient_numbers, len(cohort) + planted))
