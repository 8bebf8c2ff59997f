"""Checks of delayed entry, and of start-stop rows, where one patient's follow-up is split into intervals."""

import numpy as np

from fedscore.arrays import Floats
from fedscore.data.cohort import Cohort
from fedscore.data.values.cells import Column, Reading
from fedscore.errors import InputError
from fedscore.study.study import Study


def check_entry(column: Column, entry: Floats, time: Floats, status: Floats) -> None:
    """A row is at risk after its entry, up to and including its time. One that enters at 0 is at risk at 0 too."""
    column.refuse(entry < 0, "is a negative entry")
    column.refuse(entry > time, "is an entry after the row's time; both must count from the same origin")
    column.refuse(
        (entry == time) & (entry > 0) & (status > 0),
        "is an entry at the very time of the row's event, so the row was never at risk; correct it or leave it out",
    )


def check_same_clock(reading: Reading, time: str, entry: str) -> None:
    """A mapping that converts only one of the two columns has most likely forgotten the other."""
    converted = [name for name in (time, entry) if reading.mapping.column(name).model_fields_set & {"factor", "offset"}]
    if len(converted) == 1 and ((own := reading.mapping.column(converted[0])).factor, own.offset) != (1, 0):
        other = entry if converted == [time] else time
        reading.faults.append(
            f"the mapping converts {converted[0]!r} but not {other!r}, and both must be in one unit; give {other!r} "
            "its `factor` and `offset` too, or `factor = 1` if it needs none"
        )


def check_intervals(study: Study, reading: Reading, cohort: Cohort) -> None:
    """One patient's rows at a site must not overlap, and only the last may end in an event."""
    if cohort.entry is None or cohort.time is None or cohort.patient is None:
        return
    who = [cohort.patient]
    if study.site and reading.has(study.site):
        who.append(reading.column(study.site).spellings()[0])
    order = np.lexsort([cohort.time, cohort.entry, *who])
    earlier, later = order[:-1], order[1:]
    same = np.all([each[earlier] == each[later] for each in who], axis=0)
    column = reading.column(study.outcome.entry or "")
    if study.is_private and same.any():
        # A patient's rows share one bound, so whoever lives through more intervals would count for less in each.
        raise InputError(
            f"{column.place}: some patients have several intervals (start-stop rows), which a private study cannot "
            "fit without bias. Give one row a patient, or declare `exact = true` under [privacy]"
        )
    overlapping, recurrent = np.zeros((2, len(cohort)), bool)
    overlapping[later] = same & (cohort.entry[later] < cohort.time[earlier])
    recurrent[later] = same & (cohort.outcome[earlier] > 0)
    column.refuse(overlapping, "starts an interval before the same patient's last one has ended")
    column.refuse(
        recurrent & ~overlapping,
        "starts an interval after the same patient's event. A score is for the first event, so leave later rows out",
    )
    reading.finish()
