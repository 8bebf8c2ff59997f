"""Replaying a calendar under three strategies: monitoring and updating, never updating, and refitting on a schedule."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import date

import numpy as np

from fedscore.binning.agreement import agree_binning
from fedscore.data.cohort import Cohort
from fedscore.development.procedure import develop
from fedscore.development.result import Result
from fedscore.errors import InputError, TooNoisyError
from fedscore.federation.local import LocalConsortium
from fedscore.federation.rounds import Progress
from fedscore.monitoring.outcome_windows import check_unweighted, days, window
from fedscore.outcomes import outcome_class
from fedscore.recalibration.own_score import own_scores
from fedscore.records import suggestion
from fedscore.scores.score import Score
from fedscore.study.study import Study
from fedscore_server.monitoring.alarms import Alarms
from fedscore_server.monitoring.registry import Registry
from fedscore_simulations.replay.monitoring import MonitoringSimulation, simulated
from fedscore_simulations.replay.periods import Calendar
from fedscore_simulations.replay.timeline import Figures, Period, Timeline, reported_losses

_FIRST_SHARE, _FIRST_PATIENTS = 0.2, 4000
"""By default a score is developed once this share of the table, or this many patients, have their outcomes."""
_REFITS = 4
"""By default the schedule divides the remaining periods into this many stretches."""


def replay_calendar(
    calendar: Calendar,
    registry: Registry,
    *,
    start: str | None = None,
    refit_every: int | None = None,
    lag: float = 0,
    seed: int = 0,
    progress: Progress | None = None,
    developed: Result | None = None,
    report: bool = True,
) -> Timeline:
    """Predict each period's patients from what was known before it began. Every update is approved at once.

    An outcome is known `lag` days after its window closes. `developed` is the first score, if it is at hand. Without
    `report` the sites' own detectors, which start no update, are not run.
    """
    check_unweighted(calendar.study)
    study = _with_horizon(calendar.study, calendar.cohorts)
    wait, labels = window(study.outcome, study.outcome.horizon) + days(lag), calendar.labels
    first = first_period(calendar, wait, start)
    refit_every = refit_every or math.ceil((len(labels) - first) / _REFITS)

    def stage(period: int, work: str) -> Progress:
        """A replay has hundreds of rounds, so each piece of work is announced only as it starts."""

        def announce(number: int, _: str) -> None:
            if progress and number == 1:
                progress(number, f"{work} at the start of {labels[period]}")

        registry.now = lambda: labels[period]
        return announce

    known, announce = calendar.closed(first - 1, wait), stage(first, "Developing")
    result = developed or develop_on(study, known, seed, announce)
    if not result.useful:
        raise InputError(f"the patients before {labels[first]} give no useful score; try a later --start")
    developed_on = sum(map(len, known.values()))
    reason = f"developed on {developed_on:,} patients"
    Alarms(registry, study).deploy(result.score, "replay", reason, date.today(), result.front, result.binning)
    monitoring = MonitoringSimulation(study, registry, known, seed)
    scoring = _Scoring(calendar, study, result.score)
    refitted = at_first = {site: monitor.first_score for site, monitor in monitoring.monitors.items()}

    periods, refits, last_refit = [], [], first
    same_form = study.model_copy(update={"search": study.search.model_copy(update={"forms": (result.score.form,)})})
    for period in range(first, len(labels)):
        if period > first:
            monitoring.progress = stage(period, "Searching for new terms")
            known = calendar.closed(period - 1, wait)
            monitoring.advance(known, calendar.days(period - 1), wait / days(1) if calendar.dated else 0, report)
            if (alarm := registry.open_alarm()) and alarm.candidate:
                registry.approve(alarm.candidate, "replay", "a replay approves every update")
                monitoring.exchange()
        if period - last_refit >= refit_every:
            recent, last_refit = _recent(calendar, known, wait, last_refit - 1, developed_on), period
            if again := _refitted(same_form, recent, seed + period, stage(period, "Refitting")):
                refitted = own_scores(again, recent, study)
                refits.append(labels[period])
        watched = {site: monitor.score for site, monitor in monitoring.monitors.items()}
        periods.append(scoring.period(period, registry.deployed().number, watched, at_first, refitted))
    return Timeline(
        name=study.name,
        family=outcome_class(study.outcome).family.name,
        scale=result.score.link.scale_name,
        sites=len(known),
        epsilon=study.privacy.epsilon if study.privacy else None,
        lag=lag,
        developed_on=developed_on,
        still_open=sum(len(cohort) - len(known[site]) for site, cohort in calendar.cohorts.items()),
        refit_every=refit_every,
        refits=tuple(refits),
        periods=tuple(periods),
        versions=tuple(entry.version for entry in registry.entries()),
        deployed=tuple(entry.time for entry in registry.entries()),
        alarms=tuple(registry.alarms()),
        warnings=tuple(registry.warnings()),
    )


class _Scoring:
    """Sets each period's patients against the scores that their hospitals had."""

    def __init__(self, calendar: Calendar, study: Study, shared: Score) -> None:
        self._calendar, self._outcome = calendar, outcome_class(study.outcome)
        self._streams = {site: self._outcome.stream(shared, cohort) for site, cohort in calendar.cohorts.items()}

    def period(self, period: int, version: int, *scores: Mapping[str, Score]) -> Period:
        """`scores` are each site's under monitoring, under no updating, and under the schedule."""
        calendar, totals, squares = self._calendar, [Figures()] * 4, 0.0
        for site, cohort in calendar.cohorts.items():
            if len(rows := np.arange(calendar.count(site, period - 1), calendar.count(site, period))):
                shared, patients = self._streams[site][rows], cohort.take(rows)
                streams = [replace(shared, eta=self._outcome.monitored_eta(each[site], patients)) for each in scores]
                totals = [total + Figures.of(each) for total, each in zip(totals, [*streams, shared], strict=True)]
                squares += float(np.sum((reported_losses(streams[0]) - reported_losses(streams[1])) ** 2))
        figures = dict(zip(("monitored", "never", "scheduled", "shared"), totals, strict=True))
        return Period(label=calendar.labels[period], version=version, saving_squares=squares, **figures)


