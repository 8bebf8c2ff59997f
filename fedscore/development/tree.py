"""Growing a shallow risk tree on the agreed bins, a round a level."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from fedscore.arrays import Floats
from fedscore.errors import InputError
from fedscore.evolution.screening import Screening, offers
from fedscore.fitting.fits import anchor, fit_weights, score_of
from fedscore.queries.bounds import most_candidates
from fedscore.queries.parts import EVERYONE, Model, Scored
from fedscore.queries.rounds import Procedure, ask
from fedscore.queries.screens import BinScreen, TermScreen
from fedscore.queries.setting import Setting
from fedscore.scores.logic import joined, opposite, path
from fedscore.scores.tree import Node, Tree
from fedscore.study.grid import SMALL_CELL
from fedscore.terms import Term
from fedscore.validation.measuring import measure

DEPTH = 3
_LEAST_SHARE = 0.01
_RIDGE = 0.05
"""Just enough to keep the weight of a leaf with no events finite."""

Way = tuple[Term, ...]
"""The answers that lead to a node."""


def grow_tree(setting: Setting, depth: int = DEPTH) -> Procedure[Tree]:
    """Split each node where the score test gains most, which for a yes/no outcome is CART's Gini rule."""
    grid, null = setting.grid, Model(terms=(), parameters=tuple(setting.outcome.start))
    (plain,) = yield from fit_weights(setting, EVERYONE, [null], ridge=0, rounds=3)
    null = Model(terms=(), parameters=tuple(plain.parameters.tolist()))
    root = yield from ask(BinScreen(part=EVERYONE, model=null, anchors=(), predictors=tuple(grid.axes)))
    ranked = (setting.bins.terms[place] for place in np.argsort(-_gains(root), kind="stable"))
    tests = [
        test for test in ranked if test.op != "missing" and test.variables.isdisjoint(setting.study.search.forbidden)
    ]
    # The best of so many tests gains about the logarithm of their number by chance.
    least_gain = (math.log(len(tests) + 1) + 2) * setting.outcome.dispersion(plain.loss, plain.patients)
    fewest = max(2 * SMALL_CELL, _LEAST_SHARE * grid.patients)

    patients: dict[Way, int] = {(): grid.patients}
    splits: dict[Way, Term] = {}
    for level in range(depth):
        ways = [way for way, count in patients.items() if len(way) == level and count >= 2 * fewest]
        if not ways or not tests:
            break
        tried = tests[: most_candidates(grid.patients) // len(ways)]
        candidates = tuple(joined("and", [*way, test]) for way in ways for test in tried)
        anchors = tuple(path([*way, test]) for way, test in splits.items())
        sums = yield from ask(TermScreen(part=EVERYONE, model=null, anchors=anchors, candidates=candidates))
        gains, counts = (each.reshape(len(ways), -1) for each in (_gains(sums), sums.moments[:, 0].round()))
        for way, gain, count in zip(ways, gains, counts, strict=True):
            usable = gain * (np.minimum(count, patients[way] - count) >= fewest)
            if usable[best := usable.argmax()] > least_gain:
                splits[way] = tried[best]
                patients[(*way, opposite(tried[best], grid.variables))] = patients[way] - int(count[best])
                patients[(*way, tried[best])] = int(count[best])
    if not splits:
        raise InputError("no question tells the patients apart better than chance, so there is no tree")
    return (yield from _fitted(setting, null, splits, patients))


def _gains(sums: Screening) -> Floats:
    anchors = len(sums.anchor_gradient) - 1
    return offers(sums, np.zeros(anchors), range(anchors), np.zeros(anchors), 0 * sums.gradient, _RIDGE).worth


def _fitted(setting: Setting, null: Model, splits: Mapping[Way, Term], patients: Mapping[Way, int]) -> Procedure[Tree]:
    """Each leaf's prediction, fitted beside the sites' own intercepts as any score's weights are."""
    largest, *others = sorted(patients.keys() - splits.keys(), key=lambda way: (-patients[way], way))
    terms = tuple(map(path, others))
    start = Model(terms=terms, parameters=(*null.parameters, *[0.0] * len(terms)))
    (solution,) = yield from fit_weights(setting, EVERYONE, [start], ridge=_RIDGE, rounds=8)
    fitted = score_of(setting, Model(terms=terms, parameters=tuple(solution.parameters.tolist())), "formula")
    (score,) = yield from anchor(setting, EVERYONE, [fitted])
    totals = np.array([0, *(row.weight for row in score.terms)])
    predictions = dict(zip([largest, *others], score.link.predict(score.linear_predictor(totals)), strict=True))

    def node(way: Way) -> Node:
        if way not in splits:
            return Node(patients=patients[way], prediction=predictions[way])
        answers: Sequence[Term] = opposite(splits[way], setting.grid.variables), splits[way]
        return Node(patients=patients[way], test=splits[way], branches=tuple(node((*way, each)) for each in answers))

    figures = yield from measure(setting, (Scored(part=EVERYONE, scores=(score,)),))
    return Tree(root=node(()), score=score, figures=figures)
