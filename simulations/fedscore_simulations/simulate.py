"""A whole consortium in one process: the real Flower apps, masks and rules, with no network between them."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from fedscore.data.cohort import Cohort
from fedscore.development.procedure import develop
from fedscore.development.result import Result
from fedscore.federation.identity import Keys
from fedscore.federation.messages import Proposal, Stance
from fedscore.federation.privacy.policy import FEWEST_MASKED, Policy
from fedscore.federation.rounds import Progress
from fedscore.study.study import Study
from fedscore_client.hospital import Hospital
from fedscore_client.runs import Runs
from fedscore_server.consortium import MaskedConsortium
from fedscore_server.transport.link import Link, give_up_after
from fedscore_server.transport.mail_grid import context
from fedscore_simulations.flower_grid import InProcessGrid

Outcome = TypeVar("Outcome")

POLICY = Policy(fewest_sites=1, leaving_sites_out=True, typed_terms=True)
"""A real hospital's default policy, with the choices that it leaves to each hospital allowed."""


class SimulatedHospital(Hospital):
    """A hospital that has approved one proposal, and keeps nothing on disk."""

    def __init__(self, name: str, keys: Keys, coordinator: str, proposal: Proposal, cohort: Cohort, policy: Policy):
        super().__init__(name, keys, coordinator)
        self.proposal, self._cohort, self._policy = proposal, cohort, policy
        self._runs = Runs()

    def policy(self) -> Policy:
        return self._policy

    def stances(self, arrived: tuple[Proposal, ...]) -> dict[str, Stance]:
        return {self.proposal.digest: "approved"}

    def approved(self, digest: str) -> Proposal:
        return self.proposal

    def cohort(self, proposal: Proposal, run: str) -> Cohort:
        return self._cohort

    def runs(self) -> Runs:
        return self._runs


class Simulation:
    """Simulated hospitals, each with its own cohort alone. They stay ready for any number of runs."""

    def __init__(self, study: Study, cohorts: Mapping[str, Cohort], *, seed: int = 0, policy: Policy = POLICY) -> None:
        self._keys = Keys.new()
        keys = {name: Keys.new() for name in cohorts}
        roster = tuple(own.member(name) for name, own in keys.items())
        self.proposal = Proposal(
            study=study,
            roster=roster,
            seed=seed,
            leave_sites_out=can_leave_out(cohorts, policy),
            site_level=policy.site_level,
        )
        self.grid = InProcessGrid(
            [
                SimulatedHospital(name, keys[name], self._keys.identity, self.proposal, cohort, policy)
                for name, cohort in cohorts.items()
            ],
            mean_patients=sum(map(len, cohorts.values())) / len(cohorts),
        )

    def open(self, progress: Progress | None = None, grid: Grid | None = None) -> MaskedConsortium:
        """A consortium to ask for as long as you like. It counts its `rounds`, `bytes_sent` and `bytes_received`."""
        link = Link(grid or self.grid, self._keys, self.proposal.members)
        return MaskedConsortium(link, self.proposal, give_up_after(0), progress)

    def run(self, work: Callable[[MaskedConsortium], Outcome], progress: Progress | None = None) -> Outcome:
        """Do `work` as the main function of a Flower ServerApp."""
        app, outcomes = ServerApp(), []

        @app.main()
        def main(grid: Grid, _: Context) -> None:
            outcomes.append(work(self.open(progress, grid)))

        app(self.grid, context())
        return outcomes[0]


def can_leave_out(sites: Mapping[str, object], policy: Policy) -> bool:
    """Whether the policy and the number of sites allow validation by leaving sites out."""
    return policy.leaving_sites_out and len(sites) >= FEWEST_MASKED


def simulate(
    study: Study,
    cohorts: Mapping[str, Cohort],
    *,
    seed: int = 0,
    progress: Progress | None = None,
    policy: Policy = POLICY,
) -> Result:
    """Develop a score across simulated hospitals, by the same messages as real ones exchange."""
    simulation = Simulation(study, cohorts, seed=seed, policy=policy)
    choices = {"leave_sites_out": simulation.proposal.leave_sites_out, "site_level": simulation.proposal.site_level}
    return simulation.run(lambda sites: develop(sites, study, seed, **choices), progress)
