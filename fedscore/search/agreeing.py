"""Agreeing on the grid, from counts on round numbers and without setting any predictor against the outcome."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from fedscore.arrays import Floats
from fedscore.errors import InputError
from fedscore.queries.census import EVENT_TIMES, LADDER, Census, Counts, first_edges
from fedscore.queries.rounds import Procedure, ask
from fedscore.search.histogram import Histogram
from fedscore.search.timeline import MOST_INTERVALS, agree_timeline, candidate_horizons
from fedscore.study.grid import SMALL_CELL, Axis, Grid, Spread, Variable, most_bins
from fedscore.study.predictor import Predictor
from fedscore.study.study import Study
from fedscore.terms.grammar import digits

_MOST_REFINEMENTS = 5


@dataclass(frozen=True)
class Agreement:
    """The grid, with notes on whatever was left out of it."""

    grid: Grid
    notes: tuple[str, ...]


def agree_grid(study: Study, fewest: int = SMALL_CELL) -> Procedure[Agreement]:
    """The grid for a study. A bin holds at least `fewest` patients; at 1, every level is a bin of its own."""
    horizons = candidate_horizons(study.outcome)
    edges = first_edges(study, horizons)
    first = yield from ask(Census(horizons=horizons))
    cells = {name: (within, exactly) for name, _, within, exactly in _by_column(edges, first)}
    patients = round(cells[study.outcome.column][0].sum() + first.missing[list(edges).index(study.outcome.column)])
    histograms = {}
    for (name, (within, exactly)), fractions, gaps in zip(cells.items(), first.fractions, first.missing, strict=True):
        if edges[name][0] < 0:
            if within[-1] or within.sum() + round(gaps) < patients:
                raise InputError(f"{name!r} holds values beyond ±{LADDER[-1]:g}; give it in a larger unit")
            if within.any():
                histograms[name] = Histogram.trimmed(np.array(edges[name]), within, exactly, not round(fractions))
    declared, timeline, notes = study.outcome, None, list[str]()
    if declared.time and EVENT_TIMES in histograms:
        histograms[EVENT_TIMES] = replace(histograms[EVENT_TIMES], whole=histograms[declared.time].whole)
    yield from _refine(histograms)
    if declared.time:
        # With no events nothing can be fitted, but a validation still needs a timeline.
        times = histograms[declared.time]
        timeline, notes = agree_timeline(declared, times, histograms.get(EVENT_TIMES, times), fewest)

    axes = {}
    for index, (name, predictor) in enumerate(study.predictors.items()):
        if name in study.search.forbidden:
            continue
        counts, gaps = cells[name][0], round(first.missing[index])
        informative = study.search.missing == "informative" and min(gaps, patients - gaps) >= fewest
        twins = np.flatnonzero(np.abs(first.signature[:index] - first.signature[index]) < 1e-6)
        originals = [
            twin for twin in (list(edges)[other] for other in twins) if twin in axes and _alike(cells[twin][0], counts)
        ]
        if not counts.any():
            notes.append(f"{name!r} is left out: it is missing for every patient.")
            continue
        axis = (
            _category(predictor, counts, fewest) if predictor.levels else _number(predictor, histograms[name], fewest)
        )
        if not (
            axis.cuts or len(axis.groups) > 1 or informative or (fewest == 1 and axis.spread.scale and not axis.groups)
        ):
            why = "constant" if np.count_nonzero(counts) == 1 and not (axis.spread.scale and not axis.groups) else None
            notes.append(
                f"{name!r} is left out: it is {why or f'too near to constant to give two bins of {fewest} patients'}."
            )
        elif originals:
            notes.append(f"{name!r} is left out: it is a duplicate of {originals[0]!r}.")
        else:
            axes[name] = axis.model_copy(update={"informative": informative})
            notes += _remarks(name, axes[name], round(first.sites_lacking[index]), round(first.sites[0]))

    def spread(name: str) -> Spread:
        return histograms[name].spread(histograms[name].cuts(fewest)) if name in histograms else _coded(cells[name][0])

    time = spread(declared.time) if declared.time else None
    grid = Grid(
        patients=patients,
        axes=axes,
        outcome=spread(declared.column),
        time=time,
        timeline=timeline,
        main_grade=declared.main,
    )
    return Agreement(grid, tuple(notes))


def _refine(histograms: dict[str, Histogram]) -> Procedure[None]:
    """Count again on finer numbers, wherever a cell holds enough patients."""
    bins = {EVENT_TIMES: MOST_INTERVALS}
    for _ in range(_MOST_REFINEMENTS):
        edges = {
            name: finer for name, each in histograms.items() if (finer := each.refined(SMALL_CELL, bins.get(name)))
        }
        if not edges:
            return
        counts = yield from ask(Census(edges=edges))
        for name, *cells in _by_column(edges, counts):
            histograms[name] = Histogram.trimmed(cells[0], cells[1], cells[2], histograms[name].whole)


def _by_column(edges: Mapping[str, tuple[float, ...]], counts: Counts) -> Iterator[tuple[str, Floats, Floats, Floats]]:
    start = 0
    for name, own in edges.items():
        span = slice(start, start := start + len(own))
        yield name, np.array(own), counts.within[span].round(), counts.exactly[span].round()


def _alike(counts: Floats, others: Floats) -> bool:
    return np.array_equal(counts[counts > 0], others[others > 0])


def _number(predictor: Predictor, histogram: Histogram, fewest: int) -> Axis:
    found = histogram.cuts(fewest)
    cuts = found if predictor.cuts is None else histogram.allowed(predictor.cuts, fewest)
    fitted = histogram.fitted(found + cuts)
    if predictor.range:
        fitted = max(fitted[0], predictor.range[0]), min(fitted[1], predictor.range[1])
    typical = min(max(histogram.median(), fitted[0]), fitted[1])
    variable = Variable(**dict(predictor), typical=typical, fitted=fitted, whole=histogram.whole)
    return Axis(variable=variable, spread=histogram.spread(found), cuts=tuple(cuts))


def _category(predictor: Predictor, counts: Floats, fewest: int) -> Axis:
    """Merge the rarest bin until the grid's rules hold: with a neighbour if levels are ordered, else with the next
    rarest, or with the commonest where no other is rare."""
    most = len(counts) if fewest == 1 else most_bins(int(counts.sum()))
    groups = [[code] for code in range(len(counts))]
    while len(groups) > 1:
        sizes = [counts[group].sum() for group in groups]
        rarest, second, *_ = order = np.argsort(sizes, kind="stable").tolist()
        if sizes[rarest] >= fewest and len(groups) <= most:
            break
        if predictor.direction:
            partner = next(other for other in order if abs(other - rarest) == 1)
        else:
            partner = second if sizes[rarest] and (sizes[second] < fewest or len(groups) > most) else order[-1]
        groups[min(rarest, partner)] += groups.pop(max(rarest, partner))
    levels = predictor.all_levels
    return Axis(
        variable=Variable(**dict(predictor), typical=levels[counts.argmax()]),
        spread=_coded(counts),
        groups=tuple(tuple(levels[code] for code in sorted(group)) for group in groups),
    )


def _coded(counts: Floats) -> Spread:
    return Spread(edges=tuple(map(float, range(len(counts) + 1))), counts=tuple(counts.astype(int).tolist()))


def _remarks(name: str, axis: Axis, sites_lacking: int, sites: int) -> Iterator[str]:
    if unused := [digits(cut) for cut in axis.variable.cuts or () if cut not in axis.cuts]:
        yield f"{name!r} is not cut at {', '.join(unused)}: that would leave a bin with too few patients."
    if 0 < sites_lacking < sites:
        effect = "points for a gap may only mark the site" if axis.informative else "a gap counts as the typical value"
        yield f"{name!r} is mostly missing at {sites_lacking} of {sites} sites; {effect}."
