"""A whole consortium in one process: the real Flower apps, masks and rules, with no network between them."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from fractions import Fraction
from typing import TypeVar

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from fedscore.cores import in_shares
from fedscore.data.cohort import Cohort
from fedscore.development.procedure import develop
from fedscore.development.result import Result
from fedscore.federation.identity import Keys, Member
from fedscore.federation.local import LARGE_SITE
from fedscore.federation.messages import Proposal, Stance
from fedscore.federation.privacy.accounts import ALL, accounts_of
from fedscore.federation.privacy.ledger import Ledger
from fedscore.federation.privacy.noise import Source, simulated_source
from fedscore.federation.privacy.policy import FEWEST_MASKED, Policy
from fedscore.federation.rounds import Procedure, Progress, together
from fedscore.scores.score import Score
from fedscore.study.bins import Binning
from fedscore.study.study import Study
from fedscore_client.hospital import Hospital
from fedscore_client.snapshot import PARTS, Snapshot
from fedscore_server.consortium import MaskedConsortium, Observer
from fedscore_server.transport.link import Link, give_up_after
from fedscore_server.transport.mail_grid import context
from fedscore_simulations.flower_grid import InProcessGrid

Outcome = TypeVar("Outcome")

POLICY = Policy(most_epsilon=10_000, allow_exact=True, fewest_sites=1, typed_terms=True)
"""A real hospital's default policy, with the choices that it leaves to each hospital allowed."""


def site_source(site: str, proposal: Proposal, purpose: str) -> Source:
    """A simulated hospital's randomness, which rests on the seed, its name and the purpose alone."""
    return simulated_source(proposal.seed, site, purpose)


class SimulatedHospital(Hospital):
    """A hospital that has approved one proposal, and keeps nothing on disk. `spent` of the study's budget is gone."""

    def __init__(
        self,
        name: str,
        keys: Keys,
        coordinator: str,
        proposal: Proposal,
        cohort: Cohort,
        policy: Policy,
        spent: float = 0.0,
    ) -> None:
        super().__init__(name, keys, coordinator, Ledger())
        self.proposal, self._policy, self._patients = proposal, policy, Snapshot(cohort)
        if proposal.study.is_private:
            self._patients = Snapshot.draw(cohort, self.source(proposal, PARTS))
            study, *deployment = accounts_of(proposal, snapshot=self._patients.name)
            self.ledger.open([study.charged({ALL: Fraction(study.limit * spent)}), *deployment], policy.most_epsilon)

    def policy(self) -> Policy:
        return self._policy

    def stances(self, arrived: tuple[Proposal, ...]) -> dict[str, Stance]:
        return {self.proposal.digest: "approved"}

    def approved(self, digest: str) -> Proposal:
        return self.proposal

    def patients(self, proposal: Proposal, run: str) -> Snapshot:
        return self._patients

    def source(self, proposal: Proposal, purpose: str) -> Source:
        return site_source(self.name, proposal, purpose)


class SimulatedConsortium(MaskedConsortium):
    """Its hospitals live in this process, so a fork of it can put some of the questions to copies of them."""

    simulated = True
    shares_work = False
    """Whether it may. A policy's limits, and an observer, then meet only a part of each round's queries."""
    after_searches: Callable[[Binning], None] | None = None
    """Called once, when the first shared work is done. The rounds that follow leave the other cores idle."""

    def run_all(self, procedures: Sequence[Procedure[Outcome]], stage: str, binning: Binning | None) -> list[Outcome]:
        if not self.shares_work:
            return super().run_all(procedures, stage, binning)
        first = os.getpid()

        def run_share(share: Sequence[Procedure[Outcome]]) -> list[tuple[Outcome, int]]:
            if os.getpid() != first:
                self._progress = None
            return [(each, self.rounds) for each in self.run(together(share), stage, binning)]

        done = in_shares(run_share, procedures)
        self.rounds = max((rounds for _, rounds in done), default=self.rounds)
        if binning and (then := self.after_searches):
            self.after_searches = None
            then(binning)
        return [outcome for outcome, _ in done]


