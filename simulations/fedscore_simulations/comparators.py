"""Comparators that only a simulation can fit: each site's own card, and gradient boosting on the pooled rows."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.special import expit
from threadpoolctl import threadpool_limits

from fedscore.arrays import Floats, stacked
from fedscore.binning.agreement import agree_binning
from fedscore.cores import in_background, side_by_side
from fedscore.data.cohort import Cohort
from fedscore.development.forms import forms_to_search
from fedscore.development.result import Result
from fedscore.development.searching import search
from fedscore.errors import InputError
from fedscore.federation.context import StudyContext, study_context
from fedscore.federation.local import LocalConsortium
from fedscore.federation.site import Site, one_thread
from fedscore.federation.subsets import EVERYONE
from fedscore.fitting.predictions import placed
from fedscore.outcomes.outcome import Predicted
from fedscore.scores.score import Score
from fedscore.search.formulas.proposals import FEWEST_TO_EVOLVE
from fedscore.study.bins import Binning
from fedscore.study.study import Study
from fedscore.validation.distribution import on_everyone
from fedscore.validation.findings import Benchmark
from fedscore.validation.queries import PerformanceSums

_MOST_BOOSTED = 50_000
"""Rows to train on. More would cost more than the study itself."""
_FEWEST_PATIENTS, _FEWEST_PER_CLASS = 100, 20
"""With fewer, boosting has too few rows left to stop early on."""


class Comparators(ExitStack):
    """The comparators for one study of these patients. Leaving it as a context ends any work in the background."""

    def __init__(self, study: Study, cohorts: Mapping[str, Cohort], seed: int) -> None:
        super().__init__()
        self._study, self._seed = study, seed
        self._sites = [Site(name, cohort, study, seed) for name, cohort in cohorts.items()]
        self._boosting: Callable[[], Benchmark | None] | None = None

    def start(self, binning: Binning) -> None:
        """Begin boosting on a spare core, unless it needs the score."""
        context = self._on(binning)
        if self._study.search.select == "validated" and not context.outcome.is_standardised:
            self._boosting = self.enter_context(in_background(partial(_boosting, context, self._sites, self._seed)))

    def added_to(self, result: Result) -> Result:
        """The result with its comparators' performance, if it was validated."""
        if not result.validation.cross_validation:
            return result
        context, sites = self._on(result.binning), self._sites
        able = [site for site in sites if len(site.cohort) >= FEWEST_TO_EVOLVE] if result.validation.by_site else []
        jobs = [partial(_alone, context, result, site, sites) for site in able]
        if self._boosting:
            alone, boosting = side_by_side(jobs), self._boosting()
        else:
            *alone, boosting = side_by_side([*jobs, partial(_boosting, context, sites, self._seed, result.score)])
        comparators = {"boosting": boosting, "alone": tuple(filter(None, alone))}
        return replace(result, validation=result.validation.model_copy(update=comparators))

    def _on(self, binning: Binning) -> StudyContext:
        for site in self._sites:
            site.answers([], binning)
        return study_context(self._study, binning)


def with_comparators(result: Result, cohorts: Mapping[str, Cohort]) -> Result:
    """`Comparators.added_to`, once the study is over."""
    return Comparators(result.study, cohorts, result.seed).added_to(result)


def _alone(context: StudyContext, result: Result, site: Site, sites: list[Site]) -> Benchmark | None:
    """The card that a site would find by itself, no larger than the consortium's, measured at the other sites."""
    rules, chosen = result.study.search, result.score
    limits = {"forms": ("card",), "select": "best", "baseline": "common", "objectives": ()}
    most = chosen.size if chosen.has_points and chosen.terms else rules.max_terms
    update = {"search": rules.model_copy(update=limits | {"max_terms": max(most, len(rules.required))})}
    study = result.study.model_copy(update=update)
    itself = LocalConsortium(study, {site.name: site.cohort}, result.seed)
    try:
        own = study_context(study, itself.run(agree_binning(study), "Binning").binning)
        searching = search(own, EVERYONE, forms_to_search(own, False)[0], result.seed, only_best=True)
        with one_thread():
            found = itself.run(searching, "Searching", own.binning)
    except InputError:
        return None
    card = min(found.scores.values(), key=lambda each: each.loss).score
    query = PerformanceSums(predictions=on_everyone(card, chosen))
    total = query.total(query.answer(other) for other in sites if other is not site)
    figure, recommended = (context.outcome.performance(sums).headline[1] for sums in total.lines())
    return Benchmark(label=site.name, size=card.size, figure=figure, recommended=recommended)


def _boosting(context: StudyContext, sites: list[Site], seed: int, score: Score | None = None) -> Benchmark | None:
    """Out of the same folds as the front. A time to an event is learnt as the event by the horizon.

    Only with delayed entry does that event rest on a `score`.
    """
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    outcome, binned_predictors = context.outcome, context.binning.predictors
    risk = outcome.link_type.quantity == "risk"
    lines = (
        next(placed(site, on_everyone(score))).grouped() if score else _ungrouped(*np.zeros((2, len(site.cohort))))
        for site in sites
    )
    values, weights, _ = np.hstack([*map(outcome.completed, (site.cohort for site in sites), lines)])
    weights /= outcome.design_effect
    if (
        not binned_predictors
        or context.binning.patients < _FEWEST_PATIENTS
        or (risk and min((weights > 0) @ values, (weights > 0) @ (1 - values)) < _FEWEST_PER_CLASS)
    ):
        return None
    columns = np.vstack([np.column_stack([site.cohort.columns[name] for name in binned_predictors]) for site in sites])
    if context.study.search.missing != "informative":
        # The scores may not use missingness to tell the hospitals apart, so neither may this.
        columns = np.where(np.isnan(columns), np.nanmedian(columns, axis=0), columns)
    folds, eta = np.concatenate([site.folds for site in sites]), np.zeros(len(values))
    kind = HistGradientBoostingClassifier if risk else HistGradientBoostingRegressor
    for fold in np.unique(folds):
        rows = np.random.default_rng(seed).permutation(np.flatnonzero((folds != fold) & (weights > 0)))[:_MOST_BOOSTED]
        model = kind(max_depth=4, max_iter=200, max_bins=63, early_stopping=True, random_state=seed % 2**32)
        with threadpool_limits(1):
            model.fit(columns[rows], values[rows], weights[rows] if np.ptp(weights) else None)
            eta[folds == fold] = (model.decision_function if risk else model.predict)(columns[folds == fold])
    sums = []
    for site, own in zip(sites, np.split(eta, np.cumsum([len(site.cohort) for site in sites])[:-1]), strict=True):
        value = expit(own) if risk else outcome.in_own_units(own)
        sums.append(outcome.metric_sums(site.cohort, _ungrouped(own, value)))
    total = {name: lines.sum(axis=0) for name, lines in stacked(sums).items()}
    return Benchmark(label="gradient boosting", figure=outcome.performance(total).headline[1])


def _ungrouped(eta: Floats, value: Floats) -> Predicted:
    return Predicted(np.arange(len(eta)), eta, value, np.zeros(len(eta), int), 1)
