"""The time to an event, by Cox regression with a baseline hazard for each site."""

import math
from functools import cached_property, partial
from weakref import WeakKeyDictionary

import numpy as np

from fedscore.arrays import Floats, Integers, NamedSums, nested, subsums, unstacked
from fedscore.data.cohort import Cohort
from fedscore.errors import InputError, RefusalError
from fedscore.outcomes.binary import SHIFTS, matching_shift
from fedscore.outcomes.binary_metrics import binary_performance, binary_sums
from fedscore.outcomes.concordance import concordance, concordance_sums
from fedscore.outcomes.concordant_pairs import led_by_c_index
from fedscore.outcomes.cox_likelihood import cox_terms
from fedscore.outcomes.families import POISSON
from fedscore.outcomes.follow_up import FollowUp
from fedscore.outcomes.hazard_projection import Completed, HazardShape, shape_sums
from fedscore.outcomes.likelihood_terms import Likelihood, score_products
from fedscore.outcomes.outcome import Observed, Outcome, Predicted, StreamAt, with_no_empty_class
from fedscore.outcomes.row_models import RowModel, TimedRows
from fedscore.outcomes.sample_size import SampleSize, for_time_to_event
from fedscore.outcomes.streams import Stream
from fedscore.outcomes.time_intervals import follow_up_times
from fedscore.scores.links import Link, Logistic
from fedscore.scores.links.hazards import Hazards, event_free_at
from fedscore.scores.performance import Performance
from fedscore.scores.score import Score, Uncertainty
from fedscore.study.bins import Binning, LifeCurves
from fedscore.study.outcome import Declaration
from fedscore.study.search import Baseline

_EXPOSURE_UNITS = np.exp(np.arange(-30.0, 41, 10))[:, None]
"""Exposure is summed in each of these units, so that in one of them it is precise and yet fits within a message."""
_MOST_EXPOSURE = 1000
"""For each patient. A sum that reaches it is too large for its unit, and the next unit is read."""
_CACHED_FOLLOW_UPS = 48
"""For each cohort: enough for the folds and strata that one round asks about."""
_UNSHIFTED = SHIFTS.tolist().index(0)

_FEWEST_IN_STRATUM = 50
"""A smaller stratum takes its site's weights for censoring. Its own would often run out of patients, and be biased."""


