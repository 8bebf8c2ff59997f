"""The hospitals' processes in a simulation on loopback: each is the real client, on a cohort that has been checked.

Run with their folders, this starts them and ends them when its stdin closes. If one ends first, it prints that one's
place among the folders, and ends the others.
"""

import gc
import multiprocessing
import os
import sys
import threading
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import wait
from multiprocessing.synchronize import RLock
from pathlib import Path

import numpy as np
from numba.core import event

from fedscore.data.cohort import Cohort
from fedscore.data.values.cells import Note, ignore_note
from fedscore.federation.messages import Proposal
from fedscore.federation.privacy.noise import Source
from fedscore.outcomes.families import BERNOULLI
from fedscore.study.study import Study
from fedscore_client.directory import SiteDirectory
from fedscore_client.node import Node
from fedscore_client.snapshot import Snapshot
from fedscore_simulations.simulate import site_source


class LoopbackSiteDirectory(SiteDirectory):
    """A site directory with simulated noise, whose table is a cohort's arrays, since one file may hold every site."""

    def keep_cohort(self, cohort: Cohort) -> Path:
        Snapshot(cohort).save(table := self.path / "cohort.npz")
        return table

    def cohort(self, study: Study, table: Path, mapping: Path | None, note: Note = ignore_note) -> Cohort:
        return Snapshot.load(table, study).cohort

    def source(self, proposal: Proposal, purpose: str) -> Source:
        return site_source(self.name, proposal, purpose)


class _CompilingInTurn(event.Listener):  # type: ignore[misc]
    """Every hospital needs a loop in the same round. In turn, one compiles it and the others read it from disk."""

    def __init__(self, lock: RLock) -> None:
        self._lock = lock

    def on_start(self, _: object) -> None:
        self._lock.acquire()

    def on_end(self, _: object) -> None:
        self._lock.release()


def _serve(folder: Path, compiling: RLock) -> None:
    event.register("numba:compiler_lock", _CompilingInTurn(compiling))
    node = Node(LoopbackSiteDirectory(folder))

    def stop_with_the_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
        node.stop.set()

    threading.Thread(target=stop_with_the_parent, daemon=True).start()
    node.run()


def _run(folders: Sequence[Path]) -> None:
    # Linux forks the hospitals from this process, which holds no key and no patient. They then share its imports,
    # and the start of numba that any loop's first call brings, which together cost more than a hospital's answers.
    BERNOULLI.losses(np.zeros(1), np.ones(1), np.ones(1))
    gc.freeze()
    context = multiprocessing.get_context("fork") if sys.platform == "linux" else multiprocessing.get_context("spawn")
    compiling = context.RLock()
    hospitals = [context.Process(target=_serve, args=(folder, compiling), daemon=True) for folder in folders]
    for hospital in hospitals:
        hospital.start()

    def end_with_the_coordinator() -> None:
        with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as unbuffered:
            unbuffered.read()
        hospitals[0].kill()

    threading.Thread(target=end_with_the_coordinator, daemon=True).start()
    sentinels = [hospital.sentinel for hospital in hospitals]
    ready = wait(sentinels)
    ended = " ".join(str(place) for place, sentinel in enumerate(sentinels) if sentinel in ready)
    for hospital in hospitals:
        hospital.kill()
    for hospital in hospitals:
        hospital.join()
    with suppress(BrokenPipeError):
        os.write(sys.stdout.fileno(), ended.encode())


if __name__ == "__main__":
    _run([Path(folder) for folder in sys.argv[1:]])
