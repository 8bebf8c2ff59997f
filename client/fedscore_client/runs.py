"""The session for a round of a study, with the checks that rest on the hospital's own patients."""

import json

from fedscore.binning.site_checks import check_binning, odd_columns, refuse_scales
from fedscore.data.cohort import Cohort
from fedscore.errors import RefusalError
from fedscore.federation.messages import Proposal, Question
from fedscore.federation.privacy.ledger import Ledger
from fedscore.federation.privacy.policy import Policy
from fedscore.federation.privacy.release import Session
from fedscore.federation.service import log_failure
from fedscore.federation.site import Site
from fedscore.study.bins import Binning


def began_with_others(ledger: Ledger, run: str, proposal: Proposal, cohort: Cohort) -> bool:
    """Whether a run that is answered from the table itself has been answered from other patients than these."""
    return any(pinned != _patients(proposal, "", cohort) for pinned in ledger.pinned(_pin(run)))


def _pin(run: str) -> str:
    return f"run {run}"


def _patients(proposal: Proposal, snapshot: str, cohort: Cohort) -> str:
    return f"{proposal.digest} {snapshot or cohort.whole_digest.hex()}"


class StudySession(Session):
    """One round of a run. All of a run's rounds are answered from the same patients."""

    def __init__(self, question: Question, proposal: Proposal, site: Site, snapshot: str, ledger: Ledger) -> None:
        self.proposal, self.site, self.account, self.snapshot = proposal, site, proposal.digest, snapshot
        self._question, self._ledger = question, ledger

    def check_patients(self, policy: Policy) -> None:
        study, cohort, binning = self.proposal.study, self.site.cohort, self._question.binning
        patients = _patients(self.proposal, self.snapshot, cohort)
        if self._ledger.pin(_pin(self._question.run), lambda: patients) != patients:
            raise RefusalError("the study or the table has changed since this run began")
        if binning and study.is_private:
            odd = json.loads(self._ledger.pin(f"units {self.account}", lambda: json.dumps(self._odd_once(binning))))
            # One name says as little about the patients as a stop can that is still of use.
            refuse_scales([name for name in odd if name not in policy.confirmed_units][:1])
        elif binning and binning is not self.site.binning and binning != self.site.binning:
            check_binning(study, cohort, binning)
            refuse_scales([name for name in odd_columns(study, cohort, binning) if name not in policy.confirmed_units])

    def _odd_once(self, binning: Binning) -> list[str]:
        """A private study's one unit check. If it fails to run it passes, or other binnings could be tried."""
        try:
            return odd_columns(self.proposal.study, self.site.cohort, binning)
        except Exception as error:
            log_failure("the units could not be checked", error)
            return []
