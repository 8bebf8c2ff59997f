"""A cause-specific score as two ordinary Cox scores on the same terms: one for the event, one for competing events.

Each part's link has a horizon at the end of every period, and gives the risk if no other event could come first.
"""

from dataclasses import replace
from typing import cast

import numpy as np

from fedscore.arrays import Floats
from fedscore.data.cohort import Cohort
from fedscore.outcomes.follow_up import EVENT
from fedscore.scores.links import CauseHazards, Hazards
from fedscore.scores.links.hazards import event_free_at
from fedscore.scores.score import Score, Weighted
from fedscore.study.study import Study
from fedscore.terms.grammar import significant

_FIGURES = 4
"""Of a period's hazard, and of a formula's competing weight."""


def part_of(score: Score, cause: int = EVENT) -> Score:
    """One cause's part. Any other kind of score is its own."""
    if not isinstance(link := score.link, CauseHazards):
        return score
    horizons = tuple(dict.fromkeys([*link.horizons, *link.ends]))
    reached = np.cumsum(link.hazards if cause == EVENT else link.competing_hazards)
    event_free = event_free_at(np.interp(horizons, link.ends, reached))
    own = Hazards(horizons=horizons, event_free=event_free, unit=link.unit, start=link.start)
    if cause != EVENT:
        return score.competing_sum.model_copy(update={"link": own})
    terms = tuple(Weighted(term=each.term, weight=each.weight, error=each.error) for each in score.terms)
    return score.model_copy(update={"link": own, "terms": terms})


def joined(event: Score, competing: Score, horizons: tuple[float, ...]) -> Score:
    """The score that two parts make up. It has no interval, since `uncertainty` is that of one total."""
    own, other = cast(Hazards, event.link), cast(Hazards, competing.link)
    link = CauseHazards(
        horizons=horizons,
        unit=own.unit,
        start=own.start,
        ends=tuple(sorted(own.horizons)),
        hazards=_by_period(own),
        competing_hazards=_by_period(other),
        competing_intercept=round(competing.intercept, _FIGURES),
        competing_scale=competing.scale,
    )
    weights = {each.term: each for each in competing.terms}

    def with_competing(row: Weighted) -> Weighted:
        second = weights.get(row.term, Weighted(term=row.term, weight=0))
        weight = significant(second.weight, _FIGURES) if event.form == "formula" else second.weight
        return row.model_copy(update={"competing": weight, "competing_error": second.error})

    return event.model_copy(
        update={"link": link, "terms": tuple(map(with_competing, event.terms)), "uncertainty": None}
    )


def seen_for(score: Score, cohort: Cohort, study: Study, cause: int = EVENT) -> tuple[Score, Cohort, Study]:
    """A cause-specific score's part, with a cohort and a study in which every other event is a censoring."""
    if not isinstance(score.link, CauseHazards):
        return score, cohort, study
    declared = score.link.declaring(study.outcome).as_one_cause()
    recoded = replace(cohort, outcome=1.0 * (cohort.outcome == cause))
    return part_of(score, cause), recoded, study.model_copy(update={"outcome": declared})


def _by_period(link: Hazards) -> tuple[float, ...]:
    reached: Floats = -np.log(np.array(link.event_free)[np.argsort(link.horizons)])
    return tuple(significant(each, _FIGURES) for each in np.diff(reached, prepend=0).clip(0).tolist())
