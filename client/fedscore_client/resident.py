"""A hospital that answers from its folder, and so loses nothing when its process is killed."""

from contextlib import suppress
from pathlib import Path
from typing import cast

from fedscore.errors import InputError, RefusalError
from fedscore.monitoring.bulletins import Dispatch
from fedscore.queries.updating import Arrivals
from fedscore.storage import write_files
from fedscore.study.cohort import Cohort
from fedscore.study.mapping import load_mapping
from fedscore.wire.frames import Frame, WireError
from fedscore.wire.messages import Proposal, Stance
from fedscore.wire.sums import Words
from fedscore_client import history
from fedscore_client.audit import summary
from fedscore_client.hospital import Binding, Hospital
from fedscore_client.office import Office
from fedscore_client.policy import Policy
from fedscore_client.running import log
from fedscore_client.watching import Watching


class ResidentHospital(Hospital):
    """Reads the decisions and the policy afresh for every question, and the table whenever its file changes."""

    def __init__(self, office: Office) -> None:
        super().__init__(office.name, office.keys, office.charter.identity)
        self.office = office
        self.watching = Watching(office)
        self._read: tuple[object, Cohort] | None = None

    def reply(self, data: bytes) -> bytes:
        with suppress(WireError):
            if Frame.read(data).holds(Dispatch):
                return self.watching.reply(data)
        return super().reply(data)

    def policy(self) -> Policy:
        return self.office.policy()

    def stances(self, arrived: tuple[Proposal, ...]) -> dict[str, Stance]:
        for proposal in arrived:
            if proposal.digest not in self.office.proposals():
                self.office.log.add(f"study {proposal.label} proposed", proposal.model_dump_json().encode())
                self.office.file([proposal])
                log.info("new study %s: read it with `fedscore client show %s`", proposal.label, proposal.digest[:8])
        return {digest: self.office.decision(digest).stance for digest in self.office.proposals()}

    def approved(self, digest: str, run: str) -> tuple[Proposal, Cohort]:
        proposal, decision = self.office.proposals().get(digest), self.office.decision(digest)
        if decision.stance == "withdrawn":
            raise RefusalError("it has withdrawn from this study")
        if proposal is None or decision.stance != "approved":
            raise RefusalError("it has not approved this study")
        try:
            if (arrivals := self.watching.deployment(proposal).arrivals(run)) is not None:
                return proposal, arrivals
            measured = load_mapping(decision.mapping).measurements
            files = [
                Path(path).stat() for path in (decision.table, decision.mapping, measured and measured.file) if path
            ]
            version = digest, [(file.st_ino, file.st_mtime_ns, file.st_ctime_ns, file.st_size) for file in files]
            if self._read is None or self._read[0] != version:
                self._read = version, self.office.cohort(proposal.study, cast(Path, decision.table), decision.mapping)
        except (InputError, OSError) as error:
            log.error("%s", error)
            raise RefusalError("its table can no longer be used; the reason is in its own log") from None
        return proposal, self._read[1]

    def recall(self, run: str) -> tuple[Binding, bytes] | None:
        path = self.office.path / "runs" / run
        if not path.exists():
            return None
        line, _, reply = path.read_bytes().partition(b"\n")
        return Binding.model_validate_json(line), reply

    def remember(self, run: str, binding: Binding, reply: bytes) -> None:
        write_files({self.office.path / "runs" / run: binding.model_dump_json().encode() + b"\n" + reply}, private=True)

    def begin(self, proposal: Proposal, cohort: Cohort) -> None:
        # No patient is among the arrivals of two alarms.
        if not isinstance(cohort, Arrivals):
            history.enter(self.office.path / "history", proposal, cohort, self.policy())

    def reserve_masks(self, question: bytes, words: Words) -> None:
        self.office.used_masks.reserve(question, words)

    def audit(self, received: bytes, sent: bytes) -> None:
        event = summary(received, sent)
        self.office.log.add(event, received, sent)
        log.info("%s", event)
