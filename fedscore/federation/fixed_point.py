"""Fixed-point encoding of answers as 64-bit words, whose total is exact in whatever order they are added."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fedscore.errors import RefusalError
from fedscore.federation.frames import Frame, WireError
from fedscore.federation.messages import Reply
from fedscore.federation.query import Query
from fedscore.study.bins import Binning

Words: TypeAlias = NDArray[np.int64]
WORD = np.dtype("<i8")

_MOST_PATIENTS = 2**26
"""The number of patients that is assumed until the census has counted them."""
_MOST_PER_PATIENT = 2**11
"""The most that one patient may add to a sum, on average. `Query` states this bound."""


def fixed_point(binning: Binning | None, sites: int, fixed_scale: float | None = None) -> tuple[float, float]:
    """The power of two that turns a sum into a word, and the largest sum for which the total cannot overflow.

    A private study's sums are whole numbers at a fixed scale. They wrap, since a refusal would rest on the patients.
    """
    if fixed_scale:
        return fixed_scale, math.inf
    largest = (binning.patients if binning else _MOST_PATIENTS) * _MOST_PER_PATIENT
    scale = 2.0 ** (62 - (largest * sites).bit_length())
    return scale, 2.0**62 / sites / scale


def pack(
    answers: Iterable[Any], question: bytes, binning: Binning | None, sites: int, fixed_scale: float | None = None
) -> tuple[Reply, Words]:
    """Encode a site's answers as a layout, texts and words. A last word of zero shows whether the masks cancelled."""
    fields = dict(_named_fields(answers))
    sums = [np.ravel(field) for field in fields.values() if not isinstance(field, tuple)]
    values = np.concatenate([*sums, np.zeros(1 if sums else 0)])
    scale, largest = fixed_point(binning, sites, fixed_scale)
    if not max(values.max(initial=0), -values.min(initial=0)) <= largest:
        name = next(key for key, own in fields.items() if not (isinstance(own, tuple) or np.all(abs(own) <= largest)))
        raise RefusalError(f"a sum is too large to be masked, in the field {name.split('.')[1]!r}")
    reply = Reply(
        question=question.hex(),
        names=tuple(fields),
        shapes=tuple(None if isinstance(field, tuple) else np.shape(field) for field in fields.values()),
        texts=tuple(field for field in fields.values() if isinstance(field, tuple)),
    )
    values *= scale
    return reply, np.rint(values, out=values).astype(WORD)


def _named_fields(answers: Iterable[Any]) -> Iterator[tuple[str, Any]]:
    for place, answer in enumerate(answers):
        for name, field in zip(answer._fields, answer, strict=True):
            if isinstance(field, dict):
                yield from ((f"{place}.{name}.{inner}", sums) for inner, sums in field.items())
            else:
                yield f"{place}.{name}", field


def words_of(reply: Reply, frame: Frame) -> Words:
    """The words that came with a reply, checked against its layout."""
    sizes = [math.prod(shape) for shape in reply.shapes if shape is not None]
    if len(frame.sums) != (sum(sizes) + bool(sizes)) * WORD.itemsize or len(reply.texts) != reply.shapes.count(None):
        raise WireError("the reply's sums do not match its layout")
    return np.frombuffer(frame.sums, WORD)


class MaskedSum:
    """The running total of the masked replies to one question."""

    def __init__(self) -> None:
        self._first: tuple[str, Reply] | None = None
        self._texts: dict[str, Sequence[tuple[str, ...]]] = {}
        self._words: Words = np.zeros(0, WORD)

    def add(self, site: str, reply: Reply, words: Words) -> None:
        """Add a site's reply, which must be laid out as the first was."""
        if self._first is None:
            self._first, self._words = (site, reply), np.zeros_like(words)
        elif (reply.names, reply.shapes) != (self._first[1].names, self._first[1].shapes):
            raise WireError(f"the reply is not laid out as that of {self._first[0]}")
        self._words += words
        self._texts[site] = reply.texts

    def total(self) -> tuple[Reply, Words]:
        """The layout, with all sites' texts, and the summed words, once every site's masks have cancelled."""
        if self._first is None or self._words[-1:].any():
            raise WireError("the masks did not cancel: a site's reply is missing or damaged")
        return self._first[1].model_copy(update={"texts": _joined(self._texts), "standing": None}), self._words


def _joined(texts: Mapping[str, Sequence[tuple[str, ...]]]) -> tuple[tuple[str, ...], ...]:
    by_field = zip(*(texts[site] for site in sorted(texts)), strict=True)
    return tuple(tuple(text for given in field for text in given) for field in by_field)


def unpack(
    total: Reply,
    words: Words,
    queries: Sequence[Query[Any]],
    binning: Binning | None,
    sites: int,
    fixed_scale: float | None = None,
) -> list[Any]:
    """Decode the summed words into each query's total."""
    values, texts, start = words / fixed_point(binning, sites, fixed_scale)[0], iter(total.texts), 0
    fields: dict[str, Any] = {}
    try:
        for name, shape in zip(total.names, total.shapes, strict=True):
            place, field, *inner = name.split(".", 2)
            span = slice(start, start := start + (0 if shape is None else math.prod(shape)))
            value = next(texts) if shape is None else values[span].reshape(shape)[()]
            key = f"{place}.{field}"
            fields[key] = fields.get(key, {}) | {inner[0]: value} if inner else value
        return [
            query.Answer._make(fields[f"{place}.{field}"] for field in query.Answer._fields)
            for place, query in enumerate(queries)
        ]
    except (KeyError, TypeError, ValueError):
        raise WireError("the replies do not answer the queries that were asked") from None
