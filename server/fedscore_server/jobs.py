"""The kinds of work that a coordinator can be given."""

from abc import abstractmethod
from pathlib import Path

from fedscore.development.procedure import develop
from fedscore.development.result import Result
from fedscore.records import Record
from fedscore_server.consortium import MaskedConsortium


class Job(Record):
    """Work on an approved proposal. Given the same totals it must ask the same queries, so that it can be resumed."""

    @abstractmethod
    def perform(self, consortium: MaskedConsortium, out: Path) -> object:
        """Do the work, and write any files into `out`. The operator is shown `str` of what it returns."""


class Development(Job):
    """Develop a score."""

    def perform(self, consortium: MaskedConsortium, out: Path) -> Result:
        proposal = consortium.proposal
        result = develop(consortium, proposal.study, proposal.seed, leave_sites_out=proposal.leave_sites_out)
        result.save(out)
        return result


JOBS: dict[str, type[Job]] = {"development": Development}