class Survival(Outcome):
    """The loss is minus the log partial likelihood. Risk sets never span sites, so every fit is stratified by site.

    There are no nuisance parameters. A finished score's linear predictor is 0 for the average patient with an event.
    With competing events it is Fine and Gray's regression, whose risk is the cumulative incidence: `FollowUp` keeps
    those patients at risk. Its loss is then no likelihood, so its standard errors are the sandwich ones.
    """

    link_type = Hazards
    family = POISSON

    def __init__(self, declared: Declaration, binning: Binning) -> None:
        super().__init__(declared, binning)
        if binning.timeline is None:
            raise RefusalError("the binning has no timeline")
        if not binning.outcome.counts[1]:
            raise InputError(f"no patient has the event in {declared.column!r}, so nothing can be predicted")
        self.start = np.zeros(0)
        self.timeline = binning.timeline
        self.horizon = binning.timeline.horizons[0]
        self.hazard_intervals = binning.timeline.ends
        self.robust |= declared.is_fine_gray
        self.risk_start, self._ends = binning.timeline.start or 0.0, np.array(binning.timeline.ends)
        self._lengths = np.diff(self._ends, prepend=self.risk_start)
        self._known: WeakKeyDictionary[Cohort, dict[bytes, FollowUp]] = WeakKeyDictionary()

    def likelihood(self, cohort: Cohort, rows: Integers, baseline: Baseline) -> Likelihood:
        sets = self._follow_up(cohort, rows).risk_sets
        return lambda eta, nuisance: cox_terms(sets, eta)

    def link(self, nuisance: Floats) -> Hazards:
        share = self.class_totals[1] / self.binning.outcome.counts[1]
        return self._link(share * np.array(self.timeline.events) / self.binning.patients)

    def _null_residuals(self, shares: Floats) -> Floats:
        # Without the event, a martingale residual is about the share who have it.
        return np.where(np.arange(len(shares)) == 1, 1, shares[1])

    def intercept_sums(self, cohort: Cohort, rows: Integers, eta: Floats) -> NamedSums:
        follow_up = self._follow_up(cohort, rows)
        events, exposure = self._by_interval(cohort, rows, np.exp(eta))
        scaled = np.minimum(exposure / _EXPOSURE_UNITS, _MOST_EXPOSURE * self.binning.patients)
        return {
            "events": follow_up.weights @ follow_up.event,
            "eta_of_events": (follow_up.weights * eta) @ follow_up.event,
            "events_within": events,
            "exposure": scaled,
        }

    def fit_intercept(self, sums: NamedSums) -> tuple[float, Hazards]:
        centre = sums["eta_of_events"] / max(sums["events"], 1e-6)
        events, scaled = sums["events_within"], sums["exposure"]
        exposure = np.choose(
            (scaled < _MOST_EXPOSURE * self.binning.patients - 1).argmax(axis=0), scaled * _EXPOSURE_UNITS
        )
        return -centre, self._link(events * math.exp(centre) / np.maximum(exposure, 1e-30))

    @cached_property
    def rows(self) -> RowModel:
        return TimedRows(self._life_table, self.timeline.horizons[0])

    def linked(self, levels: Floats) -> tuple[float, Hazards]:
        hazards = np.interp(self.timeline.horizons, self._level_times, np.append(0, np.exp(levels)))
        return 0.0, self._link_at(hazards)

    @property
    def _level_times(self) -> tuple[float, ...]:
        """The start, and the times for which `rows` has levels."""
        return 0, *self._life_table.ends

    @property
    def _life_table(self) -> LifeCurves:
        if self.binning.follow_up is None:
            raise RefusalError("the binning has no life table")
        return self.binning.follow_up

    def shape_sums(self, cohort: Cohort, predicted: Predicted, own_slope: bool) -> NamedSums:
        rows, eta = predicted.rows, predicted.eta
        return shape_sums(*self._by_interval(cohort, rows, self._follow_up(cohort, rows).ratios(eta, own_slope)))

    def shape(self, sums: NamedSums) -> HazardShape:
        return HazardShape.from_sums(self._ends, sums)

    def stops_short(self, cohort: Cohort, rows: Integers) -> bool:
        return not self._follow_up(cohort, rows).reaches(self.timeline.horizons[0])

    def matching_sums(self, cohort: Cohort, predicted: Predicted, link: Link) -> NamedSums:
        """For each horizon: the patients who count, their events, two errors of those, and their risks at `SHIFTS`."""
        link = hazards_link(link)
        count, ratios = len(link.horizons), np.exp(np.add.outer(SHIFTS, predicted.eta))
        sums = {name: np.zeros(count) for name in ("patients", "events", "residual_squares", "shared_error")}
        sums["expected"] = np.zeros((count, len(SHIFTS)))
        sampling = self.weights(cohort, predicted.rows)
        for line, (horizon, event_free) in enumerate(zip(link.horizons, link.event_free, strict=True)):
            events, weights, errors = self.completed(cohort, predicted, horizon)
            if weights.any():
                risks = -np.expm1(math.log(event_free) * ratios)
                residuals = weights * (events - risks[_UNSHIFTED])
                sums["patients"][line] = sampling.sum()
                sums["events"][line] = weights @ events
                sums["residual_squares"][line] = residuals @ residuals
                sums["shared_error"][line] = errors.sum()
                sums["expected"][line] = risks @ sampling
        return sums

    def level_error(self, sums: NamedSums) -> float:
        first = unstacked(sums)[0]
        slope = max(float(np.gradient(first["expected"], SHIFTS)[_UNSHIFTED]), min(self.design_effect, 1))
        return math.sqrt(max(first["residual_squares"], 0) + first["shared_error"] ** 2) / slope

    def matched(self, link: Link, sums: NamedSums) -> Hazards:
        link = hazards_link(link)
        shifts = [matching_shift(each["patients"], each["events"], each["expected"]) for each in unstacked(sums)]
        reached, order = -np.log(link.event_free) * np.exp(shifts), np.argsort(link.horizons)
        reached[order] = np.maximum.accumulate(reached[order])
        return self._link_at(reached)

    def completed(self, cohort: Cohort, predicted: Predicted, horizon: float | None = None) -> Completed:
        basis, places = _censoring_basis(predicted)
        completed = self._completed(cohort, basis, horizon or self.timeline.horizons[0])
        events, weights, errors = (each[places] for each in completed)
        return Completed(events, self.design_effect * weights, self.design_effect * errors)

    def observed(self, cohort: Cohort, rows: Integers, horizon: float | None = None) -> Observed:
        events, weights = self._follow_up(cohort, rows).by(horizon or self.timeline.horizons[0])
        return Observed(events, self.design_effect * weights)

    def incidence_times(self, steps: int) -> list[float]:
        return [*np.linspace(self.risk_start, self.timeline.horizons[0], steps + 1)[1:].tolist()]

    def incidence(self, cohort: Cohort, predicted: Predicted, time: float) -> tuple[Completed, Observed]:
        return self.completed(cohort, predicted, time), self.observed(cohort, predicted.rows, time)

    def placements(self, cohort: Cohort, rows: Integers, eta: Floats) -> tuple[Floats, Floats]:
        agreeing, pairs = self._follow_up(cohort, rows).placements(eta)
        return self.design_effect**2 * agreeing, self.design_effect**2 * pairs

    def metric_sums(self, cohort: Cohort, predicted: Predicted) -> NamedSums:
        events, weights, errors = self.completed(cohort, predicted)
        pairs = concordance_sums(*self.placements(cohort, predicted.rows, predicted.eta), self.binning.patients)
        # Like the pooled AUC it is only for a score that is measured in full, since it costs as much again as C.
        uno = nested("uno_c", self._uno_sums(cohort, predicted)) if predicted.groups > 1 else {}
        if not (weights.any() or self.completed(cohort, _censoring_basis(predicted)[0]).weights.any()):
            predicted, events, weights = predicted.nobody(), events[:0], weights[:0]
        at_horizon = binary_sums(
            events, predicted, self.binning.patients, weights, self.weights(cohort, predicted.rows)
        )
        return nested("c_index", pairs) | uno | at_horizon | {"shared_error": errors.sum()}

    def performance(self, sums: NamedSums) -> Performance:
        figures = binary_performance(sums, self.is_weighted, sums["shared_error"])
        if uno := subsums("uno_c", sums):
            figures = figures.model_copy(update={"within_site": {"uno_c": concordance(uno), **figures.within_site}})
        return led_by_c_index(figures, subsums("c_index", sums))

    def _uno_sums(self, cohort: Cohort, predicted: Predicted) -> NamedSums:
        follow_up = self._follow_up(cohort, predicted.rows)
        placements = follow_up.uno_placements(predicted.eta, self.timeline.horizons[0])
        return concordance_sums(*placements, self.binning.patients / self.design_effect**2)

    def over_time(self, cohort: Cohort, rows: Integers, columns: Floats) -> tuple[Floats, Floats, Floats]:
        follow_up, eta = self._follow_up(cohort, rows), columns.sum(axis=0)
        # Like the times' ranks this is bounded, but it is the same function at every site.
        since = (follow_up.event_times - self.risk_start).clip(0)
        clock = since / (since + self.timeline.median - self.risk_start)
        powers = [cox_terms(follow_up.risk_sets, eta, clock**power) for power in range(3)]
        gradients, hessians = zip(*(likelihood.derivatives(columns) for likelihood in powers), strict=True)
        products: Floats = np.zeros((0, 0))
        if self.robust:
            products = score_products(np.vstack([each.scores(columns) for each in powers[:2]]), cohort, rows)
        return np.concatenate(gradients[:2]), np.block([list(hessians[:2]), list(hessians[1:])]), products

    @property
    def effective_patients(self) -> float:
        # Where follow-up is censored, BIC counts events (Volinsky and Raftery, Biometrics 2000).
        return float(self.class_totals[1]) / self.design_effect

    def sample_size(self, parameters: int, deviance: float, risk: float | None) -> SampleSize | None:
        events = self.binning.outcome.counts[1] / self.binning.patients
        return None if risk is None else for_time_to_event(parameters, -math.expm1(-deviance), events, risk)

    @classmethod
    def can_validate(cls, link: Link) -> bool:
        # A logistic score's risk is taken to be by the study's horizon.
        return isinstance(link, Logistic) or super().can_validate(link)

    @classmethod
    def with_events(cls, binning: Binning) -> Binning:
        return binning if binning.outcome.counts[1] else with_no_empty_class(binning)

    @classmethod
    def stream(cls, score: Score, cohort: Cohort) -> Stream:
        """A score is monitored up to its shortest horizon."""
        eta, horizon = cls.monitored_eta(score, cohort), min(hazards_link(score.link).horizons)
        follow_up = FollowUp(follow_up_times(cohort) / horizon, cohort.outcome)
        return Stream(cls.family, eta, follow_up.by(1).events, follow_up.hazard_shares(np.exp(eta)))

    @classmethod
    def column_streams(cls, declared: Declaration, link: Link, cohort: Cohort) -> list[StreamAt]:
        """Follow-up that stops short of a horizon says nothing of the risk by then, and counts as no exposure."""

        def at(follow_up: FollowUp, events: Floats, offset: float, eta: Floats) -> Stream:
            eta = cls.family.bounded(eta + offset)
            if not follow_up.reaches(1):
                return Stream(cls.family, eta, 0 * events, 0 * events, cohort.weight)
            return Stream(cls.family, eta, events, follow_up.hazard_shares(np.exp(eta)), cohort.weight)

        link = hazards_link(link)
        follow_ups = [cls._up_to(cohort, link, horizon) for horizon in link.horizons]
        offsets = np.log(-np.log(link.event_free))
        return [partial(at, own, own.by(1).events, offset) for own, offset in zip(follow_ups, offsets, strict=True)]

    def uncertainty(self, information: Floats) -> Uncertainty | None:
        if information[0, 0] < 1e-6:
            return None
        events = np.interp(
            self.horizon or 0, np.append(self.risk_start, self._ends), np.cumsum([0, *self.timeline.events])
        )
        return Uncertainty(
            centre=0, at_centre=round(max(events, 1) ** -0.5, 6), of_slope=round(information[0, 0] ** -0.5, 6)
        )

    def _link(self, hazards: Floats) -> Hazards:
        """The link, from the baseline's cumulative hazard within each interval."""
        return self._link_at(
            np.interp(self.timeline.horizons, np.append(self.risk_start, self._ends), np.append(0, hazards.cumsum()))
        )

    def _link_at(self, reached: Floats) -> Hazards:
        """The link, from the baseline's cumulative hazard at each horizon."""
        return Hazards(
            horizons=self.timeline.horizons,
            event_free=event_free_at(reached),
            unit=self.declared.time_unit,
            competing=bool(self.declared.competing),
            start=self.risk_start or None,
        )

    def _by_interval(self, cohort: Cohort, rows: Integers, ratio: Floats) -> tuple[Floats, Floats]:
        """In each interval: the events, and the mean over time of the summed hazard ratios of those at risk."""
        follow_up = self._follow_up(cohort, rows)
        return follow_up.events_within(self._ends), follow_up.exposure(ratio, self._ends) / self._lengths

    def _completed(self, cohort: Cohort, predicted: Predicted, horizon: float) -> Completed:
        return self._follow_up(cohort, predicted.rows).completed(horizon, predicted.eta, predicted.shape)

    @classmethod
    def _up_to(cls, cohort: Cohort, link: Hazards, horizon: float) -> FollowUp:
        """A cohort's follow-up, in which the link's risks count from 0 and this horizon is 1."""
        return FollowUp(follow_up_times(cohort) / horizon, cohort.outcome, cohort.weight)

    def _new_follow_up(self, cohort: Cohort, rows: Integers) -> FollowUp:
        return FollowUp(follow_up_times(cohort)[rows], cohort.outcome[rows], self.fitting_weights(cohort, rows))

    def _follow_up(self, cohort: Cohort, rows: Integers) -> FollowUp:
        known, key = self._known.setdefault(cohort, {}), rows.tobytes()
        if key not in known:
            if len(known) >= _CACHED_FOLLOW_UPS:
                known.clear()
            known[key] = self._new_follow_up(cohort, rows)
        return known[key]


def hazards_link(link: Link) -> Hazards:
    """The link, which a query may have brought from another kind of outcome."""
    if not isinstance(link, Hazards):
        raise RefusalError("the score gives no risk by a time")
    return link


def _censoring_basis(predicted: Predicted) -> tuple[Predicted, Integers | slice]:
    """The patients from whom censoring is estimated, and the places of these among them."""
    return predicted.among if predicted.among and len(predicted.rows) < _FEWEST_IN_STRATUM else (predicted, slice(None))
