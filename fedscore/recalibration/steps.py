"""A score's weights as steps: the amounts that its limits and directions apply to, and that may move at a site."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from scipy.linalg import block_diag

from fedscore.arrays import Floats, Integers
from fedscore.scores.score import Score, Weighted
from fedscore.scores.shapes import nodes
from fedscore.scores.structure.enumeration import evaluate, has_only_steps, representative_values
from fedscore.study.bins import Variable
from fedscore.terms import Term
from fedscore.terms.intervals import Intervals

_SIGNS = {"increasing": 1, "decreasing": -1, None: 0}


@dataclass(frozen=True, eq=False)
class Item:
    """The terms on one predictor, or on one combination of predictors, and the steps that their weights are made of.

    Between a card's bands, a step is the rise from one to the next. Otherwise it is a term's own weight.
    """

    places: Integers
    """Of its terms among the score's."""
    moves: Floats
    """What each step adds to each term's weight, a line a step."""
    steps: Floats
    """Their sizes in the score."""
    signs: Integers
    """The sign that a declared direction demands of each step, or 0."""
    exhaustive: bool = False
    """Whether every patient has just one of the terms, so that the least weight can be made 0."""

    def weights(self, steps: Floats) -> Floats:
        """The terms' weights, with steps of these sizes."""
        weights = steps @ self.moves
        return np.asarray(weights - weights.min() * self.exhaustive)


class Steps:
    """All of a score's steps. Terms whose direction could not be kept if they moved are in no item."""

    def __init__(self, score: Score, declared: Mapping[str, Variable]) -> None:
        """`declared` is the score's predictors, with the directions that are to be kept."""
        self._score = score
        places: dict[frozenset[str], list[int]] = {}
        for place, each in enumerate(score.terms):
            places.setdefault(each.term.variables, []).append(place)
        found = (_item(score, declared, np.array(own)) for names, own in places.items() if names)
        self.items = [each for each in found if each and len(each.steps)]
        self.sizes = np.concatenate([[], *(each.steps for each in self.items)])
        self.signs = np.concatenate([[], *(each.signs for each in self.items)])
        self.spans = np.split(np.arange(len(self.sizes)), np.cumsum([len(each.steps) for each in self.items])[:-1])
        """The places of each item's steps."""
        moving = [score.terms[place].term for each in self.items for place in each.places]
        self.costs = np.ones(len(self.sizes)) if score.has_points else np.array(list(map(nodes, moving)), float)
        """What each step can add to the score's size."""
        self.most_size = len(self.sizes) + len(score.terms) - len(moving) if score.has_points else score.size
        """The score's size if no step is 0."""

    def columns(self, values: Floats) -> Floats:
        """A line a step, from the values of the score's terms."""
        used = np.concatenate([each.places for each in self.items])
        return np.asarray(block_diag(*(each.moves for each in self.items)) @ values[used])

    def terms(self, sizes: Floats) -> tuple[Weighted, ...]:
        """The score's terms, with steps of these sizes."""
        weights = np.array([each.weight for each in self._score.terms])
        for item, span in zip(self.items, self.spans, strict=True):
            weights[item.places] = item.weights(sizes[span])
        pairs = zip(self._score.terms, weights.tolist(), strict=True)
        return tuple(Weighted(term=each.term, weight=weight + 0.0) for each, weight in pairs)


def _item(score: Score, declared: Mapping[str, Variable], places: Integers) -> Item | None:
    terms = [score.terms[place].term for place in places]
    weights = np.array([score.terms[place].weight for place in places])
    name, *others = terms[0].variables
    bands = _bands(terms, name, declared[name]) if score.has_points and not others else None
    if bands is not None:
        return _between_bands(places, weights, *bands, _SIGNS[declared[name].direction])
    signs = [_sign(term, declared) for term in terms]
    return None if None in signs else Item(places, np.eye(len(terms)), weights, np.array(signs))


def _bands(terms: list[Term], name: str, declared: Variable) -> tuple[list[int], list[int]] | None:
    """The rows along the predictor's order and the rows outside it, unless some overlap or come twice.

    Values that no row is true of count as a row after the last.
    """
    if not has_only_steps(terms, name):
        return None
    values = representative_values(terms, name, declared)
    ranked = [not declared.levels or declared.all_levels[int(each)] in declared.ranked_levels for each in values]
    true = evaluate(terms, {name: declared}, {name: np.append(values, np.nan)}) > 0
    rows = np.where(true.any(axis=0), true.argmax(axis=0), len(terms))
    along = [int(row) for row, _ in groupby(rows[:-1][ranked])]
    if true.sum(axis=0).max() > 1 or len(set(along)) < len(along):
        return None
    possible = rows if true[:, -1].any() else rows[:-1]
    return along, sorted({*possible.tolist()} - {*along})


def _between_bands(places: Integers, weights: Floats, along: list[int], outside: list[int], sign: int) -> Item:
    """A step for each rise along the order, and for each other row its distance from the first."""
    worth = np.append(weights, 0)
    if not along:
        along = [min(outside, key=lambda row: abs(worth[row]))]
        outside = [row for row in outside if row not in along]
    reached = [along[start:] for start in range(1, len(along))] + [[row] for row in outside]
    moves = np.array([np.isin(np.arange(len(worth)), rows) for rows in reached], float).reshape(-1, len(worth))
    steps = np.append(np.diff(worth[along]), worth[outside] - worth[along[0]])
    signs = np.repeat([sign, 0], [len(along) - 1, len(outside)])
    # Values that no row is true of cannot be given points, so the other rows move against them.
    return Item(places, moves[:, :-1] - moves[:, -1:], steps, signs, len(weights) not in (*along, *outside))


def _sign(term: Term, declared: Mapping[str, Variable]) -> int | None:
    return Intervals(declared).sign(term, {name: each.direction for name, each in declared.items()})
