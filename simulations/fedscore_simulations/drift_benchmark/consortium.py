"""Drift detection in a consortium: on outcomes that are recorded late, and with the evidence of eight sites pooled."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd

from fedscore.arrays import Floats, Integers
from fedscore.data.cohort import Cohort
from fedscore.monitoring.batches import Batch
from fedscore.monitoring.batching import Batching
from fedscore.monitoring.drift_detector import CalibrationMonitor
from fedscore.monitoring.eligibility import Eligibility
from fedscore.monitoring.export_reader import read_export
from fedscore.monitoring.outcome_windows import days, window
from fedscore.monitoring.patient_record import PatientRecord
from fedscore.scores.links.logistic import logistic
from fedscore.scores.score import Score
from fedscore.study.study import Study
from fedscore_server.monitoring.registry import Registry
from fedscore_simulations.drift_benchmark.detection import CENTRES, SPREAD, outcomes
from fedscore_simulations.replay.monitoring import MonitoringSimulation

STUDY = Study.model_validate(
    {
        "name": "log odds",
        "date": "admitted",
        "outcome": {"kind": "binary", "column": "died", "event": 1, "non_event": 0, "window_days": 30},
        "predictors": {"eta": {}},
    }
)
SCORE = Score.model_validate(
    {
        "outcome": "died",
        "form": "linear",
        "terms": [{"term": "eta", "weight": 1}],
        "predictors": {"eta": {"typical": 0}},
    }
)

_WEEK, _HISTORY, _MOST_MONITORED = 50, 2000, 10_000
"""A site's patients: in a week, before the deployment, and at most after it."""


def late_outcomes(runs: int, seed: int) -> Iterator[str]:
    """False alarms in 10,000 patients, when a death is recorded at once and survival up to 20 days after day 30."""
    generator, alarmed, first = np.random.default_rng(seed), np.zeros(2), np.datetime64("2030-01-01", "s")
    for _ in range(runs):
        eta = generator.normal(CENTRES["10%"], SPREAD, 10_000)
        died, admitted, recorded = _recorded_late(eta, generator)
        table = pd.DataFrame({"eta": eta, "admitted": first + admitted * days(1)})
        record, as_counted = PatientRecord.empty(STUDY), False
        for day in (35, 45, 60, 130, 260):
            export = table.assign(died=np.where(recorded <= day, died, np.nan))[admitted <= day]
            record = record.with_export(replace(read_export(STUDY, export, first + days(day)), name=str(day)))
            nobody = np.zeros(len(record.patients), bool)
            counted = record.patients.take(
                Eligibility(record, first.item().date(), window(STUDY.outcome), nobody).is_monitored
            )
            as_counted |= _alarms(counted.take(np.argsort(np.asarray(counted.date), kind="stable")))
        alarmed += as_counted, _alarms(Cohort({"eta": eta}, died).take(np.argsort(recorded, kind="stable")))
    yield f"  as the hospital counts them: {alarmed[0] / runs:.1%} of streams (the promise is at most 10%)"
    yield f"  counted as they are recorded: {alarmed[1] / runs:.1%}"


def _recorded_late(eta: Floats, generator: np.random.Generator) -> tuple[Floats, Integers, Integers]:
    """Who died, each patient's day of admission, and the day on which their outcome is recorded."""
    died, admitted = outcomes(eta, generator), np.arange(len(eta)) // 50
    delay = np.where(died, generator.integers(30, size=len(eta)), 30 + generator.integers(20, size=len(eta)))
    return died, admitted, admitted + delay


def late_batches(runs: int, seed: int) -> Iterator[str]:
    """False updates in 20 weeks of such outcomes at all four hospitals, under the default wait and under their own."""
    for ids, own_wait in (True, 0), (True, 20), (False, 0):
        study = STUDY.model_copy(
            update={"patient": "id" if ids else None, "monitoring": STUDY.monitoring.as_proposed(ids)}
        )
        found = np.mean([_late_run(study, own_wait, np.random.default_rng([seed, run])) for run in range(runs)], axis=0)
        yield (
            f"  {'with' if ids else 'without'} ids, waiting {own_wait or study.monitoring.patience_days:g} days: "
            f"an update in {found[0]:.0%} of runs; observed / expected in the batches {found[1]:.2f}"
        )


