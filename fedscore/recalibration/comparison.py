"""What a site's patients had, beside what the shared score and the site's own expect. It is shown at the site only."""

import numpy as np

from fedscore.data.cohort import Cohort
from fedscore.recalibration.patients import Patients
from fedscore.scores.score import Score
from fedscore.study.study import Study


def observed_and_expected(shared: Score, own: Score, cohort: Cohort, study: Study) -> list[str]:
    """A sentence on the patients whom the own score was fitted on. There is none unless both are regressions."""
    if not (shared.link.from_regression and own.link.from_regression):
        return []
    fits = [Patients(score, cohort, study).fits(score)[0] for score in (shared, own)]
    if not fits[0].is_informative:
        return []
    streams = [fit.stream_at(fit.eta) for fit in fits]
    observed, *expected = streams[0].observed, *(each.expected for each in streams)
    if own.link.quantity == "risk":
        seen, before, after = (f"{np.sum(each):,.0f}" for each in (observed, *expected))
        events = f"{seen} events by the first horizon" if study.outcome.time else f"{seen} events"
        return [f"These patients had {events}. The shared score expects {before}, and the own score {after}."]
    seen, before, after = (own.link.shown(float(np.mean(each))) for each in (observed, *expected))
    return [f"These patients' mean is {seen}. The shared score expects {before}, and the own score {after}."]
