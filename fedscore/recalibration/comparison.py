"""What a site's patients had, beside what the shared score and the site's own expect. It is shown at the site only."""

import numpy as np

from fedscore.data.cohort import Cohort
from fedscore.outcomes.cause_parts import seen_for
from fedscore.recalibration.patients import Patients
from fedscore.scores.score import Score
from fedscore.study.study import Study


def observed_and_expected(shared: Score, own: Score, cohort: Cohort, study: Study) -> list[str]:
    """A sentence on the patients whom the own score was fitted on. There is none unless both are regressions."""
    if not (shared.link.from_regression and own.link.from_regression):
        return []
    fits = [Patients(*seen).fits(seen[0])[0] for seen in (seen_for(each, cohort, study) for each in (shared, own))]
    if not fits[0].is_informative:
        return []
    streams = [fit.stream_at(fit.eta) for fit in fits]
    observed, *expected = streams[0].observed, *(each.expected for each in streams)
    weights = streams[0].weights
    means = np.array([np.average(each, weights=weights) for each in (observed, *expected)])
    by_horizon = " by the first horizon" * bool(study.outcome.time)
    if own.link.quantity != "risk":
        seen, before, after = map(own.link.shown, own.link.off_scale(means).tolist())
        on_scale = f", taken on the {own.link.scale_name} scale," if own.link.scale_name else ""
        found = f"These patients' {'weighted ' * (weights is not None)}mean{on_scale} is {seen}."
    elif weights is None:
        seen, before, after = (f"{np.sum(each):,.0f}" for each in (observed, *expected))
        found = f"These patients had {seen} events{by_horizon}."
    else:
        seen, before, after = (f"{each:.2%}" for each in means)
        found = f"By weight, {seen} of these patients had the event{by_horizon}."
    return [f"{found} The shared score expects {before}, and the own score {after}."]
