"""The transcript of a simulation: every total that the coordinator saw, a JSON line each."""

import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fedscore.federation.privacy.bounded import BoundedQuery
from fedscore.federation.query import Query
from fedscore.federation.rounds import Consortium
from fedscore.storage import write_files


class Transcript:
    """An observer of a consortium. A total's fields are laid end to end; its texts, if it has any, stand apart."""

    def __init__(self) -> None:
        self._lines: list[str] = []

    def __call__(self, consortium: Consortium, queries: Sequence[Query[Any]], totals: Sequence[Any]) -> None:
        for query, total in zip(queries, totals, strict=True):
            rho = query.rho if isinstance(query, BoundedQuery) else 0.0
            texts = [text for field in total if isinstance(field, tuple) for text in field]
            line = {
                "round": consortium.rounds,
                "query": query.name,
                "part": query.part if isinstance(query, BoundedQuery) else "all",
                "rho": rho,
                "total": list(_numbers(total)),
                # A bounded total is in units of its bound, and the shares of all but the colluders make this noise.
                "sensitivity": 1.0 if rho else None,
                "noise_sd": 1 / math.sqrt(2 * rho) if rho else 0.0,
            }
            self._lines.append(json.dumps(line | ({"texts": texts} if texts else {})) + "\n")

    def save(self, path: Path) -> None:
        """Write the lines so far. An exact study's give patients away, so only the owner can read the file."""
        write_files({path: "".join(self._lines)}, private=True)


def _numbers(total: Sequence[Any]) -> Iterator[float]:
    for field in total:
        if not isinstance(field, tuple):
            for sums in field.values() if isinstance(field, dict) else [field]:
                yield from np.ravel(sums).tolist()
