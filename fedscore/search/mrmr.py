"""Minimum-redundancy maximum-relevance selection (Peng, Long and Ding, 2005), for tables with many predictors."""

import numpy as np

from fedscore.arrays import Floats
from fedscore.binning.bin_terms import bin_terms_of
from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure, ask
from fedscore.federation.subsets import Subset
from fedscore.search.mrmr_queries import COARSE, BinSums, Redundancy, Relevance

WIDE = 80
"""A table with more predictors than this is narrowed to `KEPT`."""

KEPT = 60
"""Several times what any readable score asks for, and few enough to screen in every round."""

_SHORTLIST = 150
"""Only the most relevant predictors are crossed, since the tables grow with their square."""

_CELLS = 6
"""A number's bins are merged into so many for its score test: enough for a U shape, on few degrees of freedom."""


def select_predictors(context: StudyContext, subset: Subset) -> Procedure[StudyContext]:
    """The context with the predictors that say most about this subset's outcomes and least about each other.

    Both are measured on bins, so a U-shaped relation counts as much as a straight one.
    """
    if len(context.binning.predictors) <= WIDE:
        return context
    relevance = _relevance(context, (yield from ask(Relevance(subset=subset))))
    names = sorted(relevance, key=lambda name: -round(relevance[name], 6))[:_SHORTLIST]
    crossed = yield from ask(Redundancy(predictors=tuple(names)))
    shared = _shared_variation(crossed.patients.round(), len(names))
    merit = np.array([relevance[name] for name in names])
    kept = []
    for _ in range(KEPT):
        best = int(np.argmax(merit.round(6)))
        kept.append(names[best])
        merit *= 1 - shared[best]
        merit[best] = -1
    search = context.study.search
    return context.within({*kept, *search.required, *(name for term in search.start for name in term.variables)})


def _relevance(context: StudyContext, sums: BinSums) -> dict[str, float]:
    """Each predictor's score test over a few cells: its mutual information with the outcome, up to a factor."""
    bins = bin_terms_of(context)
    strips = bins.strips(context.binning.predictors)
    relevance = dict.fromkeys(context.binning.predictors, 0.0)
    for strip, name in zip(strips, bins.owners(strips), strict=True):
        own = slice(bins.starts[strip], bins.starts[strip + 1])
        length = own.stop - own.start
        count = length if context.binning.predictors[name].groups else min(_CELLS, length)
        starts = np.arange(count) * length // count
        residual = np.add.reduceat(sums.residuals[own], starts)
        weight = np.add.reduceat(sums.weights[own], starts)
        test = np.sum((residual - weight * residual.sum() / weight.sum()) ** 2 / np.maximum(weight, 1e-9))
        # Chance alone gives about one for each cell but the first, which would favour predictors with many.
        relevance[name] += float(max(test - (count - 1), test / (100 * count)))
    return relevance


def _shared_variation(counts: Floats, predictors: int) -> Floats:
    """For each pair, the mutual information over the lesser entropy: 0 if independent, 1 if alike."""
    joint = counts.reshape(predictors, COARSE, predictors, COARSE).transpose(0, 2, 1, 3)
    joint = joint / joint.sum(axis=(2, 3), keepdims=True)
    independent = joint.sum(axis=3, keepdims=True) * joint.sum(axis=2, keepdims=True)
    information = np.sum(joint * np.log((joint + 1e-12) / (independent + 1e-12)), axis=(2, 3))
    entropy = information.diagonal()
    shared: Floats = np.clip(information / (np.minimum.outer(entropy, entropy) + 1e-9), 0, 0.999)
    return shared