def _late_run(study: Study, own_wait: float, generator: np.random.Generator) -> tuple[bool, float]:
    """One record stands for the four hospitals', since a patient's batch rests on no other patient."""
    first, eta = np.datetime64("2030-01-01", "s"), generator.normal(CENTRES["10%"], SPREAD, 7000)
    died, admitted, recorded = _recorded_late(eta, generator)
    table = pd.DataFrame({"id": np.arange(len(eta)), "eta": eta, "admitted": first + admitted * days(1)})
    known = generator.normal(CENTRES["10%"], SPREAD, _HISTORY)
    seen, record, batching = outcomes(known, generator), PatientRecord.empty(study), Batching(first.item().date())

    def sites() -> dict[str, Cohort]:
        return {str(site): Cohort({"eta": known[site::4]}, seen[site::4]) for site in range(4)}

    with Registry(None) as registry:
        registry.deploy(SCORE, "benchmark", "")
        monitoring, wait = MonitoringSimulation(study, registry, sites()), 30 + study.monitoring.patience_days
        for week in range(1, 21):
            day = 7 * week + wait
            export = table.assign(died=np.where(recorded <= day, died, np.nan))[admitted <= day]
            record = record.with_export(read_export(study, export, first + days(day)))
            found = Eligibility(record, batching.since, window(study.outcome), np.zeros(len(export), bool), own_wait)
            batch = Batch(number=week, until=batching.since + timedelta(weeks=week))
            batching.close(batch, found.releasable, found.settled)
            new = batching.patients(found.releasable, week)
            known, seen = np.append(known, new.columns["eta"]), np.append(seen, new.outcome)
            monitoring.advance(sites(), days_late=wait, report=False)
        updated = any(alarm.candidate for alarm in registry.alarms())
    return updated, float(seen[_HISTORY:].sum() / logistic(known[_HISTORY:]).sum())


def _alarms(patients: Cohort) -> bool:
    return CalibrationMonitor().update_many(logistic(patients.columns["eta"]), patients.outcome) is not None


def pooling(runs: int, seed: int) -> Iterator[str]:
    """Median weeks until the alarm, when the odds are 1.3 times as high from the day of deployment."""
    generator, alone, together = np.random.default_rng(seed), [], []
    rise = np.log(1.3) * (np.arange(_HISTORY + _MOST_MONITORED) >= _HISTORY)
    for _ in range(runs):
        etas = generator.normal(CENTRES["10%"], SPREAD, (8, len(rise)))
        sites = {str(site): Cohort({"eta": eta}, outcomes(eta + rise, generator)) for site, eta in enumerate(etas)}
        for each in sites.values():
            place = CalibrationMonitor().update_many(logistic(each.columns["eta"][_HISTORY:]), each.outcome[_HISTORY:])
            alone.append(np.ceil((_MOST_MONITORED if place is None else place + 1) / _WEEK))
        together.append(_weeks_to_alarm(sites))
    yield f"  one site: {np.median(alone):g} weeks; eight sites: {np.median(together):g} weeks"


def _weeks_to_alarm(sites: dict[str, Cohort]) -> int:
    def by(week: int) -> dict[str, Cohort]:
        return {site: cohort.take(np.arange(_HISTORY + week * _WEEK)) for site, cohort in sites.items()}

    with Registry(None) as registry:
        registry.deploy(SCORE, "benchmark", "")
        monitoring = MonitoringSimulation(STUDY, registry, by(0))
        for week in range(1, _MOST_MONITORED // _WEEK):
            monitoring.advance(by(week), report=False)
            if registry.alarms():
                break
    return week
