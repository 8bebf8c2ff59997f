"""Growing a shallow risk tree on the agreed bins, with one round for each level."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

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
from fedscore.scores.performance import Performance
from fedscore.scores.score import Score
from fedscore.scores.structure.conditions import joined, opposite, path
from fedscore.scores.trees.risk_tree import Node, Tree
from fedscore.search.score_test import Screening, offers
from fedscore.search.screening import BinScreen, TermScreen
from fedscore.study.bins import SMALL_CELL
from fedscore.terms import Imputation, Term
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

NO_TREE = "no question tells the patients apart better than chance, so there is no tree"

Way = tuple[Term, ...]
"""The answers that lead to a node."""


@dataclass(frozen=True)
class Splits:
    """A tree's questions, before its leaves are fitted."""

    null: Model
    tests: Mapping[Way, Term]
    patients: Mapping[Way, int]
    leaves: tuple[Way, ...]
    """The largest first. Each of the others is a term of the tree's score."""


def grow_tree(context: StudyContext, depth: int = DEPTH) -> Procedure[Tree]:
    """The tree of an exact study."""
    splits = yield from choose_splits(context, depth)
    model = yield from fit_leaves(context, splits)
    (score,) = yield from fit_intercept(context, EVERYONE, [score_of(context, model, "formula")])
    figures = yield from measure(context, (Scored(subset=EVERYONE, scores=(score,)),))
    return tree_of(context, splits, score, figures)


def choose_splits(context: StudyContext, depth: int = DEPTH, weight: float = 1.0) -> Procedure[Splits]:
    """Split each node where the score test gains most, which for a yes/no outcome is CART's Gini rule.

    Toward the least gain and the smallest leaf, each patient counts for `weight`.
    """
    binning = context.binning
    (plain,) = yield from fit_weights(context, EVERYONE, [null_model(context)], ridge=0, rounds=NULL_ROUNDS)
    # A flowchart sends a missing value the way of the typical one.
    null = Model(terms=(), parameters=tuple(plain.parameters.tolist()), imputation=Imputation())
    root = yield from ask(BinScreen(subset=EVERYONE, model=null, active_terms=(), predictors=tuple(binning.predictors)))
    ranked = (bin_terms_of(context).terms[place] for place in np.argsort(-_gains(root), kind="stable"))
    tests = [
        test for test in ranked if test.op != "missing" and test.variables.isdisjoint(context.study.search.forbidden)
    ]
    # The best of so many tests gains about the logarithm of their number by chance.
    least_gain = (math.log(len(tests) + 1) + _BEYOND_BEST_OF_MANY) * context.outcome.dispersion(
        plain.loss, plain.patients
    )
    fewest = max(2 * SMALL_CELL / weight, _LEAST_LEAF_SHARE * binning.patients)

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
            if weight * usable[best := usable.argmax()] > least_gain:
                splits[way] = tried[best]
                patients[(*way, opposite(tried[best], binning.variables))] = patients[way] - int(count[best])
                patients[(*way, tried[best])] = int(count[best])
    if not splits:
        raise InputError(NO_TREE)
    leaves = sorted(patients.keys() - splits.keys(), key=lambda way: (-patients[way], way))
    return Splits(null, splits, patients, tuple(leaves))


def _gains(sums: Screening) -> Floats:
    active_terms = len(sums.active_gradient) - 1
    return offers(
        sums, np.zeros(active_terms), range(active_terms), np.zeros(active_terms), 0 * sums.gradient, _LEAF_RIDGE
    ).worth


def fit_leaves(context: StudyContext, splits: Splits) -> Procedure[Model]:
    """The leaves' weights, fitted beside the sites' own intercepts as any score's are."""
    terms = tuple(map(path, splits.leaves[1:]))
    start = splits.null.on(terms)
    (solution,) = yield from fit_weights(context, EVERYONE, [start], ridge=_LEAF_RIDGE, rounds=_LEAF_ROUNDS)
    return start.at(solution.parameters)


def tree_of(context: StudyContext, splits: Splits, score: Score, figures: Performance) -> Tree:
    """The flowchart of these questions, with the predictions of the score that was fitted to their leaves."""
    totals = np.array([0, *(row.weight for row in score.terms)])
    predictions = dict(zip(splits.leaves, score.link.predict(score.linear_predictor(totals)), strict=True))

    def node(way: Way) -> Node:
        if way not in splits.tests:
            return Node(patients=splits.patients[way], prediction=predictions[way])
        test = splits.tests[way]
        answers: Sequence[Term] = opposite(test, context.binning.variables), test
        return Node(patients=splits.patients[way], test=test, branches=tuple(node((*way, each)) for each in answers))

    return Tree(root=node(()), score=score, figures=figures)
