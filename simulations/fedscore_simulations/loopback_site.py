"""One hospital's process in a simulation on loopback: the real client, on a cohort that has been checked already."""

import sys
import threading
from pathlib import Path

from fedscore.data.cohort import Cohort
from fedscore.data.values.cells import Note, ignore_note
from fedscore.federation.messages import Proposal
from fedscore.federation.privacy.noise import Source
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


if __name__ == "__main__":
    node = Node(LoopbackSiteDirectory(Path(sys.argv[1])))

    def stop_with_the_coordinator() -> None:
        sys.stdin.read()
        node.stop.set()

    threading.Thread(target=stop_with_the_coordinator, daemon=True).start()
    node.run()
