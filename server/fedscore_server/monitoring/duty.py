"""The running coordinator's part in monitoring: bulletins out, reports and tallies in, and the ladder as a job."""

import secrets
import time
from contextlib import suppress
from pathlib import Path

from fedscore.errors import FedscoreError, RefusalError
from fedscore.monitoring.bulletins import Bulletin, Dispatch, Return, Sums
from fedscore.monitoring.ladder import Verdict
from fedscore.wire.frames import Frame, WireError
from fedscore.wire.messages import Proposal, Refusal
from fedscore.wire.papers import read
from fedscore.wire.sums import Tally, fixed_point, words_of
from fedscore_client.parcel import unwrap
from fedscore_client.running import log
from fedscore_server.jobs.kinds import VERDICT_FILE, Updating
from fedscore_server.jobs.queue import submit, tickets
from fedscore_server.monitoring.oversight import Oversight
from fedscore_server.monitoring.registry import Registry, registry_paths
from fedscore_server.seat import Seat
from fedscore_server.transport.link import Link, give_up_after

LOOK_SECONDS = 0.5
"""How often the registries are read for a decision to send on."""
POLL_SECONDS = 10.0
"""How often the sites are asked for alarms, if there is nothing new to tell them."""
PATIENCE_SECONDS = 10.0


class Duty:
    """A site that is offline misses nothing: each bulletin holds all that it needs."""

    def __init__(self, seat: Seat, link: Link) -> None:
        self._seat, self._link = seat, link
        self._looked = 0.0
        self._sent: dict[str, tuple[float, Bulletin, set[str]]] = {}

    def attend(self) -> None:
        if time.monotonic() - self._looked < LOOK_SECONDS:
            return
        for path in registry_paths(self._seat.path):
            try:
                self._oversee(path)
            except FedscoreError as error:
                log.error("%s", error)
        self._looked = time.monotonic()

    def _oversee(self, path: Path) -> None:
        if not (proposal := self._seat.proposals().get(path.stem)):
            return
        with Registry(path) as registry:
            if not registry.standing():
                return
            oversight, rules = Oversight(registry, proposal.study.monitoring), proposal.study.monitoring
            online = {site for site, member in proposal.members.items() if self._link.members.get(site) == member}
            online &= self._link.online.keys()
            bulletin = oversight.bulletin()
            when, *told = self._sent.get(path.stem, (0.0, bulletin, set()))
            if told == [bulletin, online] and time.monotonic() - when < min(POLL_SECONDS, 3600 * rules.pooling_hours):
                return
            # Tallies are kept rare, so that each holds the batches of several sites.
            due = (
                bulletin.level is None
                or time.time() - float(registry.recall("tallied") or 0) >= 3600 * rules.pooling_hours
            )
            tally = due and len(online) == len(proposal.roster) and bool(proposal.study.date) and not bulletin.run
            before = registry.open_alarm()
            answered = self._exchange(proposal, oversight, oversight.bulletin(tally), online)
            self._sent[path.stem] = time.monotonic(), bulletin, online
            if bulletin.run:
                self._update(proposal, oversight, bulletin.run, answered == len(proposal.roster))
            if (alarm := registry.open_alarm()) and (not before or before.state != alarm.state):
                log.warning("%s: %s", proposal.label, alarm)

    def _exchange(self, proposal: Proposal, oversight: Oversight, bulletin: Bulletin, sites: set[str]) -> int:
        """Send a bulletin and take in the answers. It gives how many sites accepted it."""
        dispatch = Frame.of(Dispatch(proposal=proposal.digest, nonce=secrets.token_hex(16), bulletin=bulletin))
        tally, answered, registry = Tally(), 0, oversight.registry
        with suppress(FedscoreError):
            for site, message in self._link.gather(
                sites, dispatch.seal(self._link.keys), give_up_after(PATIENCE_SECONDS)
            ):
                try:
                    frame, identity = Frame.read(unwrap(message)), proposal.members[site].identity
                    if frame.holds(Refusal):
                        raise RefusalError(frame.open(Refusal, identity).reason)
                    if (answer := frame.open(Return, identity)).dispatch != dispatch.digest.hex():
                        raise WireError("the report is a replay")
                    if bulletin.tally and not (answer.layout and answer.layout.shapes == (Sums().flat.shape,)):
                        raise WireError("the report lacks its sums")
                    if answer.layout:
                        tally.add(site, answer.layout, words_of(answer.layout, frame))
                    oversight.hear(bulletin, site, answer.report)
                    state, answered = f"has version {bulletin.version.number}", answered + 1
                    state += ", but cannot read an export" * answer.unreadable
                except RefusalError as refusal:
                    state = f"refuses: {refusal}"
                if registry.recall(f"site {site}") != state:
                    registry.remember(f"site {site}", state)
                    log.info("%s: %s %s", proposal.label, site, state)
        if bulletin.tally and answered == len(proposal.roster):
            oversight.count(bulletin, Sums.of(tally.total()[1][:-1] / fixed_point(None, answered)[0]))
            registry.remember("tallied", str(time.time()))
        return answered

    def _update(self, proposal: Proposal, oversight: Oversight, run: str, set_aside: bool) -> None:
        """Queue the ladder once every site has set its patients aside, and later take in how it ended."""
        ticket = next((each for each in reversed(tickets(self._seat)) if each.order().run == run), None)
        if not ticket:
            if set_aside and (alarm := oversight.registry.open_alarm()):
                submit(
                    self._seat,
                    proposal,
                    Updating(deployed=oversight.registry.deployed(), alarming=alarm.sites),
                    run=run,
                )
        elif (state := ticket.state()).phase == "finished":
            oversight.conclude(run, read(Verdict, ticket.result / VERDICT_FILE))
        elif state.over:
            oversight.abandon(run, f"job {ticket.number} {state}")
