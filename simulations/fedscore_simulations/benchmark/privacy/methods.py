"""The privacy benchmark's peers, by name."""

import importlib
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from fedscore_simulations.benchmark.datasets import Sample
from fedscore_simulations.benchmark.methods import FULL_MODELS
from fedscore_simulations.benchmark.peers.private import diffprivlib, dp_ebm
from fedscore_simulations.benchmark.privacy.targets import POINTS, peer_at
from fedscore_simulations.benchmark.studies import PEERS_DELTA
from fedscore_simulations.benchmark.trial import Answer, Method


def private_peers(diffprivlib_python: Path | None) -> dict[str, Method]:
    """The peers that can run here, at each point of the plots; and the full models."""
    found: dict[str, partial[Answer]] = {}
    if find_spec("interpret"):
        importlib.import_module("interpret.privacy")
        found["DP-EBM"] = partial(dp_ebm, delta=PEERS_DELTA)
    if diffprivlib_python:
        found["diffprivlib"] = partial(diffprivlib, python=diffprivlib_python)
    return FULL_MODELS | {
        peer_at(name, epsilon, events): partial(_sampling, partial(peer, epsilon=epsilon), events)
        for name, peer in found.items()
        for epsilon, events in POINTS
    }


def _sampling(method: Method, events: int | None, train: Sample, test: Sample) -> Answer:
    return method(train.with_events(events) if events else train, test)
