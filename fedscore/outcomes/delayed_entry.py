"""The time to an event with delayed entry, or with risks that count from a later time than 0."""

import math
from functools import cached_property

from fedscore.arrays import Floats, Integers, NamedSums
from fedscore.data.cohort import Cohort
from fedscore.outcomes.delayed_follow_up import DelayedFollowUp
from fedscore.outcomes.delayed_rows import DelayedRows
from fedscore.outcomes.hazard_projection import Completed, HazardShape
from fedscore.outcomes.outcome import Observed, Predicted
from fedscore.outcomes.row_models import RowModel
from fedscore.outcomes.standardised_risk import SiteHazard, crossed_sums, shared_shape, standardised
from fedscore.outcomes.survival import Survival
from fedscore.outcomes.time_intervals import entry_times, follow_up_times
from fedscore.scores.links import Hazards


class DelayedEntry(Survival):
    """The weights rest on all follow-up. The baseline and the observed risks rest on that after the timeline's start.

    Uno's C is not given: its weights have no bound where the first patients enter.
    """

    is_standardised = True

    @cached_property
    def rows(self) -> RowModel:
        return DelayedRows(self.binning.curve, self.timeline.horizons[0], self.binning.patients)

    def shape_sums(self, cohort: Cohort, predicted: Predicted, own_slope: bool) -> NamedSums:
        rows, eta = predicted.rows, predicted.eta
        return crossed_sums(*self._by_interval(cohort, rows, self._ratios(cohort, rows, eta, own_slope)))

    def shape(self, sums: NamedSums) -> HazardShape:
        return shared_shape(self._ends - self.risk_start, sums)

    def stops_short(self, cohort: Cohort, rows: Integers) -> bool:
        return False

    def observed(self, cohort: Cohort, rows: Integers, horizon: float | None = None) -> Observed:
        return self._since_start(cohort, rows).by((horizon or self.timeline.horizons[0]) - self.risk_start)

    def at_site(self, cohort: Cohort, predicted: Predicted, own_slope: bool = True) -> SiteHazard:
        """The hazard of these patients. Without the consortium's shape, it takes the site's own."""
        ratios = self._ratios(cohort, predicted.rows, predicted.eta, own_slope)
        shape = predicted.shape or self.shape(crossed_sums(*self._by_interval(cohort, predicted.rows, ratios)))
        return SiteHazard(self._since_start(cohort, predicted.rows), ratios, shape)

    @property
    def _level_times(self) -> tuple[float, ...]:
        return self.binning.curve.edges

    def _completed(self, cohort: Cohort, predicted: Predicted, horizon: float) -> Completed:
        return standardised(self.at_site(cohort, predicted), horizon - self.risk_start)

    def _by_interval(self, cohort: Cohort, rows: Integers, ratio: Floats) -> tuple[Floats, Floats]:
        follow_up, ends = self._since_start(cohort, rows), self._ends - self.risk_start
        # Risk sets at the times of events do not add up over sites, so only a site on its own can use Breslow's.
        if len(cohort) == self.binning.patients:
            return follow_up.events_within(ends), follow_up.breslow_at_risk(ratio, ends)
        return follow_up.events_within(ends), follow_up.exposure(ratio, ends) / self._lengths

    def _uno_sums(self, cohort: Cohort, predicted: Predicted) -> NamedSums:
        return {}

    def _ratios(self, cohort: Cohort, rows: Integers, eta: Floats, own_slope: bool) -> Floats:
        """The site's slope is that up to the last horizon, since a score's effect may fade later."""
        return self._since_start(cohort, rows, max(self.timeline.horizons)).ratios(eta, own_slope)

    def _since_start(self, cohort: Cohort, rows: Integers, end: float = math.inf) -> DelayedFollowUp:
        whole = self._follow_up(cohort, rows)
        assert isinstance(whole, DelayedFollowUp)
        return whole.within(self.risk_start, end)

    def _new_follow_up(self, cohort: Cohort, rows: Integers) -> DelayedFollowUp:
        time, entry = follow_up_times(cohort)[rows], entry_times(cohort)[rows]
        return DelayedFollowUp(time, self._statuses(cohort)[rows], self.fitting_weights(cohort, rows), entry)

    def _statuses(self, cohort: Cohort) -> Floats:
        return cohort.outcome

    @classmethod
    def _up_to(cls, cohort: Cohort, link: Hazards, horizon: float) -> DelayedFollowUp:
        whole = DelayedFollowUp(follow_up_times(cohort), cohort.outcome, cohort.weight, entry_times(cohort))
        return whole.within(link.start or 0, unit=horizon - (link.start or 0))
