"""When a deployment's batches close. It rests on the calendar alone."""

import math
from datetime import date, timedelta

import numpy as np

from fedscore.monitoring.outcome_windows import window
from fedscore.scores.score import Score
from fedscore.study.study import Study

_WEEK = 7
_BACKLOG_DAYS = 14
"""With more days than this to catch up on, they are taken a week at a time."""


def batch_days(study: Study) -> int:
    """The days in a batch. Each batch of a private study gets the same noise, which would drown a single day."""
    return max(math.ceil(study.monitoring.pooling_hours / 24), _WEEK if study.is_private else 1)


def days_late(study: Study, score: Score) -> int:
    """How long after its last day a batch closes: the outcome's window, and then the time allowed for recording."""
    declared = score.link.declaring(study.outcome)
    return math.ceil(
        window(declared, declared.horizon) / np.timedelta64(1, "D") + min(study.monitoring.patience_days, 1e5)
    )


def next_end(study: Study, score: Score, last: date, today: date) -> date | None:
    """The first day after the next batch, if that is due. `last` is the same of the batch before."""
    behind = (today - last).days - days_late(study, score)
    days = max(batch_days(study), _WEEK if behind > _BACKLOG_DAYS else 1)
    return last + timedelta(days) if days <= behind else None
