"""Exact sampling of discrete Gaussian noise, and of the exponential mechanism, in integer arithmetic.

The samplers are those of Karney (ACM TOMS 2016) and of Canonne, Kamath and Steinke (NeurIPS 2020). No floating-point
number is drawn, so the low bits of a total say nothing.
"""

import hashlib
import os
from collections.abc import Callable
from typing import TypeAlias, cast

import numpy as np

from fedscore.arrays import Integers
from fedscore.compiled import compiled

Source: TypeAlias = Callable[[int], bytes]
"""Gives so many random bytes."""

system_source: Source = os.urandom
"""The operating system's. A hospital and an estimator use no other."""

_WORDS_A_DRAW, _WORDS_A_UNIFORM, _FEWEST_WORDS, _MOST_WORDS = 32, 2, 1024, 1 << 20
"""Random words are fetched in bulk: a little more than the draws will need, up to 8 MB at a time."""
_SMALL_NUMBERS = cast(tuple[int, int, int], tuple(np.arange(3)))
"""numba would compile a function anew for each literal number that it is given."""


def simulated_source(*labels: object) -> Source:
    """A stream that rests on the labels alone. It protects nobody, and is only for simulations."""
    return np.random.default_rng(int.from_bytes(hashlib.sha256(repr(labels).encode()).digest())).bytes


def discrete_gaussian(source: Source, sigma: int, count: int) -> Integers:
    """Whole numbers, each with a chance in proportion to exp(−x² / 2σ²)."""
    return _drawn(source, count, lambda words, place, out: _fill_gaussian(words, place, out, sigma))


def uniform(source: Source, below: int, count: int) -> Integers:
    """Whole numbers from 0 up to `below`, all equally likely."""
    return _drawn(source, count, lambda words, place, out: _fill_uniform(words, place, out, below), _WORDS_A_UNIFORM)


def exponential_choice(source: Source, merits: Integers, temperature: int) -> int:
    """A place among the merits, with a chance in proportion to exp(merit / temperature)."""
    behind = merits.max() - merits
    return int(_drawn(source, 1, lambda words, place, out: _fill_choice(words, place, out, behind, temperature))[0])


def _drawn(
    source: Source,
    count: int,
    fill: Callable[[Integers, Integers, Integers], tuple[int, int]],
    words_each: int = _WORDS_A_DRAW,
) -> Integers:
    """Run a sampler until it has made all its draws. One that runs out of words starts again on the same ones."""
    out, done, words = np.empty(count, np.int64), 0, np.zeros(0, np.int64)
    while done < count:
        more = min(_FEWEST_WORDS + words_each * (count - done), _MOST_WORDS)
        words = np.append(words, np.frombuffer(source(8 * more), "<i8"))
        made, used = fill(words, np.zeros(1, np.int64), out[done:])
        done, words = done + made, words[used:]
    return out


@compiled
def _below(words: Integers, place: Integers, limit: int) -> int:
    """A uniform whole number under the limit; or 0 once the words have run out, which `place` then shows."""
    mask = 0
    while mask < limit - 1:
        mask = 2 * mask + 1
    while mask:
        place[0] += 1
        if place[0] > len(words):
            break
        value: int = words[place[0] - 1] & mask
        if value < limit:
            return value
    return 0


@compiled
def _passes(words: Integers, place: Integers, part: int, whole: int, power: int, divisor: int) -> bool:
    """True with the chance exp(−γ), where γ = (part / whole)^power / divisor is at most 1."""
    trial = 1
    while place[0] <= len(words) and _below(words, place, trial * divisor) == 0:
        for _ in range(power):
            if _below(words, place, whole) >= part:
                return trial % 2 == 1
        trial += 1
    return trial % 2 == 1


@compiled
def _passes_all(words: Integers, place: Integers, part: int, whole: int, power: int, divisor: int, times: int) -> bool:
    """True with the chance exp(−γ × times)."""
    while times and place[0] <= len(words) and _passes(words, place, part, whole, power, divisor):
        times -= 1
    return times == 0


@compiled
def _fill_gaussian(words: Integers, place: Integers, out: Integers, sigma: int) -> tuple[int, int]:
    """With |x| = kσ + j, the exponent is k/2 + k(k − 1)/2 + kj/σ + (j/σ)²/2. Each part is a trial of its own."""
    made = used = 0
    zero, one, two = _SMALL_NUMBERS
    while made < len(out):
        steps = zero
        while place[0] <= len(words) and _passes(words, place, one, one, zero, two):
            steps += 1
        rest, negative = _below(words, place, sigma), _below(words, place, two)
        accepted = (
            _passes_all(words, place, one, one, zero, two, steps * (steps - 1))
            and _passes_all(words, place, rest, sigma, one, one, steps)
            and _passes(words, place, rest, sigma, two, two)
        )
        if place[0] > len(words):
            break
        used = place[0]
        if accepted and (steps or rest or not negative):
            out[made] = (steps * sigma + rest) * (1 - 2 * negative)
            made += 1
    return made, used


@compiled
def _fill_uniform(words: Integers, place: Integers, out: Integers, below: int) -> tuple[int, int]:
    for made in range(len(out)):
        used = place[0]
        out[made] = _below(words, place, below)
        if place[0] > len(words):
            return made, used
    return len(out), place[0]


@compiled
def _fill_choice(
    words: Integers, place: Integers, out: Integers, behind: Integers, temperature: int
) -> tuple[int, int]:
    while True:
        used = place[0]
        out[0] = _below(words, place, len(behind))
        times, rest = divmod(behind[out[0]], temperature)
        accepted = _passes_all(words, place, 1, 1, 0, 1, times) and _passes(words, place, rest, temperature, 1, 1)
        if place[0] > len(words):
            return 0, used
        if accepted:
            return 1, place[0]
