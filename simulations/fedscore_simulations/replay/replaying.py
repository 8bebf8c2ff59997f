"""Replaying a calendar under three strategies: monitoring and updating, never updating, and refitting on a schedule."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fedscore.binning.agreement import agree_binning
from fedscore.data.cohort import Cohort
from fedscore.development.procedure import develop
from fedscore.development.result import Result
from fedscore.errors import InputError
from fedscore.federation.local import LocalConsortium
from fedscore.federation.rounds import Progress
from fedscore.monitoring.outcome_windows import window
from fedscore.outcomes import outcome_class
from fedscore.records import suggestion
from fedscore.scores.score import Score
from fedscore.study.study import Study
from fedscore_server.monitoring.registry import Registry
from fedscore_simulations.replay.monitoring import MonitoringSimulation
from fedscore_simulations.replay.periods import Calendar
from fedscore_simulations.replay.timeline import Figures, Period, Timeline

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
    seed: int = 0,
    progress: Progress | None = None,
) -> Timeline:
    """Predict each period's patients from what was known before it began. Every update is approved at once."""
    study = _with_horizon(calendar.study, calendar.cohorts)
    wait, labels = window(study.outcome, study.outcome.horizon), calendar.labels
    first = _first_period(calendar, wait, start)
    refit_every = refit_every or math.ceil((len(labels) - first) / _REFITS)

    def stage(period: int, work: str) -> Progress:
        """A replay has hundreds of rounds, so each piece of work is announced only as it starts."""

        def announce(number: int, _: str) -> None:
            if progress and number == 1:
                progress(number, f"{work} at the end of {labels[period]}")

        registry.now = lambda: labels[period]
        return announce

    known = calendar.closed(first - 1, wait)
    result = _developed(study, known, seed, stage(first - 1, "Developing"))
    if not result.useful:
        raise InputError(f"the patients before {labels[first]} give no useful score; try a later --start")
    developed_on = sum(map(len, known.values()))
    registry.deploy(result.score, "replay", f"developed on {developed_on:,} patients", result.front)
    monitoring = MonitoringSimulation(study, registry, known, seed)
    outcome = outcome_class(study.outcome)
    streams = {site: outcome.stream(result.score, cohort) for site, cohort in calendar.cohorts.items()}

    def figures(period: int, scores: Mapping[str, Score]) -> Figures:
        total = Figures()
        for site, cohort in calendar.cohorts.items():
            if len(rows := np.arange(calendar.count(site, period - 1), calendar.count(site, period))):
                total += Figures.of(
                    replace(streams[site][rows], eta=outcome.monitored_eta(scores[site], cohort.take(rows)))
                )
        return total

    periods, refits = [], []
    refitted, last_refit = result.score, first - 1
    same_form = study.model_copy(update={"search": study.search.model_copy(update={"forms": (refitted.form,)})})
    for period in range(first, len(labels)):
        periods.append(
            Period(
                label=labels[period],
                version=registry.deployed().number,
                monitored=figures(period, {site: monitor.score for site, monitor in monitoring.monitors.items()}),
                never=figures(period, dict.fromkeys(known, result.score)),
                scheduled=figures(period, dict.fromkeys(known, refitted)),
            )
        )
        monitoring.progress = stage(period, "Testing updates")
        monitoring.advance(known := calendar.closed(period, wait))
        if (alarm := registry.open_alarm()) and alarm.candidate:
            registry.approve(alarm.candidate, "replay", "a replay approves every update")
            monitoring.exchange()
        if period - last_refit >= refit_every and period + 1 < len(labels):
            recent = _recent(calendar, known, wait, last_refit, developed_on)
            if (again := _developed(same_form, recent, seed, stage(period, "Refitting"))).useful:
                refitted = again.score
                refits.append(labels[period])
            last_refit = period
    return Timeline(
        name=study.name,
        family=outcome.family.name,
        sites=len(known),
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


def _developed(study: Study, cohorts: Mapping[str, Cohort], seed: int, progress: Progress | None) -> Result:
    present = {site: cohort for site, cohort in cohorts.items() if len(cohort)}
    return develop(LocalConsortium(study, present, seed, progress), study, seed, compare=False)


def _with_horizon(study: Study, cohorts: Mapping[str, Cohort]) -> Study:
    """A time to event needs its horizon before any patient's window can close."""
    if not study.outcome.time or study.outcome.horizon:
        return study
    timeline = LocalConsortium(study, cohorts, 0).run(agree_binning(study), "").binning.timeline
    declared = study.outcome.model_copy(update={"horizon": timeline.horizons if timeline else ()})
    return study.model_copy(update={"outcome": declared})


def _first_period(calendar: Calendar, wait: np.timedelta64, start: str | None) -> int:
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
