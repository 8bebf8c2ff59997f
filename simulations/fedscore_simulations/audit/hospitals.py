"""The hospitals of an audit. As many as the guarantee allows collude, and add no noise; the rest are as ever."""

from collections.abc import Mapping, Set
from dataclasses import replace
from typing import Any

from fedscore.arrays import Flags
from fedscore.data.cohort import Cohort
from fedscore.federation.messages import Proposal, Question
from fedscore.federation.privacy.accounting import colluders
from fedscore.federation.privacy.bounded import BoundedQuery
from fedscore.federation.privacy.needs import Needs
from fedscore.federation.privacy.policy import Policy
from fedscore.federation.privacy.release import OpenedQuestion, Session
from fedscore.federation.site import Site
from fedscore.study.bins import Binning
from fedscore.study.study import Study
from fedscore.terms import Term
from fedscore_client.hospital import Hospital
from fedscore_client.snapshot import Snapshot
from fedscore_simulations.simulate import SimulatedHospital, Simulation


def honest_sites(cohorts: Mapping[str, Cohort]) -> list[str]:
    """All but the smallest, which collude. The guarantee covers only these sites' patients."""
    return sorted(cohorts, key=lambda site: (len(cohorts[site]), site))[colluders(len(cohorts)) :]


class _AnswersAnything(Policy):
    def judge(self, question: Question, needs: Needs, proposal: Proposal, deployed: Set[Term]) -> None:
        pass


class Colluding(Hospital):
    """Mixed into a hospital, it answers every question without noise, and keeps no budget."""

    def policy(self) -> Policy:
        return _AnswersAnything(allow_exact=True, most_epsilon=super().policy().most_epsilon)  # type: ignore[safe-super]

    def open(self, received: bytes) -> OpenedQuestion:
        asked = super().open(received)
        free = [
            each.model_copy(update={"rho": 0}) if isinstance(each, BoundedQuery) else each for each in asked.queries
        ]
        return replace(asked, queries=free)


class _WatchedHospital(SimulatedHospital):
    """It may be told whom to hold out, and shows the site that it last answered from."""

    held_out: Flags | None = None
    site: Site

    def patients(self, proposal: Proposal, run: str) -> Snapshot:
        own = super().patients(proposal, run)
        return own if self.held_out is None else replace(own, held_out=self.held_out)

    def session(self, asked: OpenedQuestion) -> Session:
        self.site = (session := super().session(asked)).site
        return session


class _ColludingHospital(Colluding, _WatchedHospital):
    pass


class AuditedSimulation(Simulation):
    """Simulated hospitals, of which those that are not `honest` collude."""

    def __init__(
        self,
        study: Study,
        cohorts: Mapping[str, Cohort],
        honest: list[str],
        seed: int,
        held_out: Mapping[str, Flags] | None = None,
        spent: float = 0.0,
    ) -> None:
        self._hospitals: list[_WatchedHospital] = []

        def hospital(name: str, *others: Any) -> SimulatedHospital:
            self._hospitals.append(made := (_WatchedHospital if name in honest else _ColludingHospital)(name, *others))
            made.held_out = held_out[name] if held_out and study.is_private else None
            return made

        super().__init__(study, cohorts, seed=seed, leave_sites_out=False, spent=spent, hospital=hospital)

    @property
    def binning(self) -> Binning | None:
        """That of the last question."""
        return self._hospitals[0].site.binning

    def kept(self) -> dict[str, dict[str, float]]:
        """What each site has kept by now."""
        return {each.name: dict(each.site.kept) for each in self._hospitals}
