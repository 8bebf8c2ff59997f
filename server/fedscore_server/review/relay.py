"""Asking the hospitals from another of the operator's processes, by way of the running coordinator."""

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from fedscore.errors import FedscoreError, RefusalError
from fedscore.federation.fixed_point import Words, words_of
from fedscore.federation.frames import Frame
from fedscore.federation.messages import Proposal, Question, Refusal, Reply, Standing
from fedscore.federation.rounds import Progress
from fedscore.storage import write_files
from fedscore_server.consortium import AskedConsortium, MaskedConsortium, SitesRefusedError
from fedscore_server.directory import CoordinatorDirectory
from fedscore_server.jobs.queue import queued_jobs
from fedscore_server.roll import last_roll
from fedscore_server.transport.link import Link, Waiting

PATIENCE_SECONDS = 60
"""Somebody is waiting at a screen, so a silent site is an error here and not a pause."""
OFFLINE_SECONDS = 10
"""How long new work waits for a site that is offline. Nobody is asked meanwhile, so giving up costs nothing."""
_COORDINATOR_PATIENCES = 4
"""A coordinator waits for a round at most three times over. If it says nothing for longer, it is itself stuck."""
_LEAST_POLL_SECONDS, _POLL_SHARE = 0.005, 0.02
"""An edit takes many rounds, so each looks for its file often at first, and then after a share of its wait so far."""


class RelayedConsortium(AskedConsortium):
    """Leaves each question in the coordinator's folder, and waits there for the total."""

    def __init__(
        self, coordinator_dir: CoordinatorDirectory, proposal: Proposal, progress: Progress | None = None
    ) -> None:
        super().__init__(proposal, progress)
        self._coordinator_dir = coordinator_dir

    def standings(self) -> Mapping[str, Mapping[str, Standing]]:
        return last_roll(self._coordinator_dir).standings

    def collect(self, question: Question) -> tuple[Reply, Words]:
        coordinator_dir, unsigned = self._coordinator_dir, Frame.of(question)
        asked = coordinator_dir.path / "relay" / f"{unsigned.digest.hex()}.question"
        answered = asked.with_suffix(".total")
        if busy := [one.number for one in queued_jobs(coordinator_dir) if not one.state().over]:
            raise FedscoreError(f"the coordinator is busy with job {busy[0]}; try again when that is over")
        write_files({asked: unsigned.seal(coordinator_dir.keys)}, private=True)
        began = time.monotonic()
        try:
            while not answered.exists():
                if (waited := time.monotonic() - began) > _COORDINATOR_PATIENCES * PATIENCE_SECONDS:
                    raise FedscoreError("the coordinator is running, but does not reply")
                if not coordinator_dir.is_running():
                    raise FedscoreError("the coordinator is not running; start it with `fedscore server start`")
                time.sleep(max(_LEAST_POLL_SECONDS, _POLL_SHARE * waited))
            frame = Frame.read(answered.read_bytes())
        finally:
            asked.unlink(missing_ok=True)
            answered.unlink(missing_ok=True)
        if frame.holds(Refusal):
            raise RefusalError(frame.claim(Refusal).reason)
        total = frame.claim(Reply)
        return total, words_of(total, frame)


def pass_on(coordinator_dir: CoordinatorDirectory, link: Link, write_roll: Callable[[], None]) -> None:
    """Put any waiting questions to the hospitals. The roll, with what is left of the budget, goes before the total."""
    for asked in (coordinator_dir.path / "relay").glob("*.question"):
        with suppress(FileNotFoundError):
            frame = Frame.read(asked.read_bytes())
            asked.unlink()
            try:
                question = frame.open(Question, coordinator_dir.keys.identity)
                proposal = coordinator_dir.proposal(question.proposal)
                coordinator_dir.check_roster(proposal)
                consortium = MaskedConsortium(link, proposal, _giving_up(link, PATIENCE_SECONDS))
                link.await_online(
                    consortium.sites, _giving_up(link, OFFLINE_SECONDS if question.round == 1 else PATIENCE_SECONDS)
                )
                total, words = consortium.collect(question)
                answer = Frame.of(total, words.tobytes())
            except FedscoreError as error:
                answer = Frame.of(Refusal.of(frame.digest, error))
            write_roll()
            write_files({asked.with_suffix(".total"): answer.seal(coordinator_dir.keys)}, private=True)


def _giving_up(link: Link, seconds: float) -> Waiting:
    """Gives up after so many seconds, with what is known of each site that has not replied."""

    def cause(site: str) -> str:
        if site not in link.online:
            return "it is offline"
        return "it has a fault; see its own log" if site in link.failing else f"no reply after {seconds:g} seconds"

    def waiting(sites: Sequence[str], waited: float) -> None:
        if waited > seconds:
            raise SitesRefusedError({site: cause(site) for site in sites})

    return waiting
