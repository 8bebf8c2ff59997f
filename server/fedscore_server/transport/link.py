"""Reaching sites by name over any Flower grid, whose nodes come and go and know only numbers."""

import math
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import TypeAlias

from flwr.app import Message, MessageType
from flwr.serverapp import Grid

from fedscore.errors import FedscoreError
from fedscore.federation.flower.message import unwrap, wrap
from fedscore.federation.frames import Frame, WireError
from fedscore.federation.identity import Keys, Member
from fedscore.federation.messages import Presence, Proposal, RollCall, Standing, text_digest, version_of
from fedscore.version import __version__

Waiting: TypeAlias = Callable[[Sequence[str], float], None]
"""Told, again and again, which sites have not replied and for how many seconds. It may raise to give up."""

RETRY_SECONDS = 2.0
"""The pause after a failure that may pass, such as a full disk."""
RESEND_SECONDS = 120.0
"""The wait before a message is sent again: a stock SuperNode that restarts loses it, and tells nobody."""
OTHER_VERSION_SECONDS = 60.0
"""Between roll calls to a site with another version of fedscore, which may enter each in its audit log."""


def give_up_after(seconds: float) -> Waiting:
    """A `Waiting` that raises an error after so many seconds."""

    def waiting(sites: Sequence[str], waited: float) -> None:
        if waited > seconds:
            raise FedscoreError(f"no reply from {', '.join(sites)} after {seconds:g} seconds")

    return waiting


