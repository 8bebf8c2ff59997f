"""The running coordinator: it keeps the roll, delivers proposals, and works through the queue of jobs."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from fedscore.errors import FedscoreError, RefusalError
from fedscore.wire.messages import Proposal
from fedscore.wire.papers import keep
from fedscore_client.running import log, log_failure
from fedscore_server.jobs.journal import JournalledConsortium
from fedscore_server.jobs.queue import State, Ticket, tickets
from fedscore_server.monitoring.duty import Duty
from fedscore_server.review.relay import pass_on
from fedscore_server.seat import Seat
from fedscore_server.status import Roll
from fedscore_server.transport.link import Link

PATIENCE_SECONDS = 3.0
"""How long a round may take before its job says for whom it waits."""


class Coordinator:
    """Does one job at a time, in order. It waits for a site for as long as it takes, and says so."""

    def __init__(self, seat: Seat, grid: Grid, report: Callable[[State], None] = lambda state: None) -> None:
        self.stop = threading.Event()
        self._seat, self._report = seat, report
        self._link = Link(grid, seat.keys, {})
        self._monitoring = Duty(seat, self._link)
        self._roll: Roll | None = None
        self._state = State()

    def serve(self) -> None:
        done: set[Ticket] = set()
        while not self.stop.wait(0.02):
            self._attend(every=2)
            pass_on(self._seat, self._link)
            for ticket in tickets(self._seat):
                if ticket not in done and not ticket.state().over:
                    self._try(ticket)
                if ticket not in done and ticket.state().phase == "finished":
                    done.add(ticket)

    def _try(self, ticket: Ticket) -> None:
        try:
            self.perform(ticket)
        except Exception as error:
            log_failure(f"job {ticket.number} cannot go on", error)
            self._tell(ticket, State(phase="stopped", round=self._state.round, text=str(error) or repr(error)))

    def perform(self, ticket: Ticket) -> object:
        """Take a job from wherever its journal ends to its result."""
        order, self._state = ticket.order(), State()
        proposal = self._seat.proposal(order.proposal)
        self._await_approval(ticket, proposal)

        def progress(round: int, stage: str) -> None:
            self._check(ticket, proposal)
            self._tell(ticket, State(phase="running", round=round, text=stage))

        def waiting(sites: Sequence[str], waited: float) -> None:
            if waited > PATIENCE_SECONDS:
                self._check(ticket, proposal, every=30)
                self._pause(ticket, sites, "a reply from")

        journal = ticket.path / "journal"
        consortium = JournalledConsortium(self._link, proposal, waiting, progress, order.run, journal)
        result = ticket.job().perform(consortium, ticket.result)
        self._tell(ticket, State(phase="finished", round=consortium.rounds, text=str(result)))
        return result

    def _await_approval(self, ticket: Ticket, proposal: Proposal) -> None:
        # A stance that is older than the job may have changed since.
        stale = dict(self._link.presences)
        while True:
            self._check(ticket, proposal, every=0.5)
            presences = {site: self._link.presences.get(site) for site in proposal.members}
            stances = {site: presence and presence.stances.get(proposal.digest) for site, presence in presences.items()}
            for site, stance in stances.items():
                if stance in ("refused", "withdrawn") and presences[site] is not stale.get(site):
                    raise RefusalError(f"{site} has {stance}")
            if not (awaited := [site for site, stance in stances.items() if stance != "approved"]):
                return
            self._pause(ticket, awaited, "the approval of" if all(presences.values()) else "")
            time.sleep(0.05)

    def _check(self, ticket: Ticket, proposal: Proposal, every: float = math.inf) -> None:
        self._attend(every)
        if ticket.cancelled or self.stop.is_set():
            raise FedscoreError("it was cancelled")
        self._seat.check_roster(proposal)

    def _pause(self, ticket: Ticket, sites: Sequence[str], wanted: str) -> None:
        faults = dict.fromkeys(self._link.failing, " (it has a fault; see its log)")
        names = ", ".join(
            site + (faults.get(site, "") if site in self._link.online else " (offline)") for site in sites
        )
        text = " ".join(filter(None, ("waiting for", wanted, names)))
        self._tell(ticket, State(phase="paused", round=self._state.round, text=text))

    def _tell(self, ticket: Ticket, state: State) -> None:
        if state != self._state:
            log.info("job %d %s", ticket.number, state)
            ticket.tell(state)
            self._state = state
        self._report(state)

    def _attend(self, every: float) -> None:
        self._link.members = self._seat.register().members
        self._link.call_roll(self._seat.proposals().values(), every)
        stances = {site: presence.stances for site, presence in self._link.presences.items()}
        if (roll := Roll(online=tuple(sorted(self._link.online)), stances=stances)) != self._roll:
            keep(roll, self._seat.path / "roll.json")
            self._roll = roll
        self._monitoring.attend()


app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    """Coordinate from the folder that the run's configuration names, on fedscore's own grid or a stock SuperLink's."""
    seat = Seat(Path(str(context.run_config["folder"])))
    with seat.occupied():
        Coordinator(seat, grid).serve()
