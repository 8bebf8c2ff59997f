"""Reviewing a real consortium's result, through its running coordinator."""

from functools import partial
from pathlib import Path

from fedscore.development.result import RUN_FILE, Result
from fedscore.errors import InputError
from fedscore_server.directory import CoordinatorDirectory
from fedscore_server.jobs.queue import QueuedJob, queued_jobs
from fedscore_server.review.relay import RelayedConsortium
from fedscore_server.review.review import Sites


def _developed(coordinator_dir: CoordinatorDirectory) -> list[QueuedJob]:
    return [job for job in reversed(queued_jobs(coordinator_dir)) if (job.result / RUN_FILE).exists()]


def latest_result(coordinator_dir: CoordinatorDirectory) -> Path | None:
    """The folder of the coordinator's last finished study."""
    return next((job.result for job in _developed(coordinator_dir)), None)


def live_sites(coordinator_dir: CoordinatorDirectory, result: Result) -> Sites:
    """The hospitals that approved the study behind a result."""
    for job in _developed(coordinator_dir):
        if Result.load(job.result).front == result.front:
            return partial(RelayedConsortium, coordinator_dir, coordinator_dir.proposal(job.order().proposal))
    raise InputError(f"{coordinator_dir.path}: this coordinator did not develop that result")
