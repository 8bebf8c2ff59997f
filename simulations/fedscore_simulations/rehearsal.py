"""A real consortium on loopback: this process coordinates, over TLS, a process for each hospital."""

import subprocess
import sys
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast

import tomli_w

from fedscore.development.result import Result
from fedscore.errors import FedscoreError, InputError
from fedscore.queries.rounds import Progress
from fedscore.storage import write_files
from fedscore.study.cohort import Cohort
from fedscore.study.study import Study
from fedscore_client.policy import Policy
from fedscore_server.coordinator import Coordinator
from fedscore_server.jobs.kinds import Development
from fedscore_server.jobs.queue import State, submit
from fedscore_server.seat import Seat
from fedscore_server.transport.fleet import listen, serving
from fedscore_simulations import rehearsal_site
from fedscore_simulations.simulate import POLICY, can_leave_out

MOST_SITES = 40
"""Each hospital's process takes about 250 MB."""


def rehearse(
    study: Study,
    cohorts: Mapping[str, Cohort],
    *,
    seed: int = 0,
    progress: Progress | None = None,
    policy: Policy = POLICY,
) -> Result:
    """What `simulate` gives, by way of invitations, approvals, audit logs and the Fleet API."""
    if len(cohorts) > MOST_SITES:
        raise InputError(f"a rehearsal starts a process a site, and takes at most {MOST_SITES}, not {len(cohorts)}")
    with ExitStack() as stack:
        home = Path(stack.enter_context(TemporaryDirectory(prefix="fedscore-")))
        listener = stack.enter_context(listen("127.0.0.1:0"))
        seat = Seat.create(home / "coordinator", "rehearsal", f"127.0.0.1:{listener.getsockname()[1]}")
        offices = [
            rehearsal_site.StageOffice.join(home / str(place), seat.invite(site)) for place, site in enumerate(cohorts)
        ]
        for office in offices:
            seat.admit(office.application())
        proposal = seat.propose(
            study, seed=seed, leave_sites_out=can_leave_out(cohorts, policy), site_level=policy.site_level
        )
        grid = stack.enter_context(serving(seat, listener))
        processes = {}
        for office in offices:
            write_files({office.path / "policy.toml": tomli_w.dumps(policy.model_dump())})
            office.file([proposal])
            office.approve(proposal, office.keep_cohort(cohorts[office.name]))
            command = [sys.executable, "-m", rehearsal_site.__name__, str(office.path)]
            # In a session of its own it does not hear the terminal's Ctrl-C, and is ended from here instead.
            process = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True))
            stack.callback(process.kill)
            processes[office.name] = process

        def report(state: State) -> None:
            if ended := [site for site, process in processes.items() if process.poll() is not None]:
                raise FedscoreError(f"the process of {', '.join(ended)} has ended")
            if progress and state.phase == "running":
                progress(state.round, state.text)

        return cast(Result, Coordinator(seat, grid, report).perform(submit(seat, proposal, Development())))
