from datetime import date, timedelta

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fedscore.data.cohort import Cohort
from fedscore.monitoring.batches import Batch
from fedscore.monitoring.batching import Batching

SINCE = date(2020, 1, 1)


def week(number):
    return Batch(number=number, until=SINCE + timedelta(7 * number))


def patients(rows, ids=True):
    """From pairs of a patient's number, which is also their predictor, and their day, which is also their outcome."""
    keys, days = np.array(rows, int).reshape(-1, 2).T
    dates = np.datetime64(SINCE, "s") + days * 86400
    return Cohort({"who": keys * 1.0}, days * 1.0, None, keys if ids else None, dates)


def released(batching, batch, final):
    batching.close(batch, final)
    return sorted(batching.patients(final, batch.number).columns["who"].astype(int).tolist())


@pytest.mark.parametrize("ids", [True, False])
def test_a_batch_is_its_period_whether_or_not_that_holds_anyone(ids):
    batching, final = Batching(SINCE), patients([(1, -1), (2, 0), (3, 6), (4, 7), (5, 21)], ids)
    found = [released(batching, week(number), final) for number in (0, 1, 2, 3, 4, 1)]
    assert found == [[1], [2, 3], [4], [], [5], [2, 3]]


@pytest.mark.parametrize(("ids", "expected"), [(True, [2, 3]), (False, [3])])
def test_a_late_patient_joins_the_next_batch_but_without_ids_their_date_is_closed(ids, expected):
    batching = Batching(SINCE)
    released(batching, week(1), patients([(1, 0)], ids))
    assert released(batching, week(2), patients([(0, -9), (1, 0), (2, 1), (3, 8)], ids)) == expected


def test_a_patient_counts_by_their_first_admission_and_is_not_released_again():
    batching, final = Batching(SINCE), patients([(1, -3), (1, 4), (1, 2)])
    batching.close(week(1), final)
    assert batching.patients(final, 1).outcome.tolist() == [2]
    assert released(batching, week(2), patients([(1, 9)])) == []


@pytest.mark.parametrize("ids", [True, False])
def test_a_site_that_was_away_brings_its_patients_to_the_batch_that_it_returns_for(ids):
    batching, final = Batching(SINCE), patients([(1, 3), (2, 20), (3, 40)], ids)
    assert released(batching, week(5), final) == [1, 2]
    assert released(batching, week(1), final) == []


ROWS = st.lists(st.tuples(st.integers(0, 8), st.integers(-5, 100)), max_size=12)
BATCHES = st.builds(Batch, number=st.integers(0, 6), until=st.dates(date(2019, 12, 20), date(2020, 5, 1)))


@settings(max_examples=100, deadline=None, derandomize=True)
@given(st.lists(st.tuples(BATCHES, ROWS), max_size=6))
def test_whatever_is_asked_and_corrected_a_patient_is_in_one_batch_and_moves_nobody_else(history):
    with_them, without, seen = Batching(SINCE), Batching(SINCE), {}
    for batch, rows in history:
        found = released(with_them, batch, patients(rows))
        assert len(set(found)) == len(found)
        assert all(seen.setdefault(key, batch.number) == batch.number for key in found)
        assert released(without, batch, patients([row for row in rows if row[0]])) == [key for key in found if key]
