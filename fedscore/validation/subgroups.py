"""Subgroup analyses, and the outcome's profile against each predictor."""

import math
from dataclasses import dataclass

import numpy as np

from fedscore.binning.assignment import bin_count, imputed_bin
from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure, ask
from fedscore.fitting.scored import Predictions
from fedscore.outcomes.prediction_scales import StratumTotals
from fedscore.scores.performance import Estimate
from fedscore.study.bins import SMALL_CELL, PredictorBins
from fedscore.terms.grammar import digits, significant
from fedscore.validation.calibration_curve import spans
from fedscore.validation.findings import Profile, Stratum
from fedscore.validation.grouping import groups, joined, runs, showable
from fedscore.validation.loess import smooth_curve
from fedscore.validation.strata.measuring import measure_strata
from fedscore.validation.strata.queries import StratumSums
from fedscore.validation.strata.splits import ByPredictor, bins_of

_MISSING_LABEL = "not measured"


@dataclass(frozen=True)
class Strata:
    """Runs of a predictor's bins. The bin after the last is that of a missing value."""

    name: str
    binned: PredictorBins
    cuts: tuple[float, ...]
    bins: list[list[int]]

    @property
    def missing_bin(self) -> int:
        """The bin of a missing value."""
        return bin_count(self.binned, self.cuts)

    @property
    def split(self) -> ByPredictor:
        """The strata as a query holds them."""
        into = {each: stratum for stratum, run in enumerate(self.bins) for each in run}
        return ByPredictor(
            name=self.name, cuts=self.cuts, into=tuple(into[each] for each in range(self.missing_bin + 1))
        )

    @property
    def measured(self) -> list[list[int]]:
        """The strata but that of missing values, which comes last if there is one."""
        return [run for run in self.bins if run != [self.missing_bin]]

    @property
    def labels(self) -> list[str]:
        """Each stratum in words."""
        known = self.measured
        if self.binned.groups:
            levels = [*self.binned.groups, ()]
            labels = [", ".join(level for each in run for level in levels[each]) for run in known]
        else:
            labels = spans([digits(self.cuts[run[0] - 1]) for run in known[1:]])
        return labels + [_MISSING_LABEL] * (len(self.bins) - len(known))

    def within(self, together: list[list[int]], missing_apart: bool) -> "Strata":
        """Runs of these strata, but for that of missing values. Those count as the imputed value unless kept apart."""
        bins = [sorted(each for stratum in run for each in self.bins[stratum]) for run in together]
        if missing_apart:
            bins.append([self.missing_bin])
        elif not any(self.missing_bin in run for run in bins):
            place = imputed_bin(self.binned, self.cuts)
            next(run for run in bins if place in run).append(self.missing_bin)
        return Strata(self.name, self.binned, self.cuts, bins)


def _stratify(
    context: StudyContext, predictions: Predictions, name: str, cuts: tuple[float, ...]
) -> Procedure[tuple[Strata, StratumTotals] | None]:
    """Strata that may be shown, with their totals. Patients are counted before any outcome is summed."""
    binned, outcome = bins_of(context, name), context.outcome
    strata = Strata(name, binned, cuts, [[each] for each in range(bin_count(binned, cuts) + 1)])
    counts = (yield from ask(StratumSums(predictions=predictions, split=strata.split, outcomes=False))).patients.round()
    if not (enough := runs(counts[:-1])):
        return None
    strata = strata.within(enough, counts[-1] >= SMALL_CELL)
    totals = yield from ask(StratumSums(predictions=predictions, split=strata.split))
    ordered, known = not binned.groups or bool(binned.ranked_bins), [[each] for each in range(len(enough))]
    if not (shown := showable(outcome, joined(totals, known), ordered=ordered)):
        return None
    final = strata.within(shown, len(strata.bins) > len(enough) and bool(showable(outcome, joined(totals, [[-1]]))))
    holders = [[place for place, run in enumerate(strata.bins) if run[0] in own] for own in final.bins]
    return final, joined(totals, holders)


def profile(context: StudyContext, predictions: Predictions, name: str) -> Procedure[Profile | None]:
    """The outcome in each run of the agreed bins, and for a number the curve through them."""
    binned = context.binning.predictors[name]
    if not (found := (yield from _stratify(context, predictions, name, binned.cuts))):
        return None
    strata, totals = found
    # Exact shares would give exact counts, which might differ from those of another table by a few patients.
    figures = context.outcome.scale.shown_figures
    observed = tuple(
        Estimate(**{end: value and significant(value, figures) for end, value in group.observed})
        for group in groups(context.outcome, totals, strata.labels)
    )
    if binned.groups:
        return Profile(name=name, labels=tuple(strata.labels), observed=observed)
    known = slice(len(strata.measured))
    patients, values = (
        totals.population[known].round(6) + 1e-12,
        np.array([each.value for each in observed[known]], float),
    )
    places = np.interp(totals.values[known] / patients, (0, 1), binned.variable.fitted or (0, 1))
    middles = tuple(round(float(place), 2 - math.floor(math.log10(binned.spread.scale or 1))) for place in places)
    curve = smooth_curve(np.array(middles), values, patients) if np.isfinite(values).all() else ()
    return Profile(name=name, labels=tuple(strata.labels), observed=observed, places=middles, curve=curve)


def subgroup(context: StudyContext, predictions: Predictions, name: str, rounds: int) -> Procedure[tuple[Stratum, ...]]:
    """The score's figures in each band or level; none if there are not two that are large enough."""
    found = yield from _stratify(
        context, predictions, name, context.study.subgroups[name] or thirds(bins_of(context, name))
    )
    if not found or len(found[0].bins) < 2:
        return ()
    return (yield from measure_strata(context, predictions, found[0].split, found[0].labels, rounds))


def thirds(binned: PredictorBins) -> tuple[float, ...]:
    """The agreed cuts that come nearest to dividing the patients in three."""
    if not binned.cuts:
        return ()
    reached = np.cumsum([0, *binned.spread.counts])
    shares = np.interp(binned.cuts, binned.spread.edges, reached / reached[-1])
    return tuple(sorted({binned.cuts[np.abs(shares - third).argmin()] for third in (1 / 3, 2 / 3)}))
