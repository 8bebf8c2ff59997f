"""Monitoring and updating in the simulated consortium: the loss won back after a drift, and the versions with none."""

from collections.abc import Iterator, Mapping
from functools import cache

import numpy as np

from fedscore.data.cohort import Cohort
from fedscore.data.sites import read_sites
from fedscore.data.values.cells import ignore_note
from fedscore.development.result import Result
from fedscore.monitoring.outcome_windows import window
from fedscore.outcomes import outcome_class
from fedscore.recalibration.own_score import own_scores
from fedscore.scores.score import Score
from fedscore.study.search import Form
from fedscore.study.study import Study, with_privacy
from fedscore_server.monitoring.registry import Registry
from fedscore_simulations.drifting import DRIFTS, STUDY, Drift, draw_months
from fedscore_simulations.replay.periods import Calendar, read_calendar
from fedscore_simulations.replay.replaying import develop_on, replay_calendar
from fedscore_simulations.replay.timeline import Timeline

_CALM, _DRIFTED = 18, 24
"""Months. Losses count from the first week of the drift."""
_DEPLOYED = 52
"""The week in which the score goes into use, half a year before the drift."""
_ORACLE_MONTHS = 24
"""Of other patients from after the drift, which the oracle has at the moment of the change."""
_HARMLESS = ("none", "case mix")

_SQUARES = {f"{name} squared": {"formula": f"{name}*{name}"} for name in ("age", "lactate")}
"""With these, an ordinary regression can express the truth."""

_ROW = "  {:<16} {:>8} {:>9} {:>8} {:>9} {:>9} {:>11}"


def won_back(form: Form, runs: int, seed: int, epsilon: float | None = None) -> Iterator[str]:
    """For each drift: the log loss with and without updating, and with an update at the moment of the change."""
    yield _ROW.format("", "never", "updating", "oracle", "won back", "versions", "new points")
    overall, study = np.zeros(3), _study(form, None)
    for title in (title for title in DRIFTS if title not in _HARMLESS):
        known = read_sites(study, draw_months([DRIFTS[title]] * _ORACLE_MONTHS, np.random.default_rng([seed, 1, 1])))
        developed, losses, versions = develop_on(study, known, seed, None).score, np.zeros(3), np.zeros(2)
        for run in range(runs):
            calendar, timeline = _replayed(form, epsilon, title, seed, run)
            start = _first_drifted(calendar)
            after = {
                site: own.take(np.arange(calendar.count(site, start - 1), len(own)))
                for site, own in calendar.cohorts.items()
            }
            oracle = min(_loss(study, each, known, after) for each in (developed, timeline.versions[0].score))
            periods = timeline.periods[start - _DEPLOYED :]
            never, watched = (sum(getattr(each, name).loss for each in periods) for name in ("never", "monitored"))
            losses += np.array([never, watched, oracle]) / sum(map(len, after.values())) / runs
            versions += np.array([len(timeline.versions) - 1, len(timeline.new_points)]) / runs
        overall += losses
        yield _ROW.format(
            title, *(f"{each:.4f}" for each in losses), _won(*losses), *(f"{each:.1f}" for each in versions)
        )
    yield _ROW.format("over the drifts", "", "", "", _won(*overall), "", "")


def left_alone(form: Form, runs: int, seed: int, epsilon: float | None = None) -> Iterator[str]:
    """With no drift, and with a change of case mix alone: the runs that see no new version in 30 months."""
    for title in _HARMLESS:
        timelines = [_replayed(form, epsilon, title, seed, run)[1] for run in range(runs)]
        saved = [
            (each.total("never").loss - each.total("monitored").loss) / each.total("never").patients
            for each in timelines
        ]
        steps = [each.versions[1].step for each in timelines if each.versions[1:]]
        others = f" (the others' first: {', '.join(map(str, steps))})" if steps else ""
        yield f"  {title}: {runs - len(steps)} of {runs} runs{others}; log loss saved {np.mean(saved):.4f}"


def _study(form: Form, epsilon: float | None) -> Study:
    declared = STUDY.model_dump(exclude_defaults=True) | {"search": {"forms": [form]}}
    declared["predictors"] |= _SQUARES if form == "linear" else {}
    return with_privacy(Study.model_validate(declared), epsilon)


def _calendar(form: Form, epsilon: float | None, title: str, seed: int, run: int) -> Calendar:
    """In weeks. A run's calm months are the same under every drift."""
    table = draw_months([Drift()] * _CALM + [DRIFTS[title]] * _DRIFTED, np.random.default_rng([seed, run]))
    return read_calendar(_study(form, epsilon), table, "admitted", seed, ignore_note)


@cache
def _first_score(form: Form, epsilon: float | None, seed: int, run: int) -> Result:
    calendar = _calendar(form, epsilon, "none", seed, run)
    return develop_on(calendar.study, calendar.closed(_DEPLOYED - 1, window(calendar.study.outcome)), seed + run, None)


def _replayed(form: Form, epsilon: float | None, title: str, seed: int, run: int) -> tuple[Calendar, Timeline]:
    calendar, first = _calendar(form, epsilon, title, seed, run), _first_score(form, epsilon, seed, run)
    with Registry(None) as registry:
        never = len(calendar.labels)
        settings = {"start": calendar.labels[_DEPLOYED], "refit_every": never, "seed": seed + run}
        return calendar, replay_calendar(calendar, registry, developed=first, report=False, **settings)  # type: ignore[arg-type]


def _first_drifted(calendar: Calendar) -> int:
    """The first week that lies wholly after the change."""
    change = calendar.ends[0].astype("datetime64[M]") + _CALM
    return int(np.searchsorted(calendar.ends, change - np.timedelta64(1, "s"))) + 1


def _loss(study: Study, shared: Score, known: Mapping[str, Cohort], after: Mapping[str, Cohort]) -> float:
    """Of a score on the later patients, with each site's own table fitted on the oracle's."""
    own = own_scores(shared, known, study)
    return sum(
        float(outcome_class(study.outcome).stream(own[site], cohort).losses.sum()) for site, cohort in after.items()
    )


def _won(never: float, watched: float, oracle: float) -> str:
    return f"{(never - watched) / (never - oracle):.0%}"
