"""Rows that hold several levels, such as "cirrhosis or coma", for categories with no order."""

from itertools import accumulate

import numpy as np

from fedscore.arrays import Flags
from fedscore.binning.bin_terms import bin_terms_of
from fedscore.federation.context import StudyContext
from fedscore.fitting.model import Model
from fedscore.search.score_test import Screening
from fedscore.terms import Term, level

_FEWEST_BINS = 4
"""With fewer, every set of levels is one level or its opposite."""


def level_sets(context: StudyContext, model: Model, sums: Screening) -> tuple[Term, ...]:
    """Each category's levels in order of their effect, split at every place: the splits that a tree would try."""
    places = {term: place for place, term in enumerate(bin_terms_of(context).terms)}
    found = []
    for name, binned in context.binning.predictors.items():
        if len(binned.groups) < _FEWEST_BINS or binned.ranked_bins:
            continue
        effects = {}
        for group in binned.groups:
            place = places[level(name, group)]
            held = sum(
                own
                for term, own in zip(model.terms, model.weights, strict=True)
                if term.name == name and group[0] in term.levels
            )
            effects[group] = round(held + sums.gradient[place] / (sums.curvature[place] + 1), 6)
        rising, levels = sorted(effects, key=effects.__getitem__), binned.variable.all_levels
        half = len(rising) // 2
        for side in (rising[:half], rising[:half:-1]):
            found += [level(name, sorted(each, key=levels.index)) for each in list(accumulate(side))[1:]]
    return tuple(found)


def crossing(terms: tuple[Term, ...]) -> Flags:
    """Pairs of level sets that overlap with neither inside the other. Together they would print as an extra row."""
    crossed = np.zeros((len(terms), len(terms)), bool)
    sets = [(place, term.name, set(term.levels)) for place, term in enumerate(terms) if len(term.levels) > 1]
    for place, name, levels in sets:
        for other, other_name, others in sets:
            crossed[place, other] = name == other_name and bool(levels & others and levels - others and others - levels)
    return crossed