class Link:
    """Learns from signed roll calls which node is which site, and resends a message until its site replies."""

    def __init__(self, grid: Grid, keys: Keys, members: Mapping[str, Member]) -> None:
        self.keys, self.members = keys, members
        self.presences: dict[str, Presence] = {}
        self.online: dict[str, int] = {}
        self.failing: set[str] = set()
        """Sites that are online but have not managed to reply."""
        self.standings: dict[str, dict[str, Standing]] = {}
        """By site and series: the latest that its roll calls and replies have said of its nonces and budgets."""
        self.heard: dict[str, float] = {}
        """By site: when it last answered, in seconds since the epoch."""
        self.versions: dict[str, str] = {}
        """Of fedscore, by site. One with another version does not count as online."""
        self.retired: tuple[str, ...] = ()
        self.certificate_expires: datetime | None = None
        """What each roll call tells the sites."""
        self._grid = grid
        self._calls: dict[str, tuple[int, str]] = {}
        self._called: dict[int, float] = {}

    def _send(self, node: int, data: bytes) -> str | None:
        return next(iter(self._grid.push_messages([Message(wrap(data), node, MessageType.QUERY)])), None)

    def call_roll(
        self,
        proposals: Iterable[Proposal] = (),
        every: float = math.inf,
        finished_scores: Callable[[], Mapping[str, str]] = dict,
    ) -> None:
        """Call the nodes that are new, and the others `every` so many seconds; take in the answers so far."""
        scores = cache(finished_scores)
        nodes, now = set(self._grid.get_node_ids()), time.monotonic()
        self.online = {site: node for site, node in self.online.items() if node in nodes and site in self.members}
        sites = {node: site for site, node in self.online.items()}
        busy = {node for node, _ in self._calls.values()}
        for node in nodes:
            pause = RESEND_SECONDS if node in busy else every if node in sites else RETRY_SECONDS
            if now - self._called.get(node, -math.inf) < pause:
                continue
            seen = self.presences.get(sites.get(node, ""))
            unseen = (new for new in proposals if seen and seen.site in new.members and new.digest not in seen.stances)
            call = RollCall(
                nonce=secrets.token_hex(16),
                proposals=tuple(unseen),
                scores=_unsent(scores(), seen),
                retired=self.retired if seen else (),
                certificate_expires=self.certificate_expires,
            )
            self._called[node] = now
            self._calls = {sent: called for sent, called in self._calls.items() if called[0] != node}
            if sent := self._send(node, Frame.of(call).seal(self.keys)):
                self._calls[sent] = node, call.nonce
        for reply in self._grid.pull_messages(list(self._calls)) if self._calls else ():
            node, nonce = self._calls.pop(reply.metadata.reply_to_message_id)
            if reply.has_content():
                with suppress(WireError):
                    self._note(Frame.read(unwrap(reply)), node, nonce)

    def _note(self, frame: Frame, node: int, nonce: str) -> None:
        if (version := version_of(frame)) != __version__:
            self._note_other_version(frame, node, version)
        elif member := self.members.get(frame.claim(Presence).site):
            presence = frame.open(Presence, member.identity)
            if presence.nonce == nonce:
                self.online[member.name], self.presences[member.name] = node, presence
                self.heard[member.name], self.versions[member.name] = time.time(), version
                known = self.standings.get(member.name, {})
                self.standings[member.name] = {key: old for key, old in known.items() if old.epoch == presence.epoch}
                for series, standing in presence.standings.items():
                    self.note_standing(member.name, series, standing)

    def _note_other_version(self, frame: Frame, node: int, version: str) -> None:
        for site in (site for site, member in self.members.items() if frame.is_from(member.identity)):
            self.versions[site], self._called[node] = version, time.monotonic() + OTHER_VERSION_SECONDS
            self.online.pop(site, None)

    def note_standing(self, site: str, series: str, standing: Standing) -> None:
        """Keep a site's standing, unless a later one has overtaken it.

        So a site that was restored from a backup is sent a nonce that it has yet to make, and learns of the restore.
        """
        known = self.standings.setdefault(site, {}).get(series)
        if not known or known.epoch != standing.epoch or known.turn <= standing.turn:
            self.standings[site][series] = standing

    def await_presence(self, sites: Sequence[str], waiting: Waiting) -> None:
        """Wait until each of the sites has answered a roll call."""
        self._await(sites, lambda: self.presences, waiting)

    def await_online(self, sites: Sequence[str], waiting: Waiting) -> None:
        """Wait until all of the sites are online at once."""
        self._await(sites, lambda: self.online, waiting)

    def _await(self, sites: Sequence[str], present: Callable[[], Iterable[str]], waiting: Waiting) -> None:
        start = time.monotonic()
        self.call_roll()
        while unheard := sorted(set(sites).difference(present())):
            _pause(waiting, unheard, start)
            self.call_roll()

    def nonce(self, site: str, series: str) -> str:
        """The nonce for the next question of a series, at a site that has answered a roll call."""
        standing = self.standings[site].get(series)
        return standing.nonce if standing else self.presences[site].epoch

    def gather(self, sites: Iterable[str], data: bytes, waiting: Waiting) -> Iterator[tuple[str, Message]]:
        """Send `data` to each site, as often as it takes, and yield each one's reply as it comes."""
        start = time.monotonic()
        due = dict.fromkeys(sites, start)
        sent_to: dict[str, int] = {}
        awaited: dict[str, str] = {}
        while True:
            self.call_roll()
            now = time.monotonic()
            for site, node in self.online.items():
                if site in due and (due[site] <= now or sent_to.get(site) != node):
                    sent = self._send(node, data)
                    sent_to[site], due[site] = node, now + (RESEND_SECONDS if sent else RETRY_SECONDS)
                    if sent:
                        awaited[sent] = site
            for reply in self._grid.pull_messages(list(awaited)) if awaited else ():
                site = awaited.pop(reply.metadata.reply_to_message_id)
                if site in due and reply.has_error():
                    due[site] = time.monotonic() + RETRY_SECONDS
                    self.failing.add(site)
                elif site in due:
                    del due[site]
                    self.failing.discard(site)
                    self.heard[site] = time.time()
                    yield site, reply
            if not due:
                return
            _pause(waiting, sorted(due), start)


def _unsent(scores: Mapping[str, str], seen: Presence | None) -> dict[str, str]:
    """The scores of the studies that a site has approved, less those that it holds."""
    return {
        study: text
        for study, text in scores.items()
        if seen and seen.stances.get(study) == "approved" and seen.scores.get(study) != text_digest(text.encode())
    }


def _pause(waiting: Waiting, sites: Sequence[str], start: float) -> None:
    waited = time.monotonic() - start
    waiting(sites, waited)
    time.sleep(min(0.25, 0.004 + waited / 50))
