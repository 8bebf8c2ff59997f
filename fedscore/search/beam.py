"""Beam search with swaps for the best subsets of terms, on a quadratic model of the loss. It needs no round."""

import math
from typing import NamedTuple

import numpy as np

from fedscore.arrays import Flags, Floats, Integers
from fedscore.compiled import compiled

_CLEARLY = 1e-6
"""A gain must lead by this much to count as greater, so that rounding in the sums does not settle ties."""

EMPTY = -1e300
"""The gain of a place in the archive that holds no support."""

_PASSES = 3
"""Over the archive. An exchange can improve a support that was extended already, and a later pass takes that up."""

_COLLINEAR = 1e-4
"""A term with less than this share of its curvature left, beside a support, adds nothing new to it."""

_SWAPPED = 2
"""The best supports of each size and number of variables that are tried with one term exchanged."""


class Choices(NamedTuple):
    """The terms to choose from. The gain of weights β is `target·β − β·hessian·β / 2`."""

    hessian: Floats
    target: Floats
    size: Integers
    selection_penalty: Floats
    """What each term takes off the gain."""
    uses: Flags
    """Which variables each term asks for."""
    bonus: Floats
    """What asking for each variable adds to the gain: much if it is required, and less than nothing if it costs."""
    sign: Integers
    """The sign that each term's weight must have, or 0."""
    chain: Integers
    """Neighbouring terms with the same number here are one variable's steps, whose signs may change only once."""
    clashes: Flags
    """Pairs of terms that may not stand together."""
    key: Integers
    """Random bits that name a support by their exclusive or."""


class Archive(NamedTuple):
    """The best supports for each total size and number of variables, in falling order of gain."""

    gain: Floats
    support: Integers
    """The terms' places in rising order, and then −1."""
    key: Integers
    work: Integers
    """1 once a support has been extended, and 2 once its terms have been exchanged too."""


def beam(choices: Choices, most_size: int, most_variables: int, limited: bool, width: int) -> Archive:
    """Search for good supports. Unless `limited`, those with more variables are filed under `most_variables`."""
    shape = (most_size + 1, most_variables + 1, width)
    longest = most_size // max(1, int(choices.size.min(initial=most_size)))
    archive = Archive(
        np.full(shape, EMPTY), np.full((*shape, longest + 1), -1), np.zeros(shape, int), np.zeros(shape, int)
    )
    archive.gain[0, 0, 0] = 0
    _search(choices, archive, limited)
    return archive


@compiled
def _search(choices: Choices, archive: Archive, limited: bool) -> None:
    sizes, counts, width, longest = archive.support.shape
    support, smaller = np.empty(longest, np.int64), np.empty(longest, np.int64)
    factor, scratch = np.empty((longest, len(choices.target))), np.empty((4, max(longest, len(choices.target))))
    for _ in range(_PASSES):
        for cell in range(sizes * counts):
            size, count = cell // counts, cell % counts
            for rank in range(width):
                done, wanted = archive.work[size, count, rank], 2 if rank < _SWAPPED else 1
                if archive.gain[size, count, rank] == EMPTY or done >= wanted:
                    continue
                archive.work[size, count, rank] = wanted
                length = 0
                while archive.support[size, count, rank, length] >= 0:
                    support[length] = archive.support[size, count, rank, length]
                    length += 1
                for left_out in range(0 if wanted == 2 else length, length + (done == 0)):
                    for place in range(length):
                        smaller[place] = support[place + (place >= left_out)]
                    _extend(choices, archive, limited, smaller[: length - (left_out < length)], factor, scratch)


@compiled
def _extend(
    choices: Choices, archive: Archive, limited: bool, support: Integers, factor: Floats, scratch: Floats
) -> None:
    """Offer the archive every support that has one term more than this one."""
    hessian, length, terms = choices.hessian, len(support), len(choices.target)
    curvature_left, gradient, solved, weights = scratch[0], scratch[1], scratch[2], scratch[3]
    for term in range(terms):
        curvature_left[term], gradient[term] = hessian[term, term], choices.target[term]
    gain, size, key = 0.0, 0, 0
    asked = np.zeros(choices.uses.shape[1], np.bool_)
    for place in range(length):  # A Cholesky factor of the support, carried over every other term.
        own = support[place]
        if curvature_left[own] <= 0:
            return
        pivot = 1 / math.sqrt(curvature_left[own])
        solved[place] = gradient[own] * pivot
        for term in range(terms):
            factor[place, term] = hessian[own, term]
        for earlier in range(place):
            share = factor[earlier, own]
            for term in range(terms):
                factor[place, term] -= share * factor[earlier, term]
        for term in range(terms):
            factor[place, term] *= pivot
            curvature_left[term] -= factor[place, term] ** 2
            gradient[term] -= factor[place, term] * solved[place]
        for variable in range(len(asked)):
            asked[variable] |= choices.uses[own, variable]
        gain = gain + solved[place] ** 2 / 2 - choices.selection_penalty[own]
        size += choices.size[own]
        key ^= choices.key[own]

    sizes, counts, width = archive.gain.shape
    for term in range(terms):
        grown = size + choices.size[term]
        if grown >= sizes or curvature_left[term] <= _COLLINEAR * hessian[term, term]:
            continue
        count, total = 0, gain + gradient[term] ** 2 / (2 * curvature_left[term]) - choices.selection_penalty[term]
        for variable in range(len(asked)):
            used = asked[variable] | choices.uses[term, variable]
            count += used
            total += used * choices.bonus[variable]
        if limited and count >= counts:
            continue
        count = min(count, counts - 1)
        if total <= archive.gain[grown, count, width - 1] + _CLEARLY:
            continue
        rank, refused, before = 0, False, 0
        for other in range(width):
            rank += archive.gain[grown, count, other] + _CLEARLY >= total
            refused |= archive.key[grown, count, other] == key ^ choices.key[term]
        for own in support:
            refused |= choices.clashes[term, own]
            before += own < term
        if refused:
            continue

        weights[term] = gradient[term] / curvature_left[term]
        for place in range(length - 1, -1, -1):
            rest = solved[place] - factor[place, term] * weights[term]
            for later in range(place + 1, length):
                rest -= factor[place, support[later]] * weights[support[later]]
            weights[support[place]] = rest / factor[place, support[place]]
        last, turns = -1, 0
        for place in range(length + 1):
            own = term if place == before else support[place - (place > before)]
            linked = last >= 0 and choices.chain[own] >= 0 and choices.chain[own] == choices.chain[last]
            turns = turns + (weights[own] * weights[last] < 0) if linked else 0
            refused |= turns > 1 or weights[own] * choices.sign[own] < 0
            last = own
        if refused:
            continue

        for other in range(width - 1, rank, -1):
            archive.gain[grown, count, other] = archive.gain[grown, count, other - 1]
            archive.key[grown, count, other] = archive.key[grown, count, other - 1]
            archive.work[grown, count, other] = archive.work[grown, count, other - 1]
            for place in range(archive.support.shape[3]):
                archive.support[grown, count, other, place] = archive.support[grown, count, other - 1, place]
        archive.gain[grown, count, rank], archive.work[grown, count, rank] = total, 0
        archive.key[grown, count, rank] = key ^ choices.key[term]
        for place in range(archive.support.shape[3]):
            own = -1 if place > length else term if place == before else support[place - (place > before)]
            archive.support[grown, count, rank, place] = own
