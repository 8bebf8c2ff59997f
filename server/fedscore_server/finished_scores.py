"""The score that each finished study gives its hospitals."""

from contextlib import suppress

from fedscore.errors import InputError
from fedscore.scores.files import SCORE_FILE
from fedscore_server.directory import CoordinatorDirectory
from fedscore_server.jobs.queue import queued_jobs
from fedscore_server.review.review_log import CHOSEN_FILE


def finished_scores(coordinator_dir: CoordinatorDirectory) -> dict[str, str]:
    """By proposal, a score file's text: the reviewers' choice from its latest development, or else the recommended."""
    scores = {}
    for queued_job in queued_jobs(coordinator_dir):
        # The queue reports a job that cannot be read, and a result may have been moved away.
        with suppress(InputError, OSError, UnicodeError):
            if (order := queued_job.order()).kind == "development" and queued_job.state().phase == "finished":
                chosen = queued_job.result / CHOSEN_FILE
                path = chosen if chosen.exists() else queued_job.result / SCORE_FILE
                scores[order.proposal] = path.read_bytes().decode()
    return scores
