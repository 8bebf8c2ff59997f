"""Agreeing on the binning, from counts on round numbers and without setting any predictor against the outcome."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fedscore.binning.census import EVENT_TIMES, FOLLOW_UP_TIMES
from fedscore.binning.counting import Counting, count_columns
from fedscore.binning.gaps import notes_on_gaps, place_gaps
from fedscore.binning.imputation import allows_indicator, notes_on_lacking_sites
from fedscore.binning.level_bins import rare_levels
from fedscore.binning.noised_counting import count_with_noise
from fedscore.binning.noised_histogram import PLAIN_COUNT
from fedscore.binning.predictor_bins import category_bins, counts_by_code, number_bins
from fedscore.binning.timeline import agree_timeline
from fedscore.binning.weighting import agree_weighting, notes_on_weighting
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.rounds import Procedure, both
from fedscore.scores.structure.rare_levels import rare_level_sentences
from fedscore.study.bins import SMALL_CELL, BinCounts, Binning, PredictorBins
from fedscore.study.level_order import plain_order
from fedscore.study.study import Study
from fedscore.study.weight_bounds import control_weight
from fedscore.terms.grammar import digits

_GAPS_SHARE = 0.25
"""What finding where the gaps lie costs, beside the census."""


@dataclass(frozen=True)
class Agreement:
    """The agreed binning, with notes on whatever was left out of it."""

    binning: Binning
    notes: tuple[str, ...]
    rare_levels: dict[str, tuple[str, ...]]
    """For each category, the levels that some patients had, but too few for their outcomes to be looked at."""


def agree_binning(
    study: Study, *, pooled: bool = False, allowance: Allowance | None = None, sites: int = 1
) -> Procedure[Agreement]:
    """A study's binning. A bin holds at least ten patients, unless the user holds the `pooled` rows anyway.

    Then a rare level, or the rare value of a flag, may have a smaller one. With an `allowance` the counts are noised,
    and a bin must also hold enough patients to stand out from the noise. Such counts do not show how many
    `sites` there are. Where several have gaps, a further share of the allowance goes to finding where those lie.
    """
    pooled = pooled and not allowance
    fewest = 1 if pooled and study.search.regression_only else SMALL_CELL
    if allowance:
        counting, weighting = (yield from count_with_noise(study, allowance)), None
    else:
        counting, weighting = yield from both(count_columns(study), agree_weighting(study))
    declared, histograms = study.outcome, counting.histograms
    timeline = None
    notes: list[str] = []
    if declared.time:
        # With no events nothing can be fitted, but a validation still needs a timeline.
        times = histograms.get(FOLLOW_UP_TIMES) or histograms[declared.time]
        events, entries = histograms.get(EVENT_TIMES, times), histograms.get(declared.entry or "")
        start = counting.curves[0].edges[0] if counting.curves else None
        timeline, notes = agree_timeline(declared, times, events, fewest, entries, start)

    if counting.follow_up and (ratio := counting.follow_up.short_hazard):
        notes.append(
            f"Sites with short follow-up have {ratio:g} times the hazard of the others. The score's risks allow for "
            "that, but the observed risks in its validation lean toward the sites with long follow-up."
        )
    binned_predictors: dict[str, PredictorBins] = {}
    allowed = [name for name in study.predictors if name not in study.search.forbidden]
    for name in allowed:
        counted = counting.columns[name]
        binned = _predictor_bins(study, name, counting, fewest, pooled)
        if original := next((other for other in binned_predictors if counted.copies(counting.columns[other])), None):
            binned = f"it is a duplicate of {original!r}"
        if isinstance(binned, str):
            notes.append(f"{name!r} is left out: {binned}.")
        else:
            binned_predictors[name] = binned
            notes += _notes_on_bins(name, binned)
            notes += notes_on_lacking_sites(name, binned, study.search, counted.sites_lacking, counting.sites)

    if study.search.imputes:
        for_gaps = allowance * _GAPS_SHARE if allowance else None
        # An ordinary regression on one baseline is the fit to the pooled rows, which knows of no sites.
        as_pooled = study.search.regression_only and study.search.baseline == "common" and not declared.time
        sites = 1 if as_pooled else sites if allowance else counting.sites
        gaps = yield from place_gaps(counting, list(binned_predictors), sites, for_gaps)
        binned_predictors |= {
            name: binned_predictors[name].model_copy(update={"gaps": own}) for name, own in gaps.items()
        }
        notes += notes_on_gaps(binned_predictors, study.search, counting)

    def spread(name: str) -> BinCounts:
        own = histograms.get(name)
        return own.spread(own.cuts(fewest)) if own else counts_by_code(counting.columns[name].counts)

    binning = Binning(
        patients=counting.patients,
        predictors=binned_predictors,
        outcome=spread(declared.column),
        time=spread(declared.time) if declared.time else None,
        timeline=timeline,
        main_grade=declared.main,
        scale=declared.scale,
        noised=True if allowance else None,
        follow_up=counting.follow_up,
        curves=counting.curves,
        weighting=weighting,
        control_weight=control_weight(study.max_weight) if allowance else None,
    )
    notes += notes_on_weighting(study, binning)
    rare = {name: rare_levels(study.predictors[name], counting.columns[name].counts, fewest) for name in allowed}
    return Agreement(
        binning, tuple(notes), {name: own for name, own in rare.items() if own and not (pooled or allowance)}
    )


def _predictor_bins(study: Study, name: str, counting: Counting, fewest: int, pooled: bool) -> PredictorBins | str:
    """A predictor's bins, or why it has none."""
    predictor, counted = study.predictors[name], counting.columns[name]
    if not counted.counts.any():
        return "the noise hides its values" if counted.noise else "it is missing for every patient"
    fewest = max(fewest, round(PLAIN_COUNT * counted.noise))
    if predictor.levels:
        binned = category_bins(predictor, counted.counts, fewest, small_bin=pooled or bool(counted.noise))
        varies = (counted.counts > 0).sum() > 1
    else:
        histogram = counting.histograms[name]
        is_flag = np.count_nonzero(histogram.exactly) == 2 and histogram.exactly.sum() == histogram.patients
        binned = number_bins(predictor, histogram, 1 if pooled and is_flag else fewest, every_cell=bool(counted.noise))
        varies = binned.spread.scale > 0
    informative = allows_indicator(study.search, counted.missing, counting.patients, fewest)
    if binned.cuts or len(binned.groups) > 1 or informative or (varies and fewest == 1):
        return binned.model_copy(update={"informative": informative})
    return f"no split leaves {fewest} patients on each side" if varies or counted.noise else "it is constant"


def _notes_on_bins(name: str, binned: PredictorBins) -> Iterator[str]:
    if unused := [digits(cut) for cut in binned.variable.cuts or () if cut not in binned.cuts]:
        yield f"{name!r} is not cut at {', '.join(unused)}: that would leave a bin with too few patients."
    if sentences := list(rare_level_sentences(repr(name), binned.variable)):
        yield f"{' '.join(sentences)} That holds for a score that asks for {name!r}; others treat all patients alike."
    if binned.variable.unscored and not binned.ranked_bins and plain_order(name, binned.variable.all_levels):
        yield f"The levels of {name!r} seem to have an order. Declare it `ordered`, and a rare one joins its neighbour."
