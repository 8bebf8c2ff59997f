"""The time to an event with competing risks, by a Cox model for each cause (Prentice et al., Biometrics 1978)."""

from functools import cached_property

import numpy as np

from fedscore.arrays import Floats, Integers, NamedSums, nested, subsums
from fedscore.data.cohort import Cohort
from fedscore.errors import InputError
from fedscore.outcomes.binary import SHIFTS
from fedscore.outcomes.delayed_entry import DelayedEntry
from fedscore.outcomes.follow_up import COMPETING, EVENT
from fedscore.outcomes.hazard_projection import Completed, HazardShape
from fedscore.outcomes.likelihood_terms import Likelihood
from fedscore.outcomes.outcome import Outcome, Predicted
from fedscore.outcomes.row_models import RowModel
from fedscore.outcomes.standardised_risk import standardised
from fedscore.outcomes.survival import Survival, hazards_link
from fedscore.scores.links import CauseHazards, Hazards, Link
from fedscore.scores.links.cause_hazards import TWO_TOTALS
from fedscore.study.bins import Binning, Timeline
from fedscore.study.outcome import Declaration
from fedscore.study.search import Baseline

_PERIODS = 8
"""Beside those that end at a horizon. With more, a risk changes in its third decimal, and every export grows."""


class OneCause(DelayedEntry):
    """The hazard of one kind of event, for which every other is a censoring. Each period's end is a horizon."""

    def __init__(self, declared: Declaration, binning: Binning, timeline: Timeline, cause: int) -> None:
        timeline = timeline.model_copy(update={"horizons": _period_ends(timeline)})
        super().__init__(declared.as_one_cause(), binning.model_copy(update={"timeline": timeline}))
        self._cause = cause

    def matching_sums(self, cohort: Cohort, predicted: Predicted, link: Link) -> NamedSums:
        """A site has one level for all periods, so the baseline keeps the shape that the sites share."""
        link = hazards_link(link)
        times = np.array(link.horizons) - self.risk_start
        risks = self.at_site(cohort, predicted, own_slope=False).risks(times)
        sampling = self.weights(cohort, predicted.rows) * (risks is not None)
        shifted = np.exp(np.add.outer(SHIFTS, predicted.eta))
        return {
            "patients": np.full(len(times), sampling.sum()),
            "events": 0 * times if risks is None else risks @ sampling,
            "expected": np.array([-np.expm1(np.log(each) * shifted) @ sampling for each in link.event_free]),
        }

    def _statuses(self, cohort: Cohort) -> Floats:
        return np.asarray(cohort.outcome == self._cause, float)


class CauseSpecific(Survival):
    """Terms are chosen, and their weights fitted, for the event's own hazard. `fitting.causes` adds the competing one.

    A finished score is measured by its absolute risks, just as one of Fine and Gray's is.
    """

    has_causes = True

    def of_cause(self, cause: int | None) -> Outcome:
        return self._causes[cause] if cause else self

    def likelihood(self, cohort: Cohort, rows: Integers, baseline: Baseline) -> Likelihood:
        return self._causes[EVENT].likelihood(cohort, rows, baseline)

    def over_time(self, cohort: Cohort, rows: Integers, columns: Floats) -> tuple[Floats, Floats, Floats]:
        return self._causes[EVENT].over_time(cohort, rows, columns)

    def fit_intercept(self, sums: NamedSums) -> tuple[float, Hazards]:
        raise InputError(TWO_TOTALS)

    @cached_property
    def rows(self) -> RowModel:
        return self._causes[EVENT].rows

    def linked(self, levels: Floats) -> tuple[float, Hazards]:
        return self._causes[EVENT].linked(levels)

    @classmethod
    def is_predicted_by(cls, link: Link) -> bool:
        return isinstance(link, Hazards | CauseHazards)

    @cached_property
    def _causes(self) -> dict[int, OneCause]:
        return {cause: OneCause(self.declared, self.binning, self.timeline, cause) for cause in (EVENT, COMPETING)}


class DelayedCauseSpecific(CauseSpecific, DelayedEntry):
    """The same, with delayed entry. Observed risks then rest on each site's level and slope for each of the causes."""

    def shape_sums(self, cohort: Cohort, predicted: Predicted, own_slope: bool) -> NamedSums:
        event, competing = (each.shape_sums(cohort, own, own_slope) for each, own in self._each_cause(predicted))
        return event | nested("competing", competing)

    def shape(self, sums: NamedSums) -> HazardShape:
        return super().shape(sums).model_copy(update={"competing": super().shape(subsums("competing", sums))})

    def _completed(self, cohort: Cohort, predicted: Predicted, horizon: float) -> Completed:
        event, competing = (each.at_site(cohort, own) for each, own in self._each_cause(predicted))
        return standardised(event, horizon - self.risk_start, competing)

    def _each_cause(self, predicted: Predicted) -> list[tuple[OneCause, Predicted]]:
        """Each cause, with its own linear predictor and shape. A score with one total has that for both."""
        lines = (predicted.eta,) * 2 if predicted.by_cause is None else predicted.by_cause
        shapes = predicted.shape, predicted.shape and predicted.shape.competing
        own = (predicted._replace(eta=eta, shape=shape) for eta, shape in zip(lines, shapes, strict=True))
        return list(zip(self._causes.values(), own, strict=True))


def _period_ends(timeline: Timeline) -> tuple[float, ...]:
    """The horizons, and then the ends of periods with about as many events each."""
    ends = [end for end in timeline.ends if end < max(timeline.horizons)]
    places = np.linspace(0, len(ends) + 1, _PERIODS + 1).round().astype(int) - 1
    return tuple(dict.fromkeys([*timeline.horizons, *(ends[place] for place in places if 0 <= place < len(ends))]))
