"""Batches: the calendar periods in which a deployed score's patients are released, each patient in one."""

from datetime import date

from pydantic import Field, PositiveInt

from fedscore.federation.messages import RunId
from fedscore.federation.privacy.bounded import BoundedQuery
from fedscore.federation.query import Total
from fedscore.records import Record

EARLIER, NO_BATCH = 0, -1
"""The numbers of the batch of patients from before the deployment, and of a patient who is in none."""

SEARCH_SHARE = 0.25
"""Of a batch's privacy budget: what is kept for one new search. Monitoring spends the rest as the batch closes."""

_MOST_BATCHES = 2**31
"""A number that did not fit in an array would fail only if the batch held a patient, and so show that it does."""


class Batch(Record):
    """The patients whose outcomes are final, who are dated before `until`, and who are in no batch yet."""

    number: int = Field(ge=0, lt=_MOST_BATCHES)
    until: date


class SearchRun(Record):
    """A new search for terms, on the patients of the batches from `first` to `last`."""

    run: RunId
    first: PositiveInt
    last: PositiveInt


class BatchQuery(BoundedQuery[Total]):
    """A bounded query about the patients of one batch."""

    stage = "monitoring"

    batch: Batch
