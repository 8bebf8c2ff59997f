"""One study, timed between a real coordinator and real clients that each have a host of their own."""

import sys
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd

from fedscore.errors import FedscoreError
from fedscore.study.study import Study
from fedscore_client.directory import SiteDirectory
from fedscore_server.directory import CoordinatorDirectory
from fedscore_server.jobs.kinds import Development
from fedscore_server.jobs.queue import submit
from fedscore_server.roll import last_roll
from fedscore_simulations.slow_links.network import Network, wait_until

_FEDSCORE = sys.executable, "-m", "fedscore"


@dataclass(frozen=True)
class Timing:
    """What `ping` saw of one link, and how long the job took from being queued to its result."""

    round_trip_ms: float
    percent_lost: float
    rounds: int
    seconds: float


def time_study(study: Study, tables: dict[str, pd.DataFrame], delay: float, loss: float, most_seconds: float) -> Timing:
    """Develop a score, with `delay` milliseconds and `loss` percent each way between coordinator and hospital."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory(prefix="fedscore-")))
        network = Network(stack, folder)
        server, clients = network.add_host(loss=loss), [network.add_host(delay, loss) for _ in tables]
        round_trip, lost = clients[0].ping(server)

        coordinator_dir = CoordinatorDirectory.create(folder / "coordinator", "benchmark", f"{server.address}:9443")
        site_dirs = [
            SiteDirectory.join(folder / str(place), coordinator_dir.invite(site)) for place, site in enumerate(tables)
        ]
        for site_dir in site_dirs:
            coordinator_dir.admit(site_dir.application())
        proposal = coordinator_dir.propose(study)
        server.start(*_FEDSCORE, "server", "start", "--folder", str(coordinator_dir.path))
        for site_dir, client in zip(site_dirs, clients, strict=True):
            (site_dir.path / "policy.toml").write_text("allow_exact = true\n")
            tables[site_dir.name].to_csv(table := site_dir.path / "table.csv", index=False)
            site_dir.store_proposals([proposal])
            site_dir.approve(proposal, table)
            client.start(*_FEDSCORE, "client", "start", "--folder", str(site_dir.path))
        wait_until(lambda: len(last_roll(coordinator_dir).online) == len(tables), "the hospitals to connect")

        start, job = time.monotonic(), submit(coordinator_dir, proposal, Development())
        wait_until(lambda: job.state().over, "the study to end", most_seconds)
        if (state := job.state()).phase != "finished":
            raise FedscoreError(f"the study {state}")
        return Timing(round_trip, lost, state.round, time.monotonic() - start)
