"""Growing a shallow risk tree on the agreed bins, with one round for each level."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from fedscore.arrays import Floats
from fedscore.binning.bin_terms import bin_terms_of
from fedscore.errors import InputError
from fedscore.federation.context import StudyContext
from fedscore.federation.privacy.limits import most_candidates
from fedscore.federation.rounds import Procedure, ask
from fedscore.federation.subsets import EVERYONE
from fedscore.fitting.fitted import score_of
from fedscore.fitting.intercept import fit_intercept
from fedscore.fitting.model import Model, null_model
from fedscore.fitting.scored import Scored
from fedscore.fitting.weights import NULL_ROUNDS, fit_weights
from fedscore.scores.structure.conditions import joined, opposite, path
from fedscore.scores.trees.risk_tree import Node, Tree
from fedscore.search.score_test import Screening, offers
from fedscore.search.screening import BinScreen, TermScreen
from fedscore.study.bins import SMALL_CELL
from fedscore.terms import Term
from fedscore.validation.measuring import measure

DEPTH = 3
"""Three questions, and eight leaves at most, can be followed at the bedside."""

_LEAST_LEAF_SHARE = 0.01
"""Of the patients, in any leaf. A smaller one seldom applies, and its risk is unsure."""

_BEYOND_BEST_OF_MANY = 2
"""The log likelihood that a split must gain beyond what the best of so many tests gains by chance."""

_LEAF_ROUNDS = 8
"""Newton steps for the leaves' weights, which start from 0."""

_LEAF_RIDGE = 0.05
"""Just enough to keep the weight of a leaf with no events finite."""

Way = tuple[Term, ...]
"""The answers that lead to a node."""


def grow_tree(context: StudyContext, depth: int = DEPTH) -> Procedure[Tree]:
    """Split each node where the score test gains most, which for a yes/no outcome is CART's Gini rule."""
    binning = context.binning
    (plain,) = yield from fit_weights(context, EVERYONE, [null_model(context)], ridge=0, rounds=NULL_ROUNDS)
    null = Model(terms=(), parameters=tuple(plain.parameters.tolist()))
    root = yield from ask(BinScreen(subset=EVERYONE, model=null, active_terms=(), predictors=tuple(binning.predictors)))
    ranked = (bin_terms_of(context).terms[place] for place in np.argsort(-_gains(root), kind="stable"))
    tests = [
        test for test in ranked if test.op != "missing" and test.variables.isdisjoint(context.study.search.forbidden)
    ]
    # The best of so many tests gains about the logarithm of their number by chance.
    least_gain = (math.log(len(tests) + 1) + _BEYOND_BEST_OF_MANY) * context.outcome.dispersion(
        plain.loss, plain.patients
    )
    fewest = max(2 * SMALL_CELL, _LEAST_LEAF_SHARE * binning.patients)

    patients: dict[Way, int] = {(): binning.patients}
    splits: dict[Way, Term] = {}
    for level in range(depth):
        ways = [way for way, count in patients.items() if len(way) == level and count >= 2 * fewest]
        if not ways or not tests:
            break
        tried = tests[: most_candidates(binning.patients) // len(ways)]
        candidates = tuple(joined("and", [*way, test]) for way in ways for test in tried)
        active_terms = tuple(path([*way, test]) for way, test in splits.items())
        sums = yield from ask(TermScreen(subset=EVERYONE, model=null, active_terms=active_terms, candidates=candidates))
        gains, counts = (each.reshape(len(ways), -1) for each in (_gains(sums), sums.sum_of_values.round()))
        for way, gain, count in zip(ways, gains, counts, strict=True):
            usable = gain * (np.minimum(count, patients[way] - count) >= fewest)
            if usable[best := usable.argmax()] > least_gain:
                splits[way] = tried[best]
                patients[(*way, opposite(tried[best], binning.variables))] = patients[way] - int(count[best])
                patients[(*way, tried[best])] = int(count[best])
    if not splits:
        raise InputError("no question tells the patients apart better than chance, so there is no tree")
    return (yield from _fitted(context, null, splits, patients))


def _gains(sums: Screening) -> Floats:
    active_terms = len(sums.active_gradient) - 1
    return offers(
        sums, np.zeros(active_terms), range(active_terms), np.zeros(active_terms), 0 * sums.gradient, _LEAF_RIDGE
    ).worth


def _fitted(
    context: StudyContext, null: Model, splits: Mapping[Way, Term], patients: Mapping[Way, int]
) -> Procedure[Tree]:
    """Each leaf's prediction, fitted beside the sites' own intercepts as any score's weights are."""
    largest, *others = sorted(patients.keys() - splits.keys(), key=lambda way: (-patients[way], way))
    terms = tuple(map(path, others))
    start = Model(terms=terms, parameters=(*null.parameters, *[0.0] * len(terms)))
    (solution,) = yield from fit_weights(context, EVERYONE, [start], ridge=_LEAF_RIDGE, rounds=_LEAF_ROUNDS)
    fitted = score_of(context, Model(terms=terms, parameters=tuple(solution.parameters.tolist())), "formula")
    (score,) = yield from fit_intercept(context, EVERYONE, [fitted])
    totals = np.array([0, *(row.weight for row in score.terms)])
    predictions = dict(zip([largest, *others], score.link.predict(score.linear_predictor(totals)), strict=True))

    def node(way: Way) -> Node:
        if way not in splits:
            return Node(patients=patients[way], prediction=predictions[way])
        answers: Sequence[Term] = opposite(splits[way], context.binning.variables), splits[way]
        return Node(patients=patients[way], test=splits[way], branches=tuple(node((*way, each)) for each in answers))

    figures = yield from measure(context, (Scored(subset=EVERYONE, scores=(score,)),))
    return Tree(root=node(()), score=score, figures=figures)
