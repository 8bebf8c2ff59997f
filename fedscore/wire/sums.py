"""Answers as 64-bit fixed-point words, whose total is exact and so the same in whatever order they are added."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fedscore.errors import RefusalError
from fedscore.queries.query import Query
from fedscore.study.grid import Grid
from fedscore.wire.frames import Frame, WireError
from fedscore.wire.messages import Reply

Words: TypeAlias = NDArray[np.int64]
WORD = np.dtype("<i8")

_MOST_PATIENTS = 2**26
"""Stands in until the census has counted them."""
_MOST_PER_PATIENT = 2**11


def fixed_point(grid: Grid | None, sites: int) -> tuple[float, float]:
    """The power of two that turns a sum into a word, and the largest sum for which the total cannot overflow."""
    largest = (grid.patients if grid else _MOST_PATIENTS) * _MOST_PER_PATIENT
    scale = 2.0 ** (62 - (largest * sites).bit_length())
    return scale, 2.0**62 / sites / scale


def pack(answers: Iterable[Iterable[Any]], question: bytes, grid: Grid | None, sites: int) -> tuple[Reply, Words]:
    """A site's answers as words. The last word is zero, and is zero in the total only if the masks cancelled."""
    fields = [field for answer in answers for field in answer]
    values = np.concatenate([*(np.ravel(field) for field in fields if not isinstance(field, tuple)), [0.0]])
    scale, largest = fixed_point(grid, sites)
    if not max(values.max(), -values.min()) <= largest:
        raise RefusalError("a sum is too large to be masked")
    reply = Reply(
        question=question.hex(),
        shapes=tuple(None if isinstance(field, tuple) else np.shape(field) for field in fields),
        texts=tuple(field for field in fields if isinstance(field, tuple)),
    )
    values *= scale
    return reply, np.rint(values, out=values).astype(WORD)


def words_of(reply: Reply, frame: Frame) -> Words:
    """The words that came with a reply, if they are as many as it says."""
    count = 1 + sum(math.prod(shape) for shape in reply.shapes if shape is not None)
    if len(frame.sums) != count * WORD.itemsize or len(reply.texts) != reply.shapes.count(None):
        raise WireError("the reply's sums do not match its layout")
    return np.frombuffer(frame.sums, WORD)


class Tally:
    """The replies to one question, added up as they come."""

    def __init__(self) -> None:
        self._first: tuple[str, Reply] | None = None
        self._texts: dict[str, Sequence[tuple[str, ...]]] = {}
        self._words: Words = np.zeros(0, WORD)

    def add(self, site: str, reply: Reply, words: Words) -> None:
        if self._first is None:
            self._first, self._words = (site, reply), np.zeros_like(words)
        elif reply.shapes != self._first[1].shapes:
            raise WireError(f"the reply is not laid out as that of {self._first[0]}")
        self._words += words
        self._texts[site] = reply.texts

    def total(self) -> tuple[Reply, Words]:
        if self._first is None or self._words[-1]:
            raise WireError("the masks did not cancel: a site's reply is missing or damaged")
        return self._first[1].model_copy(update={"texts": _joined(self._texts)}), self._words


def _joined(texts: Mapping[str, Sequence[tuple[str, ...]]]) -> tuple[tuple[str, ...], ...]:
    by_field = zip(*(texts[site] for site in sorted(texts)), strict=True)
    return tuple(tuple(text for given in field for text in given) for field in by_field)


def unpack(total: Reply, words: Words, queries: Sequence[Query[Any]], grid: Grid | None, sites: int) -> list[Any]:
    """Each query's total."""
    if len(total.shapes) != sum(len(query.Answer._fields) for query in queries):
        raise WireError("the replies do not answer the queries that were asked")
    values = words / fixed_point(grid, sites)[0]
    texts, start = iter(total.texts), 0
    fields: list[Any] = []
    for shape in total.shapes:
        if shape is None:
            fields.append(next(texts))
        else:
            fields.append(values[start : (start := start + math.prod(shape))].reshape(shape)[()])
    remaining = iter(fields)
    return [query.total([islice(remaining, len(query.Answer._fields))]) for query in queries]
