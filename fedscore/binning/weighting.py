"""Agreeing on the scale of the sampling weights, so that multiplying them all by a constant changes nothing."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fedscore.arrays import Floats
from fedscore.errors import RefusalError
from fedscore.federation.query import Demands, Query
from fedscore.federation.rounds import Procedure, ask
from fedscore.federation.site import Site
from fedscore.study.bins import Binning, Weighting
from fedscore.study.study import Study
from fedscore.terms.grammar import significant

_EXPONENTS = np.arange(-1076, 1024, 4)
"""Weights are first counted between these powers of 2, which span every number that a table can hold."""

_FIGURES = 6
"""Of the agreed totals. They only set starting values and penalties, which then hold no trace of a sum's rounding."""

_FEWEST_EFFECTIVE = 30
"""With fewer effective patients, a sandwich interval is well known to be too narrow."""
_FEWEST_UNDER_NOISE = 100
"""With fewer in a class of the outcome, a private study seldom finds a useful score."""


class WeightTotals(NamedTuple):
    """The first is empty once there is a unit, and the others until then."""

    magnitudes: Floats
    weights: Floats
    """For each class of the outcome; a continuous one has one class."""
    squares: Floats


class WeightSums(Query[WeightTotals]):
    """How many sampling weights are of each magnitude; then their sum and sum of squares in each class of outcome."""

    name = "sampling weights"
    Answer = WeightTotals
    stage = "census"

    exponent: int | None = None
    """The sums are in units of 2 to this power."""

    def answer(self, site: Site) -> WeightTotals:
        cohort, codes, nothing = site.cohort, site.study.outcome.codes, np.zeros(0)
        if cohort.weight is None:
            raise RefusalError("the cohort has no sampling weights")
        if self.exponent is None:
            cells = np.searchsorted(_EXPONENTS, np.frexp(cohort.weight)[1]) - 1
            return WeightTotals(np.bincount(cells, minlength=len(_EXPONENTS)).astype(float), nothing, nothing)
        weights, count = np.ldexp(cohort.weight, -self.exponent), 1 + max(codes.values(), default=0)
        classes = cohort.outcome.astype(int) if codes else np.zeros(len(cohort), int)
        return WeightTotals(nothing, *(np.bincount(classes, weights**power, count).astype(float) for power in (1, 2)))

    def demands(self) -> Demands:
        return Demands()


def agree_weighting(study: Study) -> Procedure[Weighting | None]:
    """Two rounds for a study with sampling weights, and none for any other."""
    if not study.weight:
        return None
    counts = (yield from ask(WeightSums())).magnitudes.round()
    exponents, counts = _EXPONENTS[counts > 0], counts[counts > 0]
    exponent = int(exponents[-1] + np.log2(np.average(2.0 ** (exponents - exponents[-1]), weights=counts)) + 2)
    sums = yield from ask(WeightSums(exponent=exponent))
    mean = sums.weights.sum() / counts.sum()
    totals, squares = (
        tuple(significant(float(each), _FIGURES) for each in own.clip(0))
        for own in (sums.weights / mean, sums.squares / mean**2)
    )
    return Weighting(mean=float(np.ldexp(mean, exponent)), totals=totals, squares=squares)


def notes_on_weighting(study: Study, binning: Binning) -> Iterator[str]:
    """A note if a few heavy weights rule the patients, or if their bound leaves a private study little to go on."""
    weighting, counts = binning.weighting, binning.outcome.counts
    if study.weight and binning.noised and min(counts if study.outcome.codes else [sum(counts)]) < _FEWEST_UNDER_NOISE:
        apart = study.outcome.kind == "binary" and not binning.control_weight
        yield (
            "Under privacy a patient counts as their weight over `max_weight`, which leaves little to go on here. Give "
            "the lowest bound that the design allows"
            + ", and for cases and controls one each, as in `{ event = 1, non_event = 50 }`" * apart
            + "."
        )
    if weighting is None:
        return
    patients = counts if len(weighting.totals) > 1 else (sum(counts),)
    for count, total, squares in zip(patients, weighting.totals, weighting.squares, strict=True):
        if squares and total**2 / squares < min(_FEWEST_EFFECTIVE, count / 3):
            who = "the patients" if len(patients) == 1 else "the patients with one of the outcomes"
            yield (
                f"The sampling weights are so uneven that {who} tell only as much as {total**2 / squares:.0f} would, "
                "so the score is unstable and its intervals are too narrow. `max_weight` trims the heaviest."
            )
            return
