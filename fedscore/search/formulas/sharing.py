"""Local search for the yes/no tests that can share a weight, on a quadratic model of the loss. It needs no round."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fedscore.arrays import Flags, Floats, Integers

_PRICE_RISE = 4
"""How the price of a node over the limit rises, until there is none."""

_CLEARLY = 1e-4
"""A move must gain this much, so that rounding in the sums does not settle ties."""

_SIGNS = np.array([1, -1])[:, None, None, None]


class Parts(NamedTuple):
    """The terms to choose from. The gain of weights β is `target·β − β·hessian·β / 2`."""

    hessian: Floats
    target: Floats
    ridge: float
    """The penalty on each weight, shared or not."""
    size: Integers
    """The nodes that each adds under another's weight."""
    weight_size: Integers
    """The further nodes of a weight of its own."""
    selection_penalty: Floats
    node_penalty: float
    shares: Flags
    """Whether each may share a weight."""
    subtracts: bool
    """Whether a part may be taken away under a shared weight, as well as added."""
    listed: Floats
    """1 for pairs of levels of one category, which are written as one list where they have one sign."""
    sign: Integers
    """The sign that each one's weight must have, or 0."""
    uses: Floats
    """1 for the variables that each asks for."""
    clashes: Floats
    """1 for pairs that may not stand together."""
    longest: int
    """The most nodes of the parts under one weight."""


def shared(parts: Parts, start: Floats, most_size: int, most_variables: int, price: float) -> Floats:
    """A good formula within the limits: a column for each weight, with 1 or −1 for each part that it multiplies.

    It may first outgrow its size, at a price that then rises, since two small parts often replace one large one.
    """
    formula, size = _climb(parts, start, most_size, most_variables, price)
    while size > most_size:
        price *= _PRICE_RISE
        formula, size = _climb(parts, formula, most_size, most_variables, price)
    return formula


def _climb(parts: Parts, formula: Floats, most_size: int, most_variables: int, price: float) -> tuple[Floats, float]:
    """Take the best move until none gains. A move takes a part out or merges two weights, puts a part in, or both."""

    def charge(size: Floats) -> Floats:
        return parts.node_penalty * size + price * np.maximum(size - most_size, 0)

    reached = -np.inf
    while True:
        formula = formula[:, formula.any(axis=0)]
        roomy = np.column_stack([formula, np.zeros(len(formula))])  # The last column is for a new weight.
        bases = np.concatenate([_with_one_out(roomy), _with_two_merged(parts, roomy)])
        sizes, grown, fits = _sizes(parts, bases)
        gains, added = _gains(parts, bases)
        held = bases.any(axis=2)
        gains -= held @ parts.selection_penalty
        asked = held @ parts.uses > 0
        variables = asked.sum(axis=1, keepdims=True) + ~asked @ parts.uses.T
        free = (held @ parts.clashes == 0) & (variables <= most_variables)
        worth = gains[:, None, None] + added - parts.selection_penalty[:, None] - charge(grown)
        worth[~(fits & free[:, :, None])] = -np.inf
        staying = gains - charge(sizes)
        best = max(worth.max(), staying.max())
        if not best > max(reached, staying[0]) + _CLEARLY:
            return formula, sizes[0]
        reached = best
        if staying.max() + _CLEARLY >= best:
            formula = bases[staying.argmax()]
        else:
            side, base, part, weight = np.unravel_index((worth + _CLEARLY / 2 >= best).argmax(), worth.shape)
            formula = bases[base]
            formula[part, weight] = _SIGNS.flat[side]


def _with_one_out(formula: Floats) -> Floats:
    """The formula, and then it without each part in turn."""
    part, weight = np.nonzero(formula)
    bases = np.repeat(formula[None], len(part) + 1, axis=0)
    bases[np.arange(len(part)) + 1, part, weight] = 0
    return bases


def _with_two_merged(parts: Parts, formula: Floats) -> Floats:
    """The formula with each weight of tests merged with the next in magnitude, where the two may be one."""
    penalised = formula.T @ parts.hessian @ formula + parts.ridge * np.eye(formula.shape[1])
    weights, sizes = np.linalg.solve(penalised, parts.target @ formula), parts.size @ np.abs(formula)
    tests = np.flatnonzero(parts.shares @ np.abs(formula))
    merged = []
    for one, other in pairwise(tests[np.argsort(np.abs(weights[tests]).round(6), kind="stable")]):
        sign = np.copysign(1, weights[one] * weights[other])
        if sizes[one] + sizes[other] <= parts.longest + 1 and (sign > 0 or parts.subtracts):
            merged.append(own := formula.copy())
            own[:, one], own[:, other] = formula[:, one] + sign * formula[:, other], 0
    return np.reshape(merged, (len(merged), *formula.shape))


def _sizes(parts: Parts, bases: Floats) -> tuple[Floats, Floats, Flags]:
    """Each base's size; and, by sign, base, part and weight, its size with that part there and whether it fits."""
    signed, (listed,) = bases == _SIGNS, parts.listed.diagonal().nonzero()
    alike = parts.listed[listed[:, None], listed] @ signed[:, :, listed]
    saved = (signed[:, :, listed] * (1 - 1 / np.maximum(alike, 1))).sum(axis=(0, 2))
    held = np.abs(bases)
    columns, first = (parts.size @ held - saved).round(), held.argmax(axis=1)
    sizes = (columns + (columns > 0) * parts.weight_size[first]).sum(axis=1)
    more = np.zeros(signed.shape) + parts.size[:, None]
    more[:, :, listed] -= alike > 0
    fits = more <= np.where((columns > 0) & parts.shares[first], parts.longest + 1 - columns, -1)[:, None]
    fits[:, :, ~parts.shares] = False
    fits[1] &= parts.subtracts
    more[..., -1] += parts.weight_size
    fits[0, ..., -1] = True
    return sizes, sizes[:, None, None] + more, fits


def _gains(parts: Parts, bases: Floats) -> tuple[Floats, Floats]:
    """Each base's gain at its best weights; and, by sign, base, part and weight, what putting that part there adds."""
    cross = parts.hessian @ bases
    inverse = np.linalg.inv(bases.transpose(0, 2, 1) @ cross + parts.ridge * np.eye(bases.shape[2]))
    target = (parts.target @ bases)[:, None]
    weights, overlap = target @ inverse, cross @ inverse
    left = np.maximum(parts.hessian.diagonal() - (overlap * cross).sum(axis=2), 1e-6 * parts.ridge)[..., None]
    gradient = parts.target[:, None] - cross @ weights.transpose(0, 2, 1)
    variance, added = inverse.diagonal(axis1=1, axis2=2)[:, None], np.zeros((len(_SIGNS), *overlap.shape))
    along, pull, rest = overlap[:, parts.shares] + _SIGNS, gradient[:, parts.shares], left[:, parts.shares]
    # What the part gains with a weight of its own, less Wald's statistic for that being the shared weight.
    gained = pull**2 * variance - weights**2 * rest + 2 * pull * weights * along
    added[:, :, parts.shares] = gained / (along**2 + rest * variance)
    added[..., -1:] = gradient**2 / (left + parts.ridge)
    if parts.sign.any():
        # This has the sign of the part's weight. If the shared weight turned round, so would the other parts'.
        taken = (overlap + _SIGNS) * weights + gradient * variance
        added[(taken * parts.sign[:, None] < 0) | (taken * _SIGNS * weights < 0)] = -np.inf
    return (weights * target).sum(axis=(1, 2)) / 2, added / 2