def develop_on(study: Study, cohorts: Mapping[str, Cohort], seed: int, progress: Progress | None) -> Result:
    """Develop a score, with simulated noise if the study is private."""
    return develop(simulated(study, cohorts, seed, progress), study, seed, compare=False)


def _refitted(study: Study, cohorts: Mapping[str, Cohort], seed: int, progress: Progress) -> Score | None:
    with suppress(TooNoisyError):
        result = develop_on(study, cohorts, seed, progress)
        return result.score if result.useful else None
    return None


def _with_horizon(study: Study, cohorts: Mapping[str, Cohort]) -> Study:
    """A time to event needs its horizon before any patient's window can close."""
    if not study.outcome.time or study.outcome.horizon:
        return study
    exact = study.model_copy(update={"privacy": None})
    timeline = LocalConsortium(exact, cohorts, 0).run(agree_binning(exact), "").binning.timeline
    declared = study.outcome.model_copy(update={"horizon": timeline.horizons if timeline else ()})
    return study.model_copy(update={"outcome": declared})


def first_period(calendar: Calendar, wait: np.timedelta64, start: str | None) -> int:
    """The place of the period in which the score goes into use."""
    labels = calendar.labels
    closed = [sum(calendar.count(site, period - 1, wait) for site in calendar.cohorts) for period in range(len(labels))]
    if start is not None:
        if start not in labels:
            raise InputError(
                f"there is no period {start!r}{suggestion(start, labels)}; they run from {labels[0]} to {labels[-1]}"
            )
        if not closed[labels.index(start)]:
            raise InputError(f"no patient's outcome is final before {start}, so no score can be developed")
        return labels.index(start)
    if not closed[-1]:
        raise InputError(f"no patient's outcome is final before {labels[-1]}, the last period")
    # Where outcomes come late, a quarter of those that come in time at all.
    wanted = min(_FIRST_SHARE * sum(map(len, calendar.cohorts.values())), _FIRST_PATIENTS, closed[-1] / 4)
    return next(period for period, count in enumerate(closed) if count >= wanted)


def _recent(
    calendar: Calendar, known: Mapping[str, Cohort], wait: np.timedelta64, since: int, fewest: int
) -> dict[str, Cohort]:
    """The patients since the last refit, and earlier periods' until there are as many as the first score had."""
    while since >= 0 and sum(len(own) - calendar.count(site, since, wait) for site, own in known.items()) < fewest:
        since -= 1
    return {site: own.take(np.arange(calendar.count(site, since, wait), len(own))) for site, own in known.items()}