class Simulation:
    """Simulated hospitals, each with its own cohort alone. They answer any number of runs, while the budget lasts.

    `spent` is the share of a private study's budget that is gone already, as it is when a result is reviewed.
    """

    def __init__(
        self,
        study: Study,
        cohorts: Mapping[str, Cohort],
        *,
        seed: int = 0,
        policy: Policy = POLICY,
        leave_sites_out: bool = True,
        against: Score | None = None,
        spent: float = 0.0,
        hospital: Callable[..., SimulatedHospital] = SimulatedHospital,
    ) -> None:
        mean_patients = sum(map(len, cohorts.values())) / len(cohorts)
        self._shares_work = policy is POLICY and mean_patients < LARGE_SITE
        self._keys, policy = Keys.new(), simulated_policy(policy, study)
        keys = {name: Keys.new() for name in cohorts}
        roster = [own.member(name) for name, own in keys.items()]
        self.proposal = simulated_proposal(
            study, roster, seed, policy, leave_sites_out=leave_sites_out, against=against
        )
        self.grid = InProcessGrid(
            [
                hospital(name, keys[name], self._keys.identity, self.proposal, cohort, policy, spent)
                for name, cohort in cohorts.items()
            ],
            mean_patients,
        )

    def open(
        self, progress: Progress | None = None, grid: Grid | None = None, participants: Iterable[str] | None = None
    ) -> SimulatedConsortium:
        """A consortium to ask for as long as you like. It counts its `rounds`, `bytes_sent` and `bytes_received`."""
        link = Link(grid or self.grid, self._keys, self.proposal.members)
        return SimulatedConsortium(link, self.proposal, give_up_after(0), progress, participants=participants)

    def run(
        self,
        work: Callable[[MaskedConsortium], Outcome],
        progress: Progress | None = None,
        observer: Observer | None = None,
        after_searches: Callable[[Binning], None] | None = None,
    ) -> Outcome:
        """Do `work` as the main function of a Flower ServerApp."""
        app, outcomes = ServerApp(), []

        @app.main()
        def main(grid: Grid, _: Context) -> None:
            consortium = self.open(progress, grid)
            consortium.observer, consortium.shares_work = observer, self._shares_work and not observer
            consortium.after_searches = after_searches
            outcomes.append(work(consortium))

        app(self.grid, context())
        return outcomes[0]


def simulated_policy(policy: Policy, study: Study) -> Policy:
    """A study without `[privacy]` is exact only in a simulation, so a policy that is silent on that allows it."""
    if study.privacy or "allow_exact" in policy.model_fields_set:
        return policy
    return policy.model_copy(update={"allow_exact": True})


def simulated_proposal(
    study: Study,
    roster: Sequence[Member],
    seed: int,
    policy: Policy,
    *,
    leave_sites_out: bool = True,
    against: Score | None = None,
) -> Proposal:
    """The study with all the options that it, the policy and the number of sites allow."""
    leave_sites_out &= not study.is_private and len(roster) >= FEWEST_MASKED
    return Proposal(
        study=study,
        roster=tuple(roster),
        seed=seed,
        leave_sites_out=leave_sites_out,
        site_level=policy.site_level,
        against=against,
    )


def simulate(
    study: Study,
    cohorts: Mapping[str, Cohort],
    *,
    seed: int = 0,
    progress: Progress | None = None,
    policy: Policy = POLICY,
    leave_sites_out: bool = True,
    against: Score | None = None,
    observer: Observer | None = None,
    after_searches: Callable[[Binning], None] | None = None,
) -> Result:
    """Develop a score across simulated hospitals, by the same messages as real ones exchange."""
    simulation = Simulation(study, cohorts, seed=seed, policy=policy, leave_sites_out=leave_sites_out, against=against)
    choices = {"leave_sites_out": simulation.proposal.leave_sites_out, "site_level": simulation.proposal.site_level}
    return simulation.run(
        lambda sites: develop(sites, study, seed, against=against, **choices), progress, observer, after_searches
    )
