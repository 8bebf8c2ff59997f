"""One hospital's process in a simulation on loopback: the real client, on a cohort that has been checked already."""

import sys
import threading
from pathlib import Path

import numpy as np

from fedscore.data.cohort import Cohort
from fedscore.data.values.cells import Note, ignore_note
from fedscore.study.study import Study
from fedscore_client.directory import SiteDirectory
from fedscore_client.node import Node


class LoopbackSiteDirectory(SiteDirectory):
    """A site directory whose table is a cohort's arrays, since one file may hold every site's patients."""

    def keep_cohort(self, cohort: Cohort) -> Path:
        arrays = {name: values for name, values in vars(cohort).items() if isinstance(values, np.ndarray)}
        np.savez(table := self.path / "cohort.npz", *cohort.columns.values(), allow_pickle=False, **arrays)
        return table

    def cohort(self, study: Study, table: Path, mapping: Path | None, note: Note = ignore_note) -> Cohort:
        with np.load(table) as stored:
            arrays = dict(stored)
        columns = {name: arrays.pop(f"arr_{place}") for place, name in enumerate(study.predictors)}
        return Cohort(columns, **arrays)


if __name__ == "__main__":
    node = Node(LoopbackSiteDirectory(Path(sys.argv[1])))

    def stop_with_the_coordinator() -> None:
        sys.stdin.read()
        node.stop.set()

    threading.Thread(target=stop_with_the_coordinator, daemon=True).start()
    node.run()
