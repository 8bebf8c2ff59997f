"""The running hospital's part in monitoring: it answers bulletins, and follows its exports between messages."""

import time
from collections.abc import Iterator

from fedscore.errors import FedscoreError, InputError, RefusalError
from fedscore.monitoring.bulletins import Dispatch, Return
from fedscore.scores.files import SCORE_FILE
from fedscore.wire.frames import Frame
from fedscore.wire.masks import Masks
from fedscore.wire.messages import Proposal, Refusal
from fedscore.wire.sums import pack
from fedscore_client.deployment import Deployment
from fedscore_client.office import Office
from fedscore_client.running import log
from fedscore_client.used_masks import ALREADY_ANSWERED

LOOK_SECONDS = 1.0


class Watching:
    """A hospital's deployments, one for each approved study that a score has been sent for."""

    def __init__(self, office: Office) -> None:
        self._office = office
        self._deployments: dict[str, Deployment] = {}
        self._logged: dict[str, object] = {}
        self._looked = 0.0

    def deployment(self, proposal: Proposal) -> Deployment:
        if proposal.digest not in self._deployments:
            self._deployments[proposal.digest] = Deployment(self._office, proposal)
        return self._deployments[proposal.digest]

    def look(self) -> None:
        if time.monotonic() - self._looked < LOOK_SECONDS:
            return
        self._looked = time.monotonic()
        for digest, proposal in self._office.proposals().items():
            if (self._office.path / "deployed" / digest).exists() and self._office.decision(
                digest
            ).stance == "approved":
                self.deployment(proposal).look()

    def reply(self, data: bytes) -> bytes:
        """The signed answer to a dispatch. An exchange that only repeats the last is not logged again."""
        office, frame, study = self._office, Frame.read(data), ""
        gist: object
        try:
            dispatch = frame.open(Dispatch, office.charter.identity)
            study, bulletin = dispatch.proposal, dispatch.bulletin
            answer = self._answer(dispatch, frame.digest)
            sent_back = answer.claim(Return)
            said = [sent_back.report.fault or "no alarm", *map(str, sent_back.report.inputs)]
            said += ["an export cannot be read"] * sent_back.unreadable + ["masked sums"] * bool(answer.sums)
            event = f"version {bulletin.version.number}; sent: {'; '.join(said)}"
            gist = event, bulletin, sent_back.report, bytes(answer.sums)
        except RefusalError as refusal:
            answer = Frame.of(Refusal.of(frame.digest, refusal))
            event, gist = f"refused: {refusal}", str(refusal)
        sent = answer.seal(office.keys)
        if self._logged.get(study) != gist:
            office.log.add(f"study {study[:8]}, bulletin: {event}", data, sent)
            self._logged[study] = gist
        return sent

    def _answer(self, dispatch: Dispatch, digest: bytes) -> Frame:
        office, bulletin = self._office, dispatch.bulletin
        proposal = office.proposals().get(dispatch.proposal)
        if proposal is None or office.decision(proposal.digest).stance != "approved":
            raise RefusalError("it has not approved this study, or has withdrawn from it")
        try:
            policy, deployment = office.policy(), self.deployment(proposal)
            policy.judge_proposal(proposal)
            # Refused before it is heard, since working out its sums anew would use up the next batch of patients.
            if digest in office.used_masks and not (deployment.watch and deployment.watch.remembers(bulletin)):
                raise RefusalError(ALREADY_ANSWERED)
            watch = deployment.hear(bulletin)
            deployment.look()
            reporting = policy.site_level and proposal.site_level
            sums = None if bulletin.tally is None else watch.sums(bulletin.tally, reporting)
            deployment.save()
        except InputError as error:
            log.error("%s", error)
            raise RefusalError("it cannot keep its watch; the reason is in its own log") from None
        report = watch.report()
        if not reporting:
            report = report.model_copy(update={"fault": None, "ready": False, "inputs": ()})
        answer = Return(dispatch=digest.hex(), report=report, unreadable=bool(deployment.unreadable))
        if sums is None:
            return Frame.of(answer)
        layout, words = pack([[sums.flat]], digest, None, len(proposal.roster))
        office.used_masks.reserve(digest, words)
        Masks(office.keys, office.name, proposal).apply(words, digest)
        return Frame.of(answer.model_copy(update={"layout": layout}), words.tobytes())


def deployed(office: Office, proposal: Proposal) -> Iterator[str]:
    """What the hospital's staff are told of a deployed score."""
    deployment = Deployment(office, proposal)
    if not (watch := deployment.watch):
        raise FedscoreError(f"no score has been deployed for {proposal.label} yet")
    standing, report = watch.standing, watch.report()
    yield f"{watch.score}\n\nVersion {standing.bulletin.version.number}: {standing.bulletin.version.reason}"
    yield f"The score file is {deployment.path / SCORE_FILE}"
    if not proposal.study.date:
        yield "It is not watched, since the study names no `date` column."
        return
    watched = watch.stream[standing.start :]
    yield f"Watched: {len(watched):,} patients, with {deployment.ledger.waiting:,} more waiting for their outcomes"
    if len(watched):
        yield f"Mean outcome {watched.observed.mean():.3g}, against {watched.expected.mean():.3g} expected here"
    yield f"Alarm: {report.fault or ('raised elsewhere' if standing.bulletin.alarm else 'none')}"
    yield from (f"Changed input: {drift}" for drift in report.inputs)
