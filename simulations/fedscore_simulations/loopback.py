"""A simulation over the network: this process coordinates a process for each hospital, over TLS on loopback."""

import subprocess
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

import tomlkit

from fedscore.data.cohort import Cohort
from fedscore.development.result import Result
from fedscore.errors import FedscoreError, InputError
from fedscore.federation.privacy.policy import Policy
from fedscore.federation.rounds import Progress
from fedscore.scores.score import Score
from fedscore.storage import write_files
from fedscore.study.study import Study
from fedscore_server.consortium import Observer
from fedscore_server.coordinator import Coordinator
from fedscore_server.directory import CoordinatorDirectory
from fedscore_server.jobs.kinds import Development
from fedscore_server.jobs.queue import State, submit
from fedscore_server.transport.fleet import listen, serving
from fedscore_simulations import loopback_site
from fedscore_simulations.simulate import POLICY, simulated_policy, simulated_proposal

MOST_SITE_PROCESSES = 40
"""Each hospital's process takes up to 250 MB."""


def simulate_on_loopback(
    study: Study,
    cohorts: Mapping[str, Cohort],
    *,
    seed: int = 0,
    progress: Progress | None = None,
    policy: Policy = POLICY,
    against: Score | None = None,
    observer: Observer | None = None,
) -> Result:
    """What `simulate` gives, by way of invitations, approvals, audit logs and the Fleet API."""
    if len(cohorts) > MOST_SITE_PROCESSES:
        raise InputError(
            f"--network starts a process a site, and takes at most {MOST_SITE_PROCESSES}, not {len(cohorts)}"
        )
    with ExitStack() as stack:
        home = Path(stack.enter_context(TemporaryDirectory(prefix="fedscore-")))
        listener = stack.enter_context(listen("127.0.0.1:0"))
        coordinator_dir = CoordinatorDirectory.create(
            home / "coordinator", "simulation", f"127.0.0.1:{listener.getsockname()[1]}"
        )
        site_dirs = [
            loopback_site.LoopbackSiteDirectory.join(home / str(place), coordinator_dir.invite(site))
            for place, site in enumerate(cohorts)
        ]
        roster = [coordinator_dir.admit(site_dir.application()) for site_dir in site_dirs]
        policy = simulated_policy(policy, study)
        coordinator_dir.store_proposals([proposal := simulated_proposal(study, roster, seed, policy, against=against)])
        grid = stack.enter_context(serving(coordinator_dir, listener))
        for site_dir in site_dirs:
            write_files({site_dir.path / "policy.toml": tomlkit.dumps(policy.model_dump())})
            site_dir.store_proposals([proposal])
            site_dir.approve(proposal, site_dir.keep_cohort(cohorts[site_dir.name]))
        command = [sys.executable, "-m", loopback_site.__name__, *(str(site_dir.path) for site_dir in site_dirs)]
        # In a session of their own they do not hear the terminal's Ctrl-C, and are ended from here instead.
        hospitals = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
        stack.callback(hospitals.communicate)

        def report(state: State) -> None:
            if hospitals.stdout and hospitals.poll() is not None:
                ended = [site_dirs[int(place)].name for place in hospitals.stdout.read().split()]
                raise FedscoreError(f"the process of {', '.join(ended) or 'the hospitals'} has ended")
            if progress and state.phase == "running":
                progress(state.round, state.text)

        queued_job = submit(coordinator_dir, proposal, Development())
        return cast(Result, Coordinator(coordinator_dir, grid, report).perform(queued_job, observer, simulated=True))
